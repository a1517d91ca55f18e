//! Accumulators that add booleans, integers and decimals in 128 bits.

use std::marker::PhantomData;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, Float64Array, UInt64Array,
};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DECIMAL128_MAX_PRECISION, DataType, Decimal128Type, Int64Type, UInt64Type,
};
use datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

use super::sliding::Running;
use crate::error::error;

/// The least number with too many digits.
const TOO_LARGE: u128 = 10_u128.pow(DECIMAL128_MAX_PRECISION as u32);

/// The total of a group that has had no value. A null mask beside the totals would cost a second cache miss a row.
const EMPTY: i64 = i64::MIN;

/// What is added up, and what is wanted of it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Shape {
    pub(super) scale: i8,
    pub(super) average: bool,
}

impl Shape {
    pub(super) fn total_type(self) -> DataType {
        DataType::Decimal128(DECIMAL128_MAX_PRECISION, self.scale)
    }

    pub(super) fn result_type(self) -> DataType {
        if self.average { DataType::Float64 } else { self.total_type() }
    }

    fn mean(self, total: i128, count: u64) -> f64 {
        total as f64 / (count as f64 * 10_f64.powi(self.scale.into()))
    }

    fn totals(self, totals: Vec<i128>, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(Decimal128Array::new(totals.into(), nulls).with_data_type(self.total_type()))
    }
}

fn overflow() -> DataFusionError {
    error!(Value, "integer overflow: a sum has more than 38 digits; cast its argument to DOUBLE").into()
}

/// The rows that are neither null nor filtered out, or `None` for all.
pub fn counted_rows(values: &dyn Array, filter: Option<&BooleanArray>) -> Option<NullBuffer> {
    let chosen =
        filter.and_then(|filter| NullBuffer::union(Some(&filter.values().clone().into()), filter.nulls()));
    NullBuffer::union(values.logical_nulls().as_ref(), chosen.as_ref()).filter(|rows| rows.null_count() > 0)
}

/// Calls `visit` with the index and value of each of `rows`, in a loop of its own for each type.
#[inline(always)]
fn for_each_value(values: &dyn Array, rows: Option<&NullBuffer>, visit: impl FnMut(usize, i128)) {
    #[inline(always)]
    fn each<T: Copy + Into<i128>>(
        values: &[T],
        rows: Option<&NullBuffer>,
        mut visit: impl FnMut(usize, i128),
    ) {
        let Some(rows) = rows else {
            for (row, &value) in values.iter().enumerate() {
                visit(row, value.into());
            }
            return;
        };
        for row in rows.valid_indices() {
            visit(row, values[row].into());
        }
    }
    match values.data_type() {
        DataType::Int64 => each(values.as_primitive::<Int64Type>().values(), rows, visit),
        DataType::Boolean => each(&values.as_boolean().values().iter().collect::<Vec<_>>(), rows, visit),
        _ => each(values.as_primitive::<Decimal128Type>().values(), rows, visit),
    }
}

/// Each group's sum and count in one batch, if the groups are few and the values too small to overflow 64 bits.
///
/// Neighbouring rows go to different copies of a sum, so that none waits for the one before it to be stored.
fn subtotals(values: &dyn Array, groups: &[usize], all: usize) -> Option<Vec<[i64; 2]>> {
    const COPIES: usize = 4;
    const VALUE_BITS: u32 = 47;
    fn of<T: Copy + Into<i128>>(values: &[T], groups: &[usize], all: usize) -> Option<Vec<[i64; 2]>> {
        let (mut copies, mut excess) = (vec![[[0_i64; 2]; COPIES]; all], 0);
        for (row, (&value, &group)) in values.iter().zip(groups).enumerate() {
            let (value, [sum, count]): (i128, _) = (value.into(), &mut copies[group][row % COPIES]);
            excess |= value.wrapping_add(1 << VALUE_BITS) as u128;
            (*sum, *count) = (sum.wrapping_add(value as i64), *count + 1);
        }
        let join = |copies: &[[i64; 2]; COPIES]| [0, 1].map(|part| copies.iter().map(|it| it[part]).sum());
        (excess >> (VALUE_BITS + 1) == 0).then(|| copies.iter().map(join).collect())
    }
    match values.data_type() {
        _ if groups.len() < 32 * all || groups.len() >= 1 << (63 - VALUE_BITS) => None,
        DataType::Int64 => of(values.as_primitive::<Int64Type>().values(), groups, all),
        DataType::Decimal128(..) => of(values.as_primitive::<Decimal128Type>().values(), groups, all),
        _ => None,
    }
}

/// Notes a row's value and the total that it does not fit in, and gives the total that is left.
#[cold]
#[inline(never)]
fn set_aside(too_wide: &mut Vec<(usize, i128)>, row: usize, value: i128, total: i64) -> i64 {
    too_wide.extend([(row, value), (row, total.into())]);
    0
}

