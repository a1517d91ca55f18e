//! Which colour stands for which value.

use std::f64::consts::PI;

use plotters::style::RGBColor;

pub const MISSING: RGBColor = RGBColor(190, 190, 190);

/// Dark to light, and readable in grey.
const RISING: &[[u8; 3]] = &[[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
/// White at zero.
const SIGNED: &[[u8; 3]] = &[[20, 60, 130], [100, 165, 210], [255, 255, 255], [235, 130, 100], [140, 15, 35]];
/// The same at both ends, as -π and π are the same angle.
const CYCLIC: &[[u8; 3]] = &[[45, 20, 55], [80, 120, 200], [255, 250, 245], [200, 95, 70], [45, 20, 55]];

/// A logarithmic scale covers at most this many powers of ten, or one empty bin would flatten the rest.
const MAX_DECADES: f64 = 10.0;

pub struct Scale {
    /// The ends of the scale: exponents, if it is logarithmic.
    pub low: f64,
    pub high: f64,
    pub logarithmic: bool,
    stops: &'static [[u8; 3]],
}

impl Scale {
    /// The scale that suits a kernel's values.
    pub fn new(kernel: &str, cells: &[Vec<f64>]) -> Self {
        let logarithmic = matches!(kernel, "cross_power" | "power_spectrum" | "spectrogram" | "skw");
        let values = cells.iter().flatten().map(|&value| if logarithmic { value.log10() } else { value });
        let (least, most) = values
            .filter(|value| value.is_finite())
            .fold(None, |ends: Option<(f64, f64)>, value| {
                Some(ends.map_or((value, value), |(least, most)| (least.min(value), most.max(value))))
            })
            .unwrap_or_default();
        let (low, high, stops) = match kernel {
            "coherence" | "phase_locking" | "bicoherence" => (0.0, 1.0, RISING),
            "cross_phase" => (-PI, PI, CYCLIC),
            _ if logarithmic => (least.max(most - MAX_DECADES).floor(), most.ceil(), RISING),
            _ if least < 0.0 && most > 0.0 => (least.min(-most), most.max(-least), SIGNED),
            _ => (least, most, RISING),
        };
        let high = if high > low { high } else { low + low.abs().max(1.0) };
        Self { low, high, logarithmic, stops }
    }

    pub fn colour(&self, value: f64) -> RGBColor {
        match value {
            _ if value.is_nan() => MISSING,
            _ if self.logarithmic => self.colour_at(value.log10()),
            _ => self.colour_at(value),
        }
    }

    /// The colour at a position from `low` to `high`.
    pub fn colour_at(&self, position: f64) -> RGBColor {
        let steps = self.stops.len() - 1;
        let along = ((position - self.low) / (self.high - self.low)).clamp(0.0, 1.0) * steps as f64;
        let step = (along as usize).min(steps - 1);
        let [red, green, blue] = std::array::from_fn(|part| {
            let (from, to) = (f64::from(self.stops[step][part]), f64::from(self.stops[step + 1][part]));
            (from + (to - from) * (along - step as f64)).round() as u8
        });
        RGBColor(red, green, blue)
    }
}
