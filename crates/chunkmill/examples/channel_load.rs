//! Prints the first 10,000 records with `quality > 0.5` from JSON Lines files, gzipped or not.
//!
//! `cargo run --release --example channel_load -- 'logs/*.jsonl.gz'`

use std::io::{self, BufRead, BufWriter, Write};

use chunkmill::files;
use chunkmill::flow::{BoxError, channel_load};

#[derive(serde::Deserialize)]
struct Scored {
    quality: Option<f64>,
}

pub(crate) fn run(pattern: &str, out: &mut impl Write) -> Result<(), BoxError> {
    let good_records = channel_load(files::glob(pattern)?, |path, channel| {
        let lines = files::open(path)?.lines().take_while(|_| !channel.is_stopped());
        for (number, line) in (1u64..).zip(lines) {
            let line = line?;
            if line.trim().is_empty() {
                continue;
            }
            let record: Scored =
                serde_json::from_str(&line).map_err(|error| format!("line {number}: {error}"))?;
            if record.quality.is_some_and(|quality| quality > 0.5) {
                channel.send(line)?;
            }
        }
        Ok(())
    });
    // When `take` has had enough, the loaders stop and the other files are never opened.
    for record in good_records.take(10_000) {
        writeln!(out, "{}", record?)?;
    }
    Ok(out.flush()?)
}

fn main() -> Result<(), String> {
    let pattern = std::env::args().nth(1).ok_or("usage: channel_load GLOB")?;
    run(&pattern, &mut BufWriter::new(io::stdout().lock())).map_err(|error| error.to_string())
}
