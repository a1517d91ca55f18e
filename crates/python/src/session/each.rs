//! `each` for the package: the pace, the retries and the journal are ours, and each call goes back to it.

use std::path::PathBuf;
use std::task::Poll;
use std::time::Duration;

use chunkmill_effects::{self as effects, Effect, Failure, Value};
use chunkmill_table::external::Resources;
use chunkmill_table::{Error, Result, Session};
use serde::Deserialize;
use serde_json::json;

use super::node::Graph;

const PATIENCE: Duration = Duration::from_millis(25);

#[derive(Deserialize)]
pub(super) struct Each {
    /// What the journal knows the function by.
    name: String,
    jobs: usize,
    rate: Option<String>,
    retries: u32,
    journal: Option<PathBuf>,
    is_ordered: bool,
}

/// A row's position, and its JSON.
struct Row(u64, [Value; 1]);

impl AsRef<[Value]> for Row {
    fn as_ref(&self) -> &[Value] {
        &self.1
    }
}

fn failed(error: effects::Error) -> Error {
    if error.is_usage() { Error::Usage(error.to_string()) } else { Error::Other(error.into()) }
}

impl Each {
    /// The rows are those that the package gives for `node`, a line of JSON each.
    pub fn run(self, graph: &Graph, node: usize, session: &Session) -> Result<()> {
        let (link, watch) = (graph.link.clone(), Resources::of(session).watch);
        let cancellation = watch.clone();
        let call = Effect::from_fn(self.name, move |row| {
            let row = row.get("row").unwrap_or_default().as_bytes();
            let (answer, result) =
                link.ask(json!({"is": "call"}), row, &cancellation).map_err(Failure::permanent)?;
            answer.refusal.map_or_else(
                || String::from_utf8(result).map_err(Failure::permanent),
                |it| Err(Failure::transient(it)),
            )
        });
        let mut each = effects::Each::new(["row"], call)
            .jobs(self.jobs)
            .retries(self.retries)
            .keep_order(self.is_ordered);
        if let Some(rate) = self.rate {
            each = each.rate(rate.parse().map_err(|error| Error::Usage(format!("{error}")))?);
        }
        let lines = graph.given(node, session).flat_map(|text| match text {
            Ok(text) => String::from_utf8_lossy(&text).lines().map(|line| Ok(line.to_owned())).collect(),
            Err(error) => vec![Err(error)],
        });
        let rows = lines.zip(0..).map(|(line, position)| line.map(|line| Row(position, [Value::Json(line)])));
        let each = self.journal.into_iter().fold(each, effects::Each::journal).verbatim(["row"]);
        let mut calls = each.try_run(rows).map_err(failed)?;
        loop {
            watch.check()?;
            let Poll::Ready(call) = calls.next_timeout(PATIENCE) else { continue };
            let Some((Row(position, _), outcome)) = call.transpose().map_err(failed)? else { return Ok(()) };
            let header = json!({"is": "outcome", "position": position, "error": outcome.error, "attempts": outcome.attempts});
            graph.link.tell(&header, outcome.output.unwrap_or_default().as_bytes())?;
        }
    }
}
