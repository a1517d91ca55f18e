//! The groups of integer keys that lie close together, such as ids, with no hash: a key is the place of its group.

/// A page is made when the first of its keys comes.
const PAGE_BITS: u32 = 10;
const PAGE_SLOTS: usize = 1 << PAGE_BITS;
/// So many slots are worth having for any keys, and so many more for each group.
const FREE_SLOTS: usize = 256 << 10;
const SLOTS_PER_GROUP: usize = 16;

pub(super) struct Direct {
    /// Where the slots of each page start. Those that have had no key share the first.
    pages: Vec<u32>,
    /// A group plus one, or 0.
    slots: Vec<u32>,
}

impl Default for Direct {
    fn default() -> Self {
        Self { pages: Vec::new(), slots: vec![0; PAGE_SLOTS] }
    }
}

impl Direct {
    /// `None` unless the groups take up no more than half the room that they may.
    pub fn of(keys: &[u64], null_group: Option<usize>) -> Option<Self> {
        let most = usize::try_from(keys.iter().copied().max()?).ok()?;
        (most < (keys.len() * SLOTS_PER_GROUP / 2).min(i32::MAX as usize)).then_some(())?;
        let mut direct = Self::default();
        direct.slots.reserve_exact(most + PAGE_SLOTS);
        for (group, &key) in keys.iter().enumerate().filter(|(group, _)| Some(*group) != null_group) {
            direct.add(key, group, usize::MAX)?;
        }
        Some(direct)
    }

    pub fn bytes(&self) -> usize {
        (self.pages.capacity() + self.slots.capacity()) * size_of::<u32>()
    }

    /// [`usize::MAX`] for a new key.
    #[inline(always)]
    pub fn get(&self, key: u64) -> usize {
        let page = self.pages.get((key >> PAGE_BITS) as usize).copied().unwrap_or(0);
        (self.slots[page as usize + key as usize % PAGE_SLOTS] as usize).wrapping_sub(1)
    }

    /// How many slots there may be after the next batch. It grows little at a time, as memory is counted only then.
    pub fn room(&self, groups: usize) -> usize {
        (FREE_SLOTS + self.slots.len().min(groups * SLOTS_PER_GROUP)).min(i32::MAX as usize)
    }

    /// `None` if there is no `room` for the key.
    #[inline(always)]
    pub fn add(&mut self, key: u64, group: usize, room: usize) -> Option<()> {
        let page = (key >> PAGE_BITS) as usize;
        let start = match self.pages.get(page) {
            Some(&start @ 1..) => start as usize,
            _ => self.add_page(page, room)?,
        };
        self.slots[start + key as usize % PAGE_SLOTS] = group as u32 + 1;
        Some(())
    }

    #[cold]
    fn add_page(&mut self, page: usize, room: usize) -> Option<usize> {
        let (start, pages) = (self.slots.len(), self.pages.len().max(page + 1));
        (start + pages <= room).then_some(())?;
        self.pages.resize(pages, 0);
        self.pages[page] = start as u32;
        self.slots.resize(start + PAGE_SLOTS, 0);
        Some(start)
    }
}
