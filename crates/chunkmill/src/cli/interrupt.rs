//! Ctrl-C: the first asks the work to stop, and the second ends the process.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::thread;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

pub const EXIT_CODE: u8 = 130;

type Handler = Box<dyn FnOnce() + Send>;

/// `None` once the signal has come.
static HANDLERS: Mutex<Option<Vec<Handler>>> = Mutex::new(Some(Vec::new()));

static IS_DIVERTED: AtomicBool = AtomicBool::new(false);
static HAS_COME: AtomicBool = AtomicBool::new(false);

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

/// For the prompt: from now on the first Ctrl-C only [has come](has_come), and a request to terminate ends the process.
pub fn divert() {
    IS_DIVERTED.store(true, Relaxed);
}

pub fn has_come() -> bool {
    HAS_COME.load(Relaxed)
}

/// Makes the next Ctrl-C the first again.
pub fn forget() {
    HAS_COME.store(false, Relaxed);
}

/// Ends the process at once, for work that has nothing to put away.
pub fn exit() -> ! {
    std::process::exit(EXIT_CODE.into())
}

/// SIGHUP is left alone, since a handler for it would undo `nohup`.
fn listen() -> std::io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    thread::Builder::new().spawn(move || signals.forever().for_each(interrupt)).map(drop)
}

fn interrupt(signal: i32) {
    if IS_DIVERTED.load(Relaxed) {
        if signal == SIGTERM || HAS_COME.swap(true, Relaxed) {
            exit();
        }
        return;
    }
    let waiting = handlers().take();
    waiting.unwrap_or_else(|| exit()).into_iter().for_each(|stop| stop());
}
