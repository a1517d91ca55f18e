//! The sizes past which input is refused.

/// The longest record, unless [`ReadOptions::max_record_bytes`](crate::ReadOptions) says otherwise.
pub const DEFAULT_MAX_RECORD_BYTES: usize = 64 << 20;
/// Positions within a block are 32-bit, and a block may be twice its longest record.
pub(crate) const LARGEST_RECORD_BYTES: usize = 1 << 30;
/// The most memory of one file's decoder, unless [`ReadOptions::decoder_bytes`](crate::ReadOptions) says
/// otherwise. It is Zstandard's longest window.
pub const DEFAULT_DECODER_BYTES: usize = 1 << 31;
/// The most columns of a source.
pub const MAX_COLUMNS: usize = 100_000;
/// The deepest nesting of a JSON record.
pub const MAX_JSON_DEPTH: usize = 1000;
