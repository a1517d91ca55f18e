//! Against what `bench/record_statistics.py` had NumPy, SciPy, pandas and statsmodels calculate, however the input
//! is cut.

use std::borrow::Borrow;
use std::sync::LazyLock;

use chunkmill_stats::*;
use fastrand::Rng;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::close;

static RECORDED: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("recorded.json")).unwrap());

/// `y`, three columns that it depends on, a weight and a time. `a` lies around 1e9.
fn rows() -> Vec<Vec<f64>> {
    serde_json::from_value(RECORDED["rows"].clone()).unwrap()
}

fn merged<S, T>(empty: &S, items: &[T], rng: &mut Rng) -> S
where
    S: Statistic + Clone + Serialize + DeserializeOwned,
    T: Borrow<S::Item>,
{
    let mut state = empty.clone();
    while state.count() < items.len() as u64 {
        let rest = &items[state.count() as usize..];
        let piece = rest[..rng.usize(..=rest.len())].iter().map(Borrow::borrow);
        let saved = serde_json::to_string(&empty.clone().fit(piece)).unwrap();
        state.merge(serde_json::from_str(&saved).unwrap());
    }
    state
}

#[track_caller]
fn check<S, T>(name: &str, empty: S, item: fn(&[f64]) -> T, values: impl Fn(&S) -> Vec<f64>)
where
    S: Statistic + Clone + Serialize + DeserializeOwned,
    T: Borrow<S::Item>,
{
    let items: Vec<T> = rows().iter().map(|row| item(row)).collect();
    let expected: Vec<f64> = serde_json::from_value(RECORDED[name].clone()).unwrap();
    for seed in 0..20 {
        let actual = values(&merged(&empty, &items, &mut Rng::with_seed(seed)));
        let agree =
            actual.len() == expected.len() && actual.iter().zip(&expected).all(|(a, e)| close(*a, *e, 1e-10));
        assert!(agree, "{name}, seed {seed}: {actual:?} is not {expected:?}");
    }
}

fn all<const N: usize>(values: [Option<f64>; N]) -> Vec<f64> {
    values.map(Option::unwrap).into()
}

#[test]
fn weights_and_decay_agree() {
    check(
        "weighted_moments",
        WeightedMoments::new(),
        |row| (row[1], row[4]),
        |it| all([it.value(), it.variance(), it.reliability_variance(), it.population_variance()]),
    );
    check(
        "weighted_quantiles",
        WeightedQuantiles::new(),
        |row| (row[2], row[4]),
        |it| all([0.0, 0.1, 0.5, 0.77, 1.0].map(|share| it.value().quantile(share))),
    );
    check("exponential", Exponential::new(0.1).unwrap(), |row| row[1], |it| all([it.value(), it.variance()]));
    check(
        "decaying",
        Decaying::new(7.0).unwrap(),
        |row| (row[1], row[5]),
        |it| all([it.value(), it.variance()]),
    );
}

#[test]
fn matrices_and_fits_agree_far_from_zero() {
    let columns = |row: &[f64]| row[..4].to_vec();
    check("covariances", CovarianceMatrix::new(), columns, |it| it.value().unwrap().concat());
    check("correlations", CovarianceMatrix::new(), columns, |it| it.correlations().unwrap().concat());
    let figures = |it: &LeastSquares| {
        let fit = it.value().unwrap();
        [vec![fit.intercept], fit.coefficients, vec![fit.r_squared], fit.standard_errors.unwrap_or_default()]
            .concat()
    };
    check("regression", LeastSquares::new(), columns, figures);
    check("ridge", LeastSquares::ridge(25.0).unwrap(), columns, figures);
}

#[test]
fn the_geometric_mean_the_mad_and_automatic_bins_agree() {
    check("geometric_mean", GeometricMean::new(), |row| row[4], |it| all([it.value()]));
    check("mad", Quantiles::new(), |row| row[2], |it| all([it.value().mad()]));
    check(
        "histogram",
        AutoHistogram::new(12).unwrap(),
        |row| row[2],
        |it| {
            let bins = it.value();
            bins.edges.into_iter().chain(bins.counts.into_iter().map(|count| count as f64)).collect()
        },
    );
}

#[test]
fn the_mad_and_automatic_bins_hold_for_few_and_for_wild_items() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..300 {
        let wild = [0.0, -0.0, 1e-320, -1e-320, 1.0, 3.0, -2.5, 1e15, -1e300, 1e300];
        let items: Vec<f64> = (0..rng.usize(1..9)).map(|_| rng.choice(wild).unwrap()).collect();
        let seen = Quantiles::new().fit(&items).value();
        let distances: Vec<f64> = items.iter().map(|item| (item - seen.median().unwrap()).abs()).collect();
        assert!(close(
            seen.mad().unwrap(),
            Quantiles::new().fit(&distances).value().median().unwrap(),
            1e-12
        ));

        let empty = AutoHistogram::new(rng.usize(2..6)).unwrap();
        let bins = merged(&empty, &items, &mut rng).value();
        assert_eq!(bins, empty.fit(items.iter().rev()).value());
        assert_eq!(bins, Histogram::new(bins.edges.clone()).unwrap().fit(&items).value(), "{items:?}");
    }
}

#[test]
fn what_the_rows_do_not_determine_has_no_value() {
    let twins: Vec<[f64; 3]> = rows().iter().map(|row| [row[0], row[2], 3.0 * row[2] + 1.0]).collect();
    let fit =
        |empty: LeastSquares, count: usize| empty.fit(twins[..count].iter().map(|row| &row[..])).value();
    assert_eq!([0, 1, 50].map(|count| fit(LeastSquares::new(), count)), [None, None, None]);
    assert!(fit(LeastSquares::ridge(1.0).unwrap(), 50).is_some());

    let ragged = CovarianceMatrix::new().fit([&[1.0, 2.0][..], &[3.0], &[4.0, 4.0]]);
    assert!(ragged.value().unwrap().concat().iter().all(|value| value.is_nan()));
    assert_eq!(WeightedMoments::new().fit(&[(f64::NAN, 0.0)]).value(), None);
    for pairs in [[(1.0, 1.0), (2.0, -1.0)], [(2.0, f64::NAN), (1.0, 1.0)]] {
        assert!(WeightedMoments::new().fit(&pairs).value().unwrap().is_nan());
        assert!(WeightedQuantiles::new().fit(&pairs).value().median().unwrap().is_nan());
    }
}

#[test]
fn an_outlier_is_forgotten() {
    let items: Vec<f64> = [1e30].into_iter().chain([0.25; 2000]).collect();
    assert_eq!(Exponential::new(0.5).unwrap().fit(&items).value(), Some(0.25));
}
