//! Remembering what each spelling of a key stands for.

use foldhash::HashMap;

use crate::index::Span;

/// An object used as a map has endless keys. Those past this many are worked out each time.
const MOST_KEYS: usize = 4096;

/// Maps keys as they are written to a `T`.
///
/// Records mostly repeat their keys in one order, so each key remembers the one that followed it,
/// and a look-up is usually one comparison of two words.
pub(crate) struct KeyCache<T> {
    /// The first entry stands for the start of an object.
    entries: Vec<Entry<T>>,
    by_spelling: HashMap<Box<[u8]>, usize>,
    previous: usize,
}

#[derive(Default)]
struct Entry<T> {
    spelling: Box<[u8]>,
    head: u128,
    meaning: T,
    next: usize,
}

impl<T: Default> Default for KeyCache<T> {
    fn default() -> Self {
        Self { entries: vec![Entry::default()], by_spelling: HashMap::default(), previous: 0 }
    }
}

impl<T: Copy> KeyCache<T> {
    #[inline(always)]
    pub fn start_object(&mut self) {
        self.previous = 0;
    }

    /// What the key, which is not empty, stands for. `work_out` is asked about new spellings.
    #[inline(always)]
    pub fn meaning(&mut self, text: &[u8], key: Span, work_out: impl FnOnce() -> T) -> T {
        let expected = self.entries[self.previous].next;
        let entry = &self.entries[expected];
        let length = (key.end - key.start) as usize;
        if entry.spelling.len() == length
            && entry.head == head(text, key)
            && (length <= 16 || *entry.spelling == text[key.range()])
        {
            self.previous = expected;
            return entry.meaning;
        }
        self.look_up(text, key, work_out)
    }

    #[inline(never)]
    fn look_up(&mut self, text: &[u8], key: Span, work_out: impl FnOnce() -> T) -> T {
        let spelling = &text[key.range()];
        let found = match self.by_spelling.get(spelling) {
            Some(&found) => found,
            None if self.entries.len() > MOST_KEYS || spelling.len() > 256 => return work_out(),
            None => {
                self.by_spelling.insert(spelling.into(), self.entries.len());
                let entry =
                    Entry { spelling: spelling.into(), head: head(text, key), meaning: work_out(), next: 0 };
                self.entries.push(entry);
                self.entries.len() - 1
            }
        };
        self.entries[self.previous].next = found;
        self.previous = found;
        self.entries[found].meaning
    }
}

/// The first 16 bytes of a key, padded with zeros.
#[inline(always)]
fn head(text: &[u8], key: Span) -> u128 {
    const MASKS: [u128; 17] = {
        let mut masks = [u128::MAX; 17];
        let mut length = 0;
        while length < 16 {
            masks[length] = (1 << (8 * length)) - 1;
            length += 1;
        }
        masks
    };
    let rest = &text[key.start as usize..];
    let bytes = rest.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..rest.len()].copy_from_slice(rest);
        padded
    });
    u128::from_le_bytes(bytes) & MASKS[((key.end - key.start) as usize).min(16)]
}
