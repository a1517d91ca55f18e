//! The text of the keys that do not fit in their views.

use datafusion::arrow::array::{ByteView, StringViewArray};
use datafusion::arrow::buffer::{Buffer, NullBuffer};

use crate::lanes::INLINE_BYTES;

const BLOCK_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct LongTexts {
    blocks: Vec<Vec<u8>>,
    bytes: usize,
}

impl LongTexts {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether `view`, which is that of `row`, has the text that was kept as `kept`.
    #[inline(always)]
    pub fn equals(&self, texts: &StringViewArray, row: usize, view: u128, kept: u128) -> bool {
        if view as u32 <= INLINE_BYTES {
            return view == kept;
        }
        let ByteView { length, buffer_index, offset, .. } = kept.into();
        // The low half of a view is the length and the first four bytes.
        view as u64 == kept as u64
            && self.blocks[buffer_index as usize][offset as usize..][..length as usize]
                == *texts.value(row).as_bytes()
    }

    #[inline]
    pub fn keep(&mut self, texts: &StringViewArray, row: usize, view: u128) -> u128 {
        if view as u32 <= INLINE_BYTES {
            return view;
        }
        let (text, Self { blocks, bytes }) = (texts.value(row).as_bytes(), self);
        if blocks.last().is_none_or(|block| block.capacity() - block.len() < text.len()) {
            blocks.push(Vec::with_capacity(text.len().max(BLOCK_BYTES)));
            *bytes += text.len().max(BLOCK_BYTES);
        }
        let last = blocks.len() - 1;
        let kept = ByteView::from(view).with_buffer_index(last as u32).with_offset(blocks[last].len() as u32);
        blocks[last].extend_from_slice(text);
        kept.into()
    }

    /// `views` are empty, or were given by [`Self::keep`].
    pub fn finish(self, views: Vec<u128>, nulls: Option<NullBuffer>) -> StringViewArray {
        let blocks: Vec<Buffer> = self.blocks.into_iter().map(Buffer::from_vec).collect();
        debug_assert!(StringViewArray::try_new(views.clone().into(), blocks.clone(), nulls.clone()).is_ok());
        #[allow(unsafe_code)]
        // SAFETY: each view is one of a valid array. If it is long, it points at a whole copy of its text in `blocks`.
        unsafe {
            StringViewArray::new_unchecked(views.into(), blocks, nulls)
        }
    }
}
