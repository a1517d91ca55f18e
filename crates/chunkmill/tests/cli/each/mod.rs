//! `chunkmill each`, against loopback servers and real child processes.

mod habits;
mod http;
mod resume;
mod rows;
#[path = "../../../../effects/tests/effects/server.rs"]
#[allow(dead_code, reason = "the library's tests use the rest")]
mod server;

use std::process::Command;

use serde_json::Value;

use crate::harness::{Folder, lines};

/// A folder whose `ids.csv` has a column `id` that counts from 0.
fn ids(count: usize) -> Folder {
    Folder::with([("ids.csv", "id\n".to_owned() + &lines(count, |id| id.to_string()))])
}

/// `chunkmill each ARGS`, with none of the machine's proxies.
fn each(folder: &Folder, args: &[&str]) -> Command {
    let mut command = folder.command(&[&["each"], args].concat());
    for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
        command.env_remove(name).env_remove(name.to_uppercase());
    }
    command
}

fn records(jsonl: &str) -> Vec<Value> {
    jsonl.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// One field of every record, as a JSON array.
fn column(jsonl: &str, name: &str) -> Value {
    records(jsonl).iter().map(|record| record[name].clone()).collect()
}
