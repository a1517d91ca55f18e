//! `chunkmill each`

mod call;
mod column;
mod input;
mod results;
mod rows;
mod status;

use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::time::{Duration, Instant};

use chunkmill::effects::{self, Calls, Outcome};
use chunkmill::table::output::{Format, OutputFile, Writer, printable};
use chunkmill::table::{self, Session};

use self::call::CallArgs;
use self::input::Input;
use self::results::{Extract, Results};
use self::rows::Row;
use self::status::Status;
use super::args::{OutputArgs, ReadArgs};
use super::session::{reading_bar, with_session};
use super::{Failure, interrupt, progress};

const DRY_RUN_ROWS: usize = 10;
/// Finished rows are written when this many, or this many bytes of replies, have gathered, or after this long.
const BATCH_ROWS: usize = 1024;
const BATCH_BYTES: usize = 1 << 20;
const BATCH_TIME: Duration = Duration::from_millis(100);
const WRITER_BYTES: usize = 16 << 20;

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Make an HTTP request or run a program for each row: bounded, retried and resumable
///
/// {column} in a URL, header, body or argument stands for the row's value, and {@key} for a stable id of the row.
/// Each row comes out with the columns ok, status, output, error and attempts, in the order of finishing unless
/// you pass --keep-order. If any row fails, the rest go on and the exit code is 1. Memory does not grow with the input.
#[derive(clap::Args)]
#[command(override_usage = "chunkmill each [OPTIONS] <SOURCE> --url <TEMPLATE>
       chunkmill each [OPTIONS] <SOURCE> -- <COMMAND>...")]
#[command(after_help = "Examples:
  chunkmill each \"SELECT path FROM 'scans.csv'\" --keep-order -- sha256sum {path}
  chunkmill each users.csv --url 'http://127.0.0.1:8000/users/{id}' \\
    --jobs 32 --rate 100/s --journal users.db -o out.jsonl")]
