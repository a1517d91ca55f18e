//! The settings and threads that queries share.

use std::fmt;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use chunkmill_exec::{Budget, Listener, Memory, Progress, Scratch, Watch};
use chunkmill_output::OutputOptions;
use chunkmill_scan::limits::DEFAULT_MAX_RECORD_BYTES;
use chunkmill_scan::{Input, ReadOptions, Reject, Remedy};
use chunkmill_source::read::{Rejects, Relay};
use chunkmill_source::{Content, Recent, ScanContext};
use datafusion::execution::SessionState;
use parking_lot::Mutex;
use tokio::runtime::{Handle, Runtime};
use tokio_util::sync::CancellationToken;

use crate::distribute::Remote;
use crate::stack::STACK_BYTES;
use crate::{Error, QueryHandle, Result, Running, Setting, engine};

type RejectHandler = Box<dyn Fn(Reject) -> Result<()> + Send + Sync>;

/// Runs queries within one set of limits. Its queries and its clones share the threads and the memory limit.
///
/// Its calls block, so async programs read through [`Query::batches`].
#[derive(Clone)]
pub struct Session(
    pub(crate) Arc<Settings>,
    /// The handle that [`start`](Self::start) gave out, for all the queries of its work.
    Option<QueryHandle>,
);

pub(crate) struct Settings {
    pub budget: Budget,
    pub memory: Memory,
    pub scratch: Scratch,
    pub options: ReadOptions,
    base_dir: PathBuf,
    /// The parent of each query's own token.
    interruption: CancellationToken,
    on_note: Option<Listener>,
    hint: Option<fn(&Remedy) -> String>,
    /// Of the query that started last.
    latest: Mutex<Watch>,
    pub side_outputs: Vec<PathBuf>,
    pub recent: Option<Recent<Content>>,
    pub on_reject: Option<RejectHandler>,
    pub runtime: Handle,
    pub remote: Option<Arc<dyn Remote>>,
    pub skips_optional_rules: bool,
    spills_always: bool,
    pub parameters: Vec<(String, String)>,
    stdin: OnceLock<Input>,
    /// Of the query that opened standard input last.
    stdin_reader: Arc<Mutex<Watch>>,
    threads: Option<Runtime>,
}

/// Sets up a [`Session`].
#[derive(Default)]
#[must_use]
pub struct SessionBuilder {
    threads: Option<usize>,
    memory_limit: Option<u64>,
    tmp_dir: Option<PathBuf>,
    base_dir: PathBuf,
    side_outputs: Vec<PathBuf>,
    options: ReadOptions,
    parameters: Vec<(String, String)>,
    on_note: Option<Listener>,
    hint: Option<fn(&Remedy) -> String>,
    on_reject: Option<RejectHandler>,
    remote: Option<Arc<dyn Remote>>,
    skips_optional_rules: bool,
    spills_always: bool,
    keeps_samples: bool,
}

