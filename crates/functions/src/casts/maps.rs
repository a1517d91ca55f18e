//! Making maps, which is a conversion that can fail.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, MapArray};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::DataType;

use super::describe;
use crate::arrays::structs;
use crate::error::error;
use crate::types::map_of;
use crate::{Result, keys};

/// Cuts keys and values into maps, in each of which the keys must differ.
pub(crate) fn maps(
    keys: ArrayRef,
    values: ArrayRef,
    lengths: &[usize],
    valid: Option<NullBuffer>,
) -> Result<ArrayRef> {
    if keys.logical_null_count() > 0 {
        return Err(error!(Value, "a map's key cannot be null"));
    }
    let (order, mut start) = (keys::comparator(&keys, &keys)?, 0);
    for length in lengths {
        let mut places: Vec<usize> = (start..start + length).collect();
        places.sort_unstable_by(|&a, &b| order(a, b));
        if let Some(pair) = places.windows(2).find(|pair| order(pair[0], pair[1]).is_eq()) {
            return Err(error!(Value, "a map cannot have the key {} twice", describe(&keys, pair[0])));
        }
        start += length;
    }
    let DataType::Map(field, _) = map_of(keys.data_type().clone(), values.data_type().clone()) else {
        unreachable!("map_of gives a map")
    };
    let entries = structs(field.data_type(), vec![keys, values], start, None)?.as_struct().clone();
    let offsets = OffsetBuffer::from_lengths(lengths.iter().copied());
    Ok(Arc::new(MapArray::try_new(field, offsets, entries, valid, false)?))
}
