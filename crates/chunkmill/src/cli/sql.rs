//! `chunkmill sql`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use chunkmill::scan::{self, Input, ReadOptions};
use chunkmill::table::arrow::array::{AsArray, RecordBatch};
use chunkmill::table::arrow::datatypes::SchemaRef;
use chunkmill::table::output::{Format, OutputFile, printable};
use chunkmill::table::{self, FileSink, Query, Session, Sink};

use super::Failure;
use super::args::{OutputArgs, ReadArgs, ResourceArgs};
use super::cluster::ClusterArgs;
use super::outputs::check_apart;
use super::progress::Bar;
use super::session::reading_bar;
use super::shards::ShardArgs;

/// Query files with SQL, with no loading step
///
/// A quoted path after FROM is a file, a glob, a folder, a store, or '-' for standard input. Rows of one file keep
/// their order; otherwise only ORDER BY fixes it. Groups, sorts and joins spill to disk within --memory-limit.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  chunkmill sql \"SELECT store, sum(units) FROM 'sales/*.csv' GROUP BY store\" -o totals.parquet"
)]
pub struct Args {
    /// The query, or several with ; between them
    #[arg(required_unless_present = "file", conflicts_with = "file")]
    sql: Option<String>,
    /// Read the queries from this file, or from standard input with -
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Bind $NAME to a value, which is never read as SQL (may be repeated)
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = parameter)]
    parameters: Vec<(String, String)>,
    /// Plan with no rule that only saves time
    #[arg(long, hide = true)]
    no_optional_rules: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    shards: ShardArgs,
    #[command(flatten)]
    resources: ResourceArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    read: ReadArgs,
}

fn parameter(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE, such as day=2024-01-01")?;
    Ok((name.trim_start_matches('$').to_owned(), value.to_owned()))
}

pub fn run(args: Args) -> Result<(), Failure> {
    check_apart(&[
        ("--output", Some(args.output.path())),
        ("--rejects", args.read.rejects.as_deref()),
        ("--file", args.file.as_deref().filter(|path| path.is_file() && !OutputFile::is_stream(path))),
    ])?;
    let sql = args.file.as_deref().map(read_script).transpose()?.or(args.sql).unwrap_or_default();
    let is_parquet = !args.shards.are_given() && args.output.options()?.format() == Format::Parquet;
    let bind = |builder: table::SessionBuilder, (name, value)| builder.parameter(name, value);
    let builder = args
        .parameters
        .into_iter()
        .fold(args.resources.builder(), bind)
        .skip_optional_rules(args.no_optional_rules);
    args.cluster.with_session(builder, &args.resources, &args.read, |session| {
        let queries = match &args.file {
            Some(path) if path != Path::new("-") => session.named_script(&sql, &path.to_string_lossy())?,
            _ => session.script(&sql)?,
        };
        if queries.is_empty() {
            return Err(Failure::usage("there is no query to run"));
        }
        if queries.len() > 1 && (args.output.output.is_some() || is_parquet) {
            let count = queries.len();
            return Err(Failure::Usage(format!("a file holds one result, and there are {count} queries")));
        }
        // A mistake in the last statement should not wait for the first to run.
        queries.iter().filter(|_| queries.len() > 1).try_for_each(Query::check)?;
        let is_plain = args.output.output.is_none() && args.output.format.is_none();
        queries.iter().try_for_each(|query| match query.is_explain() && is_plain {
            true => print_plans(query),
            false if args.shards.are_given() => args.shards.write(session, query, &args.output),
            false => write(session, query, &args.output),
        })
    })
}

fn read_script(path: &Path) -> Result<String, Failure> {
    let input =
        if path == Path::new("-") { Input::pipe("standard input", io::stdin()) } else { Input::path(path)? };
    let text = io::read_to_string(scan::open(&input, &ReadOptions::default())?);
    Ok(text.map_err(|cause| scan::Error::io(input.name(), cause))?)
}

/// Writes the result of `query` where the output flags say, with a progress bar.
pub fn write(session: &Session, query: &Query, output: &OutputArgs) -> Result<(), Failure> {
    let file = FileSink::new(output.path(), session.fit(output.options()?));
    let mut sink = BehindBar { file, bar: reading_bar(session), shares_terminal: output.is_terminal() };
    query.write_to(&mut sink)?;
    sink.file.finish()?;
    Ok(())
}

/// Takes the bar away before rows are printed over it.
struct BehindBar {
    file: FileSink,
    bar: Bar,
    shares_terminal: bool,
}

impl Sink for BehindBar {
    fn begin(&mut self, schema: SchemaRef) -> table::Result<()> {
        if self.shares_terminal {
            self.bar.clear();
        }
        self.file.begin(schema)
    }

    fn write(&mut self, batch: RecordBatch) -> table::Result<()> {
        self.file.write(batch)
    }

    fn flush(&mut self) -> table::Result<()> {
        self.file.flush()
    }

    fn can_restart(&self) -> bool {
        self.file.can_restart()
    }

    fn buffered_bytes(&self) -> usize {
        self.file.buffered_bytes()
    }
}

/// A plan is many lines of text, which no table shows well.
fn print_plans(query: &Query) -> Result<(), Failure> {
    for batch in query.batches() {
        let batch = batch?;
        for row in 0..batch.num_rows() {
            let cells = batch.columns().iter().filter_map(|column| column.as_string_opt::<i32>());
            for line in cells.flat_map(|cells| cells.value(row).lines()).chain([""]) {
                writeln!(io::stdout(), "{}", printable(line))?;
            }
        }
    }
    Ok(())
}
