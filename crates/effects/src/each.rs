//! Describes a run, and starts it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chunkmill_flow::BoxError;
use chunkmill_output::json_path::JsonPath;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::action::Limits;
use crate::calls::Calls;
use crate::effect::Effect;
use crate::error::{Error, Result, invalid};
use crate::journal::Journal;
use crate::keyer::{Keyer, Preview};
use crate::pacer::MAX_WAIT;
use crate::rate::Rate;
use crate::runner::Runner;
use crate::settings::Settings;
use crate::value::Value;

const MAX_JOBS: usize = 4096;
/// A child's pipes, with their other ends while it starts; or a connection in use and an idle one.
const DESCRIPTORS_PER_JOB: u64 = 5;
const SPARE_DESCRIPTORS: u64 = 64;

/// Makes one call for each row: bounded, paced, retried and, with a journal, resumable.
///
/// ```
/// use chunkmill_effects::{Each, Effect, Value};
///
/// let shout = Effect::from_fn("shout", |row| Ok(row.get("word").unwrap_or_default().to_uppercase()));
/// let rows = ["one", "two"].map(|word| [Value::from(word)]);
/// let calls = Each::new(["word"], shout).jobs(32).rate("100/s".parse()?).keep_order(true).run(rows)?;
/// let outputs: Vec<_> = calls.map(|call| Ok(call?.1.output.unwrap())).collect::<Result<_, chunkmill_effects::Error>>()?;
/// assert_eq!(outputs, ["ONE", "TWO"]);
/// # Ok::<(), chunkmill_effects::Error>(())
/// ```
#[must_use = "no call is made until it is run"]
pub struct Each {
    columns: Vec<String>,
    effect: Effect,
    settings: Settings,
    preview: Option<Preview>,
}

impl Each {
    /// Describes a run of `effect` over rows that have these columns.
    pub fn new(columns: impl IntoIterator<Item = impl Into<String>>, effect: impl Into<Effect>) -> Self {
        let settings = Settings {
            limits: Limits { jobs: 8, timeout: None, max_reply_bytes: 16_000_000 },
            rate: None,
            retries: None,
            first_backoff: Duration::from_millis(200),
            max_wait: None,
            fail_if: Vec::new(),
            halt_after: None,
            list_uncalled: false,
            keep_order: false,
            cache: false,
            journal: None,
            verbatim: Vec::new(),
        };
        Self {
            columns: columns.into_iter().map(Into::into).collect(),
            effect: effect.into(),
            settings,
            preview: None,
        }
    }

    /// How many calls are in flight at once: 8 by default, and at most 4096. The process's limit on open files
    /// is raised to suit.
    pub fn jobs(mut self, jobs: usize) -> Self {
        self.settings.limits.jobs = jobs;
        self
    }

    /// Limits how often calls start, retries and redirects included.
    pub fn rate(mut self, rate: Rate) -> Self {
        self.settings.rate = Some(rate);
        self
    }

