//! Histograms with given bounds.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, MapArray, StructArray, UInt64Array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::arrow::row::{RowConverter, Rows};
use datafusion::common::{Result, ScalarValue};

use super::method::{Method, Started, decode, parse, write};
use super::primitive::{Definition, Setup, array_of};
use crate::types::map_of;

pub(super) static DEFINITIONS: &[Definition] = &[Definition::new("binned", start).returning(counts_of)];

pub(super) fn counts_of(given: &[DataType]) -> DataType {
    map_of(given[0].clone(), DataType::UInt64)
}

/// One map.
pub(super) fn map_of_counts(keys: ArrayRef, counts: Vec<u64>) -> Result<ArrayRef> {
    let fields =
        [Field::new("key", keys.data_type().clone(), false), Field::new("value", DataType::UInt64, true)];
    let (fields, offsets) = (Fields::from(fields.to_vec()), OffsetBuffer::from_lengths([counts.len()]));
    let pairs = StructArray::try_new(fields.clone(), vec![keys, Arc::new(UInt64Array::from(counts))], None)?;
    let entries = Arc::new(Field::new_struct("entries", fields, false));
    Ok(Arc::new(MapArray::try_new(entries, offsets, pairs, None, false)?))
}

fn start(setup: &Setup) -> Result<Started> {
    let converter = setup.values()?;
    let given = converter.convert_columns(&[setup.constant()?.to_array()?.as_list::<i32>().value(0)])?;
    let greatest = if setup.input.is_floating() { None } else { ScalarValue::max(&setup.input) };
    let greatest = converter.convert_columns(&[greatest.unwrap_or(f64::INFINITY.into()).to_array()?])?;
    let mut bounds: Vec<_> = given.iter().map(|bound| bound.data().to_vec()).collect();
    bounds.sort_unstable();
    bounds.dedup();
    bounds.push(greatest.row(0).data().to_vec());
    Bins { converter, bounds, returns: setup.returns.clone() }.start()
}

/// Counts up to and including each bound.
#[derive(Debug)]
struct Bins {
    converter: RowConverter,
    /// The last is the greatest number of the type, and is shown only if its bin is used. NaN is past it.
    bounds: Vec<Vec<u8>>,
    returns: DataType,
}

impl Method for Bins {
    type State = Vec<u64>;
    type Batch = Rows;

    fn read(&self, operands: &[ArrayRef]) -> Result<Rows> {
        Ok(self.converter.convert_columns(&operands[..1])?)
    }

    fn add(&self, counts: &mut Vec<u64>, rows: &Rows, row: usize) {
        let bin = self.bounds.partition_point(|bound| bound.as_slice() < rows.row(row).data());
        if bin < self.bounds.len() {
            counts.resize(self.bounds.len(), 0);
            counts[bin] += 1;
        }
    }

    fn save(&self, counts: &Vec<u64>, bytes: &mut Vec<u8>) -> Result<()> {
        write(counts, bytes)
    }

    fn merge(&self, counts: &mut Vec<u64>, later: &[u8]) -> Result<()> {
        let later: Vec<u64> = parse(later)?;
        counts.resize(counts.len().max(later.len()), 0);
        counts.iter_mut().zip(later).for_each(|(count, later)| *count += later);
        Ok(())
    }

    fn finish(&self, states: &mut [Vec<u64>]) -> Result<ArrayRef> {
        let maps = states.iter().map(|counts| {
            let Some(&past) = counts.last() else { return ScalarValue::try_new_null(&self.returns) };
            let shown = counts.len() - usize::from(past == 0);
            let bounds: Vec<_> = self.bounds[..shown].iter().map(Vec::as_slice).collect();
            let map = map_of_counts(decode(&self.converter, &bounds)?.remove(0), counts[..shown].to_vec())?;
            ScalarValue::try_from_array(&map, 0)
        });
        array_of(maps.collect::<Result<_>>()?, &self.returns)
    }

    fn heap_bytes(counts: &Vec<u64>) -> usize {
        counts.capacity() * size_of::<u64>()
    }
}
