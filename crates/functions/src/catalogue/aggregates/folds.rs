//! Aggregates of floats whose state is a few floats: extremes, products, spreads and regressions.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::datatypes::Float64Type;
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::Accumulator;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::method::{Method, Started, counted, parse, write};
use super::primitive::{Definition, Setup};
use super::sliding::{Motion, Running, Sliding};

macro_rules! fold {
    ($name:literal, $state:ty, $finish:expr) => {
        Definition {
            inputs: <$state>::INPUTS,
            sliding: Some(|motion| Queue::<$state>::new($finish, motion.slides).moving(motion)),
            ..Definition::new($name, |setup| start::<$state>(setup, $finish))
        }
    };
}

pub(super) static DEFINITIONS: &[Definition] = &[
    fold!("min_float", Extreme<false>, |it| it.0),
    fold!("max_float", Extreme<true>, |it| it.0),
    fold!("product", Product, |it| it.0),
    fold!("var_samp", Moments, Moments::sample_variance),
    fold!("var_pop", Moments, Moments::variance),
    fold!("stddev_samp", Moments, |it| it.sample_variance().map(f64::sqrt)),
    fold!("stddev_pop", Moments, |it| it.variance().map(f64::sqrt)),
    fold!("sem", Moments, |it| Some(it.variance()?.sqrt() / it.count.sqrt())),
    fold!("squares_between", Means, |it| Some(it.0.squared_deviations)),
    fold!("corr", Pairs, Pairs::correlation),
    fold!("covar_pop", Pairs, Pairs::covariance),
    fold!("covar_samp", Pairs, |it| (it.x.count > 1.0).then(|| it.products / (it.x.count - 1.0))),
    fold!("regr_avgx", Pairs, |it| it.x.average()),
    fold!("regr_avgy", Pairs, |it| it.y.average()),
    fold!("regr_count", Pairs, |it| Some(it.x.count)),
    fold!("regr_slope", Pairs, Pairs::slope),
    fold!("regr_intercept", Pairs, |it| {
        (it.x.variance()? != 0.0).then_some(it.y.average()? - it.slope()? * it.x.average()?)
    }),
    fold!("regr_r2", Pairs, |it| {
        let explained = if it.y.variance()? == 0.0 { 1.0 } else { it.correlation()?.powi(2) };
        (it.x.variance()? != 0.0).then_some(explained)
    }),
    fold!("regr_sxx", Pairs, |it| Some(it.x.variance()? * it.x.count)),
    fold!("regr_syy", Pairs, |it| Some(it.y.variance()? * it.x.count)),
    fold!("regr_sxy", Pairs, |it| (it.x.count > 0.0).then_some(it.products)),
];

/// The default is the state of no rows.
trait Fold: Copy + Debug + Default + Send + Sync + Serialize + DeserializeOwned + 'static {
    const INPUTS: usize = 1;

    /// Adds a row. One input is given twice.
    fn add(self, first: f64, second: f64) -> Self;
    fn merge(self, later: Self) -> Self;
}

/// NaN is greater than every number.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Extreme<const GREATEST: bool>(Option<f64>);

impl<const GREATEST: bool> Fold for Extreme<GREATEST> {
    #[inline]
    fn add(self, value: f64, _: f64) -> Self {
        let beats =
            |best: f64| if GREATEST { value > best || value.is_nan() } else { value < best || best.is_nan() };
        if self.0.is_none_or(beats) { Self(Some(value)) } else { self }
    }

