//! Python interpreters that work for us, and the pool that keeps them between queries.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::{Duration, Instant};

use chunkmill_effects::{Watchdog, Watched};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::frame;
use crate::function::Function;

/// How often a worker is looked at while it works.
const TICK: Duration = Duration::from_millis(25);
const MOST_PROCESSES: usize = 1024;
/// A larger one holds a model or a leak, and nothing counts it while it is idle.
const IDLE_BYTES: u64 = 250_000_000;

/// Starts interpreters, and keeps some for the next query.
pub struct Pool {
    python: OsString,
    most_idle: usize,
    idle: Mutex<Vec<Process>>,
    watchdog: Mutex<Option<Arc<Watchdog>>>,
}

pub(crate) struct Process {
    child: Child,
    socket: UnixStream,
    /// The id of the function that it has.
    loaded: String,
    /// Its resident memory, and when that was measured.
    pub bytes: u64,
    measured: Instant,
    _watched: Option<Watched>,
}

#[derive(Serialize)]
#[serde(tag = "do", rename_all = "snake_case")]
enum Order {
    Load,
    Call,
}

#[derive(Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub(crate) enum Answer {
    Rows,
    /// With no row, it is the whole call that has failed.
    Failed {
        row: Option<u64>,
        is_fatal: bool,
    },
    /// The time leaves out that of loading the function.
    Done {
        seconds: f64,
    },
}

impl Pool {
    /// `python` is the interpreter, in which the package must be installed.
    pub fn new(python: impl Into<OsString>, most_idle: usize) -> Self {
        Self { python: python.into(), most_idle, idle: Mutex::default(), watchdog: Mutex::default() }
    }

    /// One that has `function` if there is one, since building a class again may take long.
    pub(crate) fn take(&self, function: &Function) -> io::Result<Process> {
        let mut idle = self.idle.lock();
        idle.retain_mut(|process| process.child.try_wait().is_ok_and(|status| status.is_none()));
        idle.sort_by_key(|process| process.loaded == function.id);
        idle.pop().map_or_else(|| self.start(), Ok)
    }

    pub(crate) fn give_back(&self, process: Process) {
        let mut idle = self.idle.lock();
        if idle.len() < self.most_idle && process.bytes < IDLE_BYTES {
            idle.push(process);
        }
    }

    fn start(&self) -> io::Result<Process> {
        let mut watchdog = self.watchdog.lock();
        if watchdog.is_none() {
            *watchdog = Watchdog::start(MOST_PROCESSES)?;
        }
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(TICK))?;
        socket.set_write_timeout(Some(TICK))?;
        // Its standard output stays free for the function's own prints. Ctrl-C is for the program that it works for.
        let mut command = Command::new(&self.python);
        command.args(["-P", "-m", "chunkmill._worker"]).stdin(OwnedFd::from(theirs)).process_group(0);
        let child = command.spawn().map_err(|cause| {
            io::Error::new(cause.kind(), format!("cannot start {}: {cause}", self.python.display()))
        })?;
        let mut process = Process {
            child,
            socket,
            loaded: String::new(),
            bytes: 0,
            measured: Instant::now(),
            _watched: None,
        };
        process._watched = watchdog.as_ref().map(|it| it.watch(process.child.id())).transpose()?;
        Ok(process)
    }
}

/// A worker's socket, on which each wait is broken by looks at the worker.
pub(crate) struct Line<'a> {
    process: &'a mut Process,
    /// Is given the worker's memory, and fails if the call must end.
    look: &'a mut dyn FnMut(u64) -> io::Result<()>,
}

impl Process {
    pub fn line<'a>(&'a mut self, look: &'a mut dyn FnMut(u64) -> io::Result<()>) -> Line<'a> {
        Line { process: self, look }
    }

    /// How it has ended, or does within a moment.
    pub fn ending(&mut self) -> Option<String> {
        let start = Instant::now();
        loop {
            match self.child.try_wait() {
                Ok(None) if start.elapsed() < 20 * TICK => std::thread::sleep(TICK / 10),
                status => return status.ok().flatten().map(|status| status.to_string()),
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // What the function has started goes too.
        _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Line<'_> {
    /// Starts a call with an Arrow IPC stream of rows.
    pub fn call(&mut self, function: &Function, rows: &[u8]) -> io::Result<()> {
        if self.process.loaded != function.id {
            frame::write(&mut *self, &Order::Load, &function.code)?;
            self.process.loaded.clone_from(&function.id);
        }
        frame::write(self, &Order::Call, rows)
    }

    pub fn answer(&mut self) -> io::Result<(Answer, Vec<u8>)> {
        frame::read(self)
    }

    fn patiently(&mut self, mut act: impl FnMut(&mut UnixStream) -> io::Result<usize>) -> io::Result<usize> {
        loop {
            if self.process.measured.elapsed() >= TICK {
                let (mut system, id) = (System::new(), sysinfo::Pid::from_u32(self.process.child.id()));
                let memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
                system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, memory);
                self.process.bytes = system.process(id).map_or(0, sysinfo::Process::memory);
                self.process.measured = Instant::now();
                (self.look)(self.process.bytes)?;
            }
            match act(&mut self.process.socket) {
                Err(wait) if matches!(wait.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut) => {
                    // A child of its own may hold the socket open.
                    if self.process.child.try_wait()?.is_some() {
                        return Err(io::ErrorKind::UnexpectedEof.into());
                    }
                }
                outcome => return outcome,
            }
        }
    }
}

impl Read for Line<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.patiently(|socket| socket.read(buffer))
    }
}

impl io::Write for Line<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.patiently(|socket| socket.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
