//! Skipping the chunks of an indexed store by their key ranges.

use std::collections::HashSet;
use std::sync::Arc;

use chunkmill_store::manifest::{Chunk, KeyRange, Manifest};
use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, StringArray, UInt64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, Result, ScalarValue};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::{Guarantee, LiteralGuarantee};

use crate::read::pruning::{float_bounds, range_test};

/// The chunks that can hold a row for which `predicate` is true.
pub(super) fn candidates<'a>(
    manifest: &'a Manifest,
    schema: &SchemaRef,
    predicate: Arc<dyn PhysicalExpr>,
) -> Result<Vec<&'a Chunk>> {
    let chunks: Vec<_> = manifest.chunks().collect();
    let guarantees = LiteralGuarantee::analyze(&predicate);
    let Some(pruning) = range_test(predicate, schema) else { return Ok(chunks) };
    let ranges = Ranges { manifest, schema: schema.clone(), chunks, guarantees };
    let keep = pruning.prune(&ranges)?;
    Ok(ranges.chunks.into_iter().zip(keep).filter_map(|(chunk, keep)| keep.then_some(chunk)).collect())
}

type Pick = fn(&KeyRange) -> &Option<String>;

struct Ranges<'a> {
    manifest: &'a Manifest,
    schema: SchemaRef,
    chunks: Vec<&'a Chunk>,
    guarantees: Vec<LiteralGuarantee>,
}

impl Ranges<'_> {
    fn position(&self, column: &Column) -> Option<usize> {
        self.manifest.index.iter().position(|key| *key == column.name)
    }

    /// Null stands for a bound that is not known.
    fn parsed<'a>(&self, key: usize, texts: impl Iterator<Item = &'a Option<String>>) -> Option<ArrayRef> {
        let field = self.schema.field_with_name(&self.manifest.index[key]).ok()?;
        cast(&texts.map(Option::as_deref).collect::<StringArray>(), field.data_type()).ok()
    }

    /// For each chunk, whether the predicate fixes this key at the value that the row at `end` has.
    fn is_fixed_at(&self, key: usize, end: Pick) -> Option<Vec<bool>> {
        let fixes = |it: &&LiteralGuarantee| {
            it.guarantee == Guarantee::In && it.literals.len() == 1 && self.position(&it.column) == Some(key)
        };
        let fixed = self.guarantees.iter().find(fixes)?.literals.iter().next()?;
        let ends = self.parsed(key, self.chunks.iter().map(|chunk| end(&chunk.keys[key])))?;
        // 0 and -0 are equal, yet sort apart.
        let is_at = |row| !ends.data_type().is_floating() && fixed.eq_array(&ends, row).unwrap_or(false);
        Some((0..ends.len()).map(is_at).collect())
    }

    /// With the index (a, b), a chunk from (1, 90) to (2, 10) has the whole range of b. But where the
    /// predicate says a = 1, b starts at 90: the chunk's first row is then the better bound.
    fn bounds(&self, column: &Column, overall: Pick, end: Pick) -> Option<ArrayRef> {
        let key = self.position(column)?;
        let earlier: Option<Vec<_>> = (0..key).map(|earlier| self.is_fixed_at(earlier, end)).collect();
        let is_float = self.schema.field_with_name(&column.name).ok()?.data_type().is_floating();
        let bounds = self.chunks.iter().enumerate().map(|(row, chunk)| {
            let end_applies = earlier.as_ref().is_some_and(|keys| keys.iter().all(|fixed| fixed[row]));
            let range = &chunk.keys[key];
            match range.min.as_deref() {
                // A NaN with its sign set sorts first, and loses the sign as text.
                Some("NaN") if is_float => &None,
                _ if end_applies && end(range).is_some() => end(range),
                _ => overall(range),
            }
        });
        float_bounds(self.parsed(key, bounds)?)
    }

    fn counts(&self, count: impl Fn(&Chunk) -> u64) -> ArrayRef {
        Arc::new(UInt64Array::from_iter_values(self.chunks.iter().map(|chunk| count(chunk))))
    }
}

impl PruningStatistics for Ranges<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bounds(column, |range| &range.min, |range| &range.first)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bounds(column, |range| &range.max, |range| &range.last)
    }

    fn num_containers(&self) -> usize {
        self.chunks.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        self.position(column).map(|key| self.counts(|chunk| chunk.keys[key].nulls))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(self.counts(Chunk::rows))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
