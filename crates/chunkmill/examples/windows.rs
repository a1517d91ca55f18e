//! Counts clicks that arrive out of order in fixed, sliding and session windows of event time.
//!
//! `cargo run --example windows`

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use chunkmill::flow::{BoxError, Flow, Window};

/// A user and a second.
type Click = (&'static str, i64);

/// In order of arrival. The click at 55 is a little behind, and the one at 20 far behind.
const CLICKS: [Click; 8] =
    [("ada", 5), ("bob", 12), ("ada", 30), ("ada", 62), ("bob", 55), ("bob", 130), ("ada", 20), ("bob", 140)];

pub(crate) fn run(out: &mut impl Write) -> Result<(), BoxError> {
    let second = |click: &Click| click.1;
    let windows = [
        ("each minute", Window::fixed(60, second)),
        ("two minutes, every minute", Window::sliding(120, 60, second)),
        ("visits that end after 40 quiet seconds", Window::session(40, second)),
    ];
    for (title, window) in windows {
        let late = Arc::new(AtomicU64::new(0));
        let window = window.allowed_lateness(10).count_late(&late);
        let counts = Flow::new(CLICKS).window_by(|click| click.0, window, || 0, |clicks, _| *clicks += 1);
        let mut panes: Vec<_> = counts.emit().collect()?;
        panes.sort();

        writeln!(out, "{title} ({} late)", late.load(Ordering::Relaxed))?;
        for (pane, clicks) in panes {
            writeln!(out, "  {} {}..{}: {clicks}", pane.key, pane.start, pane.end)?;
        }
    }
    Ok(())
}

fn main() -> Result<(), String> {
    run(&mut io::stdout().lock()).map_err(|error| error.to_string())
}