    fn merge(self, later: Self) -> Self {
        later.0.map_or(self, |value| self.add(value, value))
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Product(Option<f64>);

impl Fold for Product {
    fn add(self, value: f64, _: f64) -> Self {
        Self(Some(self.0.unwrap_or(1.0) * value))
    }

    fn merge(self, later: Self) -> Self {
        later.0.map_or(self, |value| self.add(value, value))
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Moments {
    count: f64,
    sum: f64,
    /// Kept beside the sum so that equal values have no spread at all.
    mean: f64,
    squared_deviations: f64,
}

impl Fold for Moments {
    #[inline]
    fn add(self, value: f64, _: f64) -> Self {
        let (count, gap) = (self.count + 1.0, value - self.mean);
        let mean = self.mean + gap / count;
        let squared_deviations = self.squared_deviations + gap * (value - mean);
        Self { count, sum: self.sum + value, mean, squared_deviations }
    }

    fn merge(self, later: Self) -> Self {
        if self.count == 0.0 || later.count == 0.0 {
            return if self.count == 0.0 { later } else { self };
        }
        let (count, gap) = (self.count + later.count, later.mean - self.mean);
        let between = gap * gap * self.count * later.count / count;
        Self {
            count,
            sum: self.sum + later.sum,
            mean: self.mean + gap * later.count / count,
            squared_deviations: self.squared_deviations + later.squared_deviations + between,
        }
    }
}

/// Of groups, each of which is given as its mean and its size.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Means(Moments);

impl Fold for Means {
    const INPUTS: usize = 2;

    fn add(self, mean: f64, count: f64) -> Self {
        self.merge(Self(Moments { count, sum: mean * count, mean, squared_deviations: 0.0 }))
    }

    fn merge(self, later: Self) -> Self {
        Self(self.0.merge(later.0))
    }
}

impl Moments {
    fn average(self) -> Option<f64> {
        (self.count > 0.0).then(|| self.sum / self.count)
    }

    /// One value has no spread, even if it is not finite.
    fn variance(self) -> Option<f64> {
        (self.count > 0.0).then(|| if self.count == 1.0 { 0.0 } else { self.squared_deviations / self.count })
    }

    fn sample_variance(self) -> Option<f64> {
        (self.count > 1.0).then(|| self.squared_deviations / (self.count - 1.0))
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Pairs {
    y: Moments,
    x: Moments,
    /// Of the two deviations.
    products: f64,
}

impl Fold for Pairs {
    const INPUTS: usize = 2;

    #[inline]
    fn add(self, y: f64, x: f64) -> Self {
        let ys = self.y.add(y, y);
        Self { y: ys, x: self.x.add(x, x), products: self.products + (x - self.x.mean) * (y - ys.mean) }
    }

    fn merge(self, later: Self) -> Self {
        let (before, after) = (self.x.count, later.x.count);
        if before == 0.0 || after == 0.0 {
            return if before == 0.0 { later } else { self };
        }
        let between =
            (later.x.mean - self.x.mean) * (later.y.mean - self.y.mean) * before * after / (before + after);
        Self {
            y: self.y.merge(later.y),
            x: self.x.merge(later.x),
            products: self.products + later.products + between,
        }
    }
}

impl Pairs {
    fn covariance(self) -> Option<f64> {
        (self.x.count > 0.0).then(|| self.products / self.x.count)
    }

    fn covariance_over(self, spread: f64) -> Option<f64> {
        Some(if spread == 0.0 { f64::NAN } else { self.covariance()? / spread })
    }

    fn slope(self) -> Option<f64> {
        self.covariance_over(self.x.variance()?)
    }

    fn correlation(self) -> Option<f64> {
        self.covariance_over(self.x.variance()?.sqrt() * self.y.variance()?.sqrt())
    }
}

fn start<F: Fold>(setup: &Setup, finish: fn(F) -> Option<f64>) -> Result<Started> {
    if setup.slides {
        Ok(Started::Alone(Box::new(Queue::new(finish, true))))
    } else {
        Folding(finish).start()
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Sum {
    count: f64,
    total: f64,
}

impl Fold for Sum {
    #[inline]
    fn add(self, value: f64, _: f64) -> Self {
        self.merge(Self { count: 1.0, total: value })
    }

    #[inline]
    fn merge(self, later: Self) -> Self {
        Self { count: self.count + later.count, total: self.total + later.total }
    }
}

fn totals(average: bool, slides: bool) -> Queue<Sum> {
    match average {
        true => Queue::new(|it| (it.count > 0.0).then_some(it.total / it.count), slides),
        false => Queue::new(|it| (it.count > 0.0).then_some(it.total), slides),
    }
}

/// The sum or mean of a moving window.
pub(super) fn sliding_total(average: bool) -> Box<dyn Accumulator> {
    Box::new(totals(average, true))
}

pub(super) fn moving_total(average: bool, motion: Motion) -> Box<dyn Sliding> {
    totals(average, motion.slides).moving(motion)
}

fn inputs<F: Fold>(operands: &[ArrayRef]) -> [&ScalarBuffer<f64>; 2] {
    [0, F::INPUTS - 1].map(|place| operands[place].as_primitive::<Float64Type>().values())
}

#[derive(Debug)]
struct Folding<F>(fn(F) -> Option<f64>);

impl<F: Fold> Method for Folding<F> {
    type State = F;
    type Batch = [ScalarBuffer<f64>; 2];

    fn strict_operands(&self) -> usize {
        F::INPUTS
    }

    fn read(&self, operands: &[ArrayRef]) -> Result<Self::Batch> {
        Ok(inputs::<F>(operands).map(Clone::clone))
    }

    #[inline]
    fn add(&self, state: &mut F, batch: &Self::Batch, row: usize) {
        *state = state.add(batch[0][row], batch[F::INPUTS - 1][row]);
    }

    fn save(&self, state: &F, bytes: &mut Vec<u8>) -> Result<()> {
        write(state, bytes)
    }

    fn merge(&self, state: &mut F, later: &[u8]) -> Result<()> {
        *state = state.merge(parse(later)?);
        Ok(())
    }

    fn finish(&self, states: &mut [F]) -> Result<ArrayRef> {
        Ok(Arc::new(states.iter().map(|&state| self.0(state)).collect::<Float64Array>()))
    }

    fn value(&self, state: &mut F) -> Result<ScalarValue> {
        Ok(self.0(*state).into())
    }
}

/// A moving window made of two stacks, so that each row is added twice in all and never subtracted.
///
/// Subtracting the rows that leave lets one huge value or NaN spoil every later window, and can make a variance
/// negative.
#[derive(Debug)]
struct Queue<F> {
    finish: fn(F) -> Option<f64>,
    /// For each of the older rows, its fold with the older rows that came after it. The oldest is on top.
    older: Vec<F>,
    newer: Vec<[f64; 2]>,
    of_newer: F,
    /// If not, no row is kept.
    slides: bool,
}

impl<F: Fold> Queue<F> {
    fn new(finish: fn(F) -> Option<f64>, slides: bool) -> Self {
        Self { finish, older: Vec::new(), newer: Vec::new(), of_newer: F::default(), slides }
    }
}

impl<F: Fold> Running for Queue<F> {
    const INPUTS: usize = F::INPUTS;
    type Batch = [ScalarBuffer<f64>; 2];
    type Value = Option<f64>;

    fn read(operands: &[ArrayRef]) -> Result<Self::Batch> {
        Ok(inputs::<F>(operands).map(Clone::clone))
    }

    #[inline]
    fn add(&mut self, [first, second]: &Self::Batch, row: usize) {
        if self.slides {
            self.newer.push([first[row], second[row]]);
        }
        self.of_newer = self.of_newer.add(first[row], second[row]);
    }

    #[inline]
    fn remove(&mut self, _: &Self::Batch, _: usize) {
        if self.older.is_empty() {
            self.older.extend(self.newer.drain(..).rev().scan(F::default(), |later, [first, second]| {
                *later = later.add(first, second);
                Some(*later)
            }));
            self.of_newer = F::default();
        }
        self.older.pop();
    }

    fn clear(&mut self) {
        self.older.clear();
        self.newer.clear();
        self.of_newer = F::default();
    }

    #[inline]
    fn value(&self) -> Option<f64> {
        (self.finish)(self.older.last().map_or(self.of_newer, |older| older.merge(self.of_newer)))
    }

    fn array(&self, values: Vec<Option<f64>>) -> Result<ArrayRef> {
        Ok(Arc::new(Float64Array::from(values)))
    }

    fn heap_bytes(&self) -> usize {
        self.older.capacity() * size_of::<F>() + self.newer.capacity() * size_of::<[f64; 2]>()
    }
}

impl<F: Fold> Accumulator for Queue<F> {
    fn update_batch(&mut self, operands: &[ArrayRef]) -> Result<()> {
        let (batch, rows) = (Self::read(operands)?, counted(operands, F::INPUTS, None));
        let counts = |&row: &usize| rows.as_ref().is_none_or(|rows| rows.is_valid(row));
        (0..operands[0].len()).filter(counts).for_each(|row| self.add(&batch, row));
        Ok(())
    }

    fn retract_batch(&mut self, operands: &[ArrayRef]) -> Result<()> {
        let (batch, rows) = (Self::read(operands)?, counted(operands, F::INPUTS, None));
        (rows.map_or(0, |rows| rows.null_count())..operands[0].len())
            .for_each(|row| self.remove(&batch, row));
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.value().into())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a moving window is never split")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a moving window is never split")
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.heap_bytes()
    }
}
