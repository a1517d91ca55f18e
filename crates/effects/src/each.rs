//! Describes a run, and starts it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chunkmill_flow::BoxError;
use chunkmill_flow::Rate;
use chunkmill_flow::pace::{Backoff, MAX_WAIT};
use chunkmill_output::json_path::JsonPath;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::action::{Identity, Limits};
use crate::calls::Calls;
use crate::effect::Effect;
use crate::error::{Error, Result, invalid};
use crate::file::PathTemplate;
use crate::items::ItemsPath;
use crate::journal::Journal;
use crate::keyer::{Keyer, Preview};
use crate::paging::Paging;
use crate::row::Row;
use crate::runner::Runner;
use crate::settings::Settings;
use crate::slot::Rows;
use crate::split::Split;
use crate::template::Names;
use crate::value::Value;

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
            limits: Limits { jobs: 8, timeout: None, max_reply_bytes: None },
            rate: None,
            retries: None,
            first_backoff: Backoff::FIRST,
            max_wait: None,
            fail_if: Vec::new(),
            halt_after: None,
            list_uncalled: false,
            keep_order: false,
            cache: false,
            journal: None,
            verbatim: Vec::new(),
            paging: None,
            items: None,
            batch: None,
            split: Split::InOrder,
            save: None,
            reply_headers: Vec::new(),
            keeps_time: false,
            keeps_stderr: false,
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

    /// Fails a request or command whose reply is larger than this, by default 16 MB, or any size if it is saved.
    pub fn max_reply_bytes(mut self, bytes: usize) -> Self {
        self.settings.limits.max_reply_bytes = Some(bytes);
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

    /// Follows each row's pages, and yields a result for each. A journal records every page, so a resumed run goes
    /// on from the next. It needs [`try_run_many`](Self::try_run_many).
    pub fn paging(mut self, paging: Paging) -> Self {
        self.settings.paging = Some(paging);
        self
    }

    /// Whether [`paging`](Self::paging) is set.
    pub fn has_pages(&self) -> bool {
        self.settings.paging.is_some()
    }

    /// Yields a result for each item of a JSON reply, and none for a reply without any. It needs
    /// [`try_run_many`](Self::try_run_many). In the reply to a [`batch`](Self::batch), the items are the rows' parts.
    pub fn items(mut self, path: ItemsPath) -> Self {
        self.settings.items = Some(path);
        self
    }

    /// Sends up to this many rows in one request or command. A placeholder then stands for a list: an array in
    /// JSON, an argument or a line of input for each row, and otherwise values with commas between them.
    ///
    /// A journal records each row by itself, so the size may change between runs.
    pub fn batch(mut self, rows: usize) -> Self {
        self.settings.batch = Some(rows);
        self
    }

    /// How the reply to a [`batch`](Self::batch) is shared among its rows.
    pub fn split(mut self, split: Split) -> Self {
        self.settings.split = split;
        self
    }

    /// Streams each successful reply, or program's output, to the file that this template names. The file appears
    /// whole, and a value cannot take it out of the folder that the template starts with.
    pub fn save(mut self, path: impl Into<String>) -> Self {
        self.settings.save = Some(path.into());
        self
    }

    /// Keeps this header of each reply in [`Outcome::headers`](crate::Outcome::headers).
    pub fn keep_header(mut self, name: &str) -> Self {
        self.settings.reply_headers.push(name.to_ascii_lowercase());
        self
    }

    /// Keeps how long each call took in [`Outcome::time`](crate::Outcome::time).
    pub fn keep_time(mut self, keep: bool) -> Self {
        self.settings.keeps_time = keep;
        self
    }

    /// Keeps a program's standard error in [`Outcome::stderr`](crate::Outcome::stderr): its end, if it is larger
    /// than a reply may be.
    pub fn keep_stderr(mut self, keep: bool) -> Self {
        self.settings.keeps_stderr = keep;
        self
    }

    /// Starts no more calls after this many rows have failed. The calls in flight finish.
    ///
    /// Without this, a run halts only when ten calls in a row are answered with 401, and all rows share one login.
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
        self,
        rows: impl IntoIterator<Item = Result<R, E>, IntoIter: Send + 'static>,
    ) -> Result<Calls<R>>
    where
        R: AsRef<[Value]> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        if self.has_pages() || self.settings.exploded_items().is_some() {
            return invalid("pages and items give several results for a row, which needs try_run_many");
        }
        self.start(rows.into_iter().map(|row| row.map_err(input_error)), None)
    }

    /// Like [`try_run`](Self::try_run), and yields a copy of the row with each of its pages or items.
    ///
    /// ```no_run
    /// use chunkmill_effects::{Each, Error, Http, Paging, Value};
    ///
    /// let issues = Each::new(["repo"], Http::new("http://127.0.0.1:8000/repos/{repo}/issues"));
    /// let issues = issues.paging(Paging::Link).items("[*]".parse()?);
    /// for call in issues.try_run_many([Ok::<_, Error>([Value::from("mill")])])? {
    ///     println!("{:?}", call?.1.output);
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn try_run_many<R, E>(
        self,
        rows: impl IntoIterator<Item = Result<R, E>, IntoIter: Send + 'static>,
    ) -> Result<Calls<R>>
    where
        R: AsRef<[Value]> + Clone + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        self.start(rows.into_iter().map(|row| row.map_err(input_error)), Some(R::clone))
    }

    fn start<R: AsRef<[Value]> + Send + 'static>(
        mut self,
        rows: impl Iterator<Item = Result<R>> + Send + 'static,
        copy: Option<fn(&R) -> R>,
    ) -> Result<Calls<R>> {
        let preview = self.preview.take();
        let (mut runner, mut keyer, identity) = self.check()?;
        reserve_descriptors(runner.settings.limits.jobs)?;
        runner.action.start()?;
        if let Some(path) = &runner.settings.journal {
            let journal = Arc::new(Journal::open(path, &identity)?);
            keyer.resume(&journal, &runner.settings, preview)?;
            runner.journal = Some(journal);
        }
        Ok(Calls::new(runner, keyer, rows, copy))
    }

    /// Describes the call for each of `rows`, or each batch of them, or why there would be none. It makes no call and
    /// opens no journal.
    pub fn dry_run(
        self,
        rows: impl IntoIterator<Item = impl AsRef<[Value]>>,
    ) -> Result<Vec<Result<String, String>>> {
        let (runner, mut keyer, _) = self.check()?;
        let page = runner.settings.paging.as_ref().map_or(Value::Null, Paging::first);
        let values: Vec<_> = rows.into_iter().collect();
        let row = |values| Ok(runner.row(values, &keyer.identify(values)?, &page));
        let rows = values.iter().map(AsRef::as_ref).map(row).collect::<Result<Vec<_>>>()?;
        let describe = |rows: &[Row<'_>]| {
            let rows = Rows { is_shown: true, ..runner.rows(rows) };
            let file = runner.file(rows)?.map(|file| format!("\n  > {}", file.display()));
            Ok(format!("{}{}", runner.action.prepare(rows)?, file.unwrap_or_default()))
        };
        let (mut calls, mut batch) = (Vec::new(), Vec::new());
        for row in rows {
            match describe(&[row]) {
                Ok(_) => batch.push(row),
                refusal => calls.push(refusal),
            }
            if batch.len() == runner.settings.batch.unwrap_or(1) {
                calls.push(describe(&std::mem::take(&mut batch)));
            }
        }
        calls.extend((!batch.is_empty()).then(|| describe(&batch)));
        Ok(calls)
    }

    fn check(self) -> Result<(Runner, Keyer, Identity)> {
        let Self { columns, effect, settings, .. } = self;
        settings.check(&columns)?;
        let action = effect.bind(&columns, &settings)?;
        let save = settings.save.as_ref().map(|path| PathTemplate::parse(path, Names::new(&columns, [path])));
        let save = save.transpose()?;
        let identity = identity(action.identity(), save.as_ref(), &columns, &settings)?;
        let keyer = Keyer::new(&columns, &identity, &settings)?;
        Ok((Runner::new(columns, action, save, settings)?, keyer, identity))
    }
}