    /// The time for each attempt, by default two minutes for a request and no limit for a command.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.limits.timeout = Some(timeout.min(MAX_WAIT));
        self
    }

    /// Fails a request or command whose reply is larger than this, by default 16 MB.
    pub fn max_reply_bytes(mut self, bytes: usize) -> Self {
        self.settings.limits.max_reply_bytes = bytes;
        self
    }

    /// How often to repeat a call whose failure may pass. Without this, calls that are safe to repeat get
    /// three retries; a command, or a POST or PATCH that may have arrived, gets none.
    pub fn retries(mut self, retries: u32) -> Self {
        self.settings.retries = Some(retries);
        self
    }

    /// The least wait before the first retry, by default 200 ms. It doubles each time, up to 30 s, and up to
    /// as much again is added at random.
    pub fn backoff(mut self, first: Duration) -> Self {
        self.settings.first_backoff = first;
        self
    }

    /// How long a row waits for a server that refuses it with 429 or `Retry-After`, which uses up no retries.
    /// By default that is an hour, or two minutes if the server accepts no call and names no time.
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.settings.max_wait = Some(wait.min(MAX_WAIT));
        self
    }

    /// Fails a call whose reply is JSON with this text at `path`, for servers that send errors as successes.
    pub fn fail_if(mut self, path: JsonPath, text: impl Into<String>) -> Self {
        self.settings.fail_if.push((path, text.into()));
        self
    }

    /// Starts no more calls after this many rows have failed. The calls in flight finish.
    pub fn halt_after(mut self, failures: u64) -> Self {
        self.settings.halt_after = Some(failures);
        self
    }

    /// After a halt, reads on and yields the rows that were not called too, as failures with no attempts.
    pub fn list_uncalled(mut self, list_uncalled: bool) -> Self {
        self.settings.list_uncalled = list_uncalled;
        self
    }

    /// Yields rows in the input's order rather than as they finish. Memory stays bounded: behind a slow row,
    /// the other jobs go a few thousand rows further and then wait.
    pub fn keep_order(mut self, keep_order: bool) -> Self {
        self.settings.keep_order = keep_order;
        self
    }

    /// Makes one call for each distinct request, and gives its outcome to every row that would repeat it.
    pub fn cache(mut self, cache: bool) -> Self {
        self.settings.cache = cache;
        self
    }

    /// Records finished calls in this SQLite file, and skips the rows that it shows to have succeeded.
    ///
    /// A job takes its next row only once its result is committed, so after a crash at most
    /// [`jobs`](Self::jobs) calls are repeated.
    ///
    /// A row is still recognised after a column that no template uses has changed, or a type has widened, as from
    /// `10` to `10.0`. Each recorded call answers one row at most.
    pub fn journal(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.journal = Some(path.into());
        self
    }

    /// Names the columns whose values are spelled as their source spells them. There, a journal takes `10` and
    /// `10.0` for different values and not for a type that has widened.
    pub fn verbatim(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.verbatim = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Gives the run's rows a second time. They are read only if a row that the journal lacks has the request of
    /// a recorded one, to see whether that one is still to come.
    ///
    /// Without this, such a row takes the recorded reply, and the recorded row gets the call if it does come.
    pub fn preview<R, E>(
        mut self,
        rows: impl IntoIterator<Item = Result<R, E>, IntoIter: Send + 'static>,
    ) -> Self
    where
        R: AsRef<[Value]> + 'static,
        E: Into<BoxError> + 'static,
    {
        let rows = rows.into_iter().map(|row| row.map(|row| row.as_ref().to_vec()).map_err(input_error));
        self.preview = Some(Box::new(rows));
        self
    }

    /// Checks the settings and opens the journal. Calls start when the result is first iterated.
    pub fn run<R>(self, rows: impl IntoIterator<Item = R, IntoIter: Send + 'static>) -> Result<Calls<R>>
    where
        R: AsRef<[Value]> + Send + 'static,
    {
        self.try_run(rows.into_iter().map(Ok::<R, Error>))
    }

    /// Like [`run`](Self::run), for rows whose reading can fail. The rows before an error get their calls.
    pub fn try_run<R, E>(
        mut self,
        rows: impl IntoIterator<Item = Result<R, E>, IntoIter: Send + 'static>,
    ) -> Result<Calls<R>>
    where
        R: AsRef<[Value]> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        let preview = self.preview.take();
        let (mut runner, mut keyer) = self.check()?;
        reserve_descriptors(runner.settings.limits.jobs)?;
        runner.action.start()?;
        if let Some(path) = &runner.settings.journal {
            let journal = Arc::new(Journal::open(path, &runner.action.identity())?);
            keyer.resume(&journal, &runner.settings, preview)?;
            runner.journal = Some(journal);
        }
        Ok(Calls::new(runner, keyer, rows.into_iter().map(|row| row.map_err(input_error))))
    }

    /// Describes the call for each of `rows`, or why there would be none. It makes no call and opens no journal.
    pub fn dry_run(
        self,
        rows: impl IntoIterator<Item = impl AsRef<[Value]>>,
    ) -> Result<Vec<Result<String, String>>> {
        let (runner, mut keyer) = self.check()?;
        let mut describe = |values: &[Value]| {
            let call = runner.action.prepare(runner.row(values, keyer.identify(values)?.keys));
            Ok(call.map(|call| call.to_string()))
        };
        rows.into_iter().map(|row| describe(row.as_ref())).collect()
    }

    fn check(self) -> Result<(Runner, Keyer)> {
        let Self { columns, effect, settings, .. } = self;
        if !(1..=MAX_JOBS).contains(&settings.limits.jobs) {
            return invalid(format!("the number of jobs must be from 1 to {MAX_JOBS}"));
        }
        if settings.limits.timeout == Some(Duration::ZERO) {
            return invalid("the timeout must be longer than 0");
        }
        if settings.halt_after == Some(0) {
            return invalid("the number of failures to halt after must be at least 1");
        }
        let action = effect.bind(&columns, settings.limits)?;
        let keyer = Keyer::new(&columns, action.identity(), &settings)?;
        Ok((Runner::new(columns, action, settings)?, keyer))
    }
}

fn input_error(error: impl Into<BoxError>) -> Error {
    Error::Input(error.into())
}

/// Running out of descriptors half way would fail rows at random.
fn reserve_descriptors(jobs: usize) -> Result<()> {
    let needed = jobs as u64 * DESCRIPTORS_PER_JOB + SPARE_DESCRIPTORS;
    match getrlimit(Resource::RLIMIT_NOFILE) {
        Ok((soft, hard)) if soft < needed && setrlimit(Resource::RLIMIT_NOFILE, needed, hard).is_err() => {
            invalid(format!(
                "{jobs} jobs may need {needed} open files, and the limit is {hard}; use fewer jobs"
            ))
        }
        _ => Ok(()),
    }
}
