//! Files and stores as the leaves of a plan.
//!
//! A [`Source`] lists its `files`. For `text` it makes a `guess` at the columns, which `read` checks as it scans;
//! `parquet` files and a `store` declare theirs.
//!
//! This crate serves `chunkmill-table`, and any release may change it.

#![allow(missing_docs, reason = "not API")]

mod address;
mod buckets;
mod context;
mod describe;
mod error;
mod files;
mod guess;
mod in_order;
mod look;
mod needs;
mod parquet;
pub mod pinned;
pub mod read;
mod request;
mod side_outputs;
mod source;
pub mod store;
mod text;
mod text_source;

pub use address::Address;
pub use buckets::Buckets;
pub use context::ScanContext;
pub use describe::{ColumnDescription, Description, LayoutDescription};
pub use error::{Error, Result};
pub use files::{Constants, FILENAME, NULL_FOLDERS};
pub use needs::{Needs, Order, Twin};
pub use parquet::{ParquetTable, UnreadFooter};
pub use request::Request;
pub use source::{Columns, Content, Source};
pub use text::{Cut, Cutting, TextTable};
pub use text_source::{RAW, TextSource};
