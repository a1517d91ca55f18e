//! Ctrl-C: the first asks the work to stop, and the second ends the process.

use std::sync::{Mutex, MutexGuard, Once, PoisonError};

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
    LISTEN.call_once(|| drop(ctrlc::set_handler(interrupt)));
    match &mut *handlers() {
        Some(waiting) => waiting.push(Box::new(stop)),
        None => stop(),
    }
}

/// Ends the process at once, for work that has nothing to put away.
pub fn exit() -> ! {
    std::process::exit(EXIT_CODE.into())
}

fn interrupt() {
    let waiting = handlers().take();
    waiting.unwrap_or_else(|| exit()).into_iter().for_each(|stop| stop());
}
