//! The one law: any split, merged, equals one pass.

use std::fmt::Debug;

use chunkmill_stats::*;
use fastrand::Rng;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::close;

/// Cuts `items` into a random tree of pieces, some empty, and merges them through their saved form.
pub fn in_pieces<S>(empty: &S, items: &[S::Item], rng: &mut Rng) -> S
where
    S: Statistic<Item: Sized> + Clone + Serialize + DeserializeOwned,
{
    let mut state = empty.clone();
    if rng.u8(..5) < 3 {
        state.update_all(items);
    } else {
        let (earlier, later) = items.split_at(rng.usize(..=items.len()));
        state = in_pieces(empty, earlier, rng);
        state.merge(in_pieces(empty, later, rng));
    }
    serde_json::from_str(&serde_json::to_string(&state).unwrap()).unwrap()
}

#[track_caller]
fn check<S>(empty: S, item: impl Fn(&mut Rng) -> S::Item, same: impl Fn(&S::Value, &S::Value) -> bool)
where
    S: Statistic<Item: Sized, Value: Debug> + Clone + Serialize + DeserializeOwned,
{
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let length = if seed < 30 { rng.usize(..8) } else { rng.usize(..3000) };
        let items: Vec<_> = (0..length).map(|_| item(&mut rng)).collect();
        let (whole, merged) = (empty.clone().fit(&items), in_pieces(&empty, &items, &mut rng));
        assert_eq!(whole.count(), merged.count(), "seed {seed}");
        let (whole, merged) = (whole.value(), merged.value());
        assert!(same(&whole, &merged), "seed {seed}: one pass {whole:?}, merged {merged:?}");
    }
}

fn skewed(rng: &mut Rng) -> f64 {
    1e9 - 50.0 * rng.f64().ln()
}

fn signed(rng: &mut Rng) -> f64 {
    (rng.f64() - 0.4) * 10f64.powi(rng.i32(-3..4))
}

fn pair(rng: &mut Rng) -> (f64, f64) {
    let x = skewed(rng);
    (x, 3.0 * x + 100.0 * rng.f64())
}

fn word(rng: &mut Rng) -> String {
    format!("w{}", rng.u32(..40) * rng.u32(..3))
}

fn near(a: &Option<f64>, b: &Option<f64>) -> bool {
    a.zip(*b).map_or(a == b, |(a, b)| close(a, b, 1e-9))
}

#[test]
fn any_split_merged_equals_one_pass() {
    check(Count::new(), word, PartialEq::eq);
    check(Sum::new(), signed, |a, b| close(*a, *b, 1e-15));
    check(Mean::new(), signed, near);
    check(Variance::new(), skewed, near);
    check(Skewness::new(), skewed, near);
    check(Kurtosis::new(), skewed, near);
    check(Extrema::new(), word, PartialEq::eq);
    check(Covariance::new(), pair, near);
    check(Correlation::new(), pair, near);
    check(LinearRegression::new(), pair, |a, b| near(&a.map(|it| it.slope), &b.map(|it| it.slope)));
    check(Histogram::uniform(-10.0..10.0, 7).unwrap(), signed, PartialEq::eq);
    check(CountMap::new(), word, PartialEq::eq);
    check(HeavyHitters::new(80), word, PartialEq::eq);
    check(Distinct::new(), |rng| rng.u64(..), PartialEq::eq);
    check(Quantiles::with_buckets(100), signed, PartialEq::eq);
    check(Reservoir::new(5), word, |a, b| a.len() == b.len());
    check((Extrema::new(), Count::new(), Mean::new()), signed, |a, b| {
        (a.0, a.1) == (b.0, b.1) && near(&a.2, &b.2)
    });
    check(SkipNulls::new(Variance::new()), |rng| rng.bool().then(|| signed(rng)), near);
}

#[test]
fn histograms_with_different_edges_merge_on_the_shared_ones() {
    let items = [-1.0, 0.5, 1.5, 2.5, 3.5, 9.0];
    let mut merged = Histogram::new([0.0, 1.0, 2.0, 4.0]).unwrap().fit(&items);
    merged.merge(Histogram::new([1.0, 3.0, 4.0, 5.0]).unwrap().fit(&items));
    assert_eq!(merged.value(), Histogram::new([1.0, 4.0]).unwrap().fit(&items).fit(&items).value());
}
