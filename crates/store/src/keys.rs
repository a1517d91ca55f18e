//! The key ranges of an indexed store's chunks, as they are recorded while writing.

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array, make_comparator};
use arrow::compute::{SortOptions, cast, concat, partition, take};
use arrow::datatypes::DataType;
use arrow::error::Result;

use super::manifest::KeyRange;

/// Whether the values of this type have an order, and survive being written as text.
pub fn can_be_key(data_type: &DataType) -> bool {
    use DataType::*;
    data_type.is_numeric()
        || data_type.is_string()
        || matches!(data_type, Null | Boolean | Date32 | Date64 | Timestamp(..) | Time32(_) | Time64(_))
}

/// Follows one key column through the batches of a chunk.
#[derive(Default)]
pub struct RangeTracker {
    /// Each of these arrays holds one value.
    first: Option<ArrayRef>,
    last: Option<ArrayRef>,
    min: Option<ArrayRef>,
    max: Option<ArrayRef>,
    nulls: u64,
}

impl RangeTracker {
    /// `keys` must not be empty.
    pub fn update(&mut self, keys: &ArrayRef) -> Result<()> {
        if self.first.is_none() {
            self.first = Some(value_at(keys, 0)?);
        }
        self.last = Some(value_at(keys, keys.len() - 1)?);
        self.nulls += keys.logical_null_count() as u64;
        if keys.logical_null_count() == keys.len() {
            return Ok(());
        }
        for (bound, descending) in [(&mut self.min, false), (&mut self.max, true)] {
            let found = first_in_order(keys, descending)?;
            *bound = Some(match bound.take() {
                Some(earlier) => first_in_order(&concat(&[&earlier, &found])?, descending)?,
                None => found,
            });
        }
        Ok(())
    }

    pub fn finish(self) -> Result<KeyRange> {
        let text = |value: Option<ArrayRef>| -> Result<_> {
            let Some(value) = value else { return Ok(None) };
            let texts = cast(&value, &DataType::Utf8)?;
            Ok(texts.as_string::<i32>().iter().flatten().next().map(str::to_owned))
        };
        let (min, max) = (text(self.min)?, text(self.max)?);
        Ok(KeyRange { first: text(self.first)?, last: text(self.last)?, min, max, nulls: self.nulls })
    }
}

fn value_at(values: &ArrayRef, row: usize) -> Result<ArrayRef> {
    take(values, &UInt64Array::from(vec![row as u64]), None)
}

fn first_in_order(values: &ArrayRef, descending: bool) -> Result<ArrayRef> {
    let compare = make_comparator(values, values, SortOptions { descending, nulls_first: false })?;
    value_at(values, (0..values.len()).min_by(|&a, &b| compare(a, b)).unwrap_or(0))
}

/// Finds where the key changes in sorted rows that arrive in batches.
#[derive(Default)]
pub struct KeyChanges {
    last: Option<Vec<ArrayRef>>,
}

impl KeyChanges {
    /// For each row, whether its `keys` differ from those of the row before. The very first does.
    pub fn find(&mut self, keys: &[ArrayRef]) -> Result<Vec<bool>> {
        let mut changes = vec![false; keys[0].len()];
        let Some(last_row) = changes.len().checked_sub(1) else { return Ok(changes) };
        partition(keys)?.ranges().into_iter().for_each(|run| changes[run.start] = true);
        let row = |row| keys.iter().map(|column| column.slice(row, 1)).collect::<Vec<_>>();
        changes[0] = self.last.replace(row(last_row)) != Some(row(0));
        Ok(changes)
    }
}
