//! Making an Arrow array of text without a branch on each value's length.

use std::ops::Range;

use arrow_array::StringViewArray;
use arrow_buffer::{BooleanBufferBuilder, Buffer, NullBuffer};

/// The longest value that lies within its view.
const INLINE_BYTES: usize = 12;
/// Shorter values are copied with whatever follows them, which takes one instruction.
const WINDOW_BYTES: usize = 32;
/// No text holds it.
const NO_BYTE: u8 = 0xff;

/// For each length, the bits of a view that hold text. A value that is not inline shows four bytes.
const TEXT_BITS: [u128; WINDOW_BYTES] = {
    let (mut masks, mut length) = ([0; WINDOW_BYTES], 0);
    while length < WINDOW_BYTES {
        masks[length] = ((1 << (8 * if length <= INLINE_BYTES { length } else { 4 })) - 1) << 32;
        length += 1;
    }
    masks
};

/// A column of text being gathered. It holds less than 4 GiB.
#[derive(Debug, Default)]
pub struct Texts {
    views: Vec<u128>,
    /// The values that are not inline.
    long: Vec<u8>,
    null_rows: Vec<usize>,
}

impl Texts {
    /// Room for `rows` values, and `bytes` of those that are long.
    pub fn with_capacity(rows: usize, bytes: usize) -> Self {
        let long = Vec::with_capacity(bytes + WINDOW_BYTES);
        Self { views: Vec::with_capacity(rows), long, null_rows: Vec::new() }
    }

    /// Appends `text[range]`.
    #[inline(always)]
    pub fn push_within(&mut self, text: &str, range: Range<usize>) {
        if !self.push_short(text, range.clone(), NO_BYTE) {
            self.push(&text[range]);
        }
    }

    /// The same, if that is quick: the value is short but not empty, and does not start with `refused`.
    #[inline(always)]
    pub(crate) fn push_short(&mut self, text: &str, range: Range<usize>, refused: u8) -> bool {
        let (length, offset) = (range.end.wrapping_sub(range.start), self.long.len());
        let window = text.as_bytes().get(range.start..).and_then(<[u8]>::first_chunk::<WINDOW_BYTES>);
        let Some(window) = window.filter(|_| (1..WINDOW_BYTES).contains(&length)) else { return false };
        let continues_character = |byte: u8| (byte as i8) < -0x40;
        if (window[0] == refused) | continues_character(window[0]) | continues_character(window[length]) {
            return false;
        }
        let is_long = usize::from(length > INLINE_BYTES);
        self.long.extend_from_slice(window);
        self.long.truncate(offset + is_long * length);
        let start = u128::from_le_bytes(window.as_chunks().0[0]) << 32 & TEXT_BITS[length];
        self.views.push(length as u128 | start | ((is_long * offset) as u128) << 96);
        true
    }

    /// Appends a value.
    #[inline]
    pub fn push(&mut self, value: &str) {
        let mut view = [0; 16];
        view[..4].copy_from_slice(&(value.len() as u32).to_le_bytes());
        if value.len() <= INLINE_BYTES {
            view[4..4 + value.len()].copy_from_slice(value.as_bytes());
        } else {
            view[4..8].copy_from_slice(&value.as_bytes()[..4]);
            view[12..].copy_from_slice(&(self.long.len() as u32).to_le_bytes());
            self.long.extend_from_slice(value.as_bytes());
        }
        self.views.push(u128::from_le_bytes(view));
    }

    /// Appends a null.
    pub fn push_null(&mut self) {
        self.null_rows.push(self.views.len());
        self.views.push(0);
    }

    /// How many bytes lie outside the views.
    pub fn long_bytes(&self) -> usize {
        self.long.len()
    }

    /// The values as an array.
    #[allow(unsafe_code, reason = "checking each value again would take as long as gathering it")]
    pub fn finish(self) -> StringViewArray {
        let Self { views, mut long, null_rows } = self;
        assert!(u32::try_from(long.len()).is_ok(), "offsets have 32 bits");
        let nulls = (!null_rows.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(views.len());
            valid.append_n(views.len(), true);
            null_rows.into_iter().for_each(|row| valid.set_bit(row, false));
            NullBuffer::new(valid.finish())
        });
        long.shrink_to_fit();
        let buffers: Vec<Buffer> = (!long.is_empty()).then(|| long.into()).into_iter().collect();
        // SAFETY: Each view is of a whole `str`. It holds either that, padded with zeros, or its first four bytes and
        // its place in the one buffer, where it was copied to. There is a bit of `nulls` for each view.
        unsafe { StringViewArray::new_unchecked(views.into(), buffers, nulls) }
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::Array;

    use super::*;

    #[test]
    fn values_are_those_of_arrow_s_own_builder() {
        let text = "größe 数据 and then plain words, to well past the length of a window";
        let ends = || (0..=text.len()).filter(|&at| text.is_char_boundary(at));
        let (mut ours, mut theirs) = (Texts::default(), Vec::new());
        for range in
            ends().flat_map(|start| ends().filter(move |&end| end >= start).map(move |end| start..end))
        {
            ours.push_within(text, range.clone());
            ours.push(&text[range.clone()]);
            ours.push_null();
            theirs.extend([Some(&text[range.clone()]), Some(&text[range]), None]);
        }
        let ours = ours.finish();
        ours.to_data().validate_full().unwrap();
        assert_eq!(ours, StringViewArray::from(theirs));
    }
}
