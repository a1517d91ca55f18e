//! Chooses how each column of a chunk is encoded.

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::parquet::basic::{Compression, Encoding};
use datafusion::parquet::file::properties::{EnabledStatistics, WriterProperties};
use datafusion::parquet::schema::types::ColumnPath;

use super::chunk_writer::Purpose;

const ROW_GROUP_ROWS: usize = 128 << 10;
/// A look-up in an index decodes a whole row group, and so does entering a draft in the middle.
const SMALL_ROW_GROUP_ROWS: usize = 32 << 10;
/// A column that outgrows this goes on without its dictionary.
const DICTIONARY_BYTES: usize = 256 << 10;
const SAMPLE_ROWS: usize = 2048;

pub(super) fn properties(sample: &RecordBatch, purpose: &Purpose) -> Result<WriterProperties> {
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
    for (field, column) in sample.schema().fields().iter().zip(sample.columns()) {
        // These are both smaller and quicker to write than plain values, since less is left to compress.
        let encoding = match field.data_type() {
            DataType::Int32 | DataType::Int64 | DataType::Date32 | DataType::Timestamp(..) => {
                Encoding::DELTA_BINARY_PACKED
            }
            DataType::Utf8 => Encoding::DELTA_LENGTH_BYTE_ARRAY,
            _ => continue,
        };
        let path = ColumnPath::new(vec![field.name().clone()]);
        builder = builder
            .set_column_encoding(path.clone(), encoding)
            .set_column_dictionary_enabled(path, repeats_often(column)?);
    }
    Ok(builder.build())
}

/// Whether a dictionary is worth hashing every value for.
fn repeats_often(column: &ArrayRef) -> Result<bool> {
    let mut hashes = vec![0; column.len().min(SAMPLE_ROWS)];
    create_hashes([&column.slice(0, hashes.len())], &RandomState::default(), &mut hashes)?;
    let sampled = hashes.len();
    hashes.sort_unstable();
    hashes.dedup();
    Ok(hashes.len() * 2 <= sampled)
}
