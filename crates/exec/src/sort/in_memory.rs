//! Sorting rows that are in memory, on several threads to the end.
//!
//! Each thread sorts the entries of some batches. Those runs are cut where their keys meet, so that each cut can be
//! merged by itself, and its rows copied out.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};

use super::entry::Entry;
use super::order::Order;
use crate::batches::Batches;
use crate::held::{Held, Position};
use crate::lanes::Lanes;
use crate::workspace::{Workspace, pipelined};

/// A query can be stopped only between runs.
const MOST_RUN_ROWS: usize = 8 << 20;
/// Fewer rows are not worth another thread.
const LEAST_RUN_ROWS: usize = 16 << 10;
const CUT_ROWS: usize = 64 << 10;

/// The positions of the rows in order, a stretch at a time.
pub(super) async fn positions(
    keys: Vec<Lanes>,
    threads: usize,
    space: &Workspace,
) -> Result<BoxStream<'static, Result<Vec<Position>>>> {
    let order = Arc::new(Order::new(keys));
    match order.is_narrow() {
        true => merged::<u64>(order, threads, space).await,
        false => merged::<u128>(order, threads, space).await,
    }
}

async fn merged<E: Entry>(
    order: Arc<Order>,
    threads: usize,
    space: &Workspace,
) -> Result<BoxStream<'static, Result<Vec<Position>>>> {
    let (batches, rows) = (order.keys().len(), order.keys().iter().map(|keys| keys.rows).sum::<usize>());
    let threads = threads.min(rows / LEAST_RUN_ROWS).max(1);
    let count = rows.div_ceil(MOST_RUN_ROWS).next_multiple_of(threads);
    let shares =
        stream::iter(0..count).map(move |run| Ok(batches * run / count..batches * (run + 1) / count));
    let sorting = order.clone();
    let runs = pipelined(shares, threads, space.clock(), move |batches| Ok(sorting.sort::<E>(batches)));
    let runs = Arc::new(Runs { order, entries: runs.try_collect().await? });

    let (cutting, mut firsts) = (runs.clone(), vec![0; count]);
    let cuts = stream::iter(std::iter::from_fn(move || cutting.cut(&mut firsts).map(Ok)));
    Ok(pipelined(cuts, threads, space.clock(), move |cut| Ok(runs.merge(&cut))))
}

struct Runs<E> {
    order: Arc<Order>,
    entries: Vec<Vec<E>>,
}

impl<E: Entry> Runs<E> {
    /// The next entries of each run, which come before all that are left.
    fn cut(&self, firsts: &mut [usize]) -> Option<Vec<Range<usize>>> {
        let comparator = self.order.comparator::<E>();
        let compare = |first: &E, second: &E| -> Ordering {
            comparator.as_ref().map_or_else(|| first.cmp(second), |compare| compare(first, second))
        };
        let step = CUT_ROWS.div_ceil(firsts.len().max(1));
        let ahead = self.entries.iter().zip(&*firsts).filter_map(|(run, first)| run.get(first + step - 1));
        let bound = ahead.min_by(|first, second| compare(first, second));
        let cut = self.entries.iter().zip(firsts).map(|(run, first)| {
            let start = *first;
            *first +=
                run[start..].partition_point(|entry| bound.is_none_or(|bound| compare(entry, bound).is_le()));
            start..*first
        });
        Some(cut.collect::<Vec<_>>()).filter(|cut| cut.iter().any(|entries| !entries.is_empty()))
    }

    fn merge(&self, cut: &[Range<usize>]) -> Vec<Position> {
        let pieces: Vec<_> = self.entries.iter().zip(cut).map(|(run, range)| &run[range.clone()]).collect();
        let mut entries = pieces.concat();
        // The stable sort finds the runs, and merges them.
        match self.order.comparator::<E>() {
            _ if pieces.len() == 1 => {}
            Some(compare) => entries.sort_by(compare),
            None => entries.sort(),
        }
        entries.into_iter().map(|entry| self.order.position(entry)).collect()
    }
}

/// What sorted rows are copied into.
#[derive(Clone)]
pub(super) struct Output {
    /// The first of the columns.
    pub schema: SchemaRef,
    pub rows: usize,
    pub bytes: usize,
}

pub(super) fn gathered(
    sorted: impl Stream<Item = Result<(Arc<Held>, Vec<Position>)>> + Send + 'static,
    output: Output,
    threads: usize,
    space: &Workspace,
) -> Batches {
    let Output { schema, rows, bytes } = output;
    let runs = sorted.map_ok(move |(held, positions)| {
        let runs =
            held.runs(&positions, rows, bytes).map(|run| Result::<_>::Ok((held.clone(), run.to_vec())));
        stream::iter(runs.collect::<Vec<_>>())
    });
    pipelined(runs.try_flatten(), threads, space.clock(), move |(held, run)| held.gather(&schema, &run))
}
