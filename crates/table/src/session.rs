//! The settings and threads that queries share.

use std::fmt;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use chunkmill_exec::{Budget, Joins, Listener, Progress, Scratch, Watch};
use chunkmill_output::OutputOptions;
use chunkmill_scan::limits::DEFAULT_MAX_RECORD_BYTES;
use chunkmill_scan::{Input, ReadOptions, Reject};
use chunkmill_source::read::{Rejects, Relay};
use chunkmill_source::{Description, ScanContext};
use chunkmill_sql::syntax;
use datafusion::execution::SessionState;
use tokio::runtime::{Handle, Runtime};

use crate::remote::Remote;
use crate::{Error, Query, Result, engine};

/// Expressions and nested values are evaluated by recursion.
pub(crate) const STACK_BYTES: usize = 32 << 20;

/// Runs `work` on the caller's thread, whose own stack may be too small for a deep query.
pub(crate) fn on_deep_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(STACK_BYTES / 2, STACK_BYTES, work)
}

type RejectHandler = Box<dyn Fn(Reject) -> Result<()> + Send + Sync>;

/// Runs queries within one set of limits. Clones share their threads.
///
/// Its calls block, so async programs read through [`Query::batches`].
#[derive(Clone)]
pub struct Session(pub(crate) Arc<Settings>);

pub(crate) struct Settings {
    pub budget: Budget,
    pub scratch: Scratch,
    pub options: ReadOptions,
    base_dir: PathBuf,
    side_outputs: Vec<PathBuf>,
    pub watch: Watch,
    pub on_reject: Option<RejectHandler>,
    pub runtime: Handle,
    pub remote: Option<Arc<dyn Remote>>,
    parameters: Vec<(String, String)>,
    stdin: OnceLock<Input>,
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
    on_reject: Option<RejectHandler>,
    remote: Option<Arc<dyn Remote>>,
}

impl SessionBuilder {
    /// How many threads work at once: by default one for each core, and fewer if memory is short.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Bounds the resident memory of a process that runs one query at a time and does little else. The
    /// default is 80% of what the machine or its container has.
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
        Self { on_note: Some(Box::new(listener)), ..self }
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

    #[doc(hidden)]
    pub fn remote(self, remote: Arc<dyn Remote>) -> Self {
        Self { remote: Some(remote), ..self }
    }

    /// Checks the settings and starts the threads.
    pub fn build(mut self) -> Result<Session> {
        if self.remote.is_some() && self.on_reject.is_some() {
            return Err(Error::Usage("--rejects does not work with --cluster".into()));
        }
        let budget = Budget::new(self.threads, self.memory_limit)?;
        if self.options.max_record_bytes == DEFAULT_MAX_RECORD_BYTES {
            self.options.max_record_bytes = budget.max_record_bytes().min(DEFAULT_MAX_RECORD_BYTES);
        }
        self.options.check()?;
        if let Some(folder) = self.tmp_dir.as_ref().filter(|folder| !folder.is_dir()) {
            return Err(Error::Usage(format!("--tmp-dir {} is not a folder", folder.display())));
        }
        let threads = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(budget.threads)
            .thread_name("chunkmill-query")
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()
            .map_err(|cause| Error::Usage(format!("cannot start {} threads: {cause}", budget.threads)))?;
        Ok(Session(Arc::new(Settings {
            budget,
            scratch: Scratch(self.tmp_dir.unwrap_or_else(std::env::temp_dir)),
            options: self.options,
            base_dir: self.base_dir,
            side_outputs: self.side_outputs,
            watch: Watch::new(self.on_note),
            on_reject: self.on_reject,
            runtime: threads.handle().clone(),
            remote: self.remote,
            parameters: self.parameters,
            stdin: OnceLock::new(),
            threads: Some(threads),
        })))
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

    /// One query, which views may precede. No file is opened until it runs.
    pub fn sql(&self, sql: &str) -> Result<Query> {
        match <[Query; 1]>::try_from(self.script(sql)?) {
            Ok([query]) => Ok(query),
            Err(queries) => Err(Error::Usage(format!("expected one query, found {}", queries.len()))),
        }
    }

    /// The queries of a script, in order.
    pub fn script(&self, sql: &str) -> Result<Vec<Query>> {
        let statements = on_deep_stack(|| syntax::parse(sql, &self.0.parameters))?;
        Ok(statements.into_iter().map(|statement| Query::new(self.clone(), statement)).collect())
    }

    /// All rows of a file, glob, folder or store, of standard input (`-`), or of a `SELECT`.
    pub fn source(&self, source: &str) -> Result<Query> {
        if is_query(source) {
            return self.sql(source);
        }
        self.sql(&format!("SELECT * FROM '{}'", source.replace('\'', "''")))
    }

    /// How a source is read: its files, their dialects, and its columns as a sample shows them.
    pub fn describe(&self, source: &str) -> Result<Description> {
        self.source(source)?.describe()
    }

    /// The same output, written with this session's threads and share of memory.
    pub fn fit(&self, options: OutputOptions) -> OutputOptions {
        options.threads(self.0.budget.threads).buffer_bytes(self.0.budget.output_bytes())
    }

    /// How far the current query has read.
    pub fn progress(&self) -> Progress {
        self.0.watch.progress()
    }

    /// Ends this session's queries, running and future, with [`Error::Interrupted`].
    pub fn interrupt(&self) {
        self.0.watch.interrupt();
    }
}

/// Whether a source is a `SELECT` and not a path.
pub fn is_query(source: &str) -> bool {
    let text = source.trim_start_matches(|first: char| first.is_whitespace() || first == '(');
    let first_word = text.split_once(|next: char| next.is_whitespace() || next == '(').map(|(word, _)| word);
    let opens_query = |word: &str| {
        ["select", "with", "from", "values", "create", "--"]
            .iter()
            .any(|known| word.eq_ignore_ascii_case(known))
    };
    first_word.is_some_and(opens_query) && !Path::new(source).exists()
}

impl Settings {
    pub fn locate(&self, path: &str) -> String {
        let is_relative = path != "-" && !path.starts_with("~/") && !path.contains("://");
        if is_relative { self.base_dir.join(path).to_string_lossy().into_owned() } else { path.to_owned() }
    }

    /// A planner for this session's threads, or for its cluster.
    pub fn planner(&self, joins: Joins) -> Result<SessionState> {
        let mut state = engine::state(self.budget, &self.scratch, joins)?;
        self.remote.iter().for_each(|remote| remote.configure(state.config_mut().options_mut()));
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

    pub fn stdin(&self) -> Result<Input> {
        if self.remote.is_some() {
            return Err(Error::Usage(
                "workers cannot read standard input; with --cluster, name a file".into(),
            ));
        }
        if std::io::stdin().is_terminal() {
            return Err(Error::Usage("'-' reads standard input; pipe data in, or name a file".into()));
        }
        let open = || Input::pipe("standard input", Relay::of_pipe(std::io::stdin(), self.watch.clone()));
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
