//! Telling rows apart without keeping them.

use chunkmill_output::Cells;
use datafusion::arrow::array::RecordBatch;
use twox_hash::XxHash3_64;

use crate::Result;

/// A row's hash is of its values and their names, so that the order of the columns and null ones play no part.
pub(crate) fn row_hashes(batch: &RecordBatch) -> Result<Vec<u64>> {
    let (mut hashes, mut text) = (vec![0_u64; batch.num_rows()], Vec::new());
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let (cells, seed) = (Cells::new(field, array)?, XxHash3_64::oneshot(field.name().as_bytes()));
        let start = seed.to_le_bytes();
        for (row, hash) in hashes.iter_mut().enumerate().filter(|&(row, _)| !cells.is_null(row)) {
            text.clear();
            text.extend(start);
            cells.write_text(row, &mut text)?;
            *hash = hash.wrapping_add(XxHash3_64::oneshot(&text));
        }
    }
    Ok(hashes.into_iter().map(|hash| XxHash3_64::oneshot(&hash.to_le_bytes())).collect())
}
