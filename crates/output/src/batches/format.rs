use std::fmt;

/// How rows are spelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Format {
    /// Aligned columns for people to read.
    Table,
    /// Comma-separated values with a header, quoted as in RFC 4180.
    Csv,
    /// Tab-separated values with a header, quoted like CSV.
    Tsv,
    /// One JSON object a line, with every column in order.
    JsonLines,
    /// The text of a single column as it is, one value a line.
    Lines,
    /// Apache Parquet.
    Parquet,
    /// One JSON array, with an object a line.
    JsonArray,
    /// A table in GitHub's Markdown.
    Markdown,
    /// Arrow IPC: a file, or a stream where the destination is a pipe or its name ends in `.arrows`.
    Arrow,
    /// An Excel workbook with one sheet.
    Excel,
}

impl Format {
    /// The names that [`str::parse`] accepts and [`Format::name`] returns.
    pub const NAMES: &'static [&'static str] =
        &["table", "csv", "tsv", "jsonl", "lines", "parquet", "json", "markdown", "arrow", "xlsx"];

    /// The format's name on the command line.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub(crate) fn from_extension(extension: &str) -> Option<Self> {
        match extension {
            "csv" => Some(Self::Csv),
            "tsv" | "tab" => Some(Self::Tsv),
            "jsonl" | "ndjson" | "json" => Some(Self::JsonLines),
            "txt" => Some(Self::Lines),
            "parquet" | "pq" => Some(Self::Parquet),
            "md" => Some(Self::Markdown),
            "arrow" | "arrows" | "feather" | "ipc" => Some(Self::Arrow),
            "xlsx" => Some(Self::Excel),
            _ => None,
        }
    }

    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Table | Self::Lines => "txt",
            Self::Markdown => "md",
            other => other.name(),
        }
    }

    /// Whether its bytes are no text.
    pub fn is_binary(self) -> bool {
        matches!(self, Self::Parquet | Self::Arrow | Self::Excel)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
