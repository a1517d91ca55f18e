//! Letting go of text that a batch no longer shows.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, ListArray, RecordBatch, RecordBatchOptions, StructArray,
};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::error::ArrowError;

/// Rows picked from views keep the text of all the others, in memory and in spill files. This copies out their own.
pub fn compact(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(
        batch.schema(),
        batch.columns().iter().map(compact_array).collect(),
        &rows,
    )
}

fn compact_array(array: &ArrayRef) -> ArrayRef {
    match array.data_type() {
        DataType::Utf8View if !array.as_string_view().data_buffers().is_empty() => {
            Arc::new(array.as_string_view().gc())
        }
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        DataType::Struct(fields) if !fields.is_empty() => {
            let members = array.as_struct().columns().iter().map(compact_array).collect();
            Arc::new(StructArray::new(fields.clone(), members, array.nulls().cloned()))
        }
        DataType::List(_) => {
            let (item, offsets, items, nulls) = array.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::new(item, offsets, compact_array(&items), nulls))
        }
        _ => array.clone(),
    }
}
