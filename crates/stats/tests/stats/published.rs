//! Values that others have certified or printed.

use chunkmill_stats::*;

use crate::assert_close;

/// NIST's NumAcc3 and NumAcc4: `base + 0.2`, then 500 each of `base + 0.1` and `base + 0.3`.
#[test]
fn nist_numerical_accuracy_sets() {
    for (mean, low, high) in [(1000000.2, 1000000.1, 1000000.3), (10000000.2, 10000000.1, 10000000.3)] {
        let items: Vec<f64> = [mean].into_iter().chain([low, high].into_iter().cycle().take(1000)).collect();
        assert_close(Mean::new().fit(&items).value(), mean, 1e-15);
        // The decimal inputs themselves are only this close as floats.
        assert_close(Variance::new().fit(&items).stddev(), 0.1, 1e-8);
    }
}

/// The first of Anscombe's four sets, to the digits that are usually quoted.
#[test]
fn anscombe() {
    let x = [10.0, 8.0, 13.0, 9.0, 11.0, 14.0, 6.0, 4.0, 12.0, 7.0, 5.0];
    let y = [8.04, 6.95, 7.58, 8.81, 8.33, 9.96, 7.24, 4.26, 10.84, 4.82, 5.68];
    let pairs: Vec<_> = x.into_iter().zip(y).collect();
    let (covariance, correlation, line) =
        (Covariance::new(), Correlation::new(), LinearRegression::new()).fit(&pairs).value();
    assert_close(Variance::new().fit(&x).value(), 11.0, 1e-15);
    assert_close(covariance, 5.501, 1e-12);
    assert_close(correlation, 0.8164205, 1e-7);
    assert_close(line.map(|line| line.slope), 0.5000909, 1e-7);
    assert_close(line.map(|line| line.intercept), 3.0000909, 1e-7);
    assert_close(line.map(|line| line.r_squared), 0.6665425, 1e-7);
}

/// The worked example of the spreadsheet functions SKEW, SKEW.P and KURT.
#[test]
fn spreadsheet_skewness_and_kurtosis() {
    let items = [3.0, 4.0, 5.0, 2.0, 3.0, 4.0, 5.0, 6.0, 4.0, 7.0];
    assert_close(Skewness::new().fit(&items).value(), 0.359543071, 1e-8);
    assert_close(Skewness::new().fit(&items).population(), 0.303193339, 1e-8);
    assert_close(Kurtosis::new().fit(&items).value(), -0.151799637, 1e-8);
}

/// A fair die has variance 35/12 and excess kurtosis -222/175.
#[test]
fn fair_die() {
    let faces = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
    assert_close(Variance::new().fit(&faces).population(), 35.0 / 12.0, 1e-15);
    assert_close(Kurtosis::new().fit(&faces).population(), -222.0 / 175.0, 1e-14);
    assert_close(Quantiles::new().fit(&faces).value().quantile(0.25), 2.25, 0.0);
}

#[test]
fn a_million_tenths_sum_without_drift() {
    assert_eq!(Sum::new().fit(&vec![0.1; 1_000_000]).value(), 100_000.0);
}
