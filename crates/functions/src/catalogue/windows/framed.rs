//! `framed`: any window function or aggregate over any frame, computed on a whole partition.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{PartitionEvaluator, Signature, Volatility, WindowUDF, WindowUDFImpl};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Literal;
use serde::{Deserialize, Serialize};

use super::frames::{Frames, Shape};
use super::positions::{self, Position};
use super::totals;
use crate::aggregates::{primitive, standalone};
use crate::{Expr, SortKey};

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
    pub fn literal(&self) -> Result<Expr> {
        let text = serde_json::to_string(self).map_err(|error| internal_datafusion_err!("{error}"))?;
        Ok(Expr::literal(ScalarValue::Utf8View(Some(text))))
    }

    fn read(operand: &Arc<dyn PhysicalExpr>) -> Option<Self> {
        serde_json::from_str(operand.downcast_ref::<Literal>()?.value().try_as_str()??).ok()
    }
}

pub(super) fn function() -> Arc<WindowUDF> {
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
        let plan = call.input_exprs().get(1).and_then(Plan::read);
        let plan = plan.ok_or_else(|| internal_datafusion_err!("a window lacks its plan"))?;
        let (operands, fields) = (call.input_exprs().to_vec(), call.input_fields().to_vec());
        Ok(Box::new(Evaluator { plan, operands, fields }))
    }
}

#[derive(Debug)]
struct Evaluator {
    plan: Plan,
    operands: Vec<Arc<dyn PhysicalExpr>>,
    fields: Vec<FieldRef>,
}

impl PartitionEvaluator for Evaluator {
    fn evaluate_all(&mut self, values: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        if rows == 0 {
            return Ok(Arc::clone(&values[0]));
        }
        let mut rest = &values[2..];
        let frames = Frames::new(&self.plan.shape, &mut rest, rows)?;
        match &self.plan.measure {
            Measure::Position { position, ignores_nulls, order } => {
                let (keys, args) = rest.split_at(order.len());
                positions::evaluate(*position, args, *ignores_nulls, &frames, keys, order)
            }
            Measure::Aggregate { name, distinct, has_filter } => {
                let (filter, operands) = rest.split_at(usize::from(*has_filter));
                let first = values.len() - operands.len();
                let call =
                    standalone(primitive(name), &self.operands[first..], &self.fields[first..], *distinct)?;
                totals::evaluate(&call, operands, filter.first().map(|filter| filter.as_boolean()), &frames)
            }
        }
    }
}
