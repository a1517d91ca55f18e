//! Taking lists, structs and maps apart, and putting them together.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, ListArray, MapArray, StructArray,
    UInt32Array, new_null_array,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{concat, nullif, take};
use datafusion::arrow::datatypes::{DataType, Field};

use crate::Result;
use crate::error::error;

/// The most text that a kernel makes from one batch.
pub(crate) const MAX_BATCH_BYTES: usize = i32::MAX as usize;
/// The most items or bytes of a value whose size an argument sets, and the most items in the lists of one batch.
pub(crate) const MAX_SIZE: usize = 100_000_000;
/// The place from which [`gather`] takes a null.
pub(crate) const NOWHERE: usize = usize::MAX;

pub(crate) fn check_batch_items(items: usize) -> Result<()> {
    if items > MAX_SIZE {
        return Err(error!(Limit, "the lists of one batch of rows would have more than {MAX_SIZE} items"));
    }
    Ok(())
}

/// The size of a result of `function`, which is 0 if it is negative.
pub(crate) fn checked_size(function: &str, size: i128) -> Result<usize> {
    if size > MAX_SIZE as i128 {
        return Err(error!(
            Limit,
            "{function} would give a value of size {size}, and the limit is {MAX_SIZE}"
        ));
    }
    Ok(size.max(0) as usize)
}

/// Which of `rows` rows are valid, if those in `nulls` are not.
pub(crate) fn all_but(nulls: &[usize], rows: usize) -> Option<NullBuffer> {
    (!nulls.is_empty()).then(|| {
        let mut valid = BooleanBufferBuilder::new(rows);
        valid.append_n(rows, true);
        nulls.iter().for_each(|&row| valid.set_bit(row, false));
        valid.finish().into()
    })
}

/// Tells whether a row has a value. Unlike [`Array::is_valid`], it is right for the null type too.
pub(crate) fn presence(array: &dyn Array) -> impl Fn(usize) -> bool + use<> {
    let valid = array.logical_nulls();
    move |row| valid.as_ref().is_none_or(|valid| valid.is_valid(row))
}

/// `array`, but null wherever `valid` is not set.
pub(crate) fn masked(array: &ArrayRef, valid: Option<&NullBuffer>) -> Result<ArrayRef> {
    match valid.filter(|valid| valid.null_count() > 0 && !array.data_type().is_null()) {
        Some(valid) => Ok(nullif(array, &BooleanArray::new(!valid.inner(), None))?),
        None => Ok(Arc::clone(array)),
    }
}

/// The values at these places.
pub(crate) fn gather(values: &ArrayRef, places: &[usize]) -> Result<ArrayRef> {
    if values.is_empty() {
        return Ok(new_null_array(values.data_type(), places.len()));
    }
    if matches!(values.data_type(), DataType::List(_) | DataType::Map(..)) {
        // A list that is taken many times is copied as often.
        let offsets = offsets(values);
        let length = |&at: &usize| if at == NOWHERE { 0 } else { (offsets[at + 1] - offsets[at]) as usize };
        check_batch_items(places.iter().map(length).sum())?;
    }
    let places: UInt32Array =
        places.iter().map(|&place| (place != NOWHERE).then_some(place as u32)).collect();
    Ok(take(values, &places, None)?)
}

/// Arrays of one type end to end, and where each starts.
pub(crate) fn joined(arrays: &[ArrayRef]) -> Result<(ArrayRef, Vec<usize>)> {
    let starts = arrays.iter().scan(0, |end, array| Some(std::mem::replace(end, *end + array.len())));
    Ok((concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?, starts.collect()))
}

/// Where each list or map starts among [`items`].
pub(crate) fn offsets(array: &ArrayRef) -> &[i32] {
    array.as_map_opt().map_or_else(|| array.as_list().value_offsets(), MapArray::value_offsets)
}

/// The items of lists or the entries of maps, with any that no row uses.
pub(crate) fn items(array: &ArrayRef) -> ArrayRef {
    match array.as_map_opt() {
        Some(maps) => Arc::new(maps.entries().clone()),
        None => Arc::clone(array.as_list::<i32>().values()),
    }
}

/// The items or entries that the rows use, in order, and how many each row has.
pub(crate) fn flatten(array: &ArrayRef) -> Result<(ArrayRef, Vec<usize>)> {
    let offsets = offsets(array);
    let span = |row: usize| {
        let end = if array.is_valid(row) { offsets[row + 1] } else { offsets[row] };
        offsets[row] as usize..end as usize
    };
    let lengths: Vec<usize> = (0..array.len()).map(|row| span(row).len()).collect();
    let (first, count) = (offsets[0] as usize, lengths.iter().sum());
    if first + count == offsets[array.len()] as usize {
        return Ok((items(array).slice(first, count), lengths));
    }
    Ok((gather(&items(array), &(0..array.len()).flat_map(span).collect::<Vec<_>>())?, lengths))
}

/// For each item of lists of these lengths, its list's row.
pub(crate) fn owners(lengths: &[usize]) -> Vec<usize> {
    lengths.iter().enumerate().flat_map(|(row, &length)| std::iter::repeat_n(row, length)).collect()
}

/// Cuts `items` into lists.
pub(crate) fn lists(items: ArrayRef, lengths: &[usize], valid: Option<NullBuffer>) -> Result<ArrayRef> {
    check_batch_items(items.len())?;
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(
        field,
        OffsetBuffer::from_lengths(lengths.iter().copied()),
        items,
        valid,
    )?))
}

/// The columns of a struct, each null where the struct is.
pub(crate) fn fields(array: &ArrayRef) -> Result<Vec<ArrayRef>> {
    array.as_struct().columns().iter().map(|column| masked(column, array.nulls())).collect()
}

/// Structs of this type.
pub(crate) fn structs(
    data_type: &DataType,
    columns: Vec<ArrayRef>,
    rows: usize,
    valid: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let DataType::Struct(fields) = data_type else { return Ok(new_null_array(data_type, rows)) };
    Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, valid, rows)?))
}