/// A total for each group.
pub(super) struct GroupTotals {
    shape: Shape,
    /// Half as wide as the results, so that twice as many stay in the cache.
    totals: Vec<i64>,
    /// What did not fit in those. Empty until something does not.
    excess: Vec<i128>,
    /// Kept only for averages.
    counts: Vec<u64>,
}

impl GroupTotals {
    pub(super) fn new(shape: Shape) -> Self {
        Self { shape, totals: Vec::new(), excess: Vec::new(), counts: Vec::new() }
    }

    fn add(
        &mut self,
        values: &dyn Array,
        rows: Option<&NullBuffer>,
        groups: &[usize],
        all: usize,
    ) -> Result<()> {
        self.totals.resize(all, EMPTY);
        if self.shape.average {
            self.counts.resize(all, 0);
        }
        let (totals, mut too_wide) = (self.totals.as_mut_slice(), Vec::new());
        for_each_value(
            values,
            rows,
            #[inline(always)]
            |row, value| {
                let total = &mut totals[groups[row]];
                let before = std::hint::select_unpredictable(*total == EMPTY, 0, *total);
                let sum = i64::try_from(value).ok().and_then(|value| before.checked_add(value));
                *total = sum
                    .filter(|&sum| sum != EMPTY)
                    .unwrap_or_else(|| set_aside(&mut too_wide, row, value, before));
            },
        );
        for (row, value) in too_wide {
            self.excess.resize(all, 0);
            let excess = &mut self.excess[groups[row]];
            *excess = excess.checked_add(value).ok_or_else(overflow)?;
        }
        Ok(())
    }

    fn take_totals(&mut self, emit: EmitTo) -> Result<(Vec<i128>, Option<NullBuffer>)> {
        if !self.excess.is_empty() {
            self.excess.resize(self.totals.len(), 0);
        }
        let narrow = emit.take_needed(&mut self.totals);
        let seen = NullBuffer::new(BooleanBuffer::collect_bool(narrow.len(), |group| narrow[group] != EMPTY));
        let mut totals: Vec<i128> =
            narrow.iter().map(|&it| if it == EMPTY { 0 } else { it.into() }).collect();
        if !self.excess.is_empty() {
            for (total, excess) in totals.iter_mut().zip(emit.take_needed(&mut self.excess)) {
                *total = total.checked_add(excess).ok_or_else(overflow)?;
            }
        }
        Ok((totals, Some(seen).filter(|seen| seen.null_count() > 0)))
    }
}

impl GroupsAccumulator for GroupTotals {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        all: usize,
    ) -> Result<()> {
        let rows = counted_rows(&values[0], filter);
        if let Some(subtotals) = rows.is_none().then(|| subtotals(&values[0], groups, all)).flatten() {
            let (groups, subtotals): (Vec<usize>, Vec<_>) =
                subtotals.into_iter().enumerate().filter(|(_, [_, count])| *count > 0).unzip();
            let sums = Decimal128Array::from_iter_values(subtotals.iter().map(|&[sum, _]| sum.into()));
            self.add(&sums, None, &groups, all)?;
            for (&group, [_, count]) in groups.iter().zip(subtotals).filter(|_| self.shape.average) {
                self.counts[group] += count as u64;
            }
            return Ok(());
        }
        self.add(&values[0], rows.as_ref(), groups, all)?;
        match rows {
            _ if !self.shape.average => {}
            None => groups.iter().for_each(|&group| self.counts[group] += 1),
            Some(rows) => rows.valid_indices().for_each(|row| self.counts[groups[row]] += 1),
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], all: usize) -> Result<()> {
        self.add(&states[0], counted_rows(&states[0], None).as_ref(), groups, all)?;
        if let Some(counts) = states.get(1) {
            for (&group, count) in groups.iter().zip(counts.as_primitive::<UInt64Type>()) {
                self.counts[group] += count.unwrap_or(0);
            }
        }
        Ok(())
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let (totals, seen) = self.take_totals(emit)?;
        let mut state = vec![self.shape.totals(totals, seen)];
        if self.shape.average {
            state.push(Arc::new(UInt64Array::from(emit.take_needed(&mut self.counts))));
        }
        Ok(state)
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (values, rows) = (&values[0], counted_rows(&values[0], filter));
        let mut totals = vec![0; values.len()];
        for_each_value(values, None, |row, value| totals[row] = value);
        let mut state = vec![self.shape.totals(totals, rows.clone())];
        if self.shape.average {
            state.push(Arc::new(UInt64Array::new(vec![1; values.len()].into(), rows)));
        }
        Ok(state)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let (totals, seen) = self.take_totals(emit)?;
        if self.shape.average {
            let counts = emit.take_needed(&mut self.counts);
            let means = totals.into_iter().zip(counts).map(|(total, count)| self.shape.mean(total, count));
            return Ok(Arc::new(Float64Array::new(means.collect(), seen)));
        }
        if totals.iter().any(|total| total.unsigned_abs() >= TOO_LARGE) {
            return Err(overflow());
        }
        Ok(self.shape.totals(totals, seen))
    }

    /// With room to widen the totals.
    fn size(&self) -> usize {
        (self.totals.capacity() + self.excess.capacity()) * size_of::<i128>()
            + self.counts.capacity() * size_of::<u64>()
    }
}

