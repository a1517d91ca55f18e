//! Aggregates from numbers to a number.

use std::fmt::Debug;

use chunkmill_stats::{Kurtosis, Mean, Quantiles, Skewness, Statistic, Sum};
use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::Accumulator;
use datafusion::logical_expr::function::AccumulatorArgs;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::aggregate::{Definition, Summary, setting};

pub(super) const DEFINITIONS: &[Definition] = &[
    of_one_number(&["skewness"], |_| simple(Skewness::new(), Skewness::value)),
    of_one_number(&["kurtosis"], |_| simple(Kurtosis::new(), Kurtosis::value)),
    of_one_number(&["kurtosis_pop"], |_| simple(Kurtosis::new(), Kurtosis::population)),
    of_one_number(&["favg"], |_| simple(Mean::new(), Mean::value)),
    of_one_number(&["fsum", "kahan_sum", "sumkahan"], |_| {
        simple(Sum::new(), |sum| (sum.count() > 0).then(|| sum.value()))
    }),
    Definition {
        usage: "number, share from 0 to 1",
        coerce: doubles::<2>,
        ..of_one_number(&["approx_quantile"], quantile)
    },
];

const fn of_one_number(
    names: &'static [&'static str],
    start: fn(&AccumulatorArgs) -> Result<Box<dyn Accumulator>>,
) -> Definition {
    Definition { names, usage: "number", coerce: doubles::<1>, returns: |_| DataType::Float64, start }
}

pub(super) fn is_number(data_type: &DataType) -> bool {
    data_type.is_numeric() || data_type.is_null()
}

fn doubles<const COUNT: usize>(given: &[DataType]) -> Option<Vec<DataType>> {
    (given.len() == COUNT && given.iter().all(is_number)).then(|| vec![DataType::Float64; COUNT])
}

fn simple<S>(statistic: S, finish: fn(&S) -> Option<f64>) -> Result<Box<dyn Accumulator>>
where
    S: Statistic<Item = f64> + Serialize + DeserializeOwned + Debug + Sync + 'static,
{
    Numbers { statistic, finish: Box::new(move |it| Ok(finish(it).into())), heap_bytes: |_| 0 }.boxed()
}

fn quantile(arguments: &AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
    let &ScalarValue::Float64(Some(share @ 0.0..=1.0)) = setting(arguments)? else {
        return plan_err!("the second argument of approx_quantile must be from 0 to 1");
    };
    let finish = Box::new(move |it: &Quantiles| Ok(it.value().quantile(share).into()));
    Numbers { statistic: Quantiles::new(), finish, heap_bytes: Quantiles::heap_bytes }.boxed()
}

/// Shows `statistic` the values of a `Float64` array that are not null.
pub(super) fn observe(statistic: &mut impl Statistic<Item = f64>, numbers: &dyn Array) {
    let numbers = numbers.as_primitive::<Float64Type>();
    match numbers.nulls() {
        None => statistic.update_all(numbers.values()),
        Some(_) => statistic.update_all(&numbers.iter().flatten().collect::<Vec<_>>()),
    }
}

type Finish<S> = Box<dyn Fn(&S) -> Result<ScalarValue> + Send + Sync>;

struct Numbers<S> {
    statistic: S,
    finish: Finish<S>,
    heap_bytes: fn(&S) -> usize,
}

impl<S: Debug> Debug for Numbers<S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.statistic.fmt(f)
    }
}

impl<S> Summary for Numbers<S>
where
    S: Statistic<Item = f64> + Serialize + DeserializeOwned + Debug + Sync + 'static,
{
    type State = S;

    fn update(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        observe(&mut self.statistic, &arguments[0]);
        Ok(())
    }

    fn state(&self) -> &S {
        &self.statistic
    }

    fn merge(&mut self, later: S) {
        self.statistic.merge(later);
    }

    fn evaluate(&self) -> Result<ScalarValue> {
        (self.finish)(&self.statistic)
    }

    fn heap_bytes(&self) -> usize {
        (self.heap_bytes)(&self.statistic)
    }
}
