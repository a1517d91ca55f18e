//! `carry_forward(value, chosen)`: the value on the latest chosen row of a growing window, for as-of joins.
//!
//! DataFusion's `last_value(... IGNORE NULLS)` keeps the whole partition, and cannot carry a null.

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Signature};

use super::scalar::{OWN_TYPING, wrong_arguments};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct CarryForward;

impl AggregateUDFImpl for CarryForward {
    fn name(&self) -> &str {
        "carry_forward"
    }

    fn signature(&self) -> &Signature {
        &OWN_TYPING
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        Ok(given.to_vec())
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        match given {
            [value, DataType::Boolean] => Ok(value.clone()),
            _ => Err(wrong_arguments(self.name(), "a value and a condition", given)),
        }
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Latest(ScalarValue::try_new_null(call.return_type())?)))
    }
}

#[derive(Debug)]
struct Latest(ScalarValue);

impl Accumulator for Latest {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        if let Some(row) = values[1].as_boolean().iter().rposition(|chosen| chosen == Some(true)) {
            self.0 = ScalarValue::try_from_array(&values[0], row)?;
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.0.clone())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        plan_err!("carry_forward needs OVER (ORDER BY ...)")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        plan_err!("carry_forward needs OVER (ORDER BY ...)")
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}
