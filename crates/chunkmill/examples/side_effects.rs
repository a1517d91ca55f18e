//! Makes slow calls eight at a time: in order, as they finish, and with one that fails.
//!
//! `cargo run --example side_effects`

use std::io::{self, Write};
use std::thread::sleep;
use std::time::Duration;

use chunkmill::flow::{BoxError, Flow};

/// Stands for a call to a server, which is slower for early pages and has lost page 13.
fn fetch(page: u64) -> Result<u64, String> {
    sleep(Duration::from_millis(10 * (8 - page % 8)));
    if page == 13 { Err(format!("page {page} is gone")) } else { Ok(page) }
}

pub(crate) fn run(out: &mut impl Write) -> Result<(), BoxError> {
    let in_order: Vec<u64> = Flow::new(0..8).concurrency(8).try_map(fetch).ordered().collect()?;
    writeln!(out, "in order: {in_order:?}")?;

    let as_they_finish: Vec<u64> = Flow::new(0..8).concurrency(8).try_map(fetch).collect()?;
    writeln!(out, "as they finish: {as_they_finish:?}")?;

    // The pages never end, so only the failure stops this run. It waits for the calls in progress.
    if let Err(error) = Flow::new(0..).concurrency(8).try_map(fetch).run() {
        writeln!(out, "stopped: {error}")?;
    }

    // With `map`, errors travel as values and the run goes on.
    for outcome in Flow::new(12..15).concurrency(8).map(fetch).ordered() {
        match outcome? {
            Ok(page) => writeln!(out, "fetched: page {page}")?,
            Err(error) => writeln!(out, "skipped: {error}")?,
        }
    }
    Ok(())
}

fn main() -> Result<(), String> {
    run(&mut io::stdout().lock()).map_err(|error| error.to_string())
}
