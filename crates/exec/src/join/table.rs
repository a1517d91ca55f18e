//! The rows of a build side in memory, with the index that finds them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::common::Result;

use super::chains::{self, Chains};
use super::ranges::{self, Ranges};
use super::spec::{BUILD, Spec};
use crate::batches::Piece;
use crate::held::{Held, Position, locate};
use crate::lanes::Lanes;
use crate::runtime_filter::{BYTES_PER_KEY, BuildKeys};
use crate::workspace::{Holding, Workspace};

/// With more rows than this for a key, it pays to search among them.
const LONG_CHAIN: usize = 32;

pub(super) enum Index {
    Chains(Chains),
    Ranges(Ranges),
    /// Every row is a candidate.
    None,
}

pub(super) struct Table {
    pub held: Held,
    pub keys: Arc<BuildKeys>,
    pub index: Index,
    /// Empty unless build rows are given alone.
    matched: Vec<Vec<AtomicBool>>,
    /// How many threads have yet to finish with it.
    probers: AtomicUsize,
    _memory: Arc<Holding>,
}

/// What a table takes for each row, beside the row and its keys.
pub(super) fn row_bytes(spec: &Spec) -> usize {
    let for_keys = if spec.keys[BUILD].is_empty() { 0 } else { chains::ROW_BYTES + BYTES_PER_KEY };
    1 + for_keys + if spec.bounds.is_empty() { 0 } else { ranges::ROW_BYTES }
}

impl Table {
    /// `threads` build it, and `probers` will use it.
    pub async fn new(
        spec: &Spec,
        rows: Vec<(Piece, Lanes)>,
        memory: Arc<Holding>,
        [threads, probers]: [usize; 2],
        space: &Workspace,
    ) -> Result<Self> {
        let (pieces, lanes) = rows.into_iter().unzip();
        let keys = Arc::new(BuildKeys::new(lanes));
        let held = Held::new(&spec.inputs[BUILD], pieces);
        let chains = match spec.keys[BUILD].is_empty() {
            true => None,
            false => Some(Chains::new(&keys, spec.nulls_match, &memory, threads, space).await?),
        };
        let are_long =
            |chains: &Chains| chains.chained_rows() > LONG_CHAIN * (keys.rows - chains.chained_rows());
        let index = match chains {
            _ if !spec.bounds.is_empty()
                && keys.rows > LONG_CHAIN
                && chains.as_ref().is_none_or(are_long) =>
            {
                Index::Ranges(Ranges::new(spec, &held.batches, &keys.batches))
            }
            Some(chains) => Index::Chains(chains),
            None => Index::None,
        };
        let marked = keys.batches.iter().filter(|_| spec.alone(BUILD).is_some());
        let matched =
            marked.map(|keys| std::iter::repeat_with(AtomicBool::default).take(keys.rows).collect());
        Ok(Self { matched: matched.collect(), held, keys, index, probers: probers.into(), _memory: memory })
    }

    #[inline]
    pub fn has_key(&self, position: Position, keys: &Lanes, row: usize) -> bool {
        let (batch, own) = locate(position);
        self.keys.batches[batch].equals(own, keys, row)
    }

    #[inline]
    pub fn is_matched(&self, position: Position) -> bool {
        let (batch, row) = locate(position);
        self.matched[batch][row].load(Ordering::Relaxed)
    }

    #[inline]
    pub fn mark(&self, position: Position) {
        // A store would take the line from the caches of the other threads.
        if !self.is_matched(position) {
            let (batch, row) = locate(position);
            self.matched[batch][row].store(true, Ordering::Relaxed);
        }
    }

    /// Says whether the caller was the last prober, which then sees the marks of all.
    pub fn leave(&self) -> bool {
        self.probers.fetch_sub(1, Ordering::AcqRel) == 1
    }

    pub fn marks(&self, batch: usize) -> BooleanBuffer {
        self.matched[batch].iter().map(|mark| mark.load(Ordering::Relaxed)).collect()
    }
}
