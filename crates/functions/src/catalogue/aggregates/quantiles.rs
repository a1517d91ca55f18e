//! Exact quantiles that interpolate, and the median absolute deviation. They need all of a group's numbers.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::marker::PhantomData;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::datatypes::{ArrowNativeType, DataType, Float64Type, ToByteSlice};
use datafusion::common::{Result, ScalarValue};

use super::in_order::{Entries, InOrder, state_bytes};
use super::integers::{restored, widened};
use super::method::{Method, Started, lists};
use super::primitive::{Definition, Setup};
use crate::types::{INTERVAL, list_of};

pub(super) static DEFINITIONS: &[Definition] = &[
    Definition::new("quantile_cont", |setup| start(setup, Some(Shares::of(setup)?)))
        .holding_values()
        .returning(one_for_each_share),
    Definition::new("mad", |setup| start(setup, None))
        .holding_values()
        .returning(|given| if given[0].is_numeric() { given[0].clone() } else { INTERVAL }),
];

pub(super) fn one_for_each_share(given: &[DataType]) -> DataType {
    if given[1].is_nested() { list_of(given[0].clone()) } else { given[0].clone() }
}

/// The quantiles that are asked for. One with a minus sign counts from the top.
#[derive(Debug)]
pub(super) struct Shares {
    pub all: Vec<f64>,
    is_list: bool,
}

impl Shares {
    pub fn of(setup: &Setup) -> Result<Self> {
        let (shares, is_list) = match setup.constant()? {
            ScalarValue::List(list) => (list.value(0), true),
            one => (one.to_array()?, false),
        };
        Ok(Self { all: shares.as_primitive::<Float64Type>().values().to_vec(), is_list })
    }

    /// The result of each group, from a value for each of its shares.
    pub fn results(&self, values: ArrayRef) -> Result<ArrayRef> {
        if !self.is_list {
            return Ok(values);
        }
        let (each, valid) = (self.all.len(), values.logical_nulls());
        let is_valid = |row| valid.as_ref().is_none_or(|valid| valid.is_valid(row));
        let lengths = (0..values.len()).step_by(each).map(|row| if is_valid(row) { each } else { 0 });
        let kept = (0..values.len()).map(|row| Some(is_valid(row))).collect();
        lists(datafusion::arrow::compute::filter(&values, &kept)?, lengths.collect())
    }
}

fn oriented(rank: usize, count: usize, share: f64) -> usize {
    if share.is_sign_negative() { count - 1 - rank } else { rank }
}

/// The rank of the first of `count` values with which `share` of them is reached.
pub(super) fn reaching(share: f64, count: usize) -> usize {
    let (all, enough) = (count as f64, (count as f64 * share.abs()).ceil());
    // The product may have been rounded up past a whole number.
    let enough = if (enough - 1.0) / all >= share.abs() { enough - 1.0 } else { enough };
    oriented((enough as usize).clamp(1, count) - 1, count, share)
}

/// The ranks of the two values that a quantile lies between, and how near it is to the second.
pub(super) fn neighbours(share: f64, count: usize) -> ([usize; 2], f64) {
    let place = (count - 1) as f64 * share.abs();
    ([place.floor(), place.ceil()].map(|rank| oriented(rank as usize, count, share)), place.fract())
}

/// The points between the values of `pairs`, taken two at a time.
pub(super) fn interpolated(pairs: &ArrayRef, weights: &[f64]) -> Result<ArrayRef> {
    fn of<N: Number>(pairs: &ArrayRef, weights: &[f64]) -> Result<ArrayRef> {
        let (numbers, data_type) = (N::read(pairs)?, pairs.data_type());
        let points = numbers
            .chunks(2)
            .zip(weights)
            .map(|(pair, &weight)| Some(N::between(pair[0], pair[1], weight, data_type)));
        N::array(points.collect(), data_type)
    }
    if pairs.data_type().is_floating() { of::<f64>(pairs, weights) } else { of::<i128>(pairs, weights) }
}

