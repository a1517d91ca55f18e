use std::path::Path;
use std::str::FromStr;

use super::{Compression, Format, OutputError, OutputFile, Result};

const DEFAULT_BUFFER_BYTES: usize = 64 << 20;
const MIN_BUFFER_BYTES: usize = 64 << 10;

/// What a [`Writer`](super::Writer) writes, and what it may spend on it.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[must_use]
pub struct OutputOptions {
    pub(crate) format: Format,
    pub(crate) compression: Option<Compression>,
    pub(crate) escape_formulas: bool,
    pub(crate) delimiter: Option<u8>,
    pub(crate) header: bool,
    pub(crate) is_stream: bool,
    pub(crate) terminal: bool,
    pub(crate) width: Option<usize>,
    pub(crate) threads: usize,
    pub(crate) buffer_bytes: usize,
}

impl OutputOptions {
    /// Uncompressed output in `format`, encoded on the caller's thread.
    pub fn new(format: Format) -> Self {
        Self {
            format,
            compression: None,
            escape_formulas: false,
            delimiter: None,
            header: true,
            is_stream: false,
            terminal: false,
            width: None,
            threads: 1,
            buffer_bytes: DEFAULT_BUFFER_BYTES,
        }
    }

    /// The format and compression that a name such as `out.csv.gz` asks for. A given `format` wins over
    /// the name's. Pipes and devices with no telling name get CSV.
    pub fn for_path(path: impl AsRef<Path>, format: Option<Format>) -> Result<Self> {
        let path = path.as_ref();
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let mut extensions = name.split('.').skip(1).collect::<Vec<_>>();
        let compression = extensions.last().and_then(|last| Compression::from_extension(last));
        if compression.is_some() {
            extensions.pop();
        }
        let format = format
            .or_else(|| extensions.last().and_then(|last| Format::from_extension(last)))
            .or_else(|| OutputFile::is_stream(path).then_some(Format::Csv))
            .ok_or_else(|| OutputError::UnknownExtension(path.to_owned()))?;
        if format == Format::Parquet && compression.is_some() {
            return Err(OutputError::WrappedParquet(path.to_owned()));
        }
        let is_stream = OutputFile::is_stream(path) || extensions.last() == Some(&"arrows");
        Ok(Self { is_stream, ..Self::new(format).compression(compression) })
    }

    /// Compresses the output.
    pub fn compression(self, compression: Option<Compression>) -> Self {
        Self { compression, ..self }
    }

    /// In CSV and TSV, puts `'` before text that a spreadsheet would run as a formula.
    pub fn escape_formulas(self, escape_formulas: bool) -> Self {
        Self { escape_formulas, ..self }
    }

    /// In CSV and TSV, puts this ASCII sign between fields.
    pub fn delimiter(self, delimiter: Option<u8>) -> Self {
        Self { delimiter, ..self }
    }

    /// Whether CSV and TSV start with the names of the columns, as they do by default.
    pub fn header(self, header: bool) -> Self {
        Self { header, ..self }
    }

    /// Refuses options that do not go together.
    pub fn check(&self) -> Result<()> {
        let format = self.format;
        let fault = match self.delimiter {
            Some(byte)
                if !(byte.is_ascii_punctuation() || b" \t\x01\x1f".contains(&byte)) || byte == b'"' =>
            {
                "a delimiter is one ASCII sign, a space or a tab, and not a quote".to_owned()
            }
            Some(_) if !matches!(format, Format::Csv | Format::Tsv) => format!("{format} has no delimiter"),
            _ if !self.header && !matches!(format, Format::Csv | Format::Tsv | Format::Lines) => {
                format!("{format} has no header to leave out")
            }
            _ if self.compression.is_some() && matches!(format, Format::Arrow | Format::Excel) => {
                format!("{format} cannot be compressed")
            }
            _ => return Ok(()),
        };
        Err(OutputError::InvalidOption(fault))
    }

    /// Says that the destination is a terminal: control characters are escaped and binary output is
    /// refused. [`Writer::create`](super::Writer::create) and [`Writer::stdout`](super::Writer::stdout)
    /// find this out themselves.
    pub fn terminal(self, terminal: bool) -> Self {
        Self { terminal, ..self }
    }

    /// Fits a table to this many character cells by cutting text and leaving out columns. With no width,
    /// nothing is cut.
    pub fn width(self, width: Option<usize>) -> Self {
        Self { width, ..self }
    }

    /// Encodes on this many threads. Rows keep their order.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: threads.max(1), ..self }
    }

    /// About the most memory to hold (64 MiB by default), beyond one batch and one row's text for each
    /// thread. Parquet's row groups are cut at half of it, and its footer comes on top.
    pub fn buffer_bytes(self, bytes: usize) -> Self {
        Self { buffer_bytes: bytes.max(MIN_BUFFER_BYTES), ..self }
    }

    /// The chosen format.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Whether the output names its columns.
    pub fn has_names(&self) -> bool {
        self.header && self.format != Format::Lines
    }

    /// The extension for a file written with these options, such as `csv.gz`.
    pub fn extension(&self) -> String {
        match self.compression.filter(|_| self.format != Format::Parquet) {
            Some(compression) => format!("{}.{}", self.format.extension(), compression.extension()),
            None => self.format.extension().to_owned(),
        }
    }
}

impl FromStr for Format {
    type Err = OutputError;

    fn from_str(name: &str) -> Result<Self, OutputError> {
        use Format::*;
        [Table, Csv, Tsv, JsonLines, Lines, Parquet, JsonArray, Markdown, Arrow, Excel]
            .into_iter()
            .find(|format| format.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| OutputError::UnknownFormat(name.to_owned()))
    }
}
