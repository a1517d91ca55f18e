//! `chunkmill each`

mod call;
mod status;

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use chunkmill::each::{self, Input, Output, Run};
use chunkmill::effects::JsonPath;
use chunkmill::table::output::{OutputFile, printable};
use chunkmill::table::{self, Session};

use self::call::CallArgs;
use self::status::Status;
use super::args::{OutputArgs, ReadArgs};
use super::outputs::check_apart;
use super::session::{reading_bar, with_session};
use super::{Failure, interrupt, progress};

const DRY_RUN_ROWS: usize = 10;
/// How often finished rows are written, at the least, and Ctrl-C is looked for.
const TICK: Duration = Duration::from_millis(100);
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
    #[arg(long, value_name = "NAME=PATH", value_parser = extract, help_heading = "Output")]
    extract: Vec<(String, JsonPath)>,
    /// Put this before the names ok, status, output, error and attempts
    #[arg(long, value_name = "TEXT", help_heading = "Output")]
    prefix: Option<String>,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn run(mut args: Args) -> Result<(), Failure> {
    check_apart(&[
        ("--output", Some(args.output.path())),
        ("--rejects", args.read.rejects.as_deref()),
        ("--journal", args.call.journal.as_deref()),
    ])?;
    // Huge pages would round the few buffers of each job's thread up to megabytes, and take longer to clear
    // than the first calls take. Programs would inherit the setting, so it is for requests only.
    if args.call.url.is_some() {
        super::allocator::allow_huge_pages(false);
    }
    interrupt::on_interrupt(|| IS_INTERRUPTED.store(true, Relaxed));
    args.read.spelled = !table::is_query(&args.source);
    // One thread reads the files in the order of their names, and is faster than any calls.
    let mut builder = if args.read.spelled { Session::builder().threads(1) } else { Session::builder() };
    if let Some(journal) = &args.call.journal {
        builder = builder.side_output(journal);
    }
    // The rejects are kept also when calls have failed.
    with_session(builder, &args.read, |session| call_each(session, &args))?
}

/// The inner error is that some rows failed.
fn call_each(session: &Session, args: &Args) -> Result<Result<(), Failure>, Failure> {
    let options = args.output.options()?.buffer_bytes(WRITER_BYTES);
    let mut output =
        Output::new(args.output.path(), options).prefix(args.prefix.as_deref().unwrap_or_default());
    for (name, path) in &args.extract {
        output = output.extract(name, path.clone());
    }
    let query = session.source(&args.source)?;
    let input = if args.dry_run || args.source == "-" || OutputFile::is_stream(&args.source) {
        Input::stream(&query)?
    } else {
        let _bar = reading_bar(session);
        Input::spool(&query)?
    };
    let (each, total_rows, is_blank) =
        (args.call.describe(&input.columns()), input.total_rows(), input.is_blank());
    if is_blank {
        progress::say("note: the input is empty");
    }
    if args.dry_run {
        output.check(&input)?;
        for (call, number) in input.dry_run(each, DRY_RUN_ROWS)?.into_iter().zip(1..) {
            let text = call.unwrap_or_else(|reason| format!("# row {number} would fail: {reason}"));
            text.lines().try_for_each(|line| writeln!(io::stdout(), "{}", printable(line)))?;
        }
        return Ok(Ok(()));
    }

    let mut run = Run::start(each, input, output)?;
    if is_blank {
        run.finish()?;
        return Ok(Ok(()));
    }
    let mut status = Status::start(run.progress(), total_rows);
    let ended = make_calls(&mut run, &mut status, OutputFile::is_stream(args.output.path()));
    let (end, first_failure) = (run.progress(), run.first_failure().cloned());
    if let Err(Failure::Interrupted) = ended {
        drop(run);
        _ = status.conclude(end, None);
        let has_journal = args.call.journal.is_some();
        progress::say(if has_journal { "interrupted; the same command resumes" } else { "interrupted" });
        return Err(Failure::Interrupted);
    }
    ended?;
    let summary = progress::above(|| run.finish())?;
    for path in summary.paths_never_found.iter().filter(|_| end.succeeded > 0) {
        progress::say(&format!("note: no reply had a JSON field {path} to extract"));
    }
    if let Some(error) = summary.typing_error {
        progress::say(&format!(
            "note: the extracted fields are JSON text, since they could not be typed: {error}"
        ));
    }
    Ok(status.conclude(end, first_failure.as_ref()))
}

/// Writes rows as they finish, until the run ends or is interrupted.
fn make_calls(run: &mut Run, status: &mut Status, may_share_terminal: bool) -> Result<(), Failure> {
    loop {
        let has_more = run.advance(TICK);
        if may_share_terminal { progress::above(|| run.flush()) } else { run.flush() }?;
        // Ctrl-C also fails the query behind a stream, and that error is no news.
        if !matches!(has_more, Ok(false)) && IS_INTERRUPTED.load(Relaxed) {
            return Err(Failure::Interrupted);
        }
        if !has_more? {
            return Ok(());
        }
        status.update(run.progress());
    }
}

fn extract(text: &str) -> Result<(String, JsonPath), String> {
    let (name, path) = text.split_once('=').unwrap_or((text, text));
    let path = path.trim().parse::<JsonPath>().map_err(|error| error.to_string())?;
    match name.trim() {
        "" => Err("write a column's name, = and a JSON path: city=address.city".into()),
        name => Ok((name.to_owned(), path)),
    }
}

impl From<each::Error> for Failure {
    fn from(error: each::Error) -> Self {
        match error {
            each::Error::OutcomeNameTaken(_) => {
                Self::Usage(format!("{error}; rename these with --prefix, as in --prefix call_"))
            }
            each::Error::ExtractNameTaken(ref name) => Self::Usage(format!(
                "--extract {name}: {error}; choose another name, or rename the results with --prefix"
            )),
            each::Error::Table(error) => error.into(),
            each::Error::Calls(error) if error.is_usage() => Self::usage(error),
            error => Self::failed(error),
        }
    }
}
