//! `sum`, `avg` and `count_if`: exact over integers and decimals, and DataFusion's own over other types.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef};
use datafusion::common::Result;
use datafusion::functions_aggregate::average::avg_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, ReversedUDAF, Signature,
};

use super::exact_totals::{DistinctTotal, GroupTotals, OneTotal, Shape, WHOLE_NUMBER};
use super::float_window::{FloatWindow, Measure};
use super::scalar::{OWN_TYPING, value_type, wrong_arguments};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Total {
    Sum,
    Average,
    CountIf,
}

impl Total {
    /// The type that the argument is added up in.
    fn input_type(self, given: &[DataType]) -> Option<DataType> {
        let [given] = given else { return None };
        Some(match value_type(given) {
            DataType::Boolean | DataType::Null => DataType::Boolean,
            _ if self == Self::CountIf => return None,
            DataType::UInt64 => WHOLE_NUMBER,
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
            Self::CountIf => "count_if",
        }
    }

    fn aliases(&self) -> &[String] {
        static MEAN: LazyLock<[String; 1]> = LazyLock::new(|| ["mean".to_owned()]);
        if *self == Self::Average { &*MEAN } else { &[] }
    }

    fn signature(&self) -> &Signature {
        &OWN_TYPING
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        Ok(self.input_type(given).map_or_else(|| given.to_vec(), |input| vec![input]))
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        let takes = if *self == Self::CountIf { "a condition" } else { "a number" };
        let input = self.input_type(given).ok_or_else(|| wrong_arguments(self.name(), takes, given))?;
        match self.shape(&input) {
            Some(shape) => Ok(shape.result_type()),
            None => self.built_in().return_type(&[input]),
        }
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let Some(shape) = self.shape(call.input_fields[0].data_type()) else {
            return self.built_in().state_fields(call);
        };
        let field =
            |part, data_type| Arc::new(Field::new(format_state_name(call.name, part), data_type, true));
        if call.is_distinct {
            return Ok(vec![field("values", DataType::new_list(shape.total_type(), true))]);
        }
        let count = shape.average.then(|| field("count", DataType::UInt64));
        Ok([field("sum", shape.total_type())].into_iter().chain(count).collect())
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match self.shape_of(&call) {
            Some(shape) if call.is_distinct => Ok(Box::new(DistinctTotal::new(shape))),
            Some(shape) => Ok(Box::new(OneTotal::new(shape))),
            None => self.built_in().accumulator(call),
        }
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match self.shape_of(&call) {
            Some(_) => self.accumulator(call),
            None if *call.return_type() == DataType::Float64 && !call.is_distinct => {
                Ok(Box::new(FloatWindow::new(if *self == Self::Average {
                    Measure::Mean
                } else {
                    Measure::Sum
                })))
            }
            None => self.built_in().create_sliding_accumulator(call),
        }
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        match self.shape_of(&call) {
            Some(_) => !call.is_distinct,
            None => self.built_in().groups_accumulator_supported(call),
        }
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        match self.shape_of(&call) {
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
