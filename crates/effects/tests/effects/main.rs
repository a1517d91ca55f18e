//! Tests of `Each` against loopback servers, real child processes and real journals.

mod batches;
mod changed_input;
mod command;
mod connections;
mod files;
mod http;
mod journal;
mod pace;
mod paging;
mod redirects;
mod replies;
mod retry;
mod server;
mod statuses;
mod template;
mod throttling;

use std::time::Duration;

use chunkmill_effects::{Each, Effect, Http, Outcome, Value};

/// Rows of one column.
fn rows(ids: impl IntoIterator<Item = impl Into<Value>>) -> Vec<[Value; 1]> {
    ids.into_iter().map(|id| [id.into()]).collect()
}

/// A run over a column `id` that keeps the order and hardly waits between retries.
fn each(effect: impl Into<Effect>) -> Each {
    Each::new(["id"], effect).keep_order(true).backoff(Duration::from_millis(1))
}

fn outcomes(each: Each, rows: Vec<[Value; 1]>) -> Vec<Outcome> {
    each.run(rows).unwrap().map(|call| call.unwrap().1).collect()
}

fn outcome(each: Each) -> Outcome {
    outcomes(each, rows([1])).remove(0)
}

fn request(server: &server::Server, path: &str) -> Http {
    Http::new(server.url(path)).use_proxy(false)
}
