//! `mode`: the most frequent value. Memory grows with the number of different values in a group.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, UInt64Array, new_empty_array};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, UInt64Type};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Signature};
use foldhash::HashMap;

use super::scalar::{OWN_TYPING, value_type, wrong_arguments};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Mode;

impl AggregateUDFImpl for Mode {
    fn name(&self) -> &str {
        "mode"
    }

    fn signature(&self) -> &Signature {
        &OWN_TYPING
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        Ok(given.iter().map(|given| value_type(given).clone()).collect())
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        match given {
            [value] if !value_type(value).is_nested() => Ok(value_type(value).clone()),
            _ => Err(wrong_arguments("mode", "one value that is not a list or struct", given)),
        }
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let list = |part, item| {
            Arc::new(Field::new(format_state_name(call.name, part), DataType::new_list(item, true), true))
        };
        Ok(vec![list("values", call.return_type().clone()), list("counts", DataType::UInt64)])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if call.is_distinct {
            return not_impl_err!("mode(DISTINCT ...) has no most frequent value");
        }
        Ok(Box::new(Tally { value_type: call.return_type().clone(), counts: HashMap::default(), bytes: 0 }))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

#[derive(Debug)]
struct Tally {
    value_type: DataType,
    counts: HashMap<ScalarValue, u64>,
    /// What the values hold on the heap.
    bytes: usize,
}

fn heap_bytes(value: &ScalarValue) -> usize {
    value.size() - size_of::<ScalarValue>()
}

impl Tally {
    fn add(&mut self, values: &ArrayRef, counts: impl Iterator<Item = u64>) -> Result<()> {
        for (row, count) in counts.enumerate() {
            let value = ScalarValue::try_from_array(values, row)?;
            if !value.is_null() {
                *self.counts.entry(value).or_insert_with_key(|value| {
                    self.bytes += heap_bytes(value);
                    0
                }) += count;
            }
        }
        Ok(())
    }
}

impl Accumulator for Tally {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&values[0], std::iter::repeat_n(1, values[0].len()))
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for row in 0..values[0].len() {
            let value = ScalarValue::try_from_array(&values[0], row)?;
            let Some(count) = self.counts.get_mut(&value) else { continue };
            *count -= 1;
            if *count == 0 {
                self.counts.remove(&value);
                self.bytes = self.bytes.saturating_sub(heap_bytes(&value));
            }
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for state in states[0].as_list::<i32>().iter().zip(states[1].as_list::<i32>().iter()) {
            if let (Some(values), Some(counts)) = state {
                self.add(&values, counts.as_primitive::<UInt64Type>().values().iter().copied())?;
            }
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let values = match self.counts.is_empty() {
            true => new_empty_array(&self.value_type),
            false => ScalarValue::iter_to_array(self.counts.keys().cloned())?,
        };
        let counts = Arc::new(UInt64Array::from_iter_values(self.counts.values().copied()));
        Ok([values, counts].map(|items| SingleRowListArrayBuilder::new(items).build_list_scalar()).into())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        // Ties go to the least value, since which came first depends on how the input was cut.
        let most = self
            .counts
            .iter()
            .reduce(|best, next| if (next.1, best.0) > (best.1, next.0) { next } else { best });
        most.map_or_else(|| ScalarValue::try_new_null(&self.value_type), |(value, _)| Ok(value.clone()))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.bytes + self.counts.capacity() * size_of::<(ScalarValue, u64)>()
    }
}
