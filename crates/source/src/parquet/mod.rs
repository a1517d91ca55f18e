//! Parquet and Arrow files as a table, united by column name like text files.
//!
//! Their `footers` give the columns, after a `survey` of the values where the types alone do not settle one. The
//! `table` hands plain Parquet files to DataFusion in a `scan`, with an `adapter` from each file's columns to its own.

mod adapter;
mod blame;
mod footers;
mod pinned;
mod readers;
mod scan;
mod survey;
mod table;

pub use footers::Footers;
pub use scan::ParquetScan;
pub use table::{ParquetTable, UnreadFooter};
