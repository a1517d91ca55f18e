//! Aggregates of several numbers of each row: weights, decay, matrices and fits.
//!
//! A row's numbers come as one list, so that any number of columns is one operand. A row with a null counts for nothing.

use std::fmt::{self, Debug};
use std::sync::Arc;

use chunkmill_stats::{
    AutoHistogram, CovarianceMatrix, Decaying, LeastSquares, Statistic, WeightedMoments, WeightedQuantiles,
};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, ListArray, StructArray};
use datafusion::arrow::datatypes::{DataType, Field, Fields, Float64Type};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::aggregates::method::{Method, Started, parse, write};
use crate::aggregates::primitive::{Definition, Setup, array_of};
use crate::aggregates::quantiles::Shares;
use crate::error::error;
use crate::types::list_of;

const FLOAT: DataType = DataType::Float64;

pub(super) static DEFINITIONS: &[Definition] = &[
    float("weighted_var_samp", |setup| number(setup, WeightedMoments::new(), WeightedMoments::variance)),
    float("weighted_var_pop", |setup| {
        number(setup, WeightedMoments::new(), WeightedMoments::population_variance)
    }),
    float("decaying_avg", |setup| number(setup, decaying(setup)?, Decaying::value)),
    float("decaying_var", |setup| number(setup, decaying(setup)?, Decaying::variance)),
    Definition::new("weighted_quantile", |setup| {
        quantiles(setup, WeightedQuantiles::with_buckets(usize::MAX))
    })
    .holding_values()
    .returning(like_the_shares),
    Definition::new("approx_weighted_quantile", |setup| quantiles(setup, WeightedQuantiles::new()))
        .holding_values()
        .returning(like_the_shares),
    Definition::new("covar_matrix", |setup| matrix(setup, CovarianceMatrix::value)).returning(matrix_type),
    Definition::new("corr_matrix", |setup| matrix(setup, CovarianceMatrix::correlations))
        .returning(matrix_type),
    Definition::new("regression", regression).returning(|_| DataType::Struct(fit_fields())),
    Definition::new("auto_histogram", histogram).returning(|_| list_of(DataType::Struct(bin_fields()))),
];

const fn float(name: &'static str, start: fn(&Setup) -> Result<Started>) -> Definition {
    Definition::new(name, start).returning(|_| FLOAT)
}

fn like_the_shares(given: &[DataType]) -> DataType {
    given[1].clone()
}

fn matrix_type(_: &[DataType]) -> DataType {
    list_of(list_of(FLOAT))
}

fn fields<const N: usize>(named: [(&str, DataType); N]) -> Fields {
    named.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

fn fit_fields() -> Fields {
    fields([
        ("intercept", FLOAT),
        ("coefficients", list_of(FLOAT)),
        ("intercept_error", FLOAT),
        ("errors", list_of(FLOAT)),
        ("r2", FLOAT),
        ("count", DataType::Int64),
    ])
}

fn bin_fields() -> Fields {
    fields([("low", FLOAT), ("high", FLOAT), ("count", DataType::Int64)])
}

/// The state that the call's constant sets up.
pub(super) fn set_up<S>(setup: &Setup, make: fn(f64) -> Result<S, chunkmill_stats::Error>) -> Result<S> {
    let constant = setup.constant()?.cast_to(&FLOAT)?.to_array()?;
    make(constant.as_primitive::<Float64Type>().value(0)).map_err(|cause| error!(Value, "{cause}").into())
}

fn decaying(setup: &Setup) -> Result<Decaying> {
    set_up(setup, Decaying::new)
}

fn list(items: ArrayRef) -> ScalarValue {
    SingleRowListArrayBuilder::new(items).build_list_scalar()
}

fn floats(values: &[f64]) -> ScalarValue {
    list(Arc::new(Float64Array::from(values.to_vec())))
}

fn number<S: OfRows>(setup: &Setup, empty: S, finish: fn(&S) -> Option<f64>) -> Result<Started> {
    start(setup, empty, move |state| Ok(finish(state).map(ScalarValue::from)))
}

fn quantiles(setup: &Setup, empty: WeightedQuantiles) -> Result<Started> {
    let shares = Shares::of(setup)?;
    start(setup, empty, move |state| {
        let seen = state.value();
        let points: Float64Array = shares.all.iter().map(|&share| seen.quantile(share)).collect();
        ScalarValue::try_from_array(&shares.results(Arc::new(points))?, 0).map(Some)
    })
}

fn matrix(setup: &Setup, finish: fn(&CovarianceMatrix) -> Option<Vec<Vec<f64>>>) -> Result<Started> {
    start(setup, CovarianceMatrix::new(), move |state| {
        Ok(finish(state).map(|rows| {
            let rows = rows.into_iter().map(|row| Some(row.into_iter().map(Some)));
            list(Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(rows)))
        }))
    })
}

