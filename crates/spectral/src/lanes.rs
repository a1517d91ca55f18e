//! The memory layout that the SIMD kernels share.
//!
//! Every frequency is an independent problem, so vector lanes run along frequency and no kernel shuffles.

use fearless_simd::prelude::*;

use crate::Complex;

/// Frequencies in a block: one AVX-512 vector, or several narrower ones.
pub(crate) const LANES: usize = 8;

/// Channels in a group, the side of one tile of the matrix product.
pub(crate) const GROUP: usize = 4;

/// One complex value for each frequency of a block, on two cache lines.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(crate) struct Bins {
    pub re: [f64; LANES],
    pub im: [f64; LANES],
}

impl Bins {
    /// Splits up to [`LANES`] values, padding with zeros.
    #[inline(always)]
    pub fn split(values: &[Complex]) -> Self {
        let mut bins = Self::default();
        for ((re, im), value) in bins.re.iter_mut().zip(&mut bins.im).zip(values) {
            (*re, *im) = (value.re, value.im);
        }
        bins
    }

    pub fn values(&self) -> impl Iterator<Item = Complex> {
        self.re.iter().zip(&self.im).map(|(&re, &im)| Complex::new(re, im))
    }

    /// The real and imaginary vectors that start at `lane`.
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S, lane: usize) -> (S::f64s, S::f64s) {
        (load(simd, &self.re, lane), load(simd, &self.im, lane))
    }
}

#[inline(always)]
pub(crate) fn load<S: Simd>(simd: S, values: &[f64; LANES], lane: usize) -> S::f64s {
    S::f64s::from_slice(simd, &values[lane..lane + S::f64s::LEN])
}

#[inline(always)]
pub(crate) fn store<S: Simd>(vector: S::f64s, values: &mut [f64; LANES], lane: usize) {
    vector.store_slice(&mut values[lane..lane + S::f64s::LEN]);
}

/// Whether no value is NaN or infinite. It has no early exit, so that it is vectorised.
pub fn all_finite(values: &[f64]) -> bool {
    values.iter().fold(true, |all, value| all & value.is_finite())
}

/// Sums `term` of each value in independent lanes, which the compiler may not do by itself.
#[inline(always)]
pub(crate) fn sum_of(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    let (rows, rest) = values.as_chunks::<{ 2 * LANES }>();
    let mut sums = [0.0; 2 * LANES];
    for row in rows {
        for (sum, &value) in sums.iter_mut().zip(row) {
            *sum += term(value);
        }
    }
    sums.into_iter().chain(rest.iter().map(|&value| term(value))).sum()
}

/// Every instruction set that this processor can run, the portable baseline first.
#[cfg(test)]
pub(crate) fn levels() -> Vec<fearless_simd::Level> {
    use fearless_simd::Level;
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let between = [best.as_sse4_2().map(Level::Sse4_2), best.as_avx2().map(Level::Avx2)];
    #[cfg(not(target_arch = "x86_64"))]
    let between = [None];
    [Level::baseline()].into_iter().chain(between.into_iter().flatten()).chain([best]).collect()
}
