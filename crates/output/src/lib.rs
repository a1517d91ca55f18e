//! The writers behind every command: Arrow batches to a table, CSV, TSV, JSON Lines, lines or Parquet.
//!
//! A [`Writer`] takes batches on the caller's thread. Encoding and compressing them happens on
//! [`OutputOptions::threads`] threads, and only appending the bytes is done in turn.

mod cells;
mod delimited;
mod error;
mod file;
mod format;
mod interval;
mod json;
mod json_lines;
pub mod json_path;
mod options;
mod parquet;
mod scalars;
mod shared;
mod suggest;
mod table;
mod terminal;
mod text;
mod turns;
mod type_name;
mod words;
mod workers;
mod writer;

pub use cells::{Cells, json_field};
pub use error::OutputError;
pub use file::OutputFile;
pub use format::{Compression, Format};
pub use interval::interval_text;
pub use options::OutputOptions;
#[doc(hidden)]
pub use parquet::portable;
#[doc(hidden)]
pub use shared::unique_names;
#[doc(hidden)]
pub use suggest::nearest;
pub use terminal::printable;
pub use type_name::type_name;
pub use writer::{Writer, Written};

type Result<T, E = OutputError> = std::result::Result<T, E>;
