//! Gathers finished rows into batches, and writes them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::error::Result;
use super::input::Input;
use super::results::{Output, Results};
use super::rows::Row;
use super::spool;
use super::typing::Typed;
use crate::effects::{Calls, Each, JsonPath, Outcome, Progress, Value};
use crate::table;
use crate::table::output::{OutputFile, Writer};
use crate::table::{Spool, SpoolWriter};

/// Finished rows are written when this many, or this many bytes of them, have gathered.
const BATCH_ROWS: usize = 1024;
const BATCH_BYTES: usize = 1 << 20;
/// How long [`Run::finish`] lets a finished row wait for others.
const BATCH_TIME: Duration = Duration::from_millis(100);

/// Failures of further causes are counted together.
const MAX_CAUSES: usize = 100;
const OTHER_CAUSES: &str = "other causes";

/// The calls for a table's rows. Dropping it stops them as dropping [`Calls`] does, and leaves no output file.
#[must_use = "no call is made until it is advanced or finished"]
pub struct Run {
    /// Absent for a blank input.
    calls: Option<Calls<Row>>,
    output: Output,
    results: Results,
    destination: Destination,
    finished: Vec<(Row, Outcome)>,
    first_failure: Option<Outcome>,
    causes: BTreeMap<String, u64>,
}

enum Destination {
    Writer {
        writer: Box<Writer>,
        is_stream: bool,
    },
    /// Rows wait while the types of the extracted fields are unknown.
    Untyped(Box<SpoolWriter>),
}

/// How a run ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The final counts.
    pub progress: Progress,
    /// The paths to extract that no reply had.
    pub paths_never_found: Vec<JsonPath>,
    /// Why the extracted fields were written as JSON text and not with types, if they were.
    pub typing_error: Option<table::Error>,
}

impl Run {
    /// Checks the templates and the columns' names, and opens the journal and the output.
    ///
    /// `each` must have the input's [`columns`](Input::columns).
    pub fn start(each: Each, mut input: Input, mut output: Output) -> Result<Self> {
        let each = output.fit(each);
        if output.has_typed_columns() {
            input.find_types()?;
        }
        let results = Results::new(&input.columns, &output)?;
        let is_stream = OutputFile::is_stream(&output.path);
        let destination = if output.has_typed_columns() && !output.extracts.is_empty() {
            // A file that cannot be written must fail the run before its calls, not after them.
            if !is_stream {
                drop(output.create(results.schema())?);
            }
            Destination::Untyped(spool::create(results.schema())?.into())
        } else {
            Destination::Writer { writer: output.create(results.schema())?.into(), is_stream }
        };
        // After a halt, a file with rows missing would look like the whole result.
        let each = each.list_uncalled(input.is_spooled() && !is_stream);
        let calls = if input.is_blank() { None } else { Some(input.call(each)?) };
        Ok(Self {
            calls,
            output,
            results,
            destination,
            finished: Vec::new(),
            first_failure: None,
            causes: BTreeMap::new(),
        })
    }

    /// Lets calls finish until a batch of rows has gathered or `timeout` has passed. Returns whether more may come.
    ///
    /// The rows are written by [`flush`](Self::flush), which this begins with.
    pub fn advance(&mut self, timeout: Duration) -> Result<bool> {
        self.flush()?;
        let Some(calls) = &mut self.calls else { return Ok(false) };
        let (started, mut bytes) = (Instant::now(), 0);
        loop {
            let (row, outcome) = match calls.next_timeout(timeout.saturating_sub(started.elapsed())) {
                Poll::Ready(Some(call)) => call?,
                Poll::Ready(None) => return Ok(false),
                Poll::Pending => return Ok(true),
            };
            if let Some(cause) = outcome.cause() {
                self.first_failure.get_or_insert_with(|| outcome.clone());
                let has_room = self.causes.len() < MAX_CAUSES || self.causes.contains_key(cause);
                *self.causes.entry(if has_room { cause } else { OTHER_CAUSES }.to_owned()).or_default() += 1;
            }
            bytes += outcome.bytes() + row.values.iter().filter_map(Value::text).map(str::len).sum::<usize>();
            self.finished.push((row, outcome));
            if self.finished.len() >= BATCH_ROWS || bytes >= BATCH_BYTES || started.elapsed() >= timeout {
                return Ok(true);
            }
        }
    }

    /// Writes the rows that have gathered.
    pub fn flush(&mut self) -> Result<()> {
        if self.finished.is_empty() {
            return Ok(());
        }
        let batch = self.results.batch(&self.finished)?;
        self.finished.clear();
        match &mut self.destination {
            Destination::Untyped(spool) => spool.write(&batch).map_err(table::Error::from)?,
            Destination::Writer { writer, is_stream } => {
                writer.write(&batch)?;
                if *is_stream {
                    writer.flush()?;
                }
            }
        }
        Ok(())
    }

    /// The counts so far.
    pub fn progress(&self) -> Progress {
        self.calls.as_ref().map(Calls::progress).unwrap_or_default()
    }

    /// The outcome of the first row that has failed.
    pub fn first_failure(&self) -> Option<&Outcome> {
        self.first_failure.as_ref()
    }

    /// How many rows have failed of each [cause](Outcome::cause), the most first.
    pub fn failures_by_cause(&self) -> Vec<(String, u64)> {
        let mut causes: Vec<_> = self.causes.clone().into_iter().collect();
        causes.sort_by_key(|(_, rows)| Reverse(*rows));
        causes
    }

    /// Makes the calls that remain, and completes the output.
    pub fn finish(mut self) -> Result<Summary> {
        while self.advance(BATCH_TIME)? {}
        self.flush()?;
        let (progress, paths_never_found) =
            (self.progress(), self.results.paths_never_found().cloned().collect());
        let (writer, typing_error) = match self.destination {
            Destination::Writer { writer, .. } => (*writer, None),
            Destination::Untyped(results) => {
                write_typed(&results.finish().map_err(table::Error::from)?, &self.output)?
            }
        };
        writer.finish()?;
        Ok(Summary { progress, paths_never_found, typing_error })
    }
}

/// One reply that is past a limit of the reader must not cost the results of all calls. The fields then stay
/// JSON text, and the error is only reported.
fn write_typed(results: &Spool, output: &Output) -> Result<(Writer, Option<table::Error>)> {
    let typed = (results.rows() > 0).then(|| Typed::infer(results, output.extracts.len())).transpose();
    if let Ok(Some(typed)) = &typed {
        let mut writer = output.create(typed.schema(results))?;
        typed.write(results, &mut writer)?;
        return Ok((writer, None));
    }
    let mut writer = output.create(results.schema().clone())?;
    for batch in spool::read(results)? {
        writer.write(&batch?)?;
    }
    Ok((writer, typed.err()))
}
