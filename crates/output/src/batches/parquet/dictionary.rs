//! A column's dictionary, for as long as one pays.

use super::packing;

/// With more, looking values up is slow, for the writer and for readers.
const MOST_BYTES: usize = 256 << 10;
/// If nearly all of this many first values differ, the column has far too many.
const GLANCE: usize = 2048;

/// What has been decided of one column in one row group.
#[derive(Default)]
pub(super) struct Dictionary {
    /// Its entries, as its page holds them.
    pub bytes: Vec<u8>,
    pub entries: usize,
    /// Whether a page refers to it.
    pub is_used: bool,
    /// Once it has been given up, it is not tried again.
    pub is_closed: bool,
}

impl Dictionary {
    /// Adds an entry that is made of these parts, and gives its code, unless there is no room.
    pub fn add(&mut self, parts: [&[u8]; 2]) -> Option<u32> {
        if self.bytes.len() + parts[0].len() + parts[1].len() > MOST_BYTES {
            return None;
        }
        parts.into_iter().for_each(|part| self.bytes.extend_from_slice(part));
        self.entries += 1;
        Some(self.entries as u32 - 1)
    }

    /// Appends `values` as codes, and says so, unless they repeat too little or would take more than `rival_bytes`.
    #[inline]
    pub fn encode<T>(
        &mut self,
        mut values: impl Iterator<Item = T>,
        mut code_of: impl FnMut(T, &mut Self) -> Option<u32>,
        rival_bytes: impl FnOnce() -> usize,
        out: &mut Vec<u8>,
    ) -> bool {
        if self.is_closed {
            return false;
        }
        let (bytes, entries, start) = (self.bytes.len(), self.entries, out.len());
        let mut codes = Vec::with_capacity(values.size_hint().0);
        let has_room = values.all(|value| {
            let Some(code) = code_of(value, self) else { return false };
            codes.push(code);
            codes.len() != GLANCE || (self.entries - entries) * 32 < GLANCE * 31
        });
        let is_first = entries == 0 && !codes.is_empty();
        if has_room && !(is_first && self.entries * 4 > codes.len() * 3) {
            packing::codes(&codes, self.entries, out);
            if !is_first || out.len() - start <= rival_bytes() {
                self.is_used = true;
                return true;
            }
        }
        self.bytes.truncate(bytes);
        out.truncate(start);
        (self.entries, self.is_closed) = (entries, true);
        false
    }
}
