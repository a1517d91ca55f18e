//! Window functions that count rows, or take the value of another row.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, Int64Array, UInt64Array, new_null_array,
};
use datafusion::arrow::compute::{interleave, take};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::{Result, internal_err};
use serde::{Deserialize, Serialize};

use super::framed::Direction;
use super::frames::{Chosen, Frames, Pieces};
use crate::error::error;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Position {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile,
    Lag,
    Lead,
    First,
    Last,
    Nth,
}

impl Position {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "row_number" => Self::RowNumber,
            "rank" => Self::Rank,
            "dense_rank" => Self::DenseRank,
            "percent_rank" => Self::PercentRank,
            "cume_dist" => Self::CumeDist,
            "ntile" => Self::Ntile,
            "lag" => Self::Lag,
            "lead" => Self::Lead,
            "first_value" => Self::First,
            "last_value" => Self::Last,
            "nth_value" => Self::Nth,
            _ => return None,
        })
    }
}

/// The rows of one frame after another, in the call's own order if it has one.
struct Members<'a> {
    frames: &'a Frames,
    chosen: Chosen,
    keys: Option<Rows>,
    pieces: Pieces,
    /// Kept only if there are keys.
    sorted: Vec<usize>,
}

impl Members<'_> {
    fn key(&self, row: usize) -> &[u8] {
        self.keys.as_ref().map_or(&[], |keys| keys.row(row).data())
    }

    /// Moves to the frame of `row`, and returns its size.
    fn move_to(&mut self, row: usize) -> usize {
        let pieces = self.chosen.among(self.frames.of(row));
        let size = pieces.iter().map(ExactSizeIterator::len).sum();
        if self.keys.is_some() && pieces != self.pieces {
            let mut sorted = std::mem::take(&mut self.sorted);
            let ([old, ..], [new, ..]) = (&self.pieces, &pieces);
            let has_no_hole = old.len() == sorted.len() && new.len() == size;
            let has_crept = old.start <= new.start && new.start <= old.end && old.end <= new.end;
            if has_no_hole && has_crept && new.end - old.end + new.start - old.start < 64 {
                for (number, enters) in (old.start..new.start)
                    .map(|it| (it, false))
                    .chain((old.end..new.end).map(|it| (it, true)))
                {
                    let row = self.chosen.row(number);
                    let place =
                        sorted.partition_point(|&other| (self.key(other), other) < (self.key(row), row));
                    if enters { sorted.insert(place, row) } else { _ = sorted.remove(place) }
                }
            } else {
                sorted = pieces.iter().cloned().flatten().map(|number| self.chosen.row(number)).collect();
                sorted.sort_by_key(|&row| self.key(row));
            }
            self.sorted = sorted;
        }
        self.pieces = pieces;
        size
    }

    fn at(&self, mut place: usize) -> Option<usize> {
        if self.keys.is_some() {
            return self.sorted.get(place).copied();
        }
        for piece in &self.pieces {
            match place.checked_sub(piece.len()) {
                Some(beyond) => place = beyond,
                None => return Some(self.chosen.row(piece.start + place)),
            }
        }
        None
    }

    /// How many members come before `row`, which need not be one.
    fn before(&self, row: usize) -> usize {
        match self.keys {
            Some(_) => self.sorted.partition_point(|&other| (self.key(other), other) < (self.key(row), row)),
            // Without keys, the functions that ask this have the whole partition as their frame.
            None => self.chosen.among([0..row, 0..0, 0..0])[0].end,
        }
    }

    fn lesser(&self, row: usize) -> usize {
        self.sorted.partition_point(|&other| self.key(other) < self.key(row))
    }

    fn not_greater(&self, row: usize) -> usize {
        self.sorted.partition_point(|&other| self.key(other) <= self.key(row))
    }

    /// The member that is so many places after `row`.
    fn shifted(&self, row: usize, places: i128) -> Option<usize> {
        let before = self.before(row);
        let skipped = i128::from(places > 0 && self.at(before) != Some(row));
        if places == 0 {
            Some(row)
        } else {
            self.at(usize::try_from(before as i128 + places - skipped).ok()?)
        }
    }
}

