//! `mode` and `quantile_disc`, which pick one of the values. Memory grows with the number of different values in a group.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, UInt64Array, new_empty_array};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, UInt64Type};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Signature};
use datafusion::physical_expr::expressions::Literal;
use foldhash::HashMap;

use super::scalar::{OWN_TYPING, value_type, wrong_arguments};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Pick {
    Mode,
    Quantile,
}

impl AggregateUDFImpl for Pick {
    fn name(&self) -> &str {
        if *self == Self::Mode { "mode" } else { "quantile_disc" }
    }

    fn signature(&self) -> &Signature {
        &OWN_TYPING
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        Ok(given.iter().map(|given| value_type(given).clone()).collect())
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        match (self, given) {
            (Self::Mode, [value]) | (Self::Quantile, [value, _]) if !value_type(value).is_nested() => {
                Ok(value_type(value).clone())
            }
            (Self::Mode, _) => {
                Err(wrong_arguments(self.name(), "one value that is not a list or struct", given))
            }
            (Self::Quantile, _) => {
                Err(wrong_arguments(self.name(), "a value and a share such as 0.5", given))
            }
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
            return plan_err!("{}(DISTINCT ...) is not supported", self.name());
        }
        let share = call.exprs.get(1).map(|share| {
            match share.downcast_ref::<Literal>().map(|literal| literal.value().cast_to(&DataType::Float64)) {
                Some(Ok(ScalarValue::Float64(Some(share @ 0.0..=1.0)))) => Ok(share),
                _ => plan_err!("quantile_disc takes one constant share, from 0 to 1"),
            }
        });
        Ok(Box::new(Tally {
            share: share.transpose()?,
            value_type: call.return_type().clone(),
            counts: HashMap::default(),
            bytes: 0,
        }))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

#[derive(Debug)]
struct Tally {
    /// The quantile, or `None` for the mode.
    share: Option<f64>,
    value_type: DataType,
    counts: HashMap<ScalarValue, u64>,
    /// What the values hold on the heap.
    bytes: usize,
}

fn heap_bytes(value: &ScalarValue) -> usize {
    value.size() - size_of::<ScalarValue>()
}

impl Tally {
    /// Ties go to the least value, since which came first depends on how the input was cut.
    fn mode(&self) -> Option<&ScalarValue> {
        let most = self
            .counts
            .iter()
            .reduce(|best, next| if (next.1, best.0) > (best.1, next.0) { next } else { best });
        most.map(|(value, _)| value)
    }

    /// The least value that at least `share` of the values do not exceed.
    fn quantile(&self, share: f64) -> Option<&ScalarValue> {
        let mut sorted: Vec<_> = self.counts.iter().collect();
        sorted.sort_unstable_by(|a, b| a.0.partial_cmp(b.0).unwrap_or(Ordering::Equal));
        let (all, mut seen) = (self.counts.values().sum::<u64>() as f64, 0);
        let reached = sorted.into_iter().find(|(_, count)| {
            seen += **count;
            seen as f64 / all >= share
        });
        reached.map(|(value, _)| value)
    }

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
        let picked = self.share.map_or_else(|| self.mode(), |share| self.quantile(share));
        picked.map_or_else(|| ScalarValue::try_new_null(&self.value_type), |value| Ok(value.clone()))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.bytes + self.counts.capacity() * size_of::<(ScalarValue, u64)>()
    }
}
