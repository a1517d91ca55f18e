//! Parquet and Arrow files as a table, united by column name like text files.
//!
//! Their `footers` give the columns, after a `survey` of the values where the types alone do not settle one. The
//! `table` picks the files for a `scan`, as a store picks its chunks.

mod footers;
mod scan;
mod survey;
mod table;

pub use footers::Footers;
pub(crate) use scan::{ColumnScan, Resources};
pub use table::{ParquetTable, UnreadFooter};
