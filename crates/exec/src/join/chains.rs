//! The index for equal keys: one hash table, which all threads fill and then share.
//!
//! A slot holds the first of a chain of rows, so adding a row costs the same however many have its key. Slots and links
//! are read for many rows at once, so that their cache misses overlap.

use std::hint::black_box;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use datafusion::common::Result;
use foldhash::quality::RandomState;
use futures::{StreamExt, TryStreamExt, stream};

use crate::held::{Position, locate, position};
use crate::lanes::Lanes;
use crate::runtime_filter::BuildKeys;
use crate::workspace::{Holding, Workspace, pipelined};

/// A link, and up to three slots.
pub(super) const ROW_BYTES: usize = 20;
/// So many slots stay in the cache. Up to there the table is kept sparse.
const CACHED_SLOTS: usize = 1 << 16;
/// Integers that are no further apart than this are their own slots.
const MOST_SPARSENESS: usize = 8;
const STRIDE: usize = 256;
const BATCHES_PER_JOB: usize = 16;

#[derive(Clone, Copy, Default)]
struct Link {
    /// The bits of the hash that did not choose the slot.
    tag: u32,
    /// A cursor: a position plus one, or 0 at the end.
    next: u32,
}

enum Addressing {
    /// A slot for each word from this one on. Rows in the same slot have the same key.
    Direct(u64),
    Hashed(RandomState),
}

struct Slots {
    heads: Vec<AtomicU32>,
    addressing: Addressing,
    nulls_match: bool,
}

pub(super) struct Chains {
    slots: Arc<Slots>,
    links: Vec<Vec<Link>>,
    /// How many rows came to a slot that was taken.
    chained: usize,
}

impl Slots {
    /// For each row, its slot above its tag. The slot is past the last if the row can match nothing.
    fn addresses(&self, keys: &Lanes) -> Vec<u64> {
        const NOWHERE: u64 = (u32::MAX as u64) << 32;
        let (mut addresses, may_be_null): (Vec<_>, _) = match &self.addressing {
            Addressing::Direct(least) => {
                let (words, flip) = keys.all[0].words().unwrap_or_default();
                let slot = |word: &u64| (word ^ flip).wrapping_sub(*least).min(u32::MAX.into());
                (words.iter().map(|word| slot(word) << 32).collect(), false)
            }
            Addressing::Hashed(state) => {
                let mask = ((self.heads.len() as u64) << 32) - 1;
                (keys.hashes(state).into_iter().map(|hash| hash & mask).collect(), self.nulls_match)
            }
        };
        if let Some(complete) = keys.complete().filter(|_| !may_be_null) {
            (!complete.inner()).set_indices().for_each(|row| addresses[row] = NOWHERE);
        }
        addresses
    }

    #[inline(always)]
    fn head(&self, address: u64) -> u32 {
        self.heads.get((address >> 32) as usize).map_or(0, |head| head.load(Relaxed))
    }

    /// From the last row to the first, so that a chain is in the order of the rows.
    fn fill(&self, batch: usize, keys: &Lanes, chained: &mut usize) -> Vec<Link> {
        let (addresses, mut links) = (self.addresses(keys), vec![Link::default(); keys.rows]);
        for (stride, addresses) in addresses.chunks(STRIDE).enumerate().rev() {
            black_box(addresses.iter().fold(0, |all, &address| all ^ self.head(address)));
            for (offset, &address) in addresses.iter().enumerate().rev() {
                let Some(head) = self.heads.get((address >> 32) as usize) else { continue };
                let row = stride * STRIDE + offset;
                links[row] = Link { tag: address as u32, next: head.swap(position(batch, row) + 1, Relaxed) };
                *chained += usize::from(links[row].next != 0);
            }
        }
        links
    }
}

impl Chains {
    pub async fn new(
        keys: &Arc<BuildKeys>,
        nulls_match: bool,
        memory: &Holding,
        threads: usize,
        space: &Workspace,
    ) -> Result<Self> {
        let has_null = keys.batches.iter().any(|keys| keys.complete().is_some());
        let most_slots = (keys.rows * MOST_SPARSENESS).clamp(CACHED_SLOTS, i32::MAX as usize);
        let direct = keys.span().filter(|&(least, most)| {
            !(nulls_match && has_null)
                && most - least < most_slots as u64
                && memory.try_grow(((most - least) as usize).saturating_sub(3 * keys.rows) * size_of::<u32>())
        });
        let (count, addressing) = match direct {
            Some((least, most)) => ((most - least) as usize + 1, Addressing::Direct(least)),
            None => {
                let count = (keys.rows + keys.rows / 2).max((8 * keys.rows).min(CACHED_SLOTS));
                (count.next_power_of_two().min(1 << 31), Addressing::Hashed(RandomState::default()))
            }
        };
        let heads = std::iter::repeat_with(AtomicU32::default).take(count).collect();
        let slots = Arc::new(Slots { heads, addressing, nulls_match });

        let (all, filled, keys) = (keys.batches.len(), slots.clone(), keys.clone());
        let jobs =
            (0..all).step_by(BATCHES_PER_JOB).rev().map(move |first| first..all.min(first + BATCHES_PER_JOB));
        let threads = threads.min(jobs.len()).max(1);
        let done =
            pipelined(stream::iter(jobs).map(Ok), threads, space.clock(), move |batches: Range<usize>| {
                let mut chained = 0;
                let links = batches.rev().map(|batch| filled.fill(batch, &keys.batches[batch], &mut chained));
                Ok((links.collect::<Vec<_>>(), chained))
            });
        let (links, chained): (Vec<_>, Vec<usize>) = done.try_collect().await?;
        Ok(Self { slots, links: links.into_iter().flatten().rev().collect(), chained: chained.iter().sum() })
    }

    /// Whether a candidate is sure to have the key that was looked for.
    pub fn is_exact(&self) -> bool {
        matches!(self.slots.addressing, Addressing::Direct(_))
    }

    pub fn chained_rows(&self) -> usize {
        self.chained
    }

    /// The first cursor of each probe row, and its tag.
    pub fn start(&self, keys: &Lanes) -> (Vec<u32>, Vec<u32>) {
        let addresses = self.slots.addresses(keys);
        let cursors: Vec<_> = addresses.iter().map(|&address| self.slots.head(address)).collect();
        if self.slots.heads.len() > CACHED_SLOTS && !(self.is_exact() && self.chained == 0) {
            black_box(cursors.iter().fold(0, |all, &cursor| all ^ self.link(cursor.max(1)).next));
        }
        (cursors, addresses.into_iter().map(|address| address as u32).collect())
    }

    #[inline(always)]
    fn link(&self, cursor: u32) -> Link {
        let (batch, row) = locate(cursor - 1);
        self.links[batch][row]
    }

    /// The next candidate from `cursor` on, and the cursor after it.
    #[inline(always)]
    pub fn next(&self, mut cursor: u32, tag: u32) -> Option<(Position, u32)> {
        while cursor != 0 {
            let link = self.link(cursor);
            if link.tag == tag {
                return Some((cursor - 1, link.next));
            }
            cursor = link.next;
        }
        None
    }
}
