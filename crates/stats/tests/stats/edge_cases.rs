//! The rules for NaN, infinities and too little input.

use chunkmill_stats::*;

#[test]
fn too_little_input_gives_none() {
    let all = (Mean::new(), Variance::new(), Skewness::new(), Kurtosis::new());
    let items = [1.0, 2.0, 4.0, 8.0];
    for length in 0..=4 {
        let (mean, variance, skewness, kurtosis) = all.fit(&items[..length]).value();
        assert_eq!([mean, variance, skewness, kurtosis].iter().flatten().count(), length);
    }
    assert_eq!((Sum::new().value(), Extrema::<f64>::new().value()), (0.0, None));
    assert_eq!(Quantiles::new().value().median(), None);
    assert_eq!(Quantiles::new().fit(&items).value().quantile(1.5), None);
    assert_eq!(Distinct::<str>::new().value(), 0);
}

#[test]
fn constant_input_has_no_shape() {
    let shape = (Variance::new(), Skewness::new(), Kurtosis::new());
    assert_eq!(shape.fit(&[0.1; 9]).value(), (Some(0.0), None, None));
    let pairs = (Correlation::new(), LinearRegression::new());
    assert_eq!(pairs.fit(&[(0.1, 1.0), (0.1, 2.0)]).value(), (None, None));
}

#[test]
fn nan_spoils_arithmetic_and_is_left_out_of_ranks() {
    for items in [[f64::NAN, 1.0, 3.0], [1.0, 3.0, f64::NAN]] {
        let (mean, variance, skewness) = (Mean::new(), Variance::new(), Skewness::new()).fit(&items).value();
        assert!([mean, variance, skewness].iter().all(|value| value.unwrap().is_nan()));
        assert!(Covariance::new().of(|&x| (x, 1.0)).fit(&items).value().unwrap().is_nan());

        let ranks = (Extrema::new(), Quantiles::new(), Histogram::new([0.0]).unwrap()).fit(&items);
        assert_eq!((ranks.0.count(), ranks.1.count(), ranks.2.count()), (2, 2, 2));
        assert_eq!((ranks.0.value(), ranks.1.value().median()), (Some((1.0, 3.0)), Some(2.0)));
    }
}

#[test]
fn infinities_are_items_and_survive_json() {
    let state = (Sum::new(), Variance::new(), Quantiles::new()).fit(&[1.0, f64::INFINITY, 2.0]);
    let state: (Sum, Variance, Quantiles) =
        serde_json::from_str(&serde_json::to_string(&state).unwrap()).unwrap();
    let (sum, variance, seen) = state.value();
    assert_eq!((sum, seen.median(), seen.quantile(1.0)), (f64::INFINITY, Some(2.0), Some(f64::INFINITY)));
    assert!(variance.unwrap().is_nan());
}

#[test]
fn the_smallest_sizes_work() {
    let items = [-1e300, -1.0, 0.0, 1e-300, 5.0];
    assert_eq!(Quantiles::with_buckets(0).fit(&items).value().quantile(0.0), Some(-1e300));
    assert!(Reservoir::new(0).fit(&items).value().is_empty());
    assert_eq!(HeavyHitters::new(0).fit(&[1, 1]).error(), 2);
}

#[test]
fn bad_edges_are_refused() {
    for edges in [&[][..], &[1.0, 1.0], &[2.0, 1.0], &[0.0, f64::NAN]] {
        assert_eq!(Histogram::new(edges.iter().copied()).err(), Some(Error::Edges));
    }
    assert!(Histogram::uniform(0.0..1.0, 0).is_err());
}
