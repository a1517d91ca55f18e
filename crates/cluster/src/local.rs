//! `local:N`: a scheduler in this process, and this program started again as each of its workers.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::options::Options;
use crate::scheduler::Scheduler;
use crate::wire::spawn::{SPAWN_VARIABLE, SpawnConfig};
use crate::wire::tls::Credentials;
use crate::wire::token::{TOKEN_VARIABLE, random_secret};

const MOST_WORKERS: usize = 256;
const START_TIMEOUT: Duration = Duration::from_secs(25);
const STOP_TIMEOUT: Duration = Duration::from_secs(4);
const STOP_PAUSE: Duration = Duration::from_micros(500);

pub struct LocalCluster {
    workers: Vec<Child>,
    tmp_dir: PathBuf,
    pub scheduler: Scheduler,
    pub credentials: Credentials,
}

impl LocalCluster {
    pub fn start(count: &str, options: &Options) -> Result<Self> {
        let workers = count.parse().ok().filter(|count| (1..=MOST_WORKERS).contains(count));
        let workers =
            workers.ok_or_else(|| Error::WorkerCount { given: count.to_owned(), most: MOST_WORKERS })?;
        // Each worker would start workers of its own.
        if std::env::var_os(SPAWN_VARIABLE).is_some() {
            return Err(Error::NotServing);
        }
        let secret = random_secret().map_err(Error::io("make a token"))?;
        let options = options.clone().token(&secret).bind("127.0.0.1:0").on_note(|_| {});
        let (scheduler, credentials) = (Scheduler::start(&options)?, options.credentials()?);
        let Options { threads, memory_limit, tmp_dir, python, worker_args, .. } = options;
        let address = scheduler.address().to_string();
        let config = SpawnConfig {
            scheduler: address,
            workers,
            threads,
            memory_limit,
            tmp_dir: tmp_dir.clone(),
            python,
        };

        let mut local = Self { workers: Vec::new(), tmp_dir, scheduler, credentials };
        let mut spawn = || {
            let mut command = Command::new(std::env::current_exe()?);
            command.args(&worker_args).env(TOKEN_VARIABLE, &secret);
            command.env(SPAWN_VARIABLE, serde_json::to_string(&config)?);
            command.stdin(Stdio::piped()).stdout(Stdio::null());
            // Ctrl-C is for the client. A worker that got it would leave its files behind.
            command.process_group(0);
            (0..workers).try_for_each(|_| command.spawn().map(|worker| local.workers.push(worker)))
        };
        spawn().map_err(Error::io("start a worker"))?;
        Ok(local)
    }

    /// Whether all the workers have joined. It is an error if one never will.
    pub fn is_ready(&mut self, joined: usize, waited: Duration) -> Result<bool> {
        let wanted = self.workers.len();
        match self.workers.iter_mut().find_map(|worker| worker.try_wait().ok()?) {
            Some(status) if status.success() => Err(Error::NotServing),
            Some(status) => Err(Error::WorkerExited { status }),
            None if waited > START_TIMEOUT => Err(Error::StartTimeout { joined, wanted }),
            None => Ok(joined >= wanted),
        }
    }
}

impl Drop for LocalCluster {
    fn drop(&mut self) {
        // Each ends when its input does.
        for worker in &mut self.workers {
            worker.stdin = None;
        }
        let start = Instant::now();
        for worker in &mut self.workers {
            while matches!(worker.try_wait(), Ok(None)) && start.elapsed() < STOP_TIMEOUT {
                std::thread::sleep(STOP_PAUSE);
            }
            _ = worker.kill().and_then(|()| worker.wait());
        }
        // One that was killed, by us or earlier, has left its files.
        chunkmill_output::publish::sweep(&self.tmp_dir);
    }
}
