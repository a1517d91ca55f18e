//! Values of any Arrow type as byte strings that hash and sort as the values do.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::Result;

pub(super) type Key = Vec<u8>;

/// What the allocator adds to each key.
const OVERHEAD: usize = 16;

#[derive(Debug)]
pub(super) struct Keys(RowConverter);

impl Keys {
    pub fn new(data_type: &DataType) -> Result<Self> {
        Ok(Self(RowConverter::new(vec![SortField::new(data_type.clone())])?))
    }

    /// Visits the key of each value that is not null.
    pub fn each(&self, values: &ArrayRef, mut visit: impl FnMut(&[u8])) -> Result<()> {
        let values = match values.as_primitive_opt::<Float64Type>() {
            // Adding zero turns -0 into 0.
            Some(floats) => Arc::new(floats.unary::<_, Float64Type>(|float| float + 0.0)),
            None => values.clone(),
        };
        let nulls = values.logical_nulls();
        let rows = self.0.convert_columns(&[values])?;
        match nulls {
            None => rows.iter().for_each(|row| visit(row.data())),
            Some(nulls) => nulls.valid_indices().for_each(|index| visit(rows.row(index).data())),
        }
        Ok(())
    }

    pub fn values<'a>(&self, keys: impl IntoIterator<Item = &'a Key>) -> Result<ArrayRef> {
        let parser = self.0.parser();
        Ok(self.0.convert_rows(keys.into_iter().map(|key| parser.parse(key)))?.remove(0))
    }
}

/// About how many bytes `keys` point to, judging by the first few.
pub(super) fn key_bytes<'a>(keys: impl ExactSizeIterator<Item = &'a Key>) -> usize {
    let (count, sampled) = (keys.len(), keys.len().min(8));
    keys.take(sampled).map(|key| key.len() + OVERHEAD).sum::<usize>() * count / sampled.max(1)
}