trait Number: ArrowNativeType {
    fn read(values: &ArrayRef) -> Result<ScalarBuffer<Self>>;
    fn array(numbers: Vec<Option<Self>>, data_type: &DataType) -> Result<ArrayRef>;
    fn parse(bytes: &[u8]) -> impl Iterator<Item = Self>;
    fn order(&self, other: &Self) -> Ordering;
    /// Bytes that sort in that order.
    fn sort_key(self) -> Vec<u8>;
    fn distance(self, other: Self) -> Self;
    fn between(from: Self, to: Self, weight: f64, data_type: &DataType) -> Self;
}

impl Number for f64 {
    fn read(values: &ArrayRef) -> Result<ScalarBuffer<Self>> {
        Ok(values.as_primitive::<Float64Type>().values().clone())
    }

    fn array(numbers: Vec<Option<Self>>, _: &DataType) -> Result<ArrayRef> {
        Ok(Arc::new(Float64Array::from(numbers)))
    }

    fn parse(bytes: &[u8]) -> impl Iterator<Item = Self> {
        bytes.as_chunks().0.iter().map(|bytes| Self::from_ne_bytes(*bytes))
    }

    fn order(&self, other: &Self) -> Ordering {
        self.total_cmp(other)
    }

    fn sort_key(self) -> Vec<u8> {
        (if self.is_sign_negative() { !self.to_bits() } else { self.to_bits() | 1 << 63 })
            .to_be_bytes()
            .into()
    }

    fn distance(self, other: Self) -> Self {
        (self - other).abs()
    }

    fn between(from: Self, to: Self, weight: f64, _: &DataType) -> Self {
        if weight == 0.0 || from == to { from } else { from * (1.0 - weight) + to * weight }
    }
}

impl Number for i128 {
    fn read(values: &ArrayRef) -> Result<ScalarBuffer<Self>> {
        Ok(widened(values)?.into_parts().1)
    }

    fn array(numbers: Vec<Option<Self>>, data_type: &DataType) -> Result<ArrayRef> {
        restored(numbers.into(), data_type)
    }

    fn parse(bytes: &[u8]) -> impl Iterator<Item = Self> {
        bytes.as_chunks().0.iter().map(|bytes| Self::from_ne_bytes(*bytes))
    }

    fn order(&self, other: &Self) -> Ordering {
        self.cmp(other)
    }

    fn sort_key(self) -> Vec<u8> {
        (self ^ Self::MIN).to_be_bytes().into()
    }

    fn distance(self, other: Self) -> Self {
        self.saturating_sub(other).saturating_abs()
    }

    /// A time is rounded. As in DuckDB, a narrow decimal is cut towards zero, and a wide one towards `from`.
    fn between(from: Self, to: Self, weight: f64, data_type: &DataType) -> Self {
        let step = to.abs_diff(from) as f64 * if to < from { -weight } else { weight };
        let is_exact_as_float = from.unsigned_abs().max(to.unsigned_abs()) < 1 << f64::MANTISSA_DIGITS;
        let point = match data_type {
            DataType::Decimal128(..=18, _) if is_exact_as_float => (from as f64 + step) as Self,
            DataType::Decimal128(..) => from.saturating_add(step as Self),
            _ => from.saturating_add(step.round() as Self),
        };
        point.clamp(from.min(to), from.max(to))
    }
}

fn start(setup: &Setup, shares: Option<Shares>) -> Result<Started> {
    let (input, returns) = (setup.input.clone(), setup.returns.clone());
    match input.is_floating() {
        true => Quantiles::<f64> { shares, input, returns, number: PhantomData }.start(),
        false => Quantiles::<i128> { shares, input, returns, number: PhantomData }.start(),
    }
}

#[derive(Debug)]
struct Quantiles<N> {
    /// `None` for the median absolute deviation.
    shares: Option<Shares>,
    input: DataType,
    returns: DataType,
    number: PhantomData<N>,
}

impl<N: Number> Quantiles<N> {
    fn select(&self, numbers: &mut [N], share: f64) -> Option<N> {
        if numbers.is_empty() {
            return None;
        }
        let ([from, to], weight) = neighbours(share, numbers.len());
        let (below, &mut value, above) = numbers.select_nth_unstable_by(from, N::order);
        let next = match to.cmp(&from) {
            Ordering::Less => below.iter().copied().max_by(N::order)?,
            Ordering::Equal => value,
            Ordering::Greater => above.iter().copied().min_by(N::order)?,
        };
        Some(N::between(value, next, weight, &self.input))
    }

