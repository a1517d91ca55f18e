//! `--state` and `--follow`, for `sql` and `load`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use chunkmill::table::arrow::array::RecordBatch;
use chunkmill::table::arrow::datatypes::SchemaRef;
use chunkmill::table::output::{Excerpt, Format, OutputError, OutputFile, OutputOptions, Writer};
use chunkmill::table::store::IfChanged;
use chunkmill::table::{self, Destination, Query, Rounds, Session, Sink};

use super::Failure;
use super::args::OutputArgs;
use super::progress;
use super::session::reading_bar;
use super::shards::ShardArgs;

/// The lines of a table that are no rows, and one for the cursor.
const FRAME_LINES: usize = 7;

#[derive(clap::Args)]
#[command(next_help_heading = "Growing sources")]
pub struct FollowArgs {
    /// Keep running, and take in new whole records as they arrive
    #[arg(long)]
    pub follow: bool,
    /// With --follow, look for new records this often [default: 200ms, or 2s in a bucket]
    #[arg(long, value_name = "TIME", requires = "follow", value_parser = humantime::parse_duration)]
    pub interval: Option<Duration>,
    /// What to do with a file that has changed in another way than by growing [default: refuse it]
    #[arg(long, value_name = "HOW", ignore_case = true, requires = "incremental")]
    changed: Option<Changed>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Changed {
    /// It is a correction: its rows take the place of those that it had
    Replace,
    /// It is new data: its rows are added, and those that it had stay
    Add,
}

impl FollowArgs {
    pub fn if_changed(&self) -> IfChanged {
        match self.changed {
            Some(Changed::Replace) => IfChanged::Replace,
            Some(Changed::Add) => IfChanged::Add,
            None => IfChanged::Refuse,
        }
    }

    /// Runs one round of `query`, or with `--follow` one after another.
    pub fn run(
        &self,
        (session, query): (&Session, &Query),
        state: Option<&Path>,
        (output, shards): (&OutputArgs, &ShardArgs),
    ) -> Result<(), Failure> {
        let rounds = Rounds::new().follow(self.follow).if_changed(self.if_changed());
        let rounds =
            self.interval.into_iter().fold(state.into_iter().fold(rounds, Rounds::state), Rounds::interval);
        let path = output.path();
        let is_folder = matches!(OutputOptions::for_path(path, None), Err(OutputError::UnknownExtension(_)));
        let shards = (shards.are_given() || is_folder && !path.is_file())
            .then(|| shards.options(output))
            .transpose()?;
        let options = shards.as_ref().map_or_else(|| output.options(), |(_, options)| Ok(options.clone()))?;
        let is_stream = shards.is_none() && OutputFile::is_stream(path);
        let can_go_on = matches!(
            options.format(),
            Format::Csv | Format::Tsv | Format::JsonLines | Format::Lines | Format::Table
        );
        if self.follow && is_stream && !can_go_on {
            return Err(Failure::Usage(format!(
                "{} cannot be printed in rounds; pass --format csv or jsonl",
                options.format()
            )));
        }
        let printer = || Printer::new(path, session.fit(options.clone()));
        let (mut rows, redraws) = (printer(), self.follow && options.format() == Format::Table);
        let mut follower = query.follower(&rounds)?;
        let mut bar = Some(reading_bar(session)).filter(|_| !output.is_terminal());
        loop {
            let mut answers: Box<dyn Sink> =
                if redraws { Box::new(Screen { excerpt: None }) } else { Box::new(printer()) };
            follower.round(match &shards {
                Some((shards, options)) => Destination::Shards(path, shards, options),
                None if !is_stream => Destination::File(path, &options),
                None if !output.is_terminal() => Destination::Stream(&mut rows),
                None => Destination::Screen { answers: &mut *answers, rows: &mut rows },
            })?;
            drop(bar.take());
            if !self.follow || !follower.wait()? {
                return Ok(());
            }
        }
    }
}

/// Prints round after round as one text, with a header only where the columns change.
struct Printer {
    path: PathBuf,
    options: OutputOptions,
    /// Those of the last header.
    names: Option<Vec<String>>,
    /// That of a round that has had no row yet.
    schema: Option<SchemaRef>,
    writer: Option<Writer>,
}

impl Printer {
    fn new(path: &Path, options: OutputOptions) -> Self {
        Self { path: path.to_owned(), options, names: None, schema: None, writer: None }
    }

    fn writer(&mut self) -> table::Result<&mut Writer> {
        if let Some(schema) = self.schema.take() {
            let names = Some(schema.fields().iter().map(|field| field.name().clone()).collect());
            let is_headed = std::mem::replace(&mut self.names, names.clone()) == names;
            let mut options = self.options.clone();
            if is_headed && matches!(options.format(), Format::Csv | Format::Tsv) {
                options = options.header(false);
            }
            self.writer = Some(Writer::create(&self.path, schema, &options)?);
        }
        Ok(self.writer.as_mut().ok_or(OutputError::Abandoned)?)
    }
}

impl Sink for Printer {
    fn begin(&mut self, schema: SchemaRef) -> table::Result<()> {
        self.schema = Some(schema);
        Ok(())
    }

    fn write(&mut self, batch: RecordBatch) -> table::Result<()> {
        if batch.num_rows() > 0 {
            self.writer()?.write(&batch)?;
        }
        Ok(())
    }

    fn flush(&mut self) -> table::Result<()> {
        if self.names.is_none() {
            self.writer()?;
        }
        self.writer.take().map(Writer::finish).transpose()?;
        Ok(())
    }
}

/// Draws each answer over the last, with as many of its first and last rows as the terminal has room for.
struct Screen {
    excerpt: Option<Excerpt>,
}

impl Sink for Screen {
    fn begin(&mut self, schema: SchemaRef) -> table::Result<()> {
        let height =
            terminal_size::terminal_size_of(io::stdout()).map_or(24, |(_, height)| usize::from(height.0));
        self.excerpt = Some(Excerpt::new(schema, height.saturating_sub(FRAME_LINES).max(2)));
        Ok(())
    }

    fn write(&mut self, batch: RecordBatch) -> table::Result<()> {
        self.excerpt.iter_mut().for_each(|excerpt| excerpt.push(&batch));
        Ok(())
    }

    fn flush(&mut self) -> table::Result<()> {
        let table = self.excerpt.take().ok_or(OutputError::Abandoned)?.draw(super::args::terminal_width())?;
        let draw = || io::stdout().write_all(format!("\x1b[H\x1b[2J{table}").as_bytes());
        Ok(progress::above(draw).map_err(OutputError::from)?)
    }
}
