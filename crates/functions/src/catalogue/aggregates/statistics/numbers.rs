//! Aggregates from numbers to a number.

use std::fmt::Debug;
use std::sync::Arc;

use chunkmill_stats::{Kurtosis, Mean, Quantiles, Skewness, Statistic, Sum};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use datafusion::arrow::datatypes::Float64Type;
use datafusion::common::{Result, ScalarValue};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Summary;
use crate::aggregates::method::Started;
use crate::aggregates::primitive::{Definition, Setup};
use crate::aggregates::quantiles::{Shares, one_for_each_share};

pub(super) static DEFINITIONS: &[Definition] = &[
    Definition::new("skewness", |_| simple(Skewness::new(), Skewness::value)),
    Definition::new("kurtosis", |_| simple(Kurtosis::new(), Kurtosis::value)),
    Definition::new("kurtosis_pop", |_| simple(Kurtosis::new(), Kurtosis::population)),
    Definition::new("favg", |_| simple(Mean::new(), Mean::value)),
    Definition::new("fsum", |_| simple(Sum::new(), |sum| (sum.count() > 0).then(|| sum.value()))),
    Definition::new("approx_quantile", quantile).holding_values().returning(one_for_each_share),
    Definition::new("approx_mad", mad).holding_values(),
];

fn simple<S>(statistic: S, finish: fn(&S) -> Option<f64>) -> Result<Started>
where
    S: Statistic<Item = f64> + Serialize + DeserializeOwned + Debug + Sync + 'static,
{
    Numbers { statistic, finish: Box::new(move |it| Ok(finish(it).into())), heap_bytes: |_| 0 }.start()
}

fn quantile(setup: &Setup) -> Result<Started> {
    let shares = Shares::of(setup)?;
    let finish = Box::new(move |statistic: &Quantiles| {
        let seen = statistic.value();
        let points: Float64Array = shares.all.iter().map(|&share| seen.quantile(share)).collect();
        ScalarValue::try_from_array(&shares.results(Arc::new(points))?, 0)
    });
    Numbers { statistic: Quantiles::new(), finish, heap_bytes: Quantiles::heap_bytes }.start()
}

fn mad(_: &Setup) -> Result<Started> {
    let finish = Box::new(|statistic: &Quantiles| Ok(statistic.value().mad().into()));
    Numbers { statistic: Quantiles::new(), finish, heap_bytes: Quantiles::heap_bytes }.start()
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
