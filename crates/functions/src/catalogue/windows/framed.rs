//! `framed`: any window function or aggregate over any frame, and its evaluation on a whole partition.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err, internal_err};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{PartitionEvaluator, Signature, Volatility, WindowUDF, WindowUDFImpl};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Literal;
use serde::{Deserialize, Serialize};

use super::frames::{Frames, Shape};
use super::positions::{self, Position};
use super::totals;
use crate::aggregates::{primitive, standalone};
use crate::{Expr, SortKey};

/// How many operands come before those of the shape.
pub(super) const HEADING: usize = 2;

/// What a call computes. It travels as JSON in the second operand, after a null of the result's type.
///
/// The other operands are those of the shape, and then those of the measure.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Plan {
    pub shape: Shape,
    pub measure: Measure,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Measure {
    /// Its operands are the filter, if it has one, and those of the primitive `name`.
    Aggregate { name: String, distinct: bool, has_filter: bool },
    /// Its operands are the keys of its own order, and its arguments.
    Position { position: Position, ignores_nulls: bool, order: Vec<Direction> },
    /// Its operands are a value, and whether it is to be carried.
    CarryForward,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Direction {
    descending: bool,
    nulls_first: bool,
}

impl Direction {
    pub fn of(key: &SortKey) -> Self {
        Self { descending: key.descending, nulls_first: key.nulls_first }
    }

    pub fn options(self) -> SortOptions {
        SortOptions { descending: self.descending, nulls_first: self.nulls_first }
    }
}

impl Plan {
    /// All the operands of the call.
    pub fn with(&self, result: &DataType, operands: impl IntoIterator<Item = Expr>) -> Result<Vec<Expr>> {
        let text = serde_json::to_string(self).map_err(|error| internal_datafusion_err!("{error}"))?;
        let heading: [_; HEADING] = [Expr::null(result), Expr::literal(ScalarValue::Utf8View(Some(text)))];
        Ok(heading.into_iter().chain(operands).collect())
    }

    fn read(operand: &Arc<dyn PhysicalExpr>) -> Option<Self> {
        serde_json::from_str(operand.downcast_ref::<Literal>()?.value().try_as_str()??).ok()
    }
}

/// The function that every window call in a plan is a call of.
pub fn window_udf() -> Arc<WindowUDF> {
    static FUNCTION: LazyLock<Arc<WindowUDF>> =
        LazyLock::new(|| Arc::new(Framed(Signature::variadic_any(Volatility::Immutable)).into()));
    Arc::clone(&FUNCTION)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Framed(Signature);

impl WindowUDFImpl for Framed {
    fn name(&self) -> &str {
        "framed"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        let result = call.input_fields().first().map_or(&DataType::Null, |null| null.data_type());
        Ok(Arc::new(Field::new(call.name(), result.clone(), true)))
    }

    fn partition_evaluator(&self, call: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(Whole::new(call.input_exprs(), call.input_fields())?))
    }
}

/// Computes a call on one partition that is in memory.
#[derive(Debug)]
pub struct Whole {
    pub(super) plan: Plan,
    pub(super) aggregate: Option<AggregateFunctionExpr>,
}

impl Whole {
    pub(super) fn new(operands: &[Arc<dyn PhysicalExpr>], fields: &[FieldRef]) -> Result<Self> {
        let plan = operands.get(HEADING - 1).and_then(Plan::read);
        let plan = plan.ok_or_else(|| internal_datafusion_err!("a window lacks its plan"))?;
        let Measure::Aggregate { name, distinct, has_filter } = &plan.measure else {
            return Ok(Self { plan, aggregate: None });
        };
        let first = HEADING + plan.shape.operands() + usize::from(*has_filter);
        let aggregate = standalone(primitive(name), &operands[first..], &fields[first..], *distinct)?;
        Ok(Self { plan, aggregate: Some(aggregate) })
    }

    /// The result on each of its rows, of which there is at least one.
    pub fn evaluate(&self, mut operands: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let frames = Frames::new(&self.plan.shape, &mut operands, rows)?;
        match (&self.plan.measure, &self.aggregate) {
            (Measure::Position { position, ignores_nulls, order }, _) => {
                let (keys, args) = operands.split_at(order.len());
                positions::evaluate(*position, args, *ignores_nulls, &frames, keys, order)
            }
            (Measure::Aggregate { has_filter, .. }, Some(call)) => {
                let (filter, operands) = operands.split_at(usize::from(*has_filter));
                totals::evaluate(call, operands, filter.first().map(|filter| filter.as_boolean()), &frames)
            }
            _ => internal_err!("this window is computed as its rows stream by"),
        }
    }
}

impl PartitionEvaluator for Whole {
    fn evaluate_all(&mut self, values: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        if rows == 0 { Ok(Arc::clone(&values[0])) } else { Self::evaluate(self, &values[HEADING..], rows) }
    }
}
