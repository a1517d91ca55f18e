//! `arg_max` and `arg_min`: the value on the row where another column is greatest or least.
//!
//! Each row is encoded as bytes that sort by that column and then by the value, and the least bytes win. So one
//! accumulator serves every type, and ties go to the least value however the input is cut.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, LargeBinaryArray, new_null_array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::{Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature};

use super::exact_totals::counted_rows;
use super::scalar::{Kernel, OWN_TYPING, Scalar, value_type, wrong_arguments};

/// Bytes that sort as `ORDER BY value` would, given whether it is descending and whether nulls come first.
pub(crate) static SORT_KEY: Scalar = Scalar::new(
    "sort_key",
    "a value and two booleans",
    |given| {
        matches!(given, [_, DataType::Boolean, DataType::Boolean]).then(|| (given.to_vec(), DataType::Binary))
    },
    Kernel::Configured(|values, settings| {
        let [descending, nulls_first] = [0, 1].map(|setting| settings[setting] == true.into());
        let field =
            SortField::new_with_options(values.data_type().clone(), SortOptions { descending, nulls_first });
        let rows = RowConverter::new(vec![field])?.convert_columns(std::slice::from_ref(values))?;
        Ok(Arc::new(rows.try_into_binary()?))
    }),
);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum ArgExtreme {
    Max,
    Min,
}

impl ArgExtreme {
    fn winners(self, call: &AccumulatorArgs) -> Result<Winners> {
        let [value, key] = call.expr_fields else {
            return not_impl_err!("{} needs two arguments", self.name());
        };
        let (value, key) = (value.data_type(), key.data_type());
        let order = SortOptions { descending: self == Self::Max, nulls_first: false };
        let fields = vec![SortField::new_with_options(key.clone(), order), SortField::new(value.clone())];
        let converter = RowConverter::new(fields)?;
        let nulls = converter.convert_columns(&[new_null_array(key, 1), new_null_array(value, 1)])?;
        Ok(Winners { converter, nulls, best: Vec::new(), bytes: 0 })
    }
}

impl AggregateUDFImpl for ArgExtreme {
    fn name(&self) -> &str {
        match self {
            Self::Max => "arg_max",
            Self::Min => "arg_min",
        }
    }

    fn signature(&self) -> &Signature {
        &OWN_TYPING
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        Ok(given.iter().map(|given| value_type(given).clone()).collect())
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        match given {
            [value, _] => Ok(value_type(value).clone()),
            _ => Err(wrong_arguments(self.name(), "a value and what to order by", given)),
        }
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(format_state_name(call.name, "row"), DataType::LargeBinary, true))])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let mut winners = self.winners(&call)?;
        winners.best.push(Box::default());
        Ok(Box::new(OneWinner(winners)))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.winners(&call)?))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

/// The best row of each group.
#[derive(Debug)]
struct Winners {
    converter: RowConverter,
    /// One row of nulls, the result of a group without a winner.
    nulls: Rows,
    /// Empty until a group has had a row.
    best: Vec<Box<[u8]>>,
    bytes: usize,
}

impl Winners {
    fn take(&mut self, emit: EmitTo) -> Vec<Box<[u8]>> {
        let taken = emit.take_needed(&mut self.best);
        self.bytes -= taken.iter().map(|row| row.len()).sum::<usize>();
        taken
    }

    fn values(&self, best: &[Box<[u8]>]) -> Result<ArrayRef> {
        let parser = self.converter.parser();
        let rows = best.iter().map(|row| if row.is_empty() { self.nulls.row(0) } else { parser.parse(row) });
        Ok(self.converter.convert_rows(rows)?.swap_remove(1))
    }
}

fn state_of(best: &[Box<[u8]>]) -> ArrayRef {
    Arc::new(best.iter().map(|row| (!row.is_empty()).then_some(row)).collect::<LargeBinaryArray>())
}

impl GroupsAccumulator for Winners {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        all: usize,
    ) -> Result<()> {
        let candidates = self.convert_to_state(values, filter)?;
        GroupsAccumulator::merge_batch(self, &candidates, groups, all)
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (value, key) = (&values[0], &values[1]);
        let complete = NullBuffer::union(counted_rows(value, filter).as_ref(), key.logical_nulls().as_ref());
        let rows = self.converter.convert_columns(&[Arc::clone(key), Arc::clone(value)])?;
        let (offsets, bytes, _) = LargeBinaryArray::from_iter_values(&rows).into_parts();
        Ok(vec![Arc::new(LargeBinaryArray::try_new(offsets, bytes, complete)?)])
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], all: usize) -> Result<()> {
        self.best.resize_with(all, Box::default);
        for (&group, candidate) in groups.iter().zip(states[0].as_binary::<i64>()) {
            let best = &mut self.best[group];
            if let Some(candidate) = candidate.filter(|&candidate| best.is_empty() || candidate < &**best) {
                self.bytes = self.bytes + candidate.len() - best.len();
                *best = candidate.into();
            }
        }
        Ok(())
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![state_of(&self.take(emit))])
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let best = self.take(emit);
        self.values(&best)
    }

    fn size(&self) -> usize {
        self.bytes + self.best.capacity() * size_of::<Box<[u8]>>()
    }
}

/// The best row of a whole input, or of a growing window.
#[derive(Debug)]
struct OneWinner(Winners);

impl Accumulator for OneWinner {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.merge_batch(&self.0.convert_to_state(values, None)?)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.0.merge_batch(states, &vec![0; states[0].len()], 1)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::try_from_array(&state_of(&self.0.best), 0)?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.0.values(&self.0.best)?, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.0.size()
    }
}