/// Adds the high and low halves of the integers apart, which cannot overflow and so is vectorised.
fn total_of(integers: &[i64]) -> i128 {
    let total_of_run = |run: &[i64]| {
        let raised = run.iter().map(|integer| (integer ^ i64::MIN).cast_unsigned());
        let (high, low) =
            raised.fold((0, 0), |(high, low), it| (high + (it >> 32), low + (it & 0xFFFF_FFFF)));
        (i128::from(high) << 32) + i128::from(low) + i128::from(i64::MIN) * run.len() as i128
    };
    integers.chunks(u32::MAX as usize).map(total_of_run).sum()
}

/// The total of a whole input, or of a window.
#[derive(Debug)]
pub(super) struct OneTotal {
    shape: Shape,
    total: i128,
    count: u64,
}

impl OneTotal {
    pub(super) fn new(shape: Shape) -> Self {
        Self { shape, total: 0, count: 0 }
    }

    /// Folds in the values that are not null, and returns their number.
    fn fold(&mut self, values: &dyn Array, step: impl Fn(i128, i128) -> (i128, bool)) -> Result<u64> {
        let (mut total, mut overflowed) = (self.total, false);
        for_each_value(values, values.nulls(), |_, value| {
            let wrapped;
            (total, wrapped) = step(total, value);
            overflowed |= wrapped;
        });
        self.total = total;
        if overflowed { Err(overflow()) } else { Ok((values.len() - values.null_count()) as u64) }
    }

    fn total(&self) -> ScalarValue {
        ScalarValue::Decimal128(
            (self.count > 0).then_some(self.total),
            DECIMAL128_MAX_PRECISION,
            self.shape.scale,
        )
    }
}

impl Accumulator for OneTotal {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        if let Some(integers) = values[0].as_primitive_opt::<Int64Type>().filter(|it| it.null_count() == 0) {
            self.total = self.total.checked_add(total_of(integers.values())).ok_or_else(overflow)?;
            self.count += integers.len() as u64;
            return Ok(());
        }
        self.count += self.fold(&values[0], i128::overflowing_add)?;
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.count -= self.fold(&values[0], i128::overflowing_sub)?;
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let totals = self.fold(&states[0], i128::overflowing_add)?;
        self.count +=
            states.get(1).map_or(totals, |counts| counts.as_primitive::<UInt64Type>().iter().flatten().sum());
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok([self.total()].into_iter().chain(self.shape.average.then(|| self.count.into())).collect())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        if self.shape.average {
            return Ok((self.count > 0).then(|| self.shape.mean(self.total, self.count)).into());
        }
        if self.total.unsigned_abs() >= TOO_LARGE { Err(overflow()) } else { Ok(self.total()) }
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

/// The total of a frame that moves.
pub(super) struct MovingTotal<T> {
    all: OneTotal,
    has_overflowed: bool,
    values: PhantomData<fn(T)>,
}

impl<T> MovingTotal<T> {
    pub(super) fn new(shape: Shape) -> Self {
        Self { all: OneTotal::new(shape), has_overflowed: false, values: PhantomData }
    }

    #[inline]
    fn set(&mut self, (total, wrapped): (i128, bool), count: u64) {
        (self.all.total, self.all.count) = (total, count);
        self.has_overflowed |= wrapped;
    }
}

impl<T: ArrowPrimitiveType<Native: Into<i128>>> Running for MovingTotal<T> {
    type Batch = ScalarBuffer<T::Native>;
    type Value = (i128, u64);

    fn read(operands: &[ArrayRef]) -> Result<Self::Batch> {
        Ok(operands[0].as_primitive::<T>().values().clone())
    }

    #[inline]
    fn add(&mut self, batch: &Self::Batch, row: usize) {
        self.set(self.all.total.overflowing_add(batch[row].into()), self.all.count + 1);
    }

    #[inline]
    fn remove(&mut self, batch: &Self::Batch, row: usize) {
        self.set(self.all.total.overflowing_sub(batch[row].into()), self.all.count - 1);
    }

    fn clear(&mut self) {
        self.set((0, false), 0);
    }

    #[inline]
    fn value(&self) -> Self::Value {
        (self.all.total, self.all.count)
    }

    fn array(&self, values: Vec<Self::Value>) -> Result<ArrayRef> {
        let shape = self.all.shape;
        if self.has_overflowed || !shape.average && values.iter().any(|it| it.0.unsigned_abs() >= TOO_LARGE) {
            return Err(overflow());
        }
        let seen = NullBuffer::new(BooleanBuffer::collect_bool(values.len(), |row| values[row].1 > 0));
        let seen = Some(seen).filter(|seen| seen.null_count() > 0);
        Ok(match shape.average {
            true => {
                Arc::new(Float64Array::new(values.iter().map(|it| shape.mean(it.0, it.1)).collect(), seen))
            }
            false => shape.totals(values.iter().map(|it| it.0).collect(), seen),
        })
    }
}