fn regression(setup: &Setup) -> Result<Started> {
    start(setup, set_up(setup, LeastSquares::ridge)?, |state| {
        let Some(fit) = state.value() else { return Ok(None) };
        let errors = fit.standard_errors.as_deref().and_then(<[f64]>::split_first);
        let values = [
            fit.intercept.into(),
            floats(&fit.coefficients),
            errors.map(|errors| *errors.0).into(),
            errors
                .map_or_else(|| ScalarValue::try_new_null(&list_of(FLOAT)), |errors| Ok(floats(errors.1)))?,
            fit.r_squared.into(),
            (state.count() as i64).into(),
        ];
        let columns = values.iter().map(ScalarValue::to_array).collect::<Result<_>>()?;
        Ok(Some(ScalarValue::Struct(Arc::new(StructArray::try_new(fit_fields(), columns, None)?))))
    })
}

fn histogram(setup: &Setup) -> Result<Started> {
    start(setup, set_up(setup, |bins| AutoHistogram::new(bins as usize))?, |state| {
        let seen = state.value();
        let infinite = |at: f64, count: u64| (count > 0).then_some((at, at, count));
        let finite =
            seen.edges.windows(2).zip(&seen.counts).map(|(edges, &count)| (edges[0], edges[1], count));
        let bins = infinite(f64::NEG_INFINITY, seen.below).into_iter().chain(finite);
        let bins: Vec<_> = bins.chain(infinite(f64::INFINITY, seen.above)).collect();
        let columns: Vec<ArrayRef> = vec![
            Arc::new(Float64Array::from_iter_values(bins.iter().map(|bin| bin.0))),
            Arc::new(Float64Array::from_iter_values(bins.iter().map(|bin| bin.1))),
            Arc::new(Int64Array::from_iter_values(bins.iter().map(|bin| bin.2 as i64))),
        ];
        Ok(Some(list(Arc::new(StructArray::try_new(bin_fields(), columns, None)?))))
    })
}

/// A statistic that takes a row's numbers.
trait OfRows: Statistic + Clone + Debug + Sync + Serialize + DeserializeOwned + 'static {
    fn observe(&mut self, row: &[f64]);
    fn bytes(&self) -> usize;
}

macro_rules! of_rows {
    ($statistic:ty, $item:expr, $bytes:expr) => {
        impl OfRows for $statistic {
            #[inline]
            fn observe(&mut self, row: &[f64]) {
                self.update(&$item(row));
            }

            fn bytes(&self) -> usize {
                $bytes(self)
            }
        }
    };
}

fn pair(row: &[f64]) -> (f64, f64) {
    (row[0], row[1])
}

of_rows!(WeightedMoments, pair, |_| 0);
of_rows!(Decaying, pair, |_| 0);
of_rows!(WeightedQuantiles, pair, Self::heap_bytes);
of_rows!(CovarianceMatrix, std::convert::identity, Self::heap_bytes);
of_rows!(LeastSquares, std::convert::identity, Self::heap_bytes);
of_rows!(AutoHistogram, |row: &[f64]| row[0], Self::heap_bytes);

/// `None` stands for null.
type Finish<S> = Box<dyn Fn(&S) -> Result<Option<ScalarValue>> + Send + Sync>;

struct Rows<S> {
    empty: S,
    finish: Finish<S>,
    returns: DataType,
}

fn start<S: OfRows>(
    setup: &Setup,
    empty: S,
    finish: impl Fn(&S) -> Result<Option<ScalarValue>> + Send + Sync + 'static,
) -> Result<Started> {
    Rows { empty, finish: Box::new(finish), returns: setup.returns.clone() }.start()
}

impl<S: Debug> Debug for Rows<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.empty.fmt(f)
    }
}

impl<S: OfRows> Method for Rows<S> {
    type State = Option<S>;
    type Batch = (ListArray, Float64Array);

    fn read(&self, operands: &[ArrayRef]) -> Result<Self::Batch> {
        let rows = operands[0].as_list::<i32>();
        Ok((rows.clone(), rows.values().as_primitive().clone()))
    }

    fn add(&self, state: &mut Option<S>, (rows, numbers): &Self::Batch, row: usize) {
        let places = rows.value_offsets()[row] as usize..rows.value_offsets()[row + 1] as usize;
        if numbers.null_count() == 0 || places.clone().all(|place| numbers.is_valid(place)) {
            state.get_or_insert_with(|| self.empty.clone()).observe(&numbers.values()[places]);
        }
    }

    fn save(&self, state: &Option<S>, bytes: &mut Vec<u8>) -> Result<()> {
        write(state, bytes)
    }

    fn merge(&self, state: &mut Option<S>, later: &[u8]) -> Result<()> {
        if let Some(later) = parse::<Option<S>>(later)? {
            state.get_or_insert_with(|| self.empty.clone()).merge(later);
        }
        Ok(())
    }

    fn finish(&self, states: &mut [Option<S>]) -> Result<ArrayRef> {
        let values = states.iter().map(|state| {
            let value = state.as_ref().map(&self.finish).transpose()?.flatten();
            value.map_or_else(|| ScalarValue::try_new_null(&self.returns), Ok)
        });
        array_of(values.collect::<Result<_>>()?, &self.returns)
    }

    fn heap_bytes(state: &Option<S>) -> usize {
        state.as_ref().map_or(0, S::bytes)
    }
}
