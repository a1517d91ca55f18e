//! Standard error: messages, and a bar for work that lasts over a second.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use chunkmill::table::output::printable;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const DELAY: Duration = Duration::from_secs(1);
const FRAME: Duration = Duration::from_millis(100);

static IS_DISABLED: AtomicBool = AtomicBool::new(false);
static SHOWN: Mutex<Option<ProgressBar>> = Mutex::new(None);

fn shown() -> MutexGuard<'static, Option<ProgressBar>> {
    SHOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn disable() {
    IS_DISABLED.store(true, Relaxed);
}

/// Prints a message above the bar. It may quote data, so control characters are escaped.
pub fn say(message: &str) {
    let lines: Vec<_> = message.lines().map(printable).collect();
    _ = above(|| writeln!(io::stderr(), "{}", lines.join("\n")));
}

/// A count with its noun, such as `1 row` or `2 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Takes the bar away while `print` writes to the terminal.
pub fn above<T>(print: impl FnOnce() -> T) -> T {
    match &*shown() {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

/// A style from one of indicatif's templates.
pub fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template)
        .unwrap_or_else(|_| ProgressStyle::default_bar())
        .progress_chars("=> ")
}

/// Keeps a bar up to date until it is dropped, if standard error is a terminal.
#[must_use = "the bar goes when this is dropped"]
pub struct Bar(Option<(Sender<()>, JoinHandle<()>)>);

impl Bar {
    /// `update` sets the bar's style, length, position and message, several times a second.
    pub fn start(mut update: impl FnMut(&ProgressBar) + Send + 'static) -> Self {
        if IS_DISABLED.load(Relaxed) || !io::stderr().is_terminal() {
            return Self(None);
        }
        let (alive, ended) = channel();
        let draw = move || {
            let bar = ProgressBar::hidden();
            while ended.recv_timeout(FRAME) == Err(RecvTimeoutError::Timeout) {
                update(&bar);
                if bar.is_hidden() && bar.elapsed() >= DELAY {
                    bar.set_draw_target(ProgressDrawTarget::stderr());
                    *shown() = Some(bar.clone());
                }
                bar.tick();
            }
            *shown() = None;
            bar.finish_and_clear();
        };
        Self(Some((alive, std::thread::spawn(draw))))
    }

    /// Takes the bar away, as before rows are printed to the same terminal.
    pub fn clear(&mut self) {
        if let Some((alive, thread)) = self.0.take() {
            drop(alive);
            _ = thread.join();
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.clear();
    }
}
