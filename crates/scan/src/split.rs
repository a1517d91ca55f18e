//! Cutting a file into parts that are read independently.

use std::io::Read;
use std::ops::Range;

use crate::delimited::boundary::first_row_end;
use crate::delimited::footer::FOOTER_BYTES;
use crate::delimited::rows;
use crate::index::Index;
use crate::json::records::Framing;
use crate::layout::Syntax;
use crate::{Error, Layout, ReadOptions, Result};

/// The range that stands for all of a file.
pub const WHOLE_FILE: Range<u64> = 0..u64::MAX;

const FIRST_WINDOW_BYTES: usize = 16 << 10;
/// How many sound rows make a cut clear, and how far they are looked for.
const CLEAR_ROWS: usize = 8;
const LAST_CLEAR_WINDOW_BYTES: usize = 1 << 20;

/// Cuts `size` bytes into even ranges of about `target` bytes.
///
/// Reading each range gives every record once. A file that cannot be entered in the middle, such
/// as a compressed one, is read whole by its first range.
pub fn split_ranges(size: u64, target: u64) -> impl Iterator<Item = Range<u64>> {
    let count = size.div_ceil(target.max(1)).max(1);
    let cut = move |index: u64| if index == count { u64::MAX } else { size.div_ceil(count) * index };
    (0..count).map(move |index| cut(index)..cut(index + 1))
}

impl Layout {
    /// Whether reading can start in the middle of the file.
    pub fn is_splittable(&self) -> bool {
        self.signature.plain_from.is_some()
            && self.footer_lines == 0
            && matches!(self.syntax, Syntax::Delimited(_) | Syntax::Json(Framing::Lines) | Syntax::Lines)
    }

    /// Whether a split may safely start at `offset`, for a caller that cannot read the file again after
    /// [`Error::Unsplittable`]. Where fields can be quoted, a run of sound rows must follow the cut.
    /// Only a quoted field that itself holds such rows can still mislead.
    pub fn is_clear_cut(&self, offset: u64, options: &ReadOptions) -> Result<bool> {
        let Some(dialect) = self.dialect().filter(|dialect| dialect.quoting && self.is_splittable()) else {
            return Ok(self.is_splittable());
        };
        let start = match self.boundary(offset, options) {
            // With one column, any line of text is a sound row.
            Ok(start) if dialect.width > 1 => start,
            Ok(_) | Err(Error::Unsplittable { .. }) => return Ok(false),
            Err(error) => return Err(error),
        };
        let mut stored = self.input.stored(start..u64::MAX, None)?;
        let (mut window, mut wanted, mut index) = (Vec::new(), FIRST_WINDOW_BYTES, Index::default());
        loop {
            window.reserve(wanted - window.len());
            let more = stored.by_ref().take((wanted - window.len()) as u64).read_to_end(&mut window);
            more.map_err(|error| Error::io(self.input.name(), error))?;
            index.clear();
            rows::index(&window, dialect, &self.repeatable, self.kernel, false, &mut index);
            if !index.flaws.is_empty() || index.records.len() >= CLEAR_ROWS {
                return Ok(index.flaws.is_empty());
            }
            if window.len() < wanted || wanted >= LAST_CLEAR_WINDOW_BYTES {
                return Ok(false);
            }
            wanted *= 4;
        }
    }

    /// Where the records of a plain file start.
    pub(crate) fn data_start(&self) -> Option<u64> {
        Some((self.signature.plain_from? + self.preamble.0).min(self.input.size()?))
    }

    /// The first start of a record after `offset`, which depends on nothing but the file.
    pub(crate) fn boundary(&self, offset: u64, options: &ReadOptions) -> Result<u64> {
        let (first, size) = (self.data_start().unwrap_or(0), self.input.size().unwrap_or(u64::MAX));
        if offset <= first || offset >= size {
            return Ok(offset.clamp(first, size));
        }
        let mut stored = self.input.stored(offset..u64::MAX, None)?;
        let (mut window, mut wanted) = (Vec::new(), FIRST_WINDOW_BYTES);
        loop {
            let more = stored.by_ref().take((wanted - window.len()) as u64).read_to_end(&mut window);
            more.map_err(|error| Error::io(self.input.name(), error))?;
            let end = match self.syntax {
                Syntax::Delimited(dialect) => first_row_end(&window, dialect, self.kernel),
                _ => memchr::memchr(b'\n', &window),
            };
            // The byte after a CR must be in sight, so that a CRLF stays together.
            match end.filter(|end| end + 1 < window.len() || window.len() < wanted) {
                Some(end) => {
                    let start = offset + end as u64 + 1 + u64::from(window[end..].starts_with(b"\r\n"));
                    // The split that ends the file must see all that may be a footer.
                    let is_in_footer = self.footer.is_some() && start + FOOTER_BYTES as u64 > size;
                    return Ok(if is_in_footer { size } else { start });
                }
                None if window.len() < wanted => return Ok(size),
                None if wanted > options.max_record_bytes => return Err(self.unsplittable()),
                None => wanted *= 4,
            }
        }
    }

    pub(crate) fn unsplittable(&self) -> Error {
        Error::Unsplittable { file: self.input.name().to_owned() }
    }
}