/// The bucket of the row at `place`, from 1. The larger buckets come first.
pub(super) fn bucket(place: usize, rows: usize, buckets: i64) -> Result<i64> {
    let buckets = usize::try_from(buckets).ok().filter(|&buckets| buckets > 0);
    let buckets =
        buckets.ok_or_else(|| error!(Value, "the number of buckets of ntile must be at least 1"))?;
    let (size, larger) = (rows / buckets, rows % buckets);
    let past_larger = place.checked_sub(larger * (size + 1));
    Ok(1 + past_larger.map_or(place / (size + 1), |past| larger + past / size.max(1)) as i64)
}

pub(super) fn evaluate(
    position: Position,
    args: &[ArrayRef],
    ignores_nulls: bool,
    frames: &Frames,
    keys: &[ArrayRef],
    order: &[Direction],
) -> Result<ArrayRef> {
    let fields = keys
        .iter()
        .zip(order)
        .map(|(key, by)| SortField::new_with_options(key.data_type().clone(), by.options()));
    let keys =
        (!keys.is_empty()).then(|| RowConverter::new(fields.collect())?.convert_columns(keys)).transpose()?;
    let chosen = Chosen::new(args.first().filter(|_| ignores_nulls).and_then(Array::logical_nulls).as_ref());
    let mut members = Members { frames, chosen, keys, pieces: [0..0, 0..0, 0..0], sorted: Vec::new() };
    let integer = |place: usize, row| {
        let integers = args[place].as_primitive::<Int64Type>();
        integers.is_valid(row).then(|| integers.value(row))
    };
    let rows = 0..frames.rows();
    match position {
        Position::RowNumber | Position::Rank | Position::Ntile => {
            let number = |row| match (members.move_to(row), position) {
                (_, Position::RowNumber) => Ok(Some(members.before(row) as i64 + 1)),
                (_, Position::Rank) => Ok(Some(members.lesser(row) as i64 + 1)),
                (size, _) => {
                    integer(0, row).map(|buckets| bucket(members.before(row), size, buckets)).transpose()
                }
            };
            Ok(Arc::new(rows.map(number).collect::<Result<Int64Array>>()?))
        }
        Position::PercentRank | Position::CumeDist => {
            let share = |row| match (members.move_to(row), position) {
                (size @ 2.., Position::PercentRank) => members.lesser(row) as f64 / (size - 1) as f64,
                (size @ 1.., Position::CumeDist) => members.not_greater(row) as f64 / size as f64,
                _ => 0.0,
            };
            Ok(Arc::new(Float64Array::from_iter_values(rows.map(share))))
        }
        Position::First | Position::Last | Position::Nth => {
            let source = |row| {
                let place = match (members.move_to(row), position) {
                    (_, Position::First) => 0,
                    (size, Position::Last) => size.checked_sub(1)?,
                    _ => usize::try_from(integer(1, row)?).ok()?.checked_sub(1)?,
                };
                members.at(place).map(|row| row as u64)
            };
            Ok(take(&args[0], &rows.map(source).collect::<UInt64Array>(), None)?)
        }
        Position::Lag | Position::Lead => {
            let (sign, null) =
                (if position == Position::Lag { -1 } else { 1 }, new_null_array(args[0].data_type(), 1));
            let source = |row| {
                members.move_to(row);
                let Some(places) = integer(1, row) else { return (2, 0) };
                members.shifted(row, sign * i128::from(places)).map_or((1, row), |other| (0, other))
            };
            Ok(interleave(&[&args[0], &args[2], &null], &rows.map(source).collect::<Vec<_>>())?)
        }
        Position::DenseRank => internal_err!("dense_rank has no frame"),
    }
}
