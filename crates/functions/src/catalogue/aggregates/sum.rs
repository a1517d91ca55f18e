//! `sum` and `avg`: exact over integers and decimals, and DataFusion's own over other types.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DataType, Decimal128Type, Field, FieldRef, Int64Type,
};
use datafusion::common::Result;
use datafusion::functions_aggregate::average::avg_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, ReversedUDAF, Signature, Volatility,
};

use super::exact_totals::{GroupTotals, MovingTotal, OneTotal, Shape};
use super::folds::{moving_total, sliding_total};
use super::primitive::binary_state;
use super::sliding::{Motion, Running, Sliding};
use super::tally::distinct;
use crate::error::error;
use crate::types::{HUGEINT, sql_name};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Total {
    Sum,
    Average,
}

impl Total {
    /// The type that the argument is added up in.
    pub(super) fn input_type(self, given: &[DataType]) -> Option<DataType> {
        let [given] = given else { return None };
        Some(match given {
            DataType::Boolean | DataType::Null => DataType::Boolean,
            DataType::UInt64 => HUGEINT,
            integer if integer.is_integer() => DataType::Int64,
            float if float.is_floating() => DataType::Float64,
            DataType::Decimal32(_, scale) | DataType::Decimal64(_, scale) => {
                DataType::Decimal128(DECIMAL128_MAX_PRECISION, *scale)
            }
            same @ (DataType::Decimal128(..) | DataType::Decimal256(..) | DataType::Duration(_)) => {
                same.clone()
            }
            interval @ DataType::Interval(_) if self == Self::Sum => interval.clone(),
            _ => return None,
        })
    }

    /// `None` for the types that are left to DataFusion.
    fn shape(self, input: &DataType) -> Option<Shape> {
        let scale = match input {
            DataType::Boolean | DataType::Int64 => 0,
            DataType::Decimal128(_, scale) => *scale,
            _ => return None,
        };
        Some(Shape { scale, average: self == Self::Average })
    }

    /// The kernel for windows, if this type has one.
    pub(super) fn moving(self, input: &DataType, motion: Motion) -> Option<Box<dyn Sliding>> {
        match input {
            DataType::Float64 => Some(moving_total(self == Self::Average, motion)),
            DataType::Int64 => Some(MovingTotal::<Int64Type>::new(self.shape(input)?).moving(motion)),
            DataType::Decimal128(..) => {
                Some(MovingTotal::<Decimal128Type>::new(self.shape(input)?).moving(motion))
            }
            _ => None,
        }
    }

    fn shape_of(self, call: &AccumulatorArgs) -> Option<Shape> {
        self.shape(call.expr_fields[0].data_type())
    }

    fn built_in(self) -> Arc<AggregateUDF> {
        if self == Self::Average { avg_udaf() } else { sum_udaf() }
    }
}

impl AggregateUDFImpl for Total {
    fn name(&self) -> &str {
        match self {
            Self::Sum => "sum",
            Self::Average => "avg",
        }
    }

    fn signature(&self) -> &Signature {
        static OWN_TYPING: LazyLock<Signature> =
            LazyLock::new(|| Signature::user_defined(Volatility::Immutable));
        &OWN_TYPING
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        Ok(self.input_type(given).map_or_else(|| given.to_vec(), |input| vec![input]))
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        let Some(input) = self.input_type(given) else {
            let given: Vec<_> = given.iter().map(sql_name).collect();
            return Err(
                error!(Type, "{} takes a number, but was given ({})", self.name(), given.join(", ")).into()
            );
        };
        match self.shape(&input) {
            Some(shape) => Ok(shape.result_type()),
            None => self.built_in().return_type(&[input]),
        }
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        if call.is_distinct {
            return Ok(binary_state(&call));
        }
        let Some(shape) = self.shape(call.input_fields[0].data_type()) else {
            return self.built_in().state_fields(call);
        };
        let field =
            |part, data_type| Arc::new(Field::new(format_state_name(call.name, part), data_type, true));
        let count = shape.average.then(|| field("count", DataType::UInt64));
        Ok([field("sum", shape.total_type())].into_iter().chain(count).collect())
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match self.shape_of(&call) {
            _ if call.is_distinct => Ok(distinct(self.name(), &call, 1)?.alone()),
            Some(shape) => Ok(Box::new(OneTotal::new(shape))),
            None => self.built_in().accumulator(call),
        }
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match self.shape_of(&call) {
            None if *call.return_type() == DataType::Float64 && !call.is_distinct => {
                Ok(sliding_total(*self == Self::Average))
            }
            _ => self.accumulator(call),
        }
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        call.is_distinct
            || self.shape_of(&call).is_some()
            || self.built_in().groups_accumulator_supported(call)
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        match self.shape_of(&call) {
            _ if call.is_distinct => distinct(self.name(), &call, 1)?.grouped(),
            Some(shape) => Ok(Box::new(GroupTotals::new(shape))),
            None => self.built_in().create_groups_accumulator(call),
        }
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}
