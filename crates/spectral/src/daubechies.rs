//! The filters of Daubechies' wavelets, by spectral factorisation.

use std::f64::consts::SQRT_2;

use crate::Complex;

/// The scaling filter with `moments` vanishing moments and least phase: PyWavelets' `rec_lo`.
pub(crate) fn scaling_filter(moments: usize) -> Vec<f64> {
    // The squared gain is cos(ω/2) to the power 2 * moments, times this polynomial in y = sin²(ω/2).
    let mut binomials = vec![1.0];
    for power in 1..moments {
        binomials.push(binomials[power - 1] * (moments - 1 + power) as f64 / power as f64);
    }
    let inner_zero = |y: Complex| {
        let centre = 1.0 - 2.0 * y;
        let zero = centre + (centre * centre - 1.0).sqrt();
        if zero.norm() < 1.0 { zero } else { zero.inv() }
    };
    let mut filter = vec![Complex::from(1.0)];
    for zero in roots(&binomials).into_iter().map(inner_zero).chain(vec![Complex::from(-1.0); moments]) {
        filter.push(Complex::default());
        for tap in (1..filter.len()).rev() {
            filter[tap] = filter[tap] - zero * filter[tap - 1];
        }
    }
    let sum: f64 = filter.iter().map(|tap| tap.re).sum();
    filter.iter().map(|tap| tap.re * SQRT_2 / sum).collect()
}

/// The roots of a polynomial, lowest power first, by the method of Durand and Kerner.
fn roots(polynomial: &[f64]) -> Vec<Complex> {
    const ROUNDS: usize = 200;
    let degree = polynomial.len() - 1;
    let mut roots: Vec<_> =
        (0..degree).map(|index| Complex::from_polar(0.3, 0.4 + 6.0 * index as f64 / degree as f64)).collect();
    for index in (0..degree).cycle().take(ROUNDS * degree) {
        let root = roots[index];
        let value = polynomial.iter().rev().fold(Complex::default(), |value, term| value * root + term);
        let others = (0..degree).filter(|&other| other != index).map(|other| root - roots[other]);
        roots[index] = root - value / (others.product::<Complex>() * polynomial[degree]);
    }
    roots
}
