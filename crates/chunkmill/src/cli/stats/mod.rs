//! `chunkmill stats`

mod matrix;
mod models;
pub mod plot;
pub mod profile;
mod terminal;

use std::io::{self, Write};
use std::path::PathBuf;

use chunkmill::table::arrow::array::RecordBatch;
use chunkmill::table::arrow::datatypes::SchemaRef;
use chunkmill::table::output::{Format, OutputError, OutputFile};
use chunkmill::table::{self, FileSink, Session, Sink, Table};
use matrix::Matrices;
use models::ModelArgs;
use profile::{DRAWING_COLUMNS, Profile};

use super::Failure;
use super::args::{OutputArgs, ReadArgs, ResourceArgs};
use super::cluster::ClusterArgs;
use super::outputs::check_apart;
use super::progress::{Bar, say};
use super::session::reading_bar;

/// How many rows a terminal's table is laid out for at a time.
const PAGE_ROWS: usize = 1000;

/// Profile every column in one pass: counts, extremes, moments, quartiles and a histogram
///
/// There is one row for each group and column, sorted by group. A column is described exactly while it has at most
/// 1,500 distinct values. With --by the rows are first sorted, which spills within --memory-limit.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  chunkmill stats 'sales/*.csv' --by store --select price,units --plot sales.svg"
)]
pub struct Args {
    /// A file, a glob, a folder, a store, - for standard input, or a SELECT
    source: String,
    /// Profile each group of rows that share these columns
    #[arg(long, value_name = "COL,...", value_delimiter = ',')]
    by: Vec<String>,
    /// Profile only these columns, or nested fields such as actor.login
    #[arg(long, value_name = "COL,...", value_delimiter = ',')]
    select: Vec<String>,
    /// Also draw the distributions, or the correlations
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    resources: ResourceArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn run(args: Args) -> Result<(), Failure> {
    if args
        .plot
        .as_ref()
        .is_some_and(|path| path.extension().is_none_or(|it| !it.eq_ignore_ascii_case("svg")))
    {
        return Err(Failure::usage("--plot draws SVG; end the name with .svg"));
    }
    if args.plot.is_some() && args.model.is_chosen() && !args.model.is_drawn() {
        return Err(Failure::usage("--plot draws a profile, or --correlations"));
    }
    check_apart(&[
        ("--output", Some(args.output.path())),
        ("--rejects", args.read.rejects.as_deref()),
        ("--plot", args.plot.as_deref()),
    ])?;
    let mut builder = args.resources.builder();
    if let Some(path) = &args.plot {
        builder = builder.side_output(path);
    }
    let (options, picture) =
        (args.output.options()?, args.plot.as_ref().map(OutputFile::create).transpose()?);
    args.cluster.with_session(builder, &args.resources, &args.read, |session| {
        let is_drawn = options.format() == Format::Table
            && args.output.is_terminal()
            && (args.model.is_drawn() || !args.model.is_chosen());
        let file = (!is_drawn).then(|| FileSink::new(args.output.path(), session.fit(options)));
        if args.model.is_chosen() {
            return write_model(&args, session, file, picture);
        }
        let view = file.map_or(View::Terminal(Vec::new()), |file| View::File(file.into()));
        let plotted = picture.as_ref().map(|_| Vec::new());
        let mut report = Report { view, plotted, rows: 0, bar: reading_bar(session) };
        Table::read(session, &args.source)?.profile(&args.by, &args.select).write_to(&mut report)?;
        if let Some((mut picture, plotted)) = picture.zip(report.plotted) {
            picture.write_all(plot::svg(&plotted)?.as_bytes())?;
            picture.commit()?;
            if report.rows > plotted.len() {
                say(&format!("note: the plot shows the first {} of {} rows", plotted.len(), report.rows));
            }
        }
        match report.view {
            View::Terminal(page) => print(&page)?,
            View::File(file) => _ = file.finish()?,
        }
        Ok(())
    })
}

fn write_model(
    args: &Args,
    session: &Session,
    mut file: Option<FileSink>,
    picture: Option<OutputFile>,
) -> Result<(), Failure> {
    let table = args.model.table(session, &args.source, &args.by, &args.select)?;
    let drawn = args.model.is_drawn().then(|| Matrices::after_keys(args.by.len()));
    let mut sink = ModelSink { file: file.as_mut(), drawn, bar: reading_bar(session) };
    table.query().write_to(&mut sink)?;
    if let Some((mut picture, drawn)) = picture.zip(sink.drawn) {
        picture.write_all(matrix::svg(&drawn.plotted)?.as_bytes())?;
        picture.commit()?;
        if drawn.count > drawn.plotted.len() {
            say(&format!("note: the plot shows the first {} of {} groups", drawn.plotted.len(), drawn.count));
        }
    }
    Ok(file.map(FileSink::finish).transpose().map(drop)?)
}

struct ModelSink<'a> {
    /// Without one, the matrices are drawn on the terminal.
    file: Option<&'a mut FileSink>,
    drawn: Option<Matrices>,
    bar: Bar,
}

impl Sink for ModelSink<'_> {
    fn begin(&mut self, schema: SchemaRef) -> table::Result<()> {
        self.bar.clear();
        self.file.iter_mut().try_for_each(|file| file.begin(schema.clone()))
    }

    fn write(&mut self, batch: RecordBatch) -> table::Result<()> {
        let on_terminal = self.file.is_none();
        self.drawn.iter_mut().try_for_each(|drawn| drawn.add(&batch, on_terminal))?;
        self.file.iter_mut().try_for_each(|file| file.write(batch.clone()))
    }
}

enum View {
    /// The rows that are not yet printed.
    Terminal(Vec<Profile>),
    File(Box<FileSink>),
}

struct Report {
    view: View,
    plotted: Option<Vec<Profile>>,
    rows: usize,
    bar: Bar,
}

fn print(page: &[Profile]) -> Result<(), OutputError> {
    let width = terminal_size::terminal_size().map_or(usize::MAX, |(width, _)| width.0.into());
    Ok(io::stdout().write_all(terminal::draw(page, width).as_bytes())?)
}

fn tabular(schema: &SchemaRef) -> Vec<usize> {
    (0..schema.fields().len() - DRAWING_COLUMNS).collect()
}

impl Sink for Report {
    fn begin(&mut self, schema: SchemaRef) -> table::Result<()> {
        self.bar.clear();
        match &mut self.view {
            View::Terminal(_) => Ok(()),
            View::File(file) => file.begin(schema.project(&tabular(&schema))?.into()),
        }
    }

    fn write(&mut self, batch: RecordBatch) -> table::Result<()> {
        self.rows += batch.num_rows();
        if let Some(plotted) = &mut self.plotted {
            let room = (plot::MOST_PANELS - plotted.len()).min(batch.num_rows());
            plotted.extend(Profile::of(&batch.slice(0, room))?);
        }
        match &mut self.view {
            View::Terminal(page) => {
                page.extend(Profile::of(&batch)?);
                if page.len() >= PAGE_ROWS {
                    print(&std::mem::take(page))?;
                }
                Ok(())
            }
            View::File(file) => file.write(batch.project(&tabular(batch.schema_ref()))?),
        }
    }
}