pub struct Args {
    /// A file, glob, folder, store or SELECT, or - for standard input
    source: String,
    /// Print the first ten calls, and make none
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    call: CallArgs,
    #[command(flatten)]
    output: OutputArgs,
    /// Add a column with a field of the JSON reply, such as city=address.city (may be repeated)
    #[arg(long, value_name = "NAME=PATH", value_parser = Extract::parse, help_heading = "Output")]
    extract: Vec<Extract>,
    /// Put this before the names ok, status, output, error and attempts
    #[arg(long, value_name = "TEXT", help_heading = "Output")]
    prefix: Option<String>,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn run(mut args: Args) -> Result<(), Failure> {
    let absolute = |path: &Path| std::path::absolute(path).ok();
    if args.call.journal.as_deref().is_some_and(|journal| absolute(journal) == absolute(args.output.path())) {
        return Err(Failure::usage("--journal and --output name the same file"));
    }
    // Huge pages would round the few buffers of each job's thread up to megabytes, and take longer to clear
    // than the first calls take. Programs would inherit the setting, so it is for requests only.
    if args.call.url.is_some() {
        super::allocator::allow_huge_pages(false);
    }
    interrupt::on_interrupt(|| IS_INTERRUPTED.store(true, Relaxed));
    args.read.spelled = !table::is_query(&args.source);
    // One thread reads the files in the order of their names, and is faster than any calls.
    let builder = if args.read.spelled { Session::builder().threads(1) } else { Session::builder() };
    // The rejects are kept also when calls have failed.
    with_session(builder, &args.read, |session| call_each(session, &args))?
}

/// The inner error is that some rows failed.
fn call_each(session: &Session, args: &Args) -> Result<Result<(), Failure>, Failure> {
    let options = args.output.options()?.buffer_bytes(WRITER_BYTES);
    let query = session.source(&args.source)?;
    let is_pipe = args.source == "-" || OutputFile::is_stream(&args.source);
    let input = if is_pipe || args.dry_run {
        Input::stream(&query)?
    } else {
        let _bar = reading_bar(session);
        Input::spool(&query, options.format() == Format::Parquet)?
    };
    let prefix = args.prefix.as_deref().unwrap_or_default();
    let results =
        Results::new(&input.columns, prefix, &args.extract, options.format()).map_err(Failure::Usage)?;
    // An empty file or pipe has no columns to check the templates against.
    if input.columns.is_empty() && input.total_rows == Some(0) {
        if !args.dry_run {
            Writer::create(args.output.path(), results.schema(), &options)?.finish()?;
        }
        progress::say("note: the input is empty");
        return Ok(Ok(()));
    }
    let each = args.call.describe(&input.names());
    if args.dry_run {
        return dry_run(each, input).map(Ok);
    }

    let writer = Writer::create(args.output.path(), results.schema(), &options)?;
    let is_file = !OutputFile::is_stream(args.output.path());
    let mut output = Output { results, writer, is_file, finished: Vec::new(), bytes: 0 };
    let total_rows = input.total_rows;
    // A file with rows missing would look like the whole result.
    let mut calls = each.list_uncalled(is_file && !is_pipe).try_run(input.into_rows())?;
    let mut status = Status::start(calls.progress(), total_rows);
    let ended = drain(&mut calls, &mut output, &mut status);
    let end = calls.progress();
    drop(calls);
    match ended {
        Ok(()) => output.finish(end.succeeded > 0).map(|()| status.conclude(end)),
        Err(Failure::Interrupted) => {
            _ = status.conclude(end);
            let has_journal = args.call.journal.is_some();
            progress::say(if has_journal { "interrupted; the same command resumes" } else { "interrupted" });
            Err(Failure::Interrupted)
        }
        Err(failure) => Err(failure),
    }
}

fn dry_run(each: effects::Each, input: Input) -> Result<(), Failure> {
    let rows: Result<Vec<Row>, _> = input.into_rows().take(DRY_RUN_ROWS).collect();
    for (call, number) in each.dry_run(rows.map_err(Failure::failed)?)?.into_iter().zip(1..) {
        let text = call.unwrap_or_else(|reason| format!("# row {number} would fail: {reason}"));
        text.lines().try_for_each(|line| writeln!(io::stdout(), "{}", printable(line)))?;
    }
    Ok(())
}

/// Writes rows as they finish, until the run ends or is interrupted.
fn drain(calls: &mut Calls<Row>, output: &mut Output, status: &mut Status) -> Result<(), Failure> {
    let mut due = Instant::now() + BATCH_TIME;
    let ended = loop {
        let next = calls.next_timeout(due.saturating_duration_since(Instant::now()));
        match next {
            Poll::Ready(Some(Ok((row, outcome)))) => {
                status.see(&outcome);
                output.add(row, outcome)?;
            }
            Poll::Ready(None) => return output.write(),
            Poll::Ready(Some(Err(error))) if !IS_INTERRUPTED.load(Relaxed) => break error.into(),
            _ => {}
        }
        if IS_INTERRUPTED.load(Relaxed) {
            break Failure::Interrupted;
        }
        if Instant::now() >= due {
            output.write()?;
            status.update(calls.progress());
            due = Instant::now() + BATCH_TIME;
        }
    };
    output.write().and(Err(ended))
}

/// Gathers finished rows into batches for the writer.
struct Output {
    results: Results,
    writer: Writer,
    is_file: bool,
    finished: Vec<(Row, Outcome)>,
    bytes: usize,
}

impl Output {
    fn add(&mut self, row: Row, outcome: Outcome) -> Result<(), Failure> {
        let texts = row.values.iter().filter_map(effects::Value::text).chain(outcome.output.as_deref());
        self.bytes += texts.map(str::len).sum::<usize>();
        self.finished.push((row, outcome));
        if self.finished.len() >= BATCH_ROWS || self.bytes >= BATCH_BYTES { self.write() } else { Ok(()) }
    }

    fn write(&mut self) -> Result<(), Failure> {
        if self.finished.is_empty() {
            return Ok(());
        }
        let batch = self.results.batch(&self.finished).map_err(Failure::failed)?;
        self.finished.clear();
        self.bytes = 0;
        if self.is_file {
            return Ok(self.writer.write(&batch)?);
        }
        Ok(progress::above(|| self.writer.write(&batch).and_then(|()| self.writer.flush()))?)
    }

    fn finish(self, has_replies: bool) -> Result<(), Failure> {
        progress::above(|| self.writer.finish())?;
        for path in self.results.paths_never_found().filter(|_| has_replies) {
            progress::say(&format!("note: no reply had a JSON field {path} to extract"));
        }
        Ok(())
    }
}

impl From<effects::Error> for Failure {
    fn from(error: effects::Error) -> Self {
        if error.is_usage() { Self::usage(error) } else { Self::failed(error) }
    }
}
