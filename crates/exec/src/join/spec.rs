//! What a join matches, and what it gives.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch, new_null_array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::FilterBuilder;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};

use super::bounds::Bound;
use crate::batches::batch_of;

/// The left input is held, and the right streams past it.
pub(super) const BUILD: usize = 0;
pub(super) const PROBE: usize = 1;

pub(super) struct Spec {
    pub kind: JoinType,
    pub inputs: [SchemaRef; 2],
    pub keys: [Vec<Arc<dyn PhysicalExpr>>; 2],
    pub nulls_match: bool,
    /// The conditions beside the keys.
    pub filter: Option<JoinFilter>,
    /// Those of them that an index can use.
    pub bounds: Vec<Bound>,
    pub columns: Vec<ColumnIndex>,
    pub schema: SchemaRef,
}

/// Which rows of one side are given without a row of the other.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Alone {
    Matched,
    Unmatched,
    /// With a column that tells them apart.
    All,
}

impl Spec {
    pub fn gives_pairs(&self) -> bool {
        matches!(self.kind, JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full)
    }

    pub fn alone(&self, side: usize) -> Option<Alone> {
        match if side == BUILD { self.kind } else { self.kind.swap() } {
            JoinType::Left | JoinType::Full | JoinType::LeftAnti => Some(Alone::Unmatched),
            JoinType::LeftSemi => Some(Alone::Matched),
            JoinType::LeftMark => Some(Alone::All),
            _ => None,
        }
    }

    /// Whether a probe row that matches nothing has any effect.
    pub fn keeps_unmatched_probes(&self) -> bool {
        matches!(self.alone(PROBE), Some(Alone::Unmatched | Alone::All))
    }

    /// The output for those of `rows`, which are of `side`, that are given alone.
    pub fn output_alone(
        &self,
        side: usize,
        rows: &RecordBatch,
        matched: BooleanBuffer,
    ) -> Result<RecordBatch> {
        let kept = match self.alone(side) {
            Some(Alone::Matched) => matched.clone(),
            Some(Alone::Unmatched) => !&matched,
            _ => BooleanBuffer::new_set(matched.len()),
        };
        let kept = FilterBuilder::new(&BooleanArray::new(kept, None)).optimize().build();
        let columns =
            self.columns.iter().zip(self.schema.fields()).map(|(column, field)| match column.side {
                JoinSide::None => Ok(Arc::new(BooleanArray::new(matched.clone(), None)) as ArrayRef),
                own if (own == JoinSide::Left) == (side == BUILD) => kept.filter(rows.column(column.index)),
                _ => Ok(new_null_array(field.data_type(), kept.count())),
            });
        batch_of(&self.schema, columns.collect::<Result<_, _>>()?, kept.count())
    }
}
