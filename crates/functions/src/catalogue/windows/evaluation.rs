//! How a window call is computed: as the sorted rows stream by if it can be, and else on whole partitions.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Float64Array, Int64Array};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::{Result, ScalarValue};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Literal;

use super::framed::{HEADING, Measure, Whole};
use super::frames::{Edge, Shape};
use super::positions::{Position, bucket};
use super::{Exclude, Units};
use crate::aggregates::{Latest, Motion, Sliding, sliding};

type Operand = Arc<dyn PhysicalExpr>;

/// Row numbers and distances can be added without overflow.
const FARTHEST: i64 = 1 << 60;

/// What a window call needs done.
#[allow(missing_docs, reason = "the fields are told with their variants")]
pub enum Evaluation {
    /// Where the row is in its partition.
    Rank(Rank),
    /// The `value` on the row so many `rows` on, or this row's `default` if the partition has none there.
    Shift { value: Operand, rows: i64, default: Operand },
    /// The `value` on the row of the frame at `place`, counted from 0, or else on its last.
    Pick { frame: [FrameEdge; 2], value: Operand, place: Option<u64> },
    /// An aggregate of the frame.
    Total { frame: [FrameEdge; 2], operands: Vec<Operand>, kernel: Box<dyn Sliding> },
    /// Anything else.
    Whole { operands: Vec<Operand>, evaluator: Box<Whole> },
}

/// The start or end of a frame. It never moves back from one row to the next.
#[allow(missing_docs, reason = "the fields are told with their variants")]
pub enum FrameEdge {
    /// That of the partition.
    Partition,
    /// So many rows after the current one.
    Rows(i64),
    /// That of the row's peers.
    Peers,
    /// That of the rows whose `key` equals this row's `reached`, or of its peers if that is null.
    Reach { key: Operand, reached: Operand, order: SortOptions, is_following: bool },
}

/// A function of a row's place alone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rank {
    /// `row_number`
    RowNumber,
    /// `rank`
    Sparse,
    /// `dense_rank`
    Dense,
    /// `percent_rank`
    Percent,
    /// `cume_dist`
    Cumulative,
    /// `ntile`
    Bucket(i64),
}

impl Rank {
    /// For the rows from `first` on, given each one's partition and peers. `dense` is carried from call to call.
    pub fn of(
        self,
        first: u64,
        partitions: &[Range<u64>],
        peers: &[Range<u64>],
        dense: &mut i64,
    ) -> Result<ArrayRef> {
        let (rows, with_peers) = ((first..).zip(partitions), partitions.iter().zip(peers));
        let size = |partition: &Range<u64>| partition.end - partition.start;
        let integers = |values: Vec<i64>| Arc::new(Int64Array::from(values)) as ArrayRef;
        Ok(match self {
            Self::RowNumber => integers(rows.map(|(row, all)| (row - all.start + 1) as i64).collect()),
            Self::Sparse => {
                integers(with_peers.map(|(all, own)| (own.start - all.start + 1) as i64).collect())
            }
            Self::Dense => {
                let ranks = rows.zip(peers).map(|((row, all), own)| {
                    *dense = if row == all.start { 1 } else { *dense + i64::from(row == own.start) };
                    *dense
                });
                integers(ranks.collect())
            }
            Self::Percent => Arc::new(Float64Array::from_iter_values(
                with_peers.map(|(all, own)| (own.start - all.start) as f64 / (size(all) - 1).max(1) as f64),
            )),
            Self::Cumulative => Arc::new(Float64Array::from_iter_values(
                with_peers.map(|(all, own)| (own.end - all.start) as f64 / size(all) as f64),
            )),
            Self::Bucket(count) => {
                let buckets =
                    rows.map(|(row, all)| bucket((row - all.start) as usize, size(all) as usize, count));
                integers(buckets.collect::<Result<_>>()?)
            }
        })
    }
}

fn constant(operand: &Operand) -> Option<i64> {
    match operand.downcast_ref::<Literal>()?.value() {
        &ScalarValue::Int64(value) => value.filter(|value| (-FARTHEST..FARTHEST).contains(value)),
        _ => None,
    }
}

