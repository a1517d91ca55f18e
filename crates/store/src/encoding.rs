//! Chooses how each column of a chunk is encoded.

use std::collections::HashSet;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::kernels::cmp::lt;
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType, Int64Type};
use arrow::error::Result;
use arrow::row::{RowConverter, SortField};
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;

use super::staged::Purpose;

const ROW_GROUP_ROWS: usize = 128 << 10;
/// A look-up in an index decodes a whole row group, and so does entering a draft in the middle.
const SMALL_ROW_GROUP_ROWS: usize = 32 << 10;
/// A column that outgrows this goes on without its dictionary.
const DICTIONARY_BYTES: usize = 256 << 10;
const SAMPLE_ROWS: usize = 2048;

/// `sample` must not be empty.
pub fn properties(sample: &RecordBatch, purpose: &Purpose) -> Result<WriterProperties> {
    // Page indexes would lie between the data and the footer, where no checksum covers them.
    let builder = WriterProperties::builder().set_offset_index_disabled(true).set_write_batch_size(8192);
    let Purpose::Chunk { index } = purpose else {
        let plain = builder.set_dictionary_enabled(false).set_statistics_enabled(EnabledStatistics::None);
        return Ok(plain.set_max_row_group_row_count(Some(SMALL_ROW_GROUP_ROWS)).build());
    };
    let mut builder = builder
        .set_compression(Compression::SNAPPY)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_max_row_group_row_count(Some(if index.is_empty() {
            ROW_GROUP_ROWS
        } else {
            SMALL_ROW_GROUP_ROWS
        }));
    for (position, (field, column)) in sample.schema().fields().iter().zip(sample.columns()).enumerate() {
        let path = ColumnPath::new(vec![field.name().clone()]);
        let sample = column.slice(0, column.len().min(SAMPLE_ROWS));
        // These are both smaller and quicker to write than plain values, since less is left to compress.
        let (encoding, wants_dictionary) = match field.data_type() {
            DataType::Int32 | DataType::Int64 | DataType::Date32 | DataType::Timestamp(..) => {
                (Encoding::DELTA_BINARY_PACKED, lie_far_apart(&sample)? && repeats_often(&sample)?)
            }
            text if text.is_string() => {
                if !index.contains(&position) && is_shuffled(&sample)? {
                    builder = builder.set_column_statistics_enabled(path.clone(), EnabledStatistics::None);
                }
                (Encoding::DELTA_LENGTH_BYTE_ARRAY, repeats_often(&sample)?)
            }
            _ => continue,
        };
        builder = builder
            .set_column_encoding(path.clone(), encoding)
            .set_column_dictionary_enabled(path, wants_dictionary);
    }
    Ok(builder.build())
}

/// Whether a dictionary is worth hashing every value for.
fn repeats_often(sample: &ArrayRef) -> Result<bool> {
    let converter = RowConverter::new(vec![SortField::new(sample.data_type().clone())])?;
    let rows = converter.convert_columns(std::slice::from_ref(sample))?;
    Ok(rows.iter().collect::<HashSet<_>>().len() * 2 <= sample.len())
}

/// The differences of integers that lie close together take hardly more bits than places in a dictionary.
fn lie_far_apart(sample: &ArrayRef) -> Result<bool> {
    let numbers = cast(sample, &DataType::Int64)?;
    let numbers = numbers.as_primitive::<Int64Type>();
    Ok(min(numbers).zip(max(numbers)).is_some_and(|(min, max)| max.abs_diff(min) > SAMPLE_ROWS as u64))
}

/// Whether text rises and falls from row to row. Its least and greatest values are then slow to find, and much
/// the same in every row group, so that no query could skip one by them.
fn is_shuffled(sample: &ArrayRef) -> Result<bool> {
    let pairs = sample.len() - 1;
    let (earlier, later) = (sample.slice(0, pairs), sample.slice(1, pairs));
    let (rises, falls) = (lt(&earlier, &later)?.true_count(), lt(&later, &earlier)?.true_count());
    Ok(rises.min(falls) * 3 > pairs)
}
