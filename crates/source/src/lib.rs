//! Files and stores as the leaves of a plan.
//!
//! A [`Source`] has a `listing` of its `files`. For `text` it makes a `guess` at the columns, which `read` checks as it scans;
//! `parquet` and Arrow files and a `store` declare theirs. We `decode` those, and `read` filters them in the same way.
//!
//! This crate serves `chunkmill-table`, and any release may change it.

#![allow(missing_docs, reason = "not API")]

mod address;
mod buckets;
mod context;
mod decode;
mod describe;
mod error;
mod files;
mod folders;
mod glance;
mod guess;
mod in_order;
#[cfg(feature = "journals")]
mod journal;
mod listing;
mod locator;
mod look;
mod needs;
mod parallel;
mod parquet;
pub mod read;
mod recent;
mod request;
mod seen;
mod side_outputs;
mod source;
mod statistics;
pub mod store;
mod strays;
mod text;
mod text_source;

pub use address::Address;
pub use buckets::Buckets;
pub use context::ScanContext;
pub use decode::{Allowance, conform};
pub use describe::{ColumnDescription, Description, LayoutDescription};
pub use error::{Error, Result};
pub use files::{Constants, FILENAME};
pub use folders::NULL_FOLDERS;
pub use glance::glance;
pub use in_order::InOrder;
pub use listing::Listing;
pub use locator::{Location, Locator};
pub use needs::{Needs, Order, Twin};
pub use parquet::{ParquetTable, UnreadFooter};
pub use read::Cut;
pub use recent::Recent;
pub use request::Request;
pub use seen::Seen;
pub use source::{Columns, Content, Source};
pub use statistics::{ColumnStatistics, Statistics};
pub use text::{Cutting, TextTable};
pub use text_source::{RAW, TextSource};
