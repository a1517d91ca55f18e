//! From files to checked records or Arrow batches, on SIMD scanners.
//!
//! The API is [`ReadOptions`] and the errors. The other items serve chunkmill's own crates, and any release may change
//! them: `list` finds files, `Layout::sniff` works out how one is written, and a `Reader` yields its records a `Block`
//! at a time. With the `arrow` feature, a `Shape` is the guess at a source's columns, and a `Scanner` reads batches
//! while it checks that guess.
//!
//! This crate starts no threads: callers read `split_ranges` in parallel, a reader to a thread.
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
#[doc(hidden)]
pub mod lattice;
mod layout;
pub mod limits;
mod list;
mod log;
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
#[cfg(feature = "arrow")]
mod texts;
mod transcode;
mod unpack;
mod values;
mod version;
mod whole;

#[doc(hidden)]
pub use block::Block;
#[doc(hidden)]
pub use bytes::RangeRead;
pub use bytes::Stream;
#[cfg(feature = "arrow")]
#[doc(hidden)]
pub use columns::{Column, Doubt, Projection, Role, Rows, Scanner, Selection, Type, guessed_type};
pub use compression::Compression;
#[doc(hidden)]
pub use decode::{open, open_at};
#[doc(hidden)]
pub use delimited::Dialect;
#[doc(hidden)]
pub use error::Shortage;
pub use error::{Error, Fault, Reject, Result};
#[doc(hidden)]
pub use find::{Found, find, table_with_log};
#[doc(hidden)]
pub use input::{Input, Resume};
#[doc(hidden)]
pub use kernel::Kernel;
#[doc(hidden)]
pub use layout::{Layout, Precedent};
#[doc(hidden)]
pub use list::{extension, is_hidden, list, list_paths, list_within};
#[cfg(feature = "arrow")]
#[doc(hidden)]
pub use moment::read_moment;
#[doc(hidden)]
pub use names::same_name;
pub use options::{Format, LogFormat, ReadOptions, ValueType};
#[doc(hidden)]
pub use part::Part;
pub use place::Place;
#[doc(hidden)]
pub use reader::Reader;
pub use remedy::Remedy;
#[cfg(feature = "arrow")]
#[doc(hidden)]
pub use shape::Shape;
#[doc(hidden)]
pub use split::{WHOLE_FILE, split_ranges};
#[cfg(feature = "arrow")]
pub use surprise::Surprise;
#[cfg(feature = "arrow")]
#[doc(hidden)]
pub use texts::Texts;
#[doc(hidden)]
pub use unpack::{is_container, unpack};
#[doc(hidden)]
pub use values::likeness::{Cause, Likeness};
#[doc(hidden)]
pub use version::{FileVersion, changed_while_read};
#[doc(hidden)]
pub use whole::{Whole, whole};
