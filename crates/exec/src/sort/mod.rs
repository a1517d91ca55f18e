//! `ORDER BY`, and the sort before a window.
//!
//! `order` sorts prefixes of the keys, `in_memory` shares that among threads and copies the rows, `sorter` spills runs,
//! and `merge` reads them back.

mod entry;
mod in_memory;
mod merge;
mod order;
mod sorter;

pub(crate) use order::sorted;
pub(crate) use sorter::Sorter;

/// What sorting takes for each row: a wide entry, or a narrow one and its copy.
pub(crate) const ENTRY_BYTES: usize = 16;