impl Shape {
    /// `None` if the frame can move back, or has a hole. Takes its operands from the front of `operands`.
    fn edges(&self, operands: &mut &[Operand]) -> Option<[FrameEdge; 2]> {
        operands.split_off(..self.peers)?;
        let mut edge = |edge: Edge| match (edge, self.units) {
            (Edge::First | Edge::Last, _) => Some(FrameEdge::Partition),
            (Edge::Current, Units::Rows) => Some(FrameEdge::Rows(0)),
            (Edge::Current, _) => Some(FrameEdge::Peers),
            (_, Units::Rows) => {
                let rows = constant(operands.split_off_first()?).filter(|&rows| rows >= 0)?;
                Some(FrameEdge::Rows(if edge == Edge::Preceding { -rows } else { rows }))
            }
            (_, Units::Range) if self.is_steady => {
                let (key, reached) =
                    (operands.split_off_first()?.clone(), operands.split_off_first()?.clone());
                Some(FrameEdge::Reach {
                    key,
                    reached,
                    order: self.direction.options(),
                    is_following: edge == Edge::Following,
                })
            }
            _ => None,
        };
        Some([edge(self.start)?, edge(self.end)?]).filter(|_| self.exclude == Exclude::NoOthers)
    }
}

impl Evaluation {
    /// For the operands of a window call in a physical plan, over rows of this schema.
    pub fn of(operands: &[Operand], input: &Schema) -> Result<Self> {
        let fields =
            operands.iter().map(|operand| operand.return_field(input)).collect::<Result<Vec<_>>>()?;
        let (evaluator, operands) = (Box::new(Whole::new(operands, &fields)?), &operands[HEADING..]);
        Ok(Self::streamed(&evaluator, operands, input)
            .unwrap_or(Self::Whole { operands: operands.to_vec(), evaluator }))
    }

    fn streamed(call: &Whole, mut operands: &[Operand], input: &Schema) -> Option<Self> {
        use Position::*;
        let (shape, frame) = (&call.plan.shape, call.plan.shape.edges(&mut operands)?);
        let grows = shape.start == Edge::First;
        let total = |frame, kernel| Some(Self::Total { frame, operands: operands.to_vec(), kernel });
        let latest =
            || operands[0].data_type(input).ok().map(|kind| Box::new(Latest::new(&kind)) as Box<dyn Sliding>);
        let (position, ignores_nulls) = match &call.plan.measure {
            &Measure::Aggregate { has_filter, .. } => {
                let first = operands[usize::from(has_filter)].data_type(input).ok()?;
                return total(
                    frame,
                    sliding(call.aggregate.clone()?, &first, Motion { has_filter, slides: !grows })?,
                );
            }
            Measure::CarryForward => return total(frame, latest()?),
            Measure::Position { position, ignores_nulls, order } => {
                order.is_empty().then_some((position, ignores_nulls))?
            }
        };
        Some(match (position, operands) {
            (Last, _) if *ignores_nulls && grows => return total(frame, latest()?),
            _ if *ignores_nulls => return None,
            (RowNumber, _) => Self::Rank(self::Rank::RowNumber),
            (Rank, _) => Self::Rank(self::Rank::Sparse),
            (DenseRank, _) => Self::Rank(self::Rank::Dense),
            (PercentRank, _) => Self::Rank(self::Rank::Percent),
            (CumeDist, _) => Self::Rank(self::Rank::Cumulative),
            (Ntile, [count]) => Self::Rank(self::Rank::Bucket(constant(count)?)),
            (Lag | Lead, [value, rows, default]) => {
                let rows = if *position == Lag { -constant(rows)? } else { constant(rows)? };
                Self::Shift { value: value.clone(), rows, default: default.clone() }
            }
            (First, [value]) => Self::Pick { frame, value: value.clone(), place: Some(0) },
            (Last, [value]) => Self::Pick { frame, value: value.clone(), place: None },
            (Nth, [value, place]) => Self::Pick {
                frame,
                value: value.clone(),
                place: Some(u64::try_from(constant(place)? - 1).ok()?),
            },
            _ => return None,
        })
    }
}
