//! `chunkmill sql`

use std::io::{self, Write};
use std::path::PathBuf;

use chunkmill::table::arrow::array::{AsArray, RecordBatch};
use chunkmill::table::arrow::datatypes::SchemaRef;
use chunkmill::table::output::printable;
use chunkmill::table::{self, FileSink, Query, Session, Sink};

use super::args::{OutputArgs, ReadArgs, ResourceArgs, is_interactive, terminal_width};
use super::chart::{self, Chart};
use super::cluster::ClusterArgs;
use super::follow::FollowArgs;
use super::progress::Bar;
use super::script::{self, ScriptArgs};
use super::session::reading_bar;
use super::shards::ShardArgs;
use super::stats::profile::shortened;
use super::{Failure, prompt};

/// Query files with SQL, with no loading step
///
/// A quoted path after FROM is a file, a glob, a folder, a store, or '-' for standard input. Rows of one file keep
/// their order; otherwise only ORDER BY fixes it. Groups, sorts and joins spill to disk within --memory-limit.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  chunkmill sql \"SELECT store, sum(units) FROM 'sales/*.csv' GROUP BY store\" -o totals.parquet"
)]
#[command(group = clap::ArgGroup::new("incremental").args(["state", "follow"]).multiple(true).conflicts_with("chart"))]
pub struct Args {
    /// The query, or several statements with ; between them [default on a terminal: a prompt]
    sql: Option<String>,
    #[command(flatten)]
    script: ScriptArgs,
    /// Draw the result, as text or with -o FILE.svg
    #[arg(long, value_name = "KIND", ignore_case = true, conflicts_with_all = ["format", "sharding"])]
    chart: Option<chart::Kind>,
    /// Plan with no rule that only saves time
    #[arg(long, hide = true)]
    no_optional_rules: bool,
    /// Spill whatever can be spilled
    #[arg(long, hide = true)]
    spill_always: bool,
    /// Keep offsets and totals in this folder, and read only what is new since the last run
    #[arg(long, value_name = "DIR", help_heading = "Growing sources")]
    state: Option<PathBuf>,
    #[command(flatten)]
    rounds: FollowArgs,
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

pub fn run(mut args: Args) -> Result<(), Failure> {
    args.read.logs_rejects = args.rounds.follow;
    let has_rounds = args.state.is_some() || args.rounds.follow;
    args.script.check_apart(&[
        ("--output", Some(args.output.path())),
        ("--state", args.state.as_deref()),
        ("--rejects", args.read.rejects.as_deref()),
    ])?;
    let is_prompt = args.sql.is_none() && args.script.files.is_empty();
    if is_prompt && (!is_interactive() || args.output.output.is_some() || args.chart.is_some() || has_rounds)
    {
        return Err(Failure::usage("there is no query to run; give SQL, or a file of it with -f"));
    }
    let is_binary = !has_rounds
        && !args.shards.are_given()
        && args.chart.is_none()
        && args.output.options()?.format().is_binary();
    let builder = args.script.bind(args.resources.builder()).spill_always(args.spill_always);
    let builder = builder.skip_optional_rules(args.no_optional_rules).keep_samples(is_prompt);
    args.cluster.with_session(builder, &args.resources, &args.read, |session| {
        if is_prompt {
            return prompt::run(session, &args.output);
        }
        let steps = args.script.steps(session, args.sql.as_deref())?;
        if steps.is_empty() {
            return Err(Failure::usage("there is no query to run"));
        }
        let count = script::results(&steps);
        if has_rounds && count != 1 {
            return Err(Failure::Usage(format!("one query is kept current, and there are {count}")));
        }
        if has_rounds && args.rounds.follow && script::results(&steps[steps.len() - 1..]) == 0 {
            return Err(Failure::usage(
                "with --follow, the last statement must be the query, since it never ends",
            ));
        }
        if count > 1 && is_binary || count != 1 && args.output.output.is_some() {
            let advice = if count > 1 { "; COPY ... TO writes each to its own" } else { "" };
            return Err(Failure::Usage(format!(
                "a file holds one result, and there are {count} queries{advice}"
            )));
        }
        let is_plain = args.output.output.is_none() && args.output.format.is_none();
        script::run(session, &steps, |query| match args.chart {
            Some(kind) => {
                let (target, bar) = (chart::Target::at(args.output.path())?, reading_bar(session));
                let chart = Chart::of(query, kind);
                drop(bar);
                target.draw(&chart?)
            }
            None if has_rounds => {
                args.rounds.run((session, query), args.state.as_deref(), (&args.output, &args.shards))
            }
            None if query.is_explain() && is_plain => {
                Ok(io::stdout().write_all(plan_text(query)?.as_bytes())?)
            }
            None if args.shards.are_given() => args.shards.write(session, query, &args.output),
            None => write(session, query, &args.output),
        })
    })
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

/// A plan is many lines of text, which no table shows well. On a terminal, figures keep to one line for each operator.
pub fn plan_text(query: &Query) -> table::Result<String> {
    let (mut text, width) = (String::new(), terminal_width().filter(|_| query.is_analyze()));
    for batch in query.batches() {
        let batch = batch?;
        for row in 0..batch.num_rows() {
            let cells = batch.columns().iter().filter_map(|column| column.as_string_opt::<i32>());
            for line in cells.flat_map(|cells| cells.value(row).lines()).chain([""]) {
                text += &shortened(&printable(line), width.unwrap_or(usize::MAX));
                text.push('\n');
            }
        }
    }
    Ok(text)
}
