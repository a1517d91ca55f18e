//! Another program, which answers chunk after chunk.
//!
//! Each chunk is one whole Arrow IPC stream on the program's stdin, and each reply one on its stdout. A
//! stream apiece lets the schema's metadata carry the chunk's, which every Arrow library can read.

use std::collections::HashMap;
use std::io::BufReader;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::{self, Child, ChildStdout, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parking_lot::{Condvar, Mutex};
use serde::Deserialize;
use serde_json::Value;

use crate::ipc::{self, IpcReader, IpcWriter};
use crate::{BoxError, ChunkMeta, Metadata};

const DEFAULT_TIMEOUT_SECONDS: f64 = 300.0;

/// How long a program may take to exit once its input has ended.
const GRACE: Duration = Duration::from_secs(5);

/// Other keys are the program's own.
#[derive(Deserialize)]
pub(crate) struct Params {
    command: Vec<String>,
    processes: Option<NonZeroUsize>,
    timeout: Option<f64>,
}

pub(crate) struct Program {
    words: Vec<String>,
    folder: PathBuf,
    timeout: Duration,
    /// One entry for each process that is not at work. `None` stands for one that is yet to be started.
    idle: Mutex<Vec<Option<Process>>>,
    returned: Condvar,
}

/// Columns of equal length, with nulls as NaN.
pub(crate) struct Reply {
    pub schema: SchemaRef,
    pub columns: Vec<Vec<f64>>,
}

impl Reply {
    pub fn rows(&self) -> usize {
        self.columns.first().map_or(0, Vec::len)
    }
}

impl Program {
    pub fn start(params: Params, folder: &Path) -> Result<Self, BoxError> {
        let Params { command: words, processes, timeout } = params;
        let timeout = Duration::try_from_secs_f64(timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS)).ok();
        let timeout =
            timeout.filter(|timeout| !timeout.is_zero()).ok_or("timeout must be above 0 seconds")?;
        let processes = processes.map_or(1, NonZeroUsize::get);
        if processes > 1024 {
            return Err("processes may be at most 1024".into());
        }
        let folder = std::path::absolute(folder.join("."))?;
        // Starting one now reports a missing program before any data moves.
        let first = Process::start(&words, &folder)?;
        let idle = (1..processes).map(|_| None).chain([Some(first)]).collect();
        Ok(Self { words, folder, timeout, idle: Mutex::new(idle), returned: Condvar::new() })
    }

    /// Waits for a process that is not at work, and then for its reply.
    pub fn ask<'a>(
        &self,
        names: impl Iterator<Item = &'a String>,
        columns: impl Iterator<Item = &'a [f64]>,
        metadata: HashMap<String, String>,
    ) -> Result<Reply, BoxError> {
        let request = ipc::batch(ipc::schema(names, metadata), columns)?;
        let mut idle = self.idle.lock();
        self.returned.wait_while(&mut idle, |idle| idle.is_empty());
        let mut slot = idle.pop().flatten();
        drop(idle);
        let reply = self.exchange(&mut slot, request);
        self.idle.lock().push(slot);
        self.returned.notify_one();
        reply
    }

    /// Leaves `slot` empty if the process cannot serve another chunk.
    fn exchange(&self, slot: &mut Option<Process>, request: RecordBatch) -> Result<Reply, BoxError> {
        let mut process = slot.take().map_or_else(|| Process::start(&self.words, &self.folder), Ok)?;
        // If the program has gone, its closed output says so below.
        _ = process.requests.as_ref().map(|requests| requests.send(request));
        let program = &self.words[0];
        match process.replies.recv_timeout(self.timeout) {
            Ok(Ok(reply)) => {
                *slot = Some(process);
                reply
            }
            Ok(Err(broken)) => {
                let status = process.end(GRACE).map(|status| format!(" ({status})")).unwrap_or_default();
                Err(format!("`{program}` gave no result{status}: {broken}").into())
            }
            Err(RecvTimeoutError::Timeout) => {
                process.end(Duration::ZERO);
                let hint = "flush its output after each reply, or raise `timeout`";
                Err(format!("`{program}` did not reply in {:?}; {hint}", self.timeout).into())
            }
            Err(RecvTimeoutError::Disconnected) => Err(format!("the reply of `{program}` is damaged").into()),
        }
    }
}