impl SessionBuilder {
    /// How many threads work at once: by default one for each core, and fewer if memory is short.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Bounds the resident memory of a process that does little but run this session's queries, however many at
    /// once. The default is 80% of what the machine or its container has.
    pub fn memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Where sorts, groups and joins spill. The default is the system's temporary folder.
    pub fn tmp_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { tmp_dir: Some(folder.into()), ..self }
    }

    /// The folder that relative paths in queries start from. The default is the current one.
    pub fn base_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { base_dir: folder.into(), ..self }
    }

    /// Overrides the sniffer for every source.
    pub fn read_options(self, options: ReadOptions) -> Self {
        Self { options, ..self }
    }

    /// Binds `$name` to a value, which is never read as SQL.
    pub fn parameter(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.parameters.push((name.into(), value.into()));
        self
    }

    /// Hears of what is no error but may be unexpected, such as a column kept as text by one odd value.
    pub fn on_note(self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_note: Some(Arc::new(listener)), ..self }
    }

    /// Ends each note that a reader option would settle with what `hint` says of that option, such as its flag.
    pub fn hints(self, hint: fn(&Remedy) -> String) -> Self {
        Self { hint: Some(hint), ..self }
    }

    /// Goes on past bad records. Each is given to `handler` once, when its query has read all it needs.
    pub fn on_reject(self, handler: impl Fn(Reject) -> Result<()> + Send + Sync + 'static) -> Self {
        Self { on_reject: Some(Box::new(handler)), ..self }
    }

    /// Names a file that is written beside the results, such as one of rejects. A query that would read it fails.
    pub fn side_output(mut self, path: impl Into<PathBuf>) -> Self {
        self.side_outputs.push(path.into());
        self
    }

    /// Keeps what the samples of the last few sources showed, and samples one again only when its files have changed.
    pub fn keep_samples(self, keeps_samples: bool) -> Self {
        Self { keeps_samples, ..self }
    }

    #[doc(hidden)]
    pub fn remote(self, remote: Arc<dyn Remote>) -> Self {
        Self { remote: Some(remote), ..self }
    }

    /// Plans with no rule that only saves time, so that tests can compare the answers.
    #[doc(hidden)]
    pub fn skip_optional_rules(self, skips_optional_rules: bool) -> Self {
        Self { skips_optional_rules, ..self }
    }

    /// Spills whatever can be spilled, so that tests can compare the answers.
    #[doc(hidden)]
    pub fn spill_always(self, spills_always: bool) -> Self {
        Self { spills_always, ..self }
    }

    /// Checks the settings and starts the threads.
    pub fn build(mut self) -> Result<Session> {
        let wrong = |setting, problem| Error::Setting { setting, problem };
        if self.remote.is_some() && self.on_reject.is_some() {
            return Err(wrong(Setting::OnReject, "a cluster cannot go on past bad rows".into()));
        }
        let budget = Budget::new(self.threads, self.memory_limit)?;
        if self.options.max_record_bytes == DEFAULT_MAX_RECORD_BYTES {
            self.options.max_record_bytes = budget.max_record_bytes().min(DEFAULT_MAX_RECORD_BYTES);
        }
        self.options.check()?;
        if let Some(folder) = self.tmp_dir.as_ref().filter(|folder| !folder.is_dir()) {
            return Err(wrong(Setting::TmpDir, format!("{} is not a folder", folder.display())));
        }
        let threads = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(budget.threads)
            .thread_name("chunkmill-query")
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()
            .map_err(|cause| {
                wrong(Setting::Threads, format!("cannot start {} threads: {cause}", budget.threads))
            })?;
        let settings = Settings {
            budget,
            memory: Memory::new(budget.pool_bytes),
            scratch: Scratch(self.tmp_dir.unwrap_or_else(std::env::temp_dir)),
            options: self.options,
            base_dir: self.base_dir,
            interruption: CancellationToken::new(),
            on_note: self.on_note,
            hint: self.hint,
            latest: Mutex::default(),
            side_outputs: self.side_outputs,
            recent: self.keeps_samples.then(Recent::default),
            on_reject: self.on_reject,
            runtime: threads.handle().clone(),
            remote: self.remote,
            skips_optional_rules: self.skips_optional_rules,
            spills_always: self.spills_always,
            parameters: self.parameters,
            stdin: OnceLock::new(),
            stdin_reader: Arc::default(),
            threads: Some(threads),
        };
        Ok(Session(Arc::new(settings), None))
    }
}

impl Session {
    /// A session on every core, with the default memory limit.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts from the defaults.
    pub fn builder() -> SessionBuilder {
        SessionBuilder::default()
    }

    /// The same output, written with this session's threads and share of memory.
    pub fn fit(&self, options: OutputOptions) -> OutputOptions {
        options.threads(self.0.budget.threads).buffer_bytes(self.0.budget.output_bytes())
    }

    /// Runs `work` on a thread of its own. All that it does with the session that it is given, such as a
    /// [`load`](Self::load), is followed and cancelled through one [`QueryHandle`].
    pub fn start<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Running<T> {
        let handle = QueryHandle::new(self.handle().watch.nested());
        let session = Self(self.0.clone(), Some(handle.clone()));
        Running::spawn(handle, move || work(&session))
    }

