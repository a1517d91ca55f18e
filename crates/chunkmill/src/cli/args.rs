//! The flags that several commands share.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
#[cfg(feature = "cluster")]
use chunkmill::cluster;
use chunkmill::scan::{self, ReadOptions, ValueType};
use chunkmill::table::output::{Format, OutputOptions};
use chunkmill::table::{Session, SessionBuilder};
use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::Failure;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Reading (each is sniffed unless given)")]
pub struct ReadArgs {
    /// The separator between fields: one character, or \t
    #[arg(short, long, value_name = "CHAR", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// The first row names the columns
    #[arg(long, conflicts_with = "no_header")]
    has_header: bool,
    /// The first row is data, and the columns are c1, c2, ...
    #[arg(long)]
    no_header: bool,
    /// Pass over this many lines at the top of each file
    #[arg(long, value_name = "N")]
    skip: Option<usize>,
    /// The header has this many rows, of which the first names the columns
    #[arg(long, value_name = "N", conflicts_with = "no_header")]
    header_rows: Option<usize>,
    /// Pass over this many lines at the end of each file, not counting blank ones
    #[arg(long, value_name = "N")]
    footer: Option<usize>,
    /// Pass over all from this character to the end of its line
    #[arg(long, value_name = "CHAR", value_parser = comment)]
    comment: Option<u8>,
    /// Read the missing fields of a short row as null
    #[arg(long)]
    null_padding: bool,
    /// Reduce column names to lower-case letters, digits and _
    #[arg(long)]
    normalize_names: bool,
    /// The decimal mark: . or ,
    #[arg(long, value_name = "CHAR")]
    decimal_separator: Option<char>,
    /// The sign between groups of digits
    #[arg(long, value_name = "CHAR")]
    thousands: Option<char>,
    /// Read this text as null (may be repeated)
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    nulls: Vec<String>,
    /// Read a column as boolean, integer, hugeint, float, decimal(P,S), date, time, timestamp, timestamptz, text or json (may be repeated)
    #[arg(long = "type", value_name = "COL=TYPE", value_parser = column_type)]
    types: Vec<(String, ValueType)>,
    /// Read all other columns as text, exactly as they are spelled
    #[arg(long)]
    all_text: bool,
    #[arg(skip)]
    pub spelled: bool,
    /// How dates or timestamps are spelled, such as %d/%m/%Y (may be repeated)
    #[arg(long = "date-format", value_name = "FORMAT")]
    date_formats: Vec<String>,
    /// Read \t, \n and \N as database dumps write them
    #[arg(long, value_name = "STYLE")]
    escape: Option<Escape>,
    /// The encoding of text with no byte order mark, such as latin1 [default: utf-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The kind of file, whatever its name
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    input_format: Option<InputFormat>,
    /// The sheet of a workbook, by name or number [default: the only one with data]
    #[arg(long, value_name = "SHEET")]
    sheet: Option<String>,
    /// Guess types from all the data, so that the query never has to start again
    #[arg(long, value_name = "EXTENT")]
    sample: Option<Sample>,
    /// Refuse records longer than this [default: 64MiB, or less under a small memory limit]
    #[arg(long, value_name = "SIZE")]
    max_record_size: Option<ByteSize>,
    /// Go on past bad rows, and write each to this file with its line and the reason
    #[arg(long, value_name = "FILE")]
    pub rejects: Option<PathBuf>,
    /// Whether they are added to that file as they come, since the command may never end.
    #[arg(skip)]
    pub logs_rejects: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Escape {
    Backslash,
}

#[derive(Clone, Copy, ValueEnum)]
enum Sample {
    All,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum InputFormat {
    Csv,
    Tsv,
    #[value(alias = "ndjson")]
    Jsonl,
    Json,
    Lines,
    Parquet,
    #[value(alias = "feather")]
    Arrow,
    #[value(alias = "xls")]
    Xlsx,
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[byte] => Ok(byte),
        _ => Err("a delimiter is one ASCII character, or \\t"),
    }
}

fn comment(text: &str) -> Result<u8, &'static str> {
    if let &[byte] = text.as_bytes() { Ok(byte) } else { Err("a comment starts with one ASCII character") }
}

fn column_type(text: &str) -> Result<(String, ValueType), String> {
    let (column, kind) = text.rsplit_once('=').ok_or("write COLUMN=TYPE, such as zip=text")?;
    Ok((column.to_owned(), kind.parse().map_err(|error: scan::Error| error.to_string())?))
}

impl ReadArgs {
    /// Reads plain lines, unless a flag says that the input is a table.
    pub fn default_to_lines(&mut self) {
        if self.delimiter.is_none() && !self.has_header {
            self.input_format.get_or_insert(InputFormat::Lines);
        }
    }

