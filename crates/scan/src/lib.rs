//! From files to checked records or Arrow batches, on SIMD scanners.
//!
//! [`list`] finds files, [`Layout::sniff`] works out how one is written, and a [`Reader`] yields its
//! records a [`Block`] at a time. With the `arrow` feature, a `Shape` is the guess at a source's
//! columns, and a `Scanner` reads batches while it checks that guess.
//!
//! This crate starts no threads: callers read [`split_ranges`] in parallel, a reader to a thread.
//!
//! ```
//! use std::sync::Arc;
//! use chunkmill_scan::{Input, Layout, Precedent, ReadOptions, Reader, WHOLE_FILE};
//!
//! let input = Input::ranged("trees.csv", Arc::new(b"tree;height\n\"ash; young\";3\n".to_vec()));
//! let options = Arc::new(ReadOptions::default());
//! let layout = Layout::sniff(&input, &options, Precedent::default())?;
//! assert_eq!(layout.names(), ["tree", "height"]);
//!
//! let mut reader = Reader::new(options);
//! reader.start(Arc::new(layout), WHOLE_FILE)?;
//! let block = reader.next_block()?.unwrap();
//! assert_eq!(block.field(0, 0).unwrap(), "ash; young");
//! # Ok::<(), chunkmill_scan::Error>(())
//! ```

mod block;
mod brackets;
mod bytes;
#[cfg(feature = "arrow")]
mod columns;
mod compression;
mod cursor;
mod decode;
mod delimited;
mod error;
mod find;
mod index;
mod inflate;
mod input;
mod json;
mod kernel;
#[cfg(feature = "arrow")]
pub mod lattice;
mod layout;
pub mod limits;
mod list;
mod masks;
#[cfg(feature = "arrow")]
mod moment;
mod names;
mod options;
mod part;
mod pipe;
mod place;
mod reader;
mod remedy;
#[cfg(feature = "arrow")]
mod shape;
mod split;
#[cfg(feature = "arrow")]
mod surprise;
mod transcode;
mod unpack;
mod values;
mod version;

pub use block::Block;
pub use bytes::{RangeRead, Stream};
#[cfg(feature = "arrow")]
pub use columns::{Column, Doubt, Projection, Scanner, Selection, Type, guessed_type};
pub use compression::Compression;
pub use decode::open;
pub use delimited::Dialect;
pub use error::{Error, Fault, Reject, Result, Shortage};
pub use find::{Found, find, table_with_log};
pub use input::{Input, Resume};
pub use kernel::Kernel;
pub use layout::{Layout, Precedent};
pub use list::{extension, is_hidden, list, list_paths};
#[cfg(feature = "arrow")]
pub use moment::read_moment;
pub use names::same_name;
pub use options::{Format, ReadOptions, ValueType};
pub use part::Part;
pub use place::Place;
pub use reader::Reader;
pub use remedy::Remedy;
#[cfg(feature = "arrow")]
pub use shape::Shape;
pub use split::{WHOLE_FILE, split_ranges};
#[cfg(feature = "arrow")]
pub use surprise::Surprise;
pub use unpack::{is_container, unpack};
pub use values::likeness::{Cause, Likeness};
pub use version::{FileVersion, changed_while_read};
