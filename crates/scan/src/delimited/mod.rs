//! CSV, TSV and their relatives.

pub(crate) mod boundary;
mod comments;
mod decimal;
mod dialect;
pub(crate) mod field;
pub(crate) mod footer;
mod header;
mod logs;
mod quotes;
pub(crate) mod rows;
mod separators;
pub(crate) mod sniff;
pub(crate) mod table;
mod top;

pub use dialect::Dialect;
