//! `local:N`: a scheduler in this process, and this program started again as each of its workers.

use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{FAREWELL, MOMENT};
use crate::access::{TOKEN_VARIABLE, Token};
use crate::{Error, Options, Result, Scheduler};

const ORDERS_VARIABLE: &str = "CHUNKMILL_WORKER_ORDERS";
const MOST_WORKERS: usize = 256;
const START_TIMEOUT: Duration = Duration::from_secs(25);
const ADVICE: &str = "a program that uses local:N must first call Worker::serve_if_spawned";

/// What a client tells the workers that it starts.
#[derive(Serialize, Deserialize)]
pub(crate) struct Orders {
    pub scheduler: String,
    pub workers: usize,
    threads: Option<usize>,
    memory_limit: Option<u64>,
    tmp_dir: PathBuf,
}

impl Orders {
    pub fn received() -> Option<Self> {
        serde_json::from_str(&std::env::var(ORDERS_VARIABLE).ok()?).ok()
    }

    pub fn apply(&self, options: &Options) -> Options {
        let Self { threads, memory_limit, .. } = *self;
        let (token, tmp_dir) = (Token::from_env(), self.tmp_dir.clone());
        Options { token, bind: None, threads, memory_limit, tmp_dir, ..options.clone() }
    }

    /// Says why a worker ends, and gives its exit code.
    pub fn report(&self, error: &Error) -> i32 {
        _ = writeln!(std::io::stderr(), "a worker of local:{} ends: {error}", self.workers);
        1
    }
}

pub(super) struct Local {
    workers: Vec<Child>,
    scheduler: Scheduler,
    token: Token,
}

impl Local {
    pub fn start(count: &str, options: &Options) -> Result<Self> {
        let workers = count.parse().ok().filter(|count| (1..=MOST_WORKERS).contains(count));
        let workers = workers.ok_or_else(|| {
            Error::Usage(format!("local:N takes 1 to {MOST_WORKERS} workers, not '{count}'"))
        })?;
        // Each worker would start workers of its own.
        if std::env::var_os(ORDERS_VARIABLE).is_some() {
            return Err(Error::Usage(ADVICE.into()));
        }
        let mut secret = [0; 16];
        getrandom::fill(&mut secret)
            .map_err(|cause| Error::io("make a token")(std::io::Error::other(cause.to_string())))?;
        let secret = hex::encode(secret);
        let options = options.clone().token(&secret).bind("127.0.0.1:0").on_note(|_| {});
        let scheduler = Scheduler::start(&options)?;
        let Options { threads, memory_limit, tmp_dir, token, worker_args, .. } = options;
        let orders =
            Orders { scheduler: scheduler.address().to_string(), workers, threads, memory_limit, tmp_dir };

        let mut local = Self { workers: Vec::new(), scheduler, token };
        let mut spawn = || {
            let mut command = Command::new(std::env::current_exe()?);
            command.args(&worker_args).env(TOKEN_VARIABLE, &secret);
            command.env(ORDERS_VARIABLE, serde_json::to_string(&orders)?);
            command.stdin(Stdio::piped()).stdout(Stdio::null());
            // Ctrl-C is for the client. A worker that got it would leave its files behind.
            #[cfg(unix)]
            std::os::unix::process::CommandExt::process_group(&mut command, 0);
            (0..workers).try_for_each(|_| command.spawn().map(|worker| local.workers.push(worker)))
        };
        spawn().map_err(Error::io("start a worker"))?;
        Ok(local)
    }

    pub fn entrance(&self) -> (SocketAddr, Token) {
        (self.scheduler.address(), self.token.clone())
    }

    /// Whether all the workers have joined. It is an error if one never will.
    pub fn is_ready(&mut self, joined: usize, waited: Duration) -> Result<bool> {
        if let Some(status) = self.workers.iter_mut().find_map(|worker| worker.try_wait().ok()?) {
            let advice = if status.success() { format!("; {ADVICE}") } else { String::new() };
            return Err(Error::Job(format!("a worker ended as soon as it was started ({status}){advice}")));
        }
        if waited > START_TIMEOUT {
            return Err(Error::Job(format!("{joined} of {} workers started; {ADVICE}", self.workers.len())));
        }
        Ok(joined >= self.workers.len())
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        self.workers.iter_mut().for_each(|worker| drop(worker.stdin.take()));
        let start = Instant::now();
        for worker in &mut self.workers {
            while matches!(worker.try_wait(), Ok(None)) && start.elapsed() < 2 * FAREWELL {
                std::thread::sleep(MOMENT / 4);
            }
            _ = worker.kill().and_then(|()| worker.wait());
        }
    }
}
