//! The writers behind every command: Arrow batches to a table, text in several formats, Parquet, Arrow or Excel.
//!
//! A `Writer` takes batches on the caller's thread. Encoding and compressing them happens on
//! `OutputOptions::threads` threads, and only appending the bytes is done in turn. All that needs the `arrow` feature.
//! Without it, the crate only compresses bytes, publishes files and folders, and follows JSON paths.

#[cfg(feature = "arrow")]
mod batches;
mod compression;
pub mod json_path;
#[doc(hidden)]
pub mod publish;
mod suggest;

#[cfg(feature = "arrow")]
pub use batches::*;
pub use compression::Compression;
#[doc(hidden)]
pub use suggest::nearest;
