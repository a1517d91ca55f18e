//! Finding the build rows that the rows of one probe batch may match, a bounded number at a time.

use datafusion::arrow::array::RecordBatch;

use super::ranges::Reach;
use super::spec::{BUILD, Spec};
use super::table::{Index, Table};
use crate::held::{Position, locate, position};
use crate::lanes::Lanes;

/// Rows of a probe batch, each with a row of the table.
#[derive(Default)]
pub(super) struct Pairs {
    pub rows: Vec<u32>,
    pub positions: Vec<Position>,
}

impl Pairs {
    pub fn retain(&mut self, keeps: impl Fn(usize, u32, Position) -> bool) {
        let mut kept = 0;
        for at in 0..self.rows.len() {
            let (row, position) = (self.rows[at], self.positions[at]);
            (self.rows[kept], self.positions[kept]) = (row, position);
            kept += usize::from(keeps(at, row, position));
        }
        self.rows.truncate(kept);
        self.positions.truncate(kept);
    }
}

pub(super) struct Search {
    keys: Lanes,
    tags: Vec<u32>,
    reaches: Vec<Reach>,
    progress: Progress,
}

/// The rows are gone through in rounds, each of which finds a quota of candidates for every row.
///
/// Where one match settles a row, the quota starts at one, so that a key with a million rows costs no more than any.
struct Progress {
    /// For each row, where the index goes on, or 0 at the end.
    cursors: Vec<u32>,
    row: usize,
    quota: usize,
    needs_round: bool,
}

impl Progress {
    #[inline(always)]
    fn walk(
        &mut self,
        most: usize,
        settled: &[bool],
        next: impl Fn(usize, u32) -> Option<(Position, u32)>,
    ) -> Pairs {
        let mut pairs = Pairs { rows: Vec::with_capacity(most), positions: Vec::with_capacity(most) };
        while let Some(cursor) = self.cursors.get_mut(self.row) {
            if settled.get(self.row) == Some(&true) {
                *cursor = 0;
            }
            let end = most.min(pairs.rows.len().saturating_add(self.quota));
            while *cursor != 0 && pairs.rows.len() < end {
                let Some((position, after)) = next(self.row, std::mem::take(cursor)) else { break };
                pairs.rows.push(self.row as u32);
                pairs.positions.push(position);
                *cursor = after;
            }
            if *cursor != 0 && pairs.rows.len() == most {
                break;
            }
            self.needs_round |= *cursor != 0;
            self.row += 1;
        }
        pairs
    }
}

impl Search {
    pub fn new(spec: &Spec, table: &Table, rows: &RecordBatch, keys: Lanes) -> Self {
        let (mut tags, mut reaches) = Default::default();
        let cursors;
        match &table.index {
            Index::Chains(chains) => (cursors, tags) = chains.start(&keys),
            Index::Ranges(ranges) => (cursors, reaches) = ranges.start(spec, rows, &keys),
            Index::None => cursors = vec![u32::from(table.keys.rows > 0); keys.rows],
        }
        let quota = if spec.gives_pairs() || spec.alone(BUILD).is_some() { usize::MAX } else { 1 };
        Self { keys, tags, reaches, progress: Progress { cursors, row: 0, quota, needs_round: false } }
    }

    /// Some more pairs whose keys are equal. `matched` has the probe rows that are known to match.
    pub fn next(&mut self, spec: &Spec, table: &Table, matched: &[bool], most: usize) -> Option<Pairs> {
        let Self { keys, tags, reaches, progress } = self;
        if progress.row == keys.rows {
            std::mem::take(&mut progress.needs_round).then_some(())?;
            (progress.row, progress.quota) = (0, progress.quota.saturating_mul(2));
        }
        let settled = if spec.gives_pairs() { &[] } else { matched };
        // Whoever marked a row of this key goes on to mark all the others.
        let only_marks = !spec.gives_pairs() && spec.alone(BUILD).is_some() && spec.filter.is_none();
        let is_new = |row: usize, position: Position| {
            !(only_marks && table.is_matched(position) && table.has_key(position, keys, row))
        };
        let mut pairs = match &table.index {
            Index::Chains(chains) if chains.is_exact() && chains.chained_rows() == 0 => {
                let rows = progress.row..keys.rows.min(progress.row + most);
                let positions = progress.cursors[rows.clone()].iter().map(|cursor| cursor.wrapping_sub(1));
                let mut pairs = Pairs {
                    positions: positions.collect(),
                    rows: (rows.start as u32..rows.end as u32).collect(),
                };
                pairs.retain(|_, _, position| position != Position::MAX);
                progress.row = rows.end;
                pairs
            }
            Index::Chains(chains) => progress.walk(most, settled, |row, cursor| {
                chains.next(cursor, tags[row]).filter(|&(position, _)| is_new(row, position))
            }),
            Index::Ranges(ranges) => {
                progress.walk(most, settled, |row, cursor| ranges.next(cursor, reaches[row]))
            }
            Index::None => progress.walk(most, settled, |row, cursor| {
                let ((batch, own), batches) = (locate(cursor - 1), &table.keys.batches);
                let after = match () {
                    () if own + 1 < batches[batch].rows => cursor + 1,
                    () if batch + 1 < batches.len() => position(batch + 1, 0) + 1,
                    () => 0,
                };
                is_new(row, cursor - 1).then_some((cursor - 1, after))
            }),
        };
        if !keys.all.is_empty() && !matches!(&table.index, Index::Chains(chains) if chains.is_exact()) {
            pairs.retain(|_, row, position| table.has_key(position, keys, row as usize));
        }
        Some(pairs)
    }
}
