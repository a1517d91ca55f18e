//! Runs a program for a row, with no shell.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Child, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::effect::{Action, Call, Identity, Limits};
use crate::error::{Result, invalid};
use crate::key::Key;
use crate::outcome::{Attempt, Retry, timed_out, too_large};
use crate::pace::Pace;
use crate::template::{Place, Slot, Template};
use crate::{Failure, Row};

/// How much of the end of standard error goes into a failed row's `error`.
const STDERR_TAIL_BYTES: usize = 2000;
/// How often a job that waits for a silent child looks at whether the run was aborted.
const WATCH_INTERVAL: Duration = Duration::from_millis(50);

/// A program to run for each row. Each argument is a template, and stays one argument whatever the row holds.
///
/// The program gets no standard input. It succeeds by exiting with 0, and its standard output is the result.
#[derive(Clone, Debug)]
#[must_use]
pub struct Command {
    words: Vec<String>,
}

impl Command {
    /// Takes the program's name, and then its arguments.
    pub fn new(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { words: words.into_iter().map(Into::into).collect() }
    }

    pub(crate) fn bind(self, columns: &[String], limits: Limits) -> Result<BoundCommand> {
        let parse = |word: &String| Template::parse(word, columns, Place::Argument);
        let mut arguments = self.words.iter().map(parse).collect::<Result<Vec<_>>>()?;
        if arguments.is_empty() {
            return invalid("the command is empty");
        }
        let program = arguments.remove(0);
        if program.slots().next().is_some() {
            return invalid(
                "a row cannot choose the program; give the program and each argument as separate words",
            );
        }
        // Searching the PATH once finds a mistake before any row fails, and saves each start the search.
        let Ok(path) = which::which(program.prefix()) else {
            return invalid(format!("cannot find the program '{}'", program.prefix()));
        };
        Ok(BoundCommand { words: self.words, path, arguments, limits })
    }
}

pub(crate) struct BoundCommand {
    words: Vec<String>,
    path: std::path::PathBuf,
    arguments: Vec<Template>,
    limits: Limits,
}

impl Action for BoundCommand {
    fn identity(&self) -> Identity {
        let slots = || self.arguments.iter().flat_map(Template::slots);
        Identity {
            key: Key::of(
                ["command"].into_iter().chain(self.words.iter().map(String::as_str)).map(str::as_bytes),
            ),
            description: self.words[0].clone(),
            columns: Some(slots().filter_map(Slot::column).collect()),
            uses_row_key: slots().any(|slot| slot == Slot::Key),
        }
    }

    fn prepare<'a>(&'a self, row: Row<'a>) -> Result<Box<dyn Call + 'a>, String> {
        let fill = |slot: Slot, argument: &mut String| {
            let text = slot.text(&row).unwrap_or_default();
            if text.contains('\0') {
                return Err(format!("'{}' holds a NUL character, which an argument cannot", slot.name(&row)));
            }
            argument.push_str(&text);
            Ok(())
        };
        let arguments =
            self.arguments.iter().map(|template| template.render(fill)).collect::<Result<_, _>>()?;
        Ok(Box::new(Invocation { command: self, arguments }))
    }
}

struct Invocation<'a> {
    command: &'a BoundCommand,
    arguments: Vec<String>,
}

impl Call for Invocation<'_> {
    fn attempt(&self, pace: &Pace) -> Attempt {
        let spawned = process::Command::new(&self.command.path)
            .arg0(&self.command.words[0])
            .args(&self.arguments)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn();
        let child = match spawned {
            Ok(child) => child,
            Err(error) => {
                return Failure::new(format!("cannot start the program: {error}"), Retry::IfAsked).into();
            }
        };
        let limits = self.command.limits;
        let mut running =
            Running { child, limits, pace, started: Instant::now(), stdout: vec![], stderr: vec![] };
        match running.read_pipes().and_then(|()| running.wait()) {
            Ok(status) => Attempt {
                status: status.code(),
                output: Some(String::from_utf8_lossy(&running.stdout).into_owned()),
                failure: (!status.success()).then(|| exit_failure(status, &running.stderr)),
            },
            Err(failure) => {
                running.kill_group();
                failure.into()
            }
        }
    }
}

/// The command as a shell would need it, so that where each argument ends is plain.
impl fmt::Display for Invocation<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quote = |word: &String| {
            let is_plain = |character: char| character.is_alphanumeric() || "-_./:=,+@%".contains(character);
            if !word.is_empty() && word.chars().all(is_plain) {
                word.clone()
            } else {
                format!("'{}'", word.replace('\'', r"'\''"))
            }
        };
        let words: Vec<_> = self.command.words[..1].iter().chain(&self.arguments).map(quote).collect();
        formatter.write_str(&words.join(" "))
    }
}

struct Running<'a> {
    child: Child,
    limits: Limits,
    pace: &'a Pace,
    started: Instant,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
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
                    (Ok(count), true) => self.stdout.extend_from_slice(&block[..count]),
                    (Ok(count), false) => self.stderr.extend_from_slice(&block[..count]),
                    (Err(error), _) if error.kind() == io::ErrorKind::Interrupted => {}
                    (Err(error), _) => return Err(error.into()),
                }
            }
            self.stderr.drain(..self.stderr.len().saturating_sub(STDERR_TAIL_BYTES));
            if self.stdout.len() > self.limits.max_reply_bytes {
                return Err(too_large(self.limits.max_reply_bytes));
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
            _ if self.pace.is_aborted() => Err(Failure::permanent("interrupted")),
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

fn exit_failure(status: ExitStatus, stderr: &[u8]) -> Failure {
    let mut message = match status.code() {
        Some(code) => format!("exit code {code}"),
        None => format!("killed by signal {}", status.signal().unwrap_or_default()),
    };
    let said = String::from_utf8_lossy(stderr.trim_ascii());
    if !said.is_empty() {
        message.extend([": ", &said]);
    }
    Failure::new(message, Retry::IfAsked)
}