/// Adds the settings that change what a journal holds for a row.
fn identity(
    mut identity: Identity,
    save: Option<&PathTemplate>,
    columns: &[String],
    settings: &Settings,
) -> Result<Identity> {
    save.into_iter().flat_map(|path| path.0.slots()).for_each(|slot| identity.depend_on(slot));
    let needs_page = settings.paging.as_ref().is_some_and(|paging| !paging.follows_urls());
    match identity.uses_page {
        Some(false) if needs_page => {
            return invalid("say where the page goes, with {@cursor}, {@page} or {@offset}");
        }
        Some(true) if !needs_page => {
            return invalid("{@cursor}, {@page} and {@offset} need paging by one of them");
        }
        _ => {}
    }
    let split = match &settings.split {
        Split::InOrder => "in order".to_owned(),
        Split::Whole => "whole".to_owned(),
        Split::ByKey(column, path) => {
            let index = columns.iter().position(|name| name == column);
            identity.columns.iter_mut().for_each(|used| used.extend(index));
            format!("{column}={path}")
        }
    };
    let items = settings.items.as_ref().map(ToString::to_string);
    identity.key = (identity.key.with("save", settings.save.as_deref()))
        .with("pages", settings.paging.as_ref().map(|_| ""))
        .with("batches", settings.batch.map(|_| split.as_str()))
        .with("parts", settings.batch.and(items.as_deref()));
    Ok(identity)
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
