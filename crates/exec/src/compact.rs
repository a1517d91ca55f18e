//! Letting go of text that a batch no longer shows.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, GenericByteViewArray, RecordBatch, RecordBatchOptions, make_array,
};
use datafusion::arrow::datatypes::{ByteViewType, DataType};
use datafusion::arrow::error::Result;

/// Copies out the text that the views of `batch` show, at any depth.
///
/// Rows that are picked from views still point into the buffers of all the others. Without this, ten rows can keep
/// megabytes in memory, and write them to a file with every batch.
pub fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(compact_array).collect::<Result<_>>()?;
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(batch.schema(), columns, &rows)
}

pub(crate) fn compact_array(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Utf8View if has_slack(array.as_string_view()) => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView if has_slack(array.as_binary_view()) => Arc::new(array.as_binary_view().gc()),
        parent if parent.is_nested() || matches!(parent, DataType::Dictionary(..)) => {
            let data = array.to_data();
            if !has_views(&data) {
                return Ok(array.clone());
            }
            let compacted = |child: &ArrayData| Ok(compact_array(&make_array(child.clone()))?.to_data());
            let children = data.child_data().iter().map(compacted).collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => array.clone(),
    })
}

fn has_views(data: &ArrayData) -> bool {
    matches!(data.data_type(), DataType::Utf8View | DataType::BinaryView)
        || data.child_data().iter().any(has_views)
}

/// Whether a copy would free an eighth of the text or more.
fn has_slack<T: ByteViewType>(views: &GenericByteViewArray<T>) -> bool {
    let held: usize = views.data_buffers().iter().map(|buffer| buffer.capacity().max(buffer.len())).sum();
    held > 0 && held - held / 8 >= views.total_buffer_bytes_used()
}
