//! The two ways in which bytes are read.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

/// Bytes in order.
pub type Stream = Box<dyn Read + Send>;

/// Bytes that can be read from any offset.
pub trait RangeRead: Send + Sync {
    /// The number of bytes.
    fn size(&self) -> u64;
    /// Reads some of the bytes from `offset` on, and none only at the end.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize>;

    /// The same bytes for one reader that will go through `range` in order, if it pays to fetch ahead for it.
    fn cursor(&self, _range: Range<u64>) -> Option<Arc<dyn RangeRead>> {
        None
    }

    /// A tag that changes whenever the bytes do, if there is one.
    fn version(&self) -> Option<&str> {
        None
    }
}

impl RangeRead for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.get(offset as usize..).unwrap_or_default().read(buffer)
    }
}