/// What every request says of its chunk.
pub(crate) fn request_metadata(
    chunk: &ChunkMeta,
    params: &Value,
    source: &Metadata,
) -> HashMap<String, String> {
    let metadata = [
        ("chunk", chunk.index.to_string()),
        ("start_time", chunk.start_time.to_string()),
        ("sample_rate", chunk.sample_rate.to_string()),
        ("params", params.to_string()),
        ("source", Value::from(source.clone()).to_string()),
    ];
    HashMap::from(metadata.map(|(key, value)| (key.to_owned(), value)))
}

/// The outer error leaves the program's output unreadable; the inner one concerns one chunk alone.
type Answer = Result<Result<Reply, BoxError>, BoxError>;

/// A running program. Threads own its pipes, so that it may write before it has read everything, and so
/// that waiting for it can time out.
struct Process {
    child: Child,
    requests: Option<Sender<RecordBatch>>,
    replies: Receiver<Answer>,
}

impl Process {
    fn start(words: &[String], folder: &Path) -> Result<Self, BoxError> {
        let (program, arguments) = words.split_first().ok_or("`command` names no program")?;
        let is_path = Path::new(program).components().count() > 1;
        let mut command = process::Command::new(if is_path { folder.join(program) } else { program.into() });
        command.args(arguments).current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped());
        // Ctrl-C at the terminal must not reach the program, which still has queued chunks to serve.
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.spawn().map_err(|error| format!("cannot start `{program}`: {error}"))?;
        let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both were piped");

        let (requests, pending) = mpsc::channel::<RecordBatch>();
        let (replied, replies) = mpsc::sync_channel(0);
        let process = Self { child, requests: Some(requests), replies };
        thread::Builder::new().name("command-input".into()).spawn(move || {
            pending.iter().try_for_each(|batch| {
                let mut stream = IpcWriter::try_new_buffered(&mut stdin, &batch.schema())?;
                stream.write(&batch).and_then(|()| stream.finish()).and_then(|()| stream.flush())
            })
        })?;
        thread::Builder::new().name("command-output".into()).spawn(move || {
            let mut stdout = BufReader::new(stdout);
            while replied.send(read_reply(&mut stdout)).is_ok() {}
        })?;
        Ok(process)
    }

    /// Closes the program's input and gives it `grace` to exit. Returns its status if it did.
    fn end(&mut self, grace: Duration) -> Option<ExitStatus> {
        self.requests = None;
        let deadline = Instant::now() + grace;
        loop {
            match self.child.try_wait() {
                Ok(Some(status)) => return Some(status),
                Ok(None) if Instant::now() < deadline => thread::sleep(Duration::from_millis(5)),
                _ => break,
            }
        }
        // The whole group, for the program may be a script around the one that hangs.
        use rustix::process::{Pid, Signal, kill_process_group};
        _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        _ = self.child.kill();
        _ = self.child.wait();
        None
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end(GRACE);
    }
}

fn read_reply(stdout: &mut BufReader<ChildStdout>) -> Answer {
    let stream = IpcReader::new(stdout)?;
    let schema = stream.schema();
    let batches: Vec<RecordBatch> = stream.collect::<Result<_, _>>()?;
    if let Some(message) = schema.metadata().get("error") {
        return Ok(Err(message.clone().into()));
    }
    if let Some(field) = schema.fields().iter().find(|field| !ipc::is_numeric(field)) {
        return Ok(Err(format!(
            "the reply's column `{}` is {}, not numbers",
            field.name(),
            field.data_type()
        )
        .into()));
    }
    let mut columns = vec![Vec::new(); schema.fields().len()];
    for batch in &batches {
        for (column, values) in columns.iter_mut().zip(batch.columns()) {
            column.extend(ipc::to_floats(values)?.iter().map(|value| value.unwrap_or(f64::NAN)));
        }
    }
    Ok(Ok(Reply { schema, columns }))
}
