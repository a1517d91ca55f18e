//! From Arrow batches to the bytes of each format.

mod cells;
#[doc(hidden)]
pub mod collision;
mod delimited;
mod error;
mod excerpt;
mod file;
mod format;
mod header;
mod interval;
mod ipc;
mod json;
mod json_lines;
mod markdown;
mod options;
mod parquet;
#[doc(hidden)]
pub mod portable;
mod scalars;
mod shared;
mod table;
mod terminal;
mod text;
mod turns;
mod type_name;
mod words;
mod workbook;
mod workers;
mod writer;

pub use cells::{Cells, json_field};
pub use error::OutputError;
pub use excerpt::Excerpt;
pub use file::OutputFile;
pub use format::Format;
#[doc(hidden)]
pub use interval::interval_text;
pub use options::OutputOptions;
#[doc(hidden)]
pub use parquet::{ParquetFile, ParquetLayout, ParquetWriter};
#[doc(hidden)]
pub use shared::unique_names;
pub use terminal::printable;
pub use type_name::type_name;
pub use writer::{Writer, Written};

use crate::Compression;

type Result<T, E = OutputError> = std::result::Result<T, E>;