    /// The same session, whose queries all have one handle, and so give each note once.
    pub(crate) fn with_one_handle(&self) -> Self {
        Self(self.0.clone(), Some(self.handle()))
    }

    /// The same session, whose queries are all a part of the work of `watch`.
    pub(crate) fn within(&self, watch: Watch) -> Self {
        Self(self.0.clone(), Some(QueryHandle::new(watch)))
    }

    /// The handle for a query that starts now.
    pub(crate) fn handle(&self) -> QueryHandle {
        // A table that the work returns still has this session, and must not be cancelled with that work.
        let outer = self.1.clone().filter(|handle| !handle.is_finished());
        outer.unwrap_or_else(|| {
            let watch = self.0.watch();
            *self.0.latest.lock() = watch.clone();
            QueryHandle::new(watch)
        })
    }

    /// How far the query that started last has read. To follow several, use each one's [`QueryHandle`].
    pub fn progress(&self) -> Progress {
        self.0.latest.lock().progress()
    }

    /// Ends this session's queries, running and future, with [`Error::Interrupted`], as when the program is told
    /// to end. [`QueryHandle::cancel`] ends just one.
    pub fn interrupt(&self) {
        self.0.interruption.cancel();
    }
}

impl Settings {
    /// Fresh counters and notes, for work that ends when the session is interrupted.
    pub fn watch(&self) -> Watch {
        Watch::new(self.on_note.clone(), self.interruption.child_token())
    }

    pub fn with_hint(&self, note: impl fmt::Display, remedy: Option<Remedy>) -> String {
        match self.hint.zip(remedy) {
            Some((hint, remedy)) => format!("{note}; {}", hint(&remedy)),
            None => note.to_string(),
        }
    }

    pub fn locate(&self, path: &str) -> String {
        let is_relative = path != "-" && !path.starts_with("~/") && !path.contains("://");
        if is_relative { self.base_dir.join(path).to_string_lossy().into_owned() } else { path.to_owned() }
    }

    /// A planner for this session's threads, or for its cluster.
    pub fn planner(&self) -> Result<SessionState> {
        let mut state = engine::state(self.budget, &self.memory, &self.scratch)?;
        if self.spills_always {
            *state.config_mut() = chunkmill_exec::spill_always(state.config().clone());
        }
        if let Some(remote) = &self.remote {
            remote.configure(state.config_mut().options_mut());
        }
        Ok(state)
    }

    pub fn scan_context<'a>(
        &'a self,
        state: &'a SessionState,
        watch: &'a Watch,
        rejects: Option<&'a Arc<Rejects>>,
    ) -> ScanContext<'a> {
        let Self { budget, scratch, runtime, on_reject, .. } = self;
        ScanContext {
            budget: *budget,
            scratch,
            runtime,
            state,
            watch,
            side_outputs: &self.side_outputs,
            keeps_going: on_reject.is_some(),
            rejects,
        }
    }

    pub fn stdin(&self, watch: &Watch) -> Result<Input> {
        if self.remote.is_some() {
            return Err(Error::Usage("a cluster's workers cannot read standard input; name a file".into()));
        }
        if std::io::stdin().is_terminal() {
            return Err(Error::Usage("'-' reads standard input; pipe data in, or name a file".into()));
        }
        *self.stdin_reader.lock() = watch.clone();
        let open =
            || Input::pipe("standard input", Relay::of_pipe(std::io::stdin(), self.stdin_reader.clone()));
        Ok(self.stdin.get_or_init(open).clone())
    }
}

impl Drop for Settings {
    fn drop(&mut self) {
        // A read that is blocked on a pipe may never return, and an async caller must not be made to wait.
        let patience = if Handle::try_current().is_ok() { Duration::ZERO } else { Duration::from_secs(1) };
        if let Some(threads) = self.threads.take() {
            threads.shutdown_timeout(patience);
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("budget", &self.0.budget).finish_non_exhaustive()
    }
}
