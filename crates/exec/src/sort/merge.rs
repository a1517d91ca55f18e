//! Merging sorted runs from disk.
//!
//! The blocks that are in memory are cut at a key that no unread row comes before. Each cut is sorted as any rows are,
//! on a thread of its own.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use futures::stream;

use super::in_memory::{Output, gathered};
use super::order::sorted;
use crate::batches::{Batches, Piece};
use crate::held::Held;
use crate::lanes::Lanes;
use crate::spool::Block;
use crate::workspace::{Workspace, pipelined};

type Rows = (RecordBatch, Lanes);

struct Run {
    unread: VecDeque<Block>,
    /// The rows that are in memory and not yet in a cut.
    loaded: VecDeque<Rows>,
}

struct Cutter {
    runs: Vec<Run>,
    keys: Vec<(usize, SortOptions)>,
    cut_bytes: usize,
}

impl Cutter {
    /// Of the runs with unread rows, the one whose next row may be the least.
    fn limiting(&self) -> Option<usize> {
        let last = |run: &usize| self.runs[*run].loaded.back().map(|(_, keys)| keys);
        let unread = (0..self.runs.len()).filter(|&run| !self.runs[run].unread.is_empty());
        unread.min_by(|first, second| match (last(first), last(second)) {
            (Some(own), Some(other)) => own.compare(own.rows - 1, other, other.rows - 1, 0),
            (own, other) => own.is_some().cmp(&other.is_some()),
        })
    }

    fn next(&mut self) -> Result<Option<Vec<Rows>>> {
        let mut read = 0;
        let bound = loop {
            let Some(run) = self.limiting() else { break None };
            let Run { unread, loaded } = &mut self.runs[run];
            if let Some((_, keys)) = loaded.back().filter(|_| read >= self.cut_bytes) {
                break Some(keys.slice(keys.rows - 1, 1));
            }
            if let Some(block) = unread.pop_front() {
                let batch = block.read()?;
                let keys = Lanes::in_columns(&self.keys, &batch)?;
                read += block.bytes + keys.bytes + keys.rows * super::ENTRY_BYTES;
                loaded.push_back((batch, keys));
            }
        };
        let mut cut = Vec::new();
        for Run { loaded, .. } in &mut self.runs {
            while let Some((batch, keys)) = loaded.pop_front() {
                let is_cut = |row| bound.as_ref().is_none_or(|bound| keys.compare(row, bound, 0, 0).is_le());
                let (mut count, mut past) = (0, keys.rows);
                while count < past {
                    let middle = count.midpoint(past);
                    (count, past) = if is_cut(middle) { (middle + 1, past) } else { (count, middle) };
                }
                cut.extend((count > 0).then(|| (batch.slice(0, count), keys.slice(0, count))));
                if let rest @ 1.. = keys.rows - count {
                    loaded.push_front((batch.slice(count, rest), keys.slice(count, rest)));
                    break;
                }
            }
        }
        Ok(Some(cut).filter(|cut| !cut.is_empty()))
    }
}

pub(super) struct Merge<'a> {
    pub schema: &'a SchemaRef,
    pub keys: &'a [(usize, SortOptions)],
    pub cut_bytes: usize,
    pub threads: usize,
    pub space: &'a Workspace,
}

impl Merge<'_> {
    /// Holds a block of each run, and a cut for each thread.
    pub fn of(&self, runs: Vec<Vec<Block>>, output: Output) -> Batches {
        let runs = runs.into_iter().map(|blocks| Run { unread: blocks.into(), loaded: VecDeque::new() });
        let mut cutter = Cutter { runs: runs.collect(), keys: self.keys.to_vec(), cut_bytes: self.cut_bytes };
        let (cuts, schema) =
            (stream::iter(std::iter::from_fn(move || cutter.next().transpose())), self.schema.clone());
        let in_order = pipelined(cuts, self.threads, self.space.clock(), move |cut| {
            let (pieces, keys) = cut.into_iter().map(|(batch, keys)| (Piece::borrowed(batch), keys)).unzip();
            Ok((Arc::new(Held::new(&schema, pieces)), sorted(keys)))
        });
        gathered(in_order, output, self.threads, self.space)
    }
}
