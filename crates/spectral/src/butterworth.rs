//! Designs Butterworth filters as second-order sections.

use std::f64::consts::PI;

use crate::Complex;

/// A second-order section in transposed direct form II, with `a0 = 1`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Section {
    pub b: [f64; 3],
    pub a: [f64; 2],
}

impl Section {
    /// The output and the two delays after a constant input of 1 for ever.
    pub fn at_rest(&self) -> (f64, [f64; 2]) {
        let gain = self.b.iter().sum::<f64>() / (1.0 + self.a[0] + self.a[1]);
        (gain, [gain - self.b[0], self.b[2] - gain * self.a[1]])
    }
}

/// A low-pass or a high-pass, whose edge is in cycles per sample.
pub(crate) fn one_edge(order: usize, edge: f64, passes_low: bool) -> Vec<Section> {
    let edge = (PI * edge).tan();
    let (gain, sign) = if passes_low { (edge, 1.0) } else { (1.0, -1.0) };
    let section = |index: usize| {
        let pole = -Complex::from_polar(edge, PI * (order - 1 - 2 * index) as f64 / (2 * order) as f64);
        let (gain, pole) = (gain / (1.0 - pole).norm(), (1.0 + pole) / (1.0 - pole));
        if 2 * index + 1 == order {
            Section { b: [gain, sign * gain, 0.0], a: [-pole.re, 0.0] }
        } else {
            Section {
                b: [1.0, 2.0 * sign, 1.0].map(|b| b * gain * gain),
                a: [-2.0 * pole.re, pole.norm_sqr()],
            }
        }
    };
    (0..order.div_ceil(2)).rev().map(section).collect()
}

/// Moves the analogue low-pass prototype to the band, then to the z-plane by the bilinear transform. The
/// edges are in cycles per sample.
pub(crate) fn bandpass(order: usize, low: f64, high: f64) -> Vec<Section> {
    let (low, high) = ((PI * low).tan(), (PI * high).tan());
    let width = high - low;
    // Two analogue poles with `numerator`, a quadratic in 1/z, over them.
    let section = |p: Complex, q: Complex, numerator: [f64; 3]| {
        let gain = width / ((1.0 - p) * (1.0 - q)).re;
        let (p, q) = ((1.0 + p) / (1.0 - p), (1.0 + q) / (1.0 - q));
        Section { b: numerator.map(|b| b * gain), a: [-(p + q).re, (p * q).re] }
    };
    let mut sections = Vec::with_capacity(order);
    for index in (0..order.div_ceil(2)).rev() {
        let angle = PI * (order - 1 - 2 * index) as f64 / (2 * order) as f64;
        let centre = -Complex::from_polar(width / 2.0, angle);
        let offset = (centre * centre - low * high).sqrt();
        let far = if (centre.conj() * offset).re >= 0.0 { centre + offset } else { centre - offset };
        // The poles multiply to `low * high`; subtracting would cancel digits in a wide band.
        let near = low * high / far;
        if 2 * index + 1 == order {
            sections.push(section(far, near, [1.0, 0.0, -1.0]));
        } else {
            // Each pole gets the zeros nearest to it, which keeps rounding noise from being amplified.
            sections.push(section(far, far.conj(), [1.0, 2.0, 1.0]));
            sections.push(section(near, near.conj(), [1.0, -2.0, 1.0]));
        }
    }
    sections
}
