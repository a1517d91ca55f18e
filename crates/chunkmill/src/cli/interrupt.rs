//! Ctrl-C: the first asks the work to stop, and the second ends the process.

use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::thread;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

pub const EXIT_CODE: u8 = 130;

type Handler = Box<dyn FnOnce() + Send>;

/// `None` once the signal has come.
static HANDLERS: Mutex<Option<Vec<Handler>>> = Mutex::new(Some(Vec::new()));

fn handlers() -> MutexGuard<'static, Option<Vec<Handler>>> {
    HANDLERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Calls `stop`, which must not block, at the first Ctrl-C or request to terminate, or now if that has come.
pub fn on_interrupt(stop: impl FnOnce() + Send + 'static) {
    static LISTEN: Once = Once::new();
    // Without a handler the signal still ends the process, which every command survives.
    LISTEN.call_once(|| drop(listen()));
    match &mut *handlers() {
        Some(waiting) => waiting.push(Box::new(stop)),
        None => stop(),
    }
}

/// Ends the process at once, for work that has nothing to put away.
pub fn exit() -> ! {
    std::process::exit(EXIT_CODE.into())
}

/// SIGHUP is left alone, since a handler for it would undo `nohup`.
fn listen() -> std::io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    thread::Builder::new().spawn(move || signals.forever().for_each(|_| interrupt())).map(drop)
}

fn interrupt() {
    let waiting = handlers().take();
    waiting.unwrap_or_else(|| exit()).into_iter().for_each(|stop| stop());
}
