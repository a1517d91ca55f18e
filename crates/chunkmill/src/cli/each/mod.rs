//! `chunkmill each`

mod call;
mod replies;
mod status;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use chunkmill::each::{self, Input, Output, Run};
use chunkmill::effects::{self, JsonPath};
use chunkmill::table::output::{OutputFile, printable};
use chunkmill::table::{self, Session};

use self::call::CallArgs;
use self::status::Status;
use super::args::{OutputArgs, ReadArgs};
use super::outputs::check_apart;
use super::session::{reading_bar, with_session};
use super::{Failure, interrupt, progress};

const DRY_RUN_CALLS: usize = 10;
/// How often finished rows are written, at the least, and Ctrl-C is looked for.
const TICK: Duration = Duration::from_millis(100);
const WRITER_BYTES: usize = 16 << 20;

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Make an HTTP request or run a program for each row: bounded, retried and resumable
///
/// {column} in a URL, header, body or argument stands for the row's value, {@row} for all of them as JSON, and {@key}
/// for a stable id of the row. GNU parallel's {}, {.}, {/} and {#} work too.
/// Each row comes out with the columns ok, status, output, error and attempts, in the order of finishing unless
/// you pass --keep-order. If any row fails, the rest go on and the exit code is 1. Memory does not grow with the input.
#[derive(clap::Args)]
#[command(override_usage = "chunkmill each [OPTIONS] <SOURCE> --url <TEMPLATE>
       chunkmill each [OPTIONS] <SOURCE> -- <COMMAND>...")]
#[command(after_help = "Examples:
  chunkmill each \"SELECT path FROM 'scans.csv'\" --keep-order -- sha256sum {path}
  chunkmill each users.csv --url 'http://127.0.0.1:8000/users/{id}' \\
    --jobs 32 --rate 100/s --journal users.db -o out.jsonl
  chunkmill each shelves.csv --url 'http://127.0.0.1:8000/books?shelf={shelf}&after={@cursor}' \\
    --paginate cursor=next --items 'books[*]' --extract title
  find . -name '*.log' -print0 | chunkmill each - -0 -- gzip {}")]
pub struct Args {
    /// A file, glob, folder, store or SELECT, or - for standard input
    source: String,
    /// Read values that end in NUL, as from find -print0, as the column raw
    #[arg(short = '0', long)]
    nul: bool,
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
    /// Add a column with a header of the reply, such as tag=ETag (may be repeated)
    #[arg(long, value_name = "NAME=HEADER", conflicts_with = "command", help_heading = "Output")]
    extract_header: Vec<String>,
    /// Add the column seconds: how long the call's last attempt took
    #[arg(long, help_heading = "Output")]
    time: bool,
    /// Add the column stderr: what the program wrote there
    #[arg(long, conflicts_with = "url", help_heading = "Output")]
    stderr: bool,
    /// Put this before the names ok, status, output, error, attempts, page, seconds and stderr
    #[arg(long, value_name = "TEXT", help_heading = "Output")]
    prefix: Option<String>,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn run(mut args: Args) -> Result<(), Failure> {
    args.call.check()?;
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
    // A list of names has no header, and commas in it separate nothing.
    let is_list = OutputFile::is_stream(&args.source)
        || Path::new(&args.source).extension().is_none_or(|it| it == "txt");
    if args.read.spelled && is_list && args.call.takes_lines() && !Path::new(&args.source).is_dir() {
        args.read.default_to_lines();
    }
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
    for given in &args.extract_header {
        let (name, header) = given.split_once('=').unwrap_or((given, given));
        output = output.header(name.trim(), header.trim());
    }
    let (output, input) = (output.time(args.time).stderr(args.stderr), input(session, args)?);
    let (each, total_rows, is_blank) =
        (args.call.describe(&input.columns()), input.total_rows(), input.is_blank());
    if is_blank {
        progress::say("note: the input is empty");
    }
    if args.dry_run {
        output.check(&input)?;
        let batch = args.call.replies.batch;
        for (call, number) in
            input.dry_run(each, DRY_RUN_CALLS.saturating_mul(batch.unwrap_or(1)))?.into_iter().zip(1..)
        {
            let row = if batch.is_some() { "a row".to_owned() } else { format!("row {number}") };
            let text = call.unwrap_or_else(|reason| format!("# {row} would fail: {reason}"));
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
    let (end, first_failure, causes) =
        (run.progress(), run.first_failure().cloned(), run.failures_by_cause());
    if let Err(Failure::Interrupted) = ended {
        drop(run);
        _ = status.conclude(end, None, &causes);
        let has_journal = args.call.journal.is_some();
        progress::say(if has_journal { "interrupted; the same command resumes" } else { "interrupted" });
        return Err(Failure::Interrupted);
    }
    ended?;
    let summary = progress::above(|| run.finish())?;
    for path in summary.paths_never_found.iter().filter(|_| end.succeeded > 0) {
        progress::say(&format!("note: no reply had a JSON field {path} to extract"));
    }
    if end.pages > 0 && end.pages == end.succeeded && end.failed == 0 {
        progress::say("note: no reply led to a further page");
    }
    if let Some(error) = summary.typing_error {
        progress::say(&format!(
            "note: the extracted fields are JSON text, since they could not be typed: {error}"
        ));
    }
    Ok(status.conclude(end, first_failure.as_ref(), &causes))
}

fn input(session: &Session, args: &Args) -> Result<Input, Failure> {
    if args.nul && args.source == "-" {
        return Ok(Input::nul_separated("standard input", io::stdin()));
    }
    if args.nul {
        check_apart(&[
            ("the source", Some(Path::new(&args.source))),
            ("--output", Some(args.output.path())),
        ])?;
        let file =
            File::open(&args.source).map_err(|cause| Failure::Failed(format!("{}: {cause}", args.source)))?;
        return Ok(Input::nul_separated(&args.source, file));
    }
    let query = session.source(&args.source)?;
    if args.dry_run || args.source == "-" || OutputFile::is_stream(&args.source) {
        return Ok(Input::stream(&query)?);
    }
    let _bar = reading_bar(session);
    Ok(Input::spool(&query)?)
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
    if path.contains("[*]") {
        return Err("a column has one value; for a row for each item, use --items, as in --items 'items[*]' --extract id".into());
    }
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
            each::Error::Calls(effects::Error::NoPlaceholder { .. }) => {
                Self::Usage(format!("{error}, or pass --no-placeholder"))
            }
            each::Error::Table(error) => error.into(),
            each::Error::Calls(error) if error.is_usage() => Self::usage(error),
            error => Self::failed(error),
        }
    }
}
