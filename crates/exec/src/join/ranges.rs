//! The index for inequalities: the build rows sorted by one bound, under a tree of the least values of a second.
//!
//! It finds the intervals that hold a point, the points in an interval, or the intervals that overlap one, in time that
//! grows with their number. It compares only words, so the join's conditions still judge each pair that it finds.

use datafusion::arrow::array::RecordBatch;
use foldhash::quality::RandomState;

use super::spec::{BUILD, PROBE, Spec};
use crate::held::{Position, position};
use crate::lanes::Lanes;

pub(super) const ROW_BYTES: usize = 48;
const BRANCH_BITS: usize = 4;

pub(super) struct Ranges {
    /// The hash of each row's keys, and its word of the first bound.
    sorted: Vec<(u64, u64)>,
    positions: Vec<Position>,
    /// The words of the second bound, and above them the least of each few.
    levels: Vec<Vec<u64>>,
    state: RandomState,
}

/// Where the search for one probe row ends, and its word of the second bound.
pub(super) type Reach = (u32, u64);

/// For each row that can match at all, the hash of its keys and its two words.
fn words(
    spec: &Spec,
    side: usize,
    rows: &RecordBatch,
    keys: &Lanes,
    state: &RandomState,
) -> impl Iterator<Item = Option<(u64, [u64; 2])>> + use<> {
    let lanes = [0, 1].map(|bound| spec.bounds.get(bound).and_then(|bound| bound.lane(side, rows)));
    let (unbounded, complete) =
        (if side == BUILD { 0 } else { u64::MAX }, keys.complete().filter(|_| !spec.nulls_match));
    keys.hashes(state).into_iter().enumerate().map(move |(row, hash)| {
        let is_null = complete.as_ref().is_some_and(|it| it.is_null(row))
            || lanes.iter().flatten().any(|it| it.is_null(row));
        (!is_null).then(|| {
            (hash, lanes.each_ref().map(|lane| lane.as_ref().map_or(unbounded, |lane| lane.word(row))))
        })
    })
}

impl Ranges {
    pub fn new(spec: &Spec, batches: &[RecordBatch], keys: &[Lanes]) -> Self {
        let (state, mut rows) =
            (RandomState::default(), Vec::with_capacity(keys.iter().map(|it| it.rows).sum()));
        for (batch, (own, keys)) in batches.iter().zip(keys).enumerate() {
            let words = words(spec, BUILD, own, keys, &state).enumerate();
            rows.extend(words.filter_map(|(row, words)| {
                words.map(|(hash, [first, second])| (hash, first, position(batch, row), second))
            }));
        }
        rows.sort_unstable();
        let mut levels = vec![rows.iter().map(|row| row.3).collect::<Vec<_>>()];
        while let Some(below) = levels.last().filter(|level| level.len() > 1) {
            levels.push(below.chunks(1 << BRANCH_BITS).filter_map(|few| few.iter().copied().min()).collect());
        }
        let positions = rows.iter().map(|row| row.2).collect();
        Self { sorted: rows.into_iter().map(|row| (row.0, row.1)).collect(), positions, levels, state }
    }

    /// The first cursor of each probe row, and its reach.
    pub fn start(&self, spec: &Spec, rows: &RecordBatch, keys: &Lanes) -> (Vec<u32>, Vec<Reach>) {
        let started = words(spec, PROBE, rows, keys, &self.state).map(|words| {
            let Some((hash, [first, second])) = words else { return (0, (0, 0)) };
            let start = if keys.all.is_empty() { 0 } else { self.sorted.partition_point(|row| row.0 < hash) };
            let end = start + self.sorted[start..].partition_point(|&row| row <= (hash, first));
            (start as u32 + 1, (end as u32, second))
        });
        started.unzip()
    }

    /// The next candidate from `cursor` on, and the cursor after it.
    #[inline]
    pub fn next(&self, cursor: u32, (end, most): Reach) -> Option<(Position, u32)> {
        let (mut at, mut level) = (cursor as usize - 1, 0);
        while at << (BRANCH_BITS * level) < end as usize {
            if self.levels[level][at] > most {
                at += 1;
                while at.is_multiple_of(1 << BRANCH_BITS) && level + 1 < self.levels.len() {
                    (at, level) = (at >> BRANCH_BITS, level + 1);
                }
            } else if level > 0 {
                (at, level) = (at << BRANCH_BITS, level - 1);
            } else {
                return Some((self.positions[at], at as u32 + 2));
            }
        }
        None
    }
}