    pub fn options(&self) -> ReadOptions {
        let mut options = ReadOptions::default();
        options.format = self.input_format.map(|format| match format {
            InputFormat::Csv | InputFormat::Tsv => scan::Format::Delimited,
            InputFormat::Jsonl | InputFormat::Json => scan::Format::Json,
            InputFormat::Lines => scan::Format::Lines,
            InputFormat::Parquet => scan::Format::Parquet,
            InputFormat::Arrow => scan::Format::Arrow,
            InputFormat::Xlsx => scan::Format::Excel,
        });
        options.delimiter = self.delimiter.or((self.input_format == Some(InputFormat::Tsv)).then_some(b'\t'));
        options.header = (self.has_header || self.no_header).then_some(self.has_header);
        (options.skip, options.header_rows, options.footer) = (self.skip, self.header_rows, self.footer);
        (options.comment, options.null_padding) = (self.comment, self.null_padding);
        options.normalize_names = self.normalize_names;
        (options.decimal_separator, options.thousands) = (self.decimal_separator, self.thousands);
        options.nulls.clone_from(&self.nulls);
        options.types.clone_from(&self.types);
        options.all_text = self.all_text;
        options.spelled = self.spelled && !self.all_text;
        options.date_formats.clone_from(&self.date_formats);
        options.backslash_escapes = self.escape.is_some();
        options.encoding.clone_from(&self.encoding);
        options.sheet.clone_from(&self.sheet);
        options.sample_all = self.sample.is_some();
        if let Some(size) = self.max_record_size {
            options.max_record_bytes = size.as_u64().try_into().unwrap_or(usize::MAX);
        }
        options
    }
}

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Resources")]
pub struct ResourceArgs {
    /// Work on this many threads [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Keep the whole process's resident memory below this, such as 2GB [default: 80% of what there is]
    #[arg(long, value_name = "SIZE")]
    memory_limit: Option<ByteSize>,
    /// Spill to this folder [default: the system's temporary folder]
    #[arg(long, value_name = "DIR")]
    tmp_dir: Option<PathBuf>,
}

impl ResourceArgs {
    pub fn tune_allocator(&self) {
        super::allocator::tune_for_queries(self.memory_limit.map(|limit| limit.as_u64()));
    }

    pub fn builder(&self) -> SessionBuilder {
        self.tune_allocator();
        let mut builder = Session::builder();
        if let Some(threads) = self.threads {
            builder = builder.threads(threads);
        }
        if let Some(limit) = self.memory_limit {
            builder = builder.memory_limit(limit.as_u64());
        }
        if let Some(folder) = &self.tmp_dir {
            builder = builder.tmp_dir(folder);
        }
        builder
    }

    /// The same limits for a worker.
    #[cfg(feature = "cluster")]
    pub fn for_cluster(&self, options: cluster::Options) -> cluster::Options {
        let options = self.threads.into_iter().fold(options, cluster::Options::threads);
        let options = self.tmp_dir.iter().fold(options, cluster::Options::tmp_dir);
        self.memory_limit.iter().map(ByteSize::as_u64).fold(options, cluster::Options::memory_limit)
    }
}

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Write to this file, whole or not at all, in the format that its name says (.gz and .zst too)
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The format of the result [default: a table on a terminal, CSV in a pipe]
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(Format::NAMES).try_map(|name| name.to_lowercase().parse::<Format>()))]
    pub format: Option<Format>,
    /// In CSV and TSV, put this between fields: one character, or \t
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    output_delimiter: Option<u8>,
    /// In CSV and TSV, leave out the names of the columns
    #[arg(long)]
    no_output_header: bool,
    /// In CSV and TSV, put ' before text that a spreadsheet would run as a formula
    #[arg(long)]
    escape_formulas: bool,
}

impl OutputArgs {
    /// The file, or `-` for standard output.
    pub fn path(&self) -> &Path {
        self.output.as_deref().unwrap_or(Path::new("-"))
    }

    pub fn is_terminal(&self) -> bool {
        self.path() == Path::new("-") && io::stdout().is_terminal()
    }

    pub fn options(&self) -> Result<OutputOptions, Failure> {
        let is_delimited = self.output_delimiter.is_some() || self.no_output_header;
        let options = if self.is_terminal() {
            OutputOptions::new(self.format.unwrap_or(if is_delimited { Format::Csv } else { Format::Table }))
                .width(terminal_width())
        } else {
            OutputOptions::for_path(self.path(), self.format)?
        };
        let options = options.delimiter(self.output_delimiter).header(!self.no_output_header);
        options.check()?;
        Ok(options.escape_formulas(self.escape_formulas))
    }
}

/// The width of standard output, if that is a terminal.
pub fn terminal_width() -> Option<usize> {
    terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into())
}

/// Whether someone is there to type and to read.
pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}
