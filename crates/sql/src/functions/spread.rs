//! DataFusion's variances and standard deviations, with our accumulator for moving windows.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;
use datafusion::functions_aggregate::stddev::{stddev_pop_udaf, stddev_udaf};
use datafusion::functions_aggregate::variance::{var_pop_udaf, var_samp_udaf};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature};

use super::float_window::{FloatWindow, Measure};

pub(super) fn functions() -> [AggregateUDF; 4] {
    [
        (var_samp_udaf(), Measure::Variance { sample: true }),
        (var_pop_udaf(), Measure::Variance { sample: false }),
        (stddev_udaf(), Measure::Deviation { sample: true }),
        (stddev_pop_udaf(), Measure::Deviation { sample: false }),
    ]
    .map(|(built_in, measure)| Spread { built_in, measure }.into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Spread {
    built_in: Arc<AggregateUDF>,
    measure: Measure,
}

impl AggregateUDFImpl for Spread {
    fn name(&self) -> &str {
        self.built_in.name()
    }

    fn aliases(&self) -> &[String] {
        self.built_in.aliases()
    }

    fn signature(&self) -> &Signature {
        self.built_in.signature()
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        self.built_in.return_type(given)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.built_in.state_fields(call)
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.built_in.accumulator(call)
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        self.built_in.groups_accumulator_supported(call)
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        self.built_in.create_groups_accumulator(call)
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if call.is_distinct {
            return self.built_in.create_sliding_accumulator(call);
        }
        Ok(Box::new(FloatWindow::new(self.measure)))
    }
}
