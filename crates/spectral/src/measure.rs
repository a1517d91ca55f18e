//! The element-wise steps around the matrix product.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI, SQRT_2};

use fearless_simd::{Level, dispatch, prelude::*};

use crate::lanes::{Bins, GROUP, LANES, store};
use crate::product::Panel;

/// Values transposed at a time: enough for long sequential reads, few enough for the second-level cache.
const BAND_VALUES: usize = 48 * 1024;

/// Where a pair's values are in each block of the product.
pub(crate) struct Slots {
    pub cross: usize,
    /// The product holds the opposite order, whose value is the conjugate.
    pub reversed: bool,
    pub powers: (usize, usize),
}

/// A real function of a pair's cross-spectrum.
pub(crate) trait Measure {
    fn of<S: Simd>(simd: S, block: &[Bins], slots: &Slots, lane: usize) -> S::f64s;
}

pub(crate) struct Magnitude;

impl Measure for Magnitude {
    #[inline(always)]
    fn of<S: Simd>(simd: S, block: &[Bins], slots: &Slots, lane: usize) -> S::f64s {
        let (re, im) = block[slots.cross].load(simd, lane);
        re.mul_add(re, im * im).sqrt()
    }
}

pub(crate) struct Coherence;

impl Measure for Coherence {
    #[inline(always)]
    fn of<S: Simd>(simd: S, block: &[Bins], slots: &Slots, lane: usize) -> S::f64s {
        let (re, im) = block[slots.cross].load(simd, lane);
        let powers = block[slots.powers.0].load(simd, lane).0 * block[slots.powers.1].load(simd, lane).0;
        re.mul_add(re, im * im) / powers
    }
}

pub(crate) struct Phase;

impl Measure for Phase {
    #[inline(always)]
    fn of<S: Simd>(simd: S, block: &[Bins], slots: &Slots, lane: usize) -> S::f64s {
        let (re, im) = block[slots.cross].load(simd, lane);
        // Subtracting from zero never makes -0, so a negative real value has the angle +π in both orders.
        atan2(simd, if slots.reversed { S::f64s::splat(simd, 0.0) - im } else { im }, re)
    }
}

/// Applies `M` to a product laid out `[block, slot]`, giving `[pair, bin]`.
pub(crate) fn rows<M: Measure>(
    level: Level,
    blocks: &[&Vec<Bins>],
    pairs: &[Slots],
    bins: usize,
) -> Vec<f64> {
    dispatch!(level, simd => transpose::<_, M>(simd, blocks, pairs, bins))
}

#[inline(always)]
fn transpose<S: Simd, M: Measure>(simd: S, blocks: &[&Vec<Bins>], pairs: &[Slots], bins: usize) -> Vec<f64> {
    let band_pairs = (BAND_VALUES / bins).clamp(1, pairs.len().max(1));
    let mut band = vec![[0.0; LANES]; band_pairs * blocks.len()];
    let mut rows = Vec::with_capacity(pairs.len() * bins);
    for pairs in pairs.chunks(band_pairs) {
        for (index, block) in blocks.iter().enumerate() {
            for (slots, row) in pairs.iter().zip(band.chunks_exact_mut(blocks.len())) {
                for lane in (0..LANES).step_by(S::f64s::LEN) {
                    store::<S>(M::of(simd, block, slots, lane), &mut row[index], lane);
                }
            }
        }
        for row in band.chunks_exact(blocks.len()).take(pairs.len()) {
            rows.extend_from_slice(&row.as_flattened()[..bins]);
        }
    }
    rows
}

/// Scales every value to unit length. Zeros stay zero.
pub(crate) fn phasors(level: Level, panel: Panel) -> Vec<[Bins; GROUP]> {
    let mut phasors = panel.to_vec();
    dispatch!(level, simd => normalise(simd, phasors.as_flattened_mut()));
    phasors
}

#[inline(always)]
fn normalise<S: Simd>(simd: S, values: &mut [Bins]) {
    for bins in values {
        for lane in (0..LANES).step_by(S::f64s::LEN) {
            let (re, im) = bins.load(simd, lane);
            let length = re.mul_add(re, im * im).sqrt();
            let scale = length.simd_eq(0.0).select(length, length.recip());
            store::<S>(re * scale, &mut bins.re, lane);
            store::<S>(im * scale, &mut bins.im, lane);
        }
    }
}

/// `(atan(t) - t) / t³` as a polynomial in `t²`, highest power first, interpolated at the Chebyshev nodes of
/// `|t| <= tan(π/8)`. Its error there is below one rounding.
const ATAN: [f64; 11] = [
    -0.019175404711104932,
    0.03923044778479309,
    -0.050854078345894844,
    0.05858140904866328,
    -0.06664510525508936,
    0.07692183125376892,
    -0.0909090457530649,
    0.11111111015187018,
    -0.14285714284665682,
    0.19999999999995516,
    -0.3333333333333333,
];

/// Folds the angle into the first octant, then to within π/8 of 0 or π/4, with one division.
///
/// Comparisons rather than `min` and `max` let a NaN through.
#[inline(always)]
fn atan2<S: Simd>(simd: S, y: S::f64s, x: S::f64s) -> S::f64s {
    let steep = y.abs().simd_gt(x.abs());
    let (small, large) = (steep.select(x.abs(), y.abs()), steep.select(y.abs(), x.abs()));
    let upper = small.simd_gt(large * (SQRT_2 - 1.0));
    let (numerator, denominator) = (upper.select(small - large, small), upper.select(small + large, large));
    let t = denominator.simd_eq(0.0).select(numerator, numerator / denominator);

    // Odd and even powers form two short chains that run side by side.
    let (square, fourth) = (t * t, (t * t) * (t * t));
    let (mut even, mut odd) = (S::f64s::splat(simd, ATAN[0]), S::f64s::splat(simd, 0.0));
    for terms in ATAN[1..].as_chunks::<2>().0 {
        odd = odd.mul_add(fourth, terms[0]);
        even = even.mul_add(fourth, terms[1]);
    }
    let angle = (t * square).mul_add(odd.mul_add(square, even), t);

    let angle = upper.select(angle + FRAC_PI_4, angle);
    let angle = steep.select(-angle + FRAC_PI_2, angle);
    x.simd_lt(0.0).select(-angle + PI, angle).copysign(y)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn atan2_matches_the_standard_library_on_every_instruction_set() {
        let mut rng = fastrand::Rng::with_seed(3);
        let mut any = || (rng.f64() - 0.5) * 10_f64.powi(rng.i32(-2..2));
        let edges = [0.0, 1.0, -1.0, 1e-300, -1e300, SQRT_2 - 1.0, f64::NAN];
        let mut points: Vec<_> = edges.iter().flat_map(|&y| edges.map(|x| (y, x))).collect();
        points.extend((0..5000).map(|_| (any(), any())));
        for level in crate::lanes::levels() {
            for &(y, x) in &points {
                let angle = dispatch!(level, simd => atan2(simd, y.simd_into(simd), x.simd_into(simd))[0]);
                let expected = y.atan2(x);
                let close = (angle - expected).abs() <= 1e-15 * expected.abs();
                assert!(close || (angle.is_nan() && expected.is_nan()), "atan2({y}, {x}) = {angle}");
            }
        }
    }
}
