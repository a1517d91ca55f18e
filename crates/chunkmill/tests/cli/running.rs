//! Runs of the binary that a test watches, feeds or interrupts.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::harness::Ran;

/// A run that is killed if its test fails.
pub struct Running(Child);

pub fn finish(command: &mut Command) -> Ran {
    command.output().unwrap().into()
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        sleep(Duration::from_millis(5));
    }
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(command.stdin(Stdio::piped()).spawn().unwrap())
    }

    pub fn stdin(&mut self) -> ChildStdin {
        self.0.stdin.take().unwrap()
    }

    pub fn stdout_line(&mut self) -> String {
        line(self.0.stdout.as_mut().unwrap())
    }

    pub fn stderr_line(&mut self) -> String {
        line(self.0.stderr.as_mut().unwrap())
    }

    pub fn close_stdout(&mut self) {
        self.0.stdout = None;
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }

    /// The processes that its main thread has started.
    #[cfg(target_os = "linux")]
    pub fn children(&self) -> Vec<Pid> {
        let list = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.0.id())).unwrap();
        list.split_whitespace().map(|id| Pid::from_raw(id.parse().unwrap())).collect()
    }

    /// For runs whose remaining output fits in a pipe.
    #[track_caller]
    pub fn wait(mut self) -> Ran {
        wait_until(|| self.0.try_wait().unwrap().is_some());
        let (stdout, stderr) = (rest(self.0.stdout.take()), rest(self.0.stderr.take()));
        Ran { code: self.0.wait().unwrap().code(), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Reads nothing past the line.
fn line(pipe: impl Read) -> String {
    BufReader::with_capacity(1, pipe).lines().next().expect("the run has ended").unwrap()
}

fn rest(pipe: Option<impl Read>) -> String {
    pipe.map(|pipe| std::io::read_to_string(pipe).unwrap()).unwrap_or_default()
}
