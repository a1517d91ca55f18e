//! Which rows of a partition each row sees.

use std::cmp::Ordering;
use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, make_comparator};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::common::{DataFusionError, Result};
use serde::{Deserialize, Serialize};

use super::framed::Direction;
use super::{Exclude, Units};
use crate::error::error;

/// A bound without its distance, in the order in which they can follow one another.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(super) enum Edge {
    First,
    Preceding,
    Current,
    Following,
    Last,
}

/// A frame without its expressions.
///
/// Those are the keys in which peers tie, and then for each edge with a distance either that, or for a range the
/// sort key and the value of it that the edge reaches.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Shape {
    pub units: Units,
    pub start: Edge,
    pub end: Edge,
    pub exclude: Exclude,
    pub peers: usize,
    pub direction: Direction,
    /// Whether the values that a range reaches are in the order of their rows.
    pub is_steady: bool,
}

impl Shape {
    /// How many expressions it has.
    pub fn operands(&self) -> usize {
        let distances =
            [self.start, self.end].into_iter().filter(|it| matches!(it, Edge::Preceding | Edge::Following));
        self.peers + distances.count() * if self.units == Units::Range { 2 } else { 1 }
    }
}

/// The rows of a frame: those before what is excluded, the current row among its excluded peers, and those after.
pub(super) type Pieces = [Range<usize>; 3];

pub(super) struct Frames {
    starts: Vec<usize>,
    ends: Vec<usize>,
    exclude: Exclude,
    peers: Peers,
}

struct Peers {
    /// The first row of each set of peers, and then the number of rows.
    firsts: Vec<usize>,
    set_of_row: Vec<usize>,
}

impl Peers {
    fn new(keys: &[ArrayRef], rows: usize) -> Result<Self> {
        let orders = keys.iter().map(|key| make_comparator(key, key, SortOptions::default()));
        let orders = orders.collect::<Result<Vec<_>, _>>()?;
        let (mut firsts, mut set_of_row) = (vec![0], Vec::with_capacity(rows));
        for row in 0..rows {
            if row > 0 && orders.iter().any(|order| order(row - 1, row).is_ne()) {
                firsts.push(row);
            }
            set_of_row.push(firsts.len() - 1);
        }
        firsts.push(rows);
        Ok(Self { firsts, set_of_row })
    }

    fn of(&self, row: usize) -> Range<usize> {
        self.firsts[self.set_of_row[row]]..self.firsts[self.set_of_row[row] + 1]
    }
}

/// The first of `0..count` for which `is_before` is false.
fn search(count: usize, is_before: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = low.midpoint(high);
        (low, high) = if is_before(middle) { (middle + 1, high) } else { (low, middle) };
    }
    low
}

/// The error for a frame whose edge is on the wrong side of its row.
pub fn negative_distance() -> DataFusionError {
    error!(Value, "the distance in a window's frame cannot be negative or null").into()
}

fn take<'a>(operands: &mut &'a [ArrayRef], count: usize) -> &'a [ArrayRef] {
    let taken;
    (taken, *operands) = operands.split_at(count);
    taken
}

impl Frames {
    /// Takes its operands from the front of `operands`.
    pub fn new(shape: &Shape, operands: &mut &[ArrayRef], rows: usize) -> Result<Self> {
        let peers = Peers::new(take(operands, shape.peers), rows)?;
        let starts = edges(shape, false, operands, &peers)?;
        let ends = edges(shape, true, operands, &peers)?;
        Ok(Self { starts, ends, exclude: shape.exclude, peers })
    }

    pub fn rows(&self) -> usize {
        self.starts.len()
    }

    /// Whether neither end of the frame ever moves back, and it has no hole.
    pub fn only_advance(&self) -> bool {
        self.exclude == Exclude::NoOthers && self.starts.is_sorted() && self.ends.is_sorted()
    }

    pub fn have_one_start(&self) -> bool {
        self.starts.iter().all(|start| *start == self.starts[0])
    }

    pub fn of(&self, row: usize) -> Pieces {
        let (start, end) = (self.starts[row], self.ends[row].max(self.starts[row]));
        let hole = match self.exclude {
            Exclude::NoOthers => return [start..end, 0..0, 0..0],
            Exclude::CurrentRow => row..row + 1,
            Exclude::Group | Exclude::Ties => self.peers.of(row),
        };
        let is_kept = self.exclude == Exclude::Ties && (start..end).contains(&row);
        [
            start..hole.start.clamp(start, end),
            row..row + usize::from(is_kept),
            hole.end.clamp(start, end)..end,
        ]
    }
}

/// For each row, the first row of its frame, or the one after the last.
fn edges(shape: &Shape, is_end: bool, operands: &mut &[ArrayRef], peers: &Peers) -> Result<Vec<usize>> {
    let (edge, rows) = (if is_end { shape.end } else { shape.start }, peers.set_of_row.len());
    let moved = |row: usize, distance: usize| {
        let from = if shape.units == Units::Rows { row } else { peers.set_of_row[row] } + usize::from(is_end);
        let to = if edge == Edge::Preceding {
            from.saturating_sub(distance)
        } else {
            from.saturating_add(distance)
        };
        if shape.units == Units::Rows { to.min(rows) } else { peers.firsts[to.min(peers.firsts.len() - 1)] }
    };
    match edge {
        Edge::First => Ok(vec![0; rows]),
        Edge::Last => Ok(vec![rows; rows]),
        Edge::Current => Ok((0..rows).map(|row| moved(row, 0)).collect()),
        _ if shape.units == Units::Range => {
            let [keys, reached] = [0, 1].map(|_| &take(operands, 1)[0]);
            let order = make_comparator(keys, reached, shape.direction.options())?;
            let nowhere = reached.logical_nulls();
            let wrong_side = if edge == Edge::Preceding { Ordering::Less } else { Ordering::Greater };
            let edge_of = |row| match order(row, row) {
                _ if nowhere.as_ref().is_some_and(|nowhere| nowhere.is_null(row)) => Ok(moved(row, 0)),
                side if side == wrong_side => Err(negative_distance()),
                _ => Ok(search(rows, |other| {
                    if is_end { order(other, row).is_le() } else { order(other, row).is_lt() }
                })),
            };
            (0..rows).map(edge_of).collect()
        }
        _ => {
            let distances = take(operands, 1)[0].as_primitive::<Int64Type>().iter();
            let distances = distances.map(|distance| usize::try_from(distance?).ok());
            distances
                .enumerate()
                .map(|(row, distance)| Ok(moved(row, distance.ok_or_else(negative_distance)?)))
                .collect()
        }
    }
}

/// The rows that count, numbered among themselves.
pub(super) struct Chosen {
    /// For each row and for the end, how many come before it. Empty if all rows count.
    before: Vec<usize>,
    rows: Vec<usize>,
}

impl Chosen {
    pub fn new(chosen: Option<&NullBuffer>) -> Self {
        let Some(chosen) = chosen else { return Self { before: Vec::new(), rows: Vec::new() } };
        let mut before = vec![0];
        chosen.iter().for_each(|is_chosen| before.push(before[before.len() - 1] + usize::from(is_chosen)));
        Self { before, rows: chosen.valid_indices().collect() }
    }

    pub fn among(&self, pieces: Pieces) -> Pieces {
        if self.before.is_empty() {
            pieces
        } else {
            pieces.map(|piece| self.before[piece.start]..self.before[piece.end])
        }
    }

    pub fn row(&self, number: usize) -> usize {
        if self.before.is_empty() { number } else { self.rows[number] }
    }
}
