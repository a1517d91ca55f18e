//! One run of a program: reads its output, and ends it when its time is up.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use chunkmill_flow::pace::Pacer;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::BoundCommand;
use crate::action::Limits;
use crate::file::Download;
use crate::outcome::{Attempt, Failure, Retry, timed_out, too_large, utf8};

/// How much of the end of standard error goes into a failed row's `error`.
const STDERR_TAIL_BYTES: usize = 2000;
/// How often a job that waits for a silent child looks at whether the run was aborted.
const WATCH_INTERVAL: Duration = Duration::from_millis(50);

/// Waits for `child`, which leads a process group.
pub(super) fn supervise(
    child: Child,
    command: &BoundCommand,
    pacer: &Pacer,
    download: Option<Download<'_>>,
) -> Attempt {
    let watch = command.watchdog.as_ref().map(|watchdog| watchdog.watch(child.id())).transpose();
    let (limits, started) = (command.limits, Instant::now());
    let max_stderr_bytes =
        STDERR_TAIL_BYTES.max(if command.keeps_stderr { limits.max_text_bytes() } else { 0 });
    let mut running =
        Running { child, limits, pacer, started, download, stdout: vec![], stderr: vec![], max_stderr_bytes };
    let ended = watch
        .as_ref()
        .map_err(Failure::from)
        .and_then(|_| running.read_pipes())
        .and_then(|()| running.wait());
    let stderr =
        command.keeps_stderr.then(|| String::from_utf8_lossy(tail(&running.stderr, max_stderr_bytes)).into());
    match ended {
        Ok(status) => {
            let failure =
                command.judge(status.code()).map(|retry| exit_failure(status, &running.stderr, retry));
            let output = match running.download {
                Some(download) => failure.is_none().then(|| download.finish()),
                None => Some(utf8(running.stdout)),
            };
            let failure = failure.or_else(|| output.as_ref()?.as_ref().err().cloned());
            Attempt {
                status: status.code(),
                output: output.and_then(Result::ok),
                failure,
                stderr,
                headers: Vec::new(),
            }
        }
        Err(failure) => {
            running.kill_group();
            Attempt { stderr, ..failure.into() }
        }
    }
}

struct Running<'a> {
    child: Child,
    limits: Limits,
    pacer: &'a Pacer,
    started: Instant,
    /// Takes the place of `stdout`.
    download: Option<Download<'a>>,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    max_stderr_bytes: usize,
}

impl Running<'_> {
    /// Reads both pipes to their end. Reading one at a time would deadlock when the other fills.
    fn read_pipes(&mut self) -> Result<(), Failure> {
        let stdout = self.child.stdout.take().map(|pipe| (File::from(OwnedFd::from(pipe)), true));
        let stderr = self.child.stderr.take().map(|pipe| (File::from(OwnedFd::from(pipe)), false));
        let mut open: Vec<_> = stdout.into_iter().chain(stderr).collect();
        let mut block = [0; 16 << 10];
        while !open.is_empty() {
            let mut watched: Vec<_> =
                open.iter().map(|(pipe, _)| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
            match poll(&mut watched, self.next_wait()?.as_millis() as u16 + 1) {
                Ok(_) | Err(Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
            let ready: Vec<_> = watched.iter().map(|pipe| pipe.any().unwrap_or(true)).collect();
            for index in (0..open.len()).rev().filter(|&index| ready[index]) {
                match (open[index].0.read(&mut block), open[index].1) {
                    (Ok(0), _) => drop(open.remove(index)),
                    (Ok(count), true) => match &mut self.download {
                        Some(download) => download.write(&block[..count])?,
                        None => self.stdout.extend_from_slice(&block[..count]),
                    },
                    (Ok(count), false) => self.stderr.extend_from_slice(&block[..count]),
                    (Err(error), _) if error.kind() == io::ErrorKind::Interrupted => {}
                    (Err(error), _) => return Err(error.into()),
                }
            }
            if self.stderr.len() / 2 > self.max_stderr_bytes {
                self.stderr.drain(..self.stderr.len() - self.max_stderr_bytes);
            }
            if self.stdout.len() > self.limits.max_text_bytes() {
                return Err(too_large(self.limits.max_text_bytes()));
            }
        }
        Ok(())
    }

    /// The pipes usually close just before the exit, but a program can also close them and go on.
    fn wait(&mut self) -> Result<ExitStatus, Failure> {
        let mut nap = Duration::from_micros(50);
        loop {
            if let Some(status) = self.child.try_wait()? {
                return Ok(status);
            }
            nap = (nap * 2).min(self.next_wait()?);
            thread::sleep(nap);
        }
    }

    /// How long to wait before looking again, or why not to.
    fn next_wait(&self) -> Result<Duration, Failure> {
        match self.limits.timeout.map(|timeout| (timeout, timeout.saturating_sub(self.started.elapsed()))) {
            _ if self.pacer.is_aborted() => Err(Failure::permanent("interrupted")),
            Some((timeout, Duration::ZERO)) => Err(Failure::new(timed_out(timeout), Retry::IfAsked)),
            Some((_, left)) => Ok(left.min(WATCH_INTERVAL)),
            None => Ok(WATCH_INTERVAL),
        }
    }

    /// The child is not reaped yet, so its id cannot have passed to another group.
    fn kill_group(&mut self) {
        // These fail only when there is nothing left to kill. The child may have left its group.
        let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn tail(bytes: &[u8], length: usize) -> &[u8] {
    &bytes[bytes.len().saturating_sub(length)..]
}

fn exit_failure(status: ExitStatus, stderr: &[u8], retry: Retry) -> Failure {
    let mut message = match status.code() {
        Some(code) => format!("exit code {code}"),
        None => format!("killed by signal {}", status.signal().unwrap_or_default()),
    };
    let said = String::from_utf8_lossy(tail(stderr, STDERR_TAIL_BYTES).trim_ascii());
    if !said.is_empty() {
        message.extend([": ", &said]);
    }
    Failure::new(message, retry)
}
