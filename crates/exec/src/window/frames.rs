//! Where partitions, peers and frames begin and end, in rows that stream by.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::ops::Range;

use chunkmill_functions::{FrameEdge, negative_distance};
use datafusion::arrow::array::{Array, AsArray, RecordBatch, make_comparator};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::SortOptions;
use datafusion::common::Result;

use super::tape::{Page, Tape};
use crate::batches::Extension;
use crate::lanes::Lanes;

/// The runs of rows with equal keys.
pub(super) struct Runs {
    keys: Vec<(usize, SortOptions)>,
    last: Option<Lanes>,
    /// Where the run began that the next page goes on with.
    start: u64,
    /// For each later page in which a run begins, the first row that does so.
    ahead: VecDeque<u64>,
}

impl Runs {
    pub fn new(keys: Vec<usize>) -> Self {
        let keys = keys.into_iter().map(|key| (key, SortOptions::default())).collect();
        Self { keys, last: None, start: 0, ahead: VecDeque::new() }
    }

    /// Which rows of a batch that has just come begin a run.
    pub fn note(&mut self, batch: &RecordBatch, first: u64) -> Result<BooleanBuffer> {
        let keys = Lanes::in_columns(&self.keys, batch)?;
        let starts = keys.changes(self.last.as_ref());
        self.ahead.extend(starts.set_indices().next().map(|row| first + row as u64));
        self.last = Some(keys);
        Ok(starts)
    }

    /// Where the run of the row before `end` ends, if that has been seen. `end` is that of a page.
    pub fn end_after(&mut self, end: u64) -> Option<u64> {
        while self.ahead.pop_front_if(|start| *start < end).is_some() {}
        self.ahead.front().copied()
    }

    /// The run of each row of the next page. One that has not been seen to end is cut at the end of the tape.
    pub fn of(&mut self, page: &Page, starts: usize, tape: &Tape) -> Vec<Range<u64>> {
        let starts = page.batch.column(starts).as_boolean().values().set_indices();
        let last = self.end_after(page.rows.end).unwrap_or(tape.end());
        let mut runs = Vec::with_capacity(page.batch.num_rows());
        for start in starts.map(|row| page.rows.start + row as u64) {
            runs.resize(page.place(start), self.start..start);
            self.start = start;
        }
        runs.resize(page.batch.num_rows(), self.start..last);
        runs
    }
}

/// The page whose results are being computed.
pub(super) struct Layout {
    pub page: Page,
    pub partitions: Vec<Range<u64>>,
    /// Empty if no call needs them.
    pub peers: Vec<Range<u64>>,
}

/// How far a call must see past a row.
#[derive(Clone, Copy, Default)]
pub(super) struct Sight {
    pub rows: u64,
    /// Whether it needs to know where peers begin, and where they end.
    pub peers: bool,
    pub end_of_peers: bool,
    pub end_of_partition: bool,
}

impl Sight {
    pub fn and(self, other: Self) -> Self {
        Self {
            rows: self.rows.max(other.rows),
            peers: self.peers || other.peers,
            end_of_peers: self.end_of_peers || other.end_of_peers,
            end_of_partition: self.end_of_partition || other.end_of_partition,
        }
    }
}

enum Edge {
    Partition,
    Rows(i64),
    Peers,
    Reach { key: usize, reached: usize, order: SortOptions, is_following: bool },
}

pub(super) struct Frame {
    edges: [Edge; 2],
    /// The start and the end for the last row.
    last: [u64; 2],
}

impl Frame {
    pub fn new([start, end]: [FrameEdge; 2], columns: &mut Extension) -> Result<Self> {
        let mut edge = |edge| {
            Result::<_>::Ok(match edge {
                FrameEdge::Partition => Edge::Partition,
                FrameEdge::Rows(rows) => Edge::Rows(rows),
                FrameEdge::Peers => Edge::Peers,
                FrameEdge::Reach { key, reached, order, is_following } => Edge::Reach {
                    key: columns.column(&key)?,
                    reached: columns.column(&reached)?,
                    order,
                    is_following,
                },
            })
        };
        Ok(Self { edges: [edge(start)?, edge(end)?], last: [0; 2] })
    }

    pub fn sight(&self) -> Sight {
        let of = |edge: &Edge, is_end: bool| match *edge {
            Edge::Partition => Sight { end_of_partition: is_end, ..Sight::default() },
            Edge::Rows(rows) => Sight { rows: rows.max(0).cast_unsigned(), ..Sight::default() },
            Edge::Peers => Sight { peers: true, end_of_peers: is_end, ..Sight::default() },
            Edge::Reach { is_following, .. } => {
                Sight { rows: 0, peers: true, end_of_peers: is_end, end_of_partition: is_following }
            }
        };
        of(&self.edges[0], false).and(of(&self.edges[1], true))
    }

    /// The first row that a later frame can take in, let go of, or end on.
    pub fn oldest(&self) -> u64 {
        let end = self.last[1].saturating_sub(1);
        if matches!(self.edges[0], Edge::Partition) { end } else { end.min(self.last[0]) }
    }

    /// The frame of each row. It is empty if it would end before it starts.
    pub fn of(&mut self, layout: &Layout, tape: &Tape) -> Result<impl Iterator<Item = Range<u64>> + use<>> {
        let (starts, ends) = (self.edge(false, layout, tape)?, self.edge(true, layout, tape)?);
        Ok(starts.into_iter().zip(ends).map(|(start, end)| start..end.max(start)))
    }

    fn edge(&mut self, is_end: bool, layout: &Layout, tape: &Tape) -> Result<Vec<u64>> {
        let side = |run: &Range<u64>| if is_end { run.end } else { run.start };
        let rows = layout.page.rows.clone().zip(&layout.partitions);
        let edges: Vec<_> = match self.edges[usize::from(is_end)] {
            Edge::Partition => layout.partitions.iter().map(side).collect(),
            Edge::Peers => layout.peers.iter().map(side).collect(),
            Edge::Rows(ahead) => {
                let ahead = ahead + i64::from(is_end);
                rows.map(|(row, all)| row.saturating_add_signed(ahead).clamp(all.start, all.end)).collect()
            }
            Edge::Reach { key, reached, order, is_following } => {
                let reached = layout.page.batch.column(reached);
                let comparator = |page: &Page| make_comparator(page.batch.column(key), reached, order);
                let (mut at, mut page, nowhere) =
                    (self.last[usize::from(is_end)], layout.page.clone(), reached.logical_nulls());
                let (own, mut other) = (comparator(&page)?, comparator(&page)?);
                let wrong_side = if is_following { Ordering::Greater } else { Ordering::Less };
                let edges =
                    layout.partitions.iter().zip(&layout.peers).enumerate().map(|(row, (all, peers))| {
                        if nowhere.as_ref().is_some_and(|nowhere| nowhere.is_null(row)) {
                            at = side(peers);
                            return Ok(at);
                        } else if own(row, row) == wrong_side {
                            return Err(negative_distance());
                        }
                        at = at.max(all.start);
                        while at < if is_following { all.end } else { side(peers) } {
                            if !page.rows.contains(&at) {
                                page = tape.page(at)?;
                                other = comparator(&page)?;
                            }
                            match other(page.place(at), row) {
                                Ordering::Less => at += 1,
                                Ordering::Equal if is_end => at += 1,
                                _ => break,
                            }
                        }
                        Ok(at)
                    });
                edges.collect::<Result<_>>()?
            }
        };
        self.last[usize::from(is_end)] = edges[edges.len() - 1];
        Ok(edges)
    }
}
