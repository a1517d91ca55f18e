//! The sum, mean or spread of a moving window of floats, without subtraction.
//!
//! Subtracting the rows that leave lets one huge value or NaN spoil every later window, and can make a variance
//! negative.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::Float64Type;
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::Accumulator;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Measure {
    Sum,
    Mean,
    Variance { sample: bool },
    Deviation { sample: bool },
}

#[derive(Debug, Clone, Copy, Default)]
struct Moments {
    count: f64,
    sum: f64,
    /// Kept beside the sum so that equal values have no spread at all.
    mean: f64,
    squared_deviations: f64,
}

impl Moments {
    fn of(value: f64) -> Self {
        Self { count: 1.0, sum: value, mean: value, squared_deviations: 0.0 }
    }

    fn merge(self, other: Self) -> Self {
        if self.count == 0.0 || other.count == 0.0 {
            return if self.count == 0.0 { other } else { self };
        }
        let (count, gap) = (self.count + other.count, other.mean - self.mean);
        let between = gap * gap * self.count * other.count / count;
        Self {
            count,
            sum: self.sum + other.sum,
            mean: self.mean + gap * other.count / count,
            squared_deviations: self.squared_deviations + other.squared_deviations + between,
        }
    }

    fn value(self, measure: Measure) -> Option<f64> {
        let variance = |sample| {
            let freedom = self.count - f64::from(sample);
            (freedom > 0.0).then(|| self.squared_deviations / freedom)
        };
        match measure {
            _ if self.count == 0.0 => None,
            Measure::Sum => Some(self.sum),
            Measure::Mean => Some(self.sum / self.count),
            Measure::Variance { sample } => variance(sample),
            Measure::Deviation { sample } => variance(sample).map(f64::sqrt),
        }
    }
}

/// A queue made of two stacks, so that each value is merged twice in all.
#[derive(Debug)]
pub(super) struct FloatWindow {
    measure: Measure,
    /// For each of the older values, its moments with the older values that came after it. The oldest is on top.
    older: Vec<Moments>,
    newer: Vec<f64>,
    of_newer: Moments,
}

impl FloatWindow {
    pub(super) fn new(measure: Measure) -> Self {
        Self { measure, older: Vec::new(), newer: Vec::new(), of_newer: Moments::default() }
    }
}

impl Accumulator for FloatWindow {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<Float64Type>().iter().flatten() {
            self.newer.push(value);
            self.of_newer = self.of_newer.merge(Moments::of(value));
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in values[0].null_count()..values[0].len() {
            if self.older.is_empty() {
                self.older.extend(self.newer.drain(..).rev().scan(Moments::default(), |later, value| {
                    *later = Moments::of(value).merge(*later);
                    Some(*later)
                }));
                self.of_newer = Moments::default();
            }
            self.older.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let of_older = self.older.last().copied().unwrap_or_default();
        Ok(of_older.merge(self.of_newer).value(self.measure).into())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a moving window is never split")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a moving window is never split")
    }

    fn size(&self) -> usize {
        size_of::<Self>()
            + self.older.capacity() * size_of::<Moments>()
            + self.newer.capacity() * size_of::<f64>()
    }
}