    fn deviation(&self, numbers: &mut [N]) -> Option<N> {
        let median = self.select(numbers, 0.5)?;
        self.select(&mut numbers.iter().map(|number| number.distance(median)).collect::<Vec<_>>(), 0.5)
    }
}

impl<N: Number> Method for Quantiles<N> {
    type State = Vec<N>;
    type Batch = ScalarBuffer<N>;

    fn read(&self, operands: &[ArrayRef]) -> Result<Self::Batch> {
        N::read(&operands[0])
    }

    #[inline]
    fn add(&self, numbers: &mut Vec<N>, batch: &Self::Batch, row: usize) {
        numbers.push(batch[row]);
    }

    fn save(&self, numbers: &Vec<N>, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend(numbers.to_byte_slice());
        Ok(())
    }

    fn merge(&self, numbers: &mut Vec<N>, later: &[u8]) -> Result<()> {
        numbers.extend(N::parse(later));
        Ok(())
    }

    fn finish(&self, states: &mut [Vec<N>]) -> Result<ArrayRef> {
        let Some(shares) = &self.shares else {
            return N::array(
                states.iter_mut().map(|numbers| self.deviation(numbers)).collect(),
                &self.returns,
            );
        };
        let mut points = Vec::new();
        for numbers in states {
            points.extend(shares.all.iter().map(|&share| self.select(numbers, share)));
        }
        shares.results(N::array(points, &self.input)?)
    }

    fn heap_bytes(numbers: &Vec<N>) -> usize {
        numbers.capacity() * size_of::<N>()
    }

    fn in_order(self) -> Option<Box<dyn InOrder>> {
        Some(Box::new(Ranked { method: self, median: None, count: 0, seen: 0, wanted: BTreeMap::new() }))
    }
}

/// Keeps only the numbers at the ranks that the quantiles lie between.
struct Ranked<N> {
    method: Quantiles<N>,
    /// In the second round of a deviation, what the numbers are measured from.
    median: Option<N>,
    count: usize,
    seen: usize,
    wanted: BTreeMap<usize, N>,
}

impl<N: Number> Ranked<N> {
    fn shares(&self) -> &[f64] {
        self.method.shares.as_ref().map_or(&[0.5], |shares| &shares.all)
    }
}

impl<N: Number> InOrder for Ranked<N> {
    fn split<'a>(&mut self, states: &'a ArrayRef, row: usize) -> Result<Entries<'a>> {
        let (state, median) = (state_bytes(states, row), self.median);
        self.count += state.len() / size_of::<N>();
        let entry = move |(number, bytes): (N, &'a [u8])| {
            [median.map_or(number, |median| number.distance(median)).sort_key().into(), Cow::Borrowed(bytes)]
        };
        let numbers = state.chunks(size_of::<N>()).filter_map(|bytes| Some((N::parse(bytes).next()?, bytes)));
        Ok(Box::new(numbers.map(entry)))
    }

    fn add(&mut self, _: &[u8], number: &[u8]) -> Result<()> {
        if self.seen == 0 {
            let ranks = self.shares().iter().flat_map(|&share| neighbours(share, self.count).0);
            self.wanted = ranks.map(|rank| (rank, N::default())).collect();
        }
        if let Some((wanted, number)) = self.wanted.get_mut(&self.seen).zip(N::parse(number).next()) {
            *wanted = self.median.map_or(number, |median| number.distance(median));
        }
        self.seen += 1;
        Ok(())
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        let point = |&share: &f64| {
            let (ranks, weight) = (self.count > 0).then(|| neighbours(share, self.count))?;
            Some(N::between(self.wanted[&ranks[0]], self.wanted[&ranks[1]], weight, &self.method.input))
        };
        let points: Vec<_> = self.shares().iter().map(point).collect();
        (self.count, self.seen) = (0, 0);
        match &self.method.shares {
            Some(shares) => shares.results(N::array(points, &self.method.input)?),
            None if self.median.is_some() => N::array(points, &self.method.returns),
            None => {
                self.median = points[0];
                N::array(vec![None], &self.method.returns)
            }
        }
    }

    fn size(&self) -> usize {
        self.wanted.len() * size_of::<(usize, N)>()
    }

    fn takes_two_rounds(&self) -> bool {
        self.method.shares.is_none()
    }
}
