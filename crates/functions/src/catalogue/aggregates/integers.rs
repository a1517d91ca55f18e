//! Aggregates of bits, times and intervals, which are all computed as 128-bit integers.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, IntervalMonthDayNanoArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType};
use datafusion::common::Result;

use super::method::{Method, parse, write};
use super::primitive::Definition;
use crate::error::error;
use crate::types::{HUGEINT, INTERVAL};

pub(super) static DEFINITIONS: &[Definition] = &[
    Definition::new("bit_and", |setup| Bits(|a, b| a & b, setup.input.clone()).start()),
    Definition::new("bit_or", |setup| Bits(|a, b| a | b, setup.input.clone()).start()),
    Definition::new("bit_xor", |setup| Bits(|a, b| a ^ b, setup.input.clone()).start()),
    Definition::new("sum_time", |setup| Times { average: false, data_type: setup.input.clone() }.start()),
    Definition::new("avg_time", |setup| Times { average: true, data_type: setup.input.clone() }.start()),
];

const DAYS_IN_MONTH: i128 = 30;
const MICROS_IN_DAY: i128 = 86_400_000_000;

fn parts(interval: IntervalMonthDayNano) -> [i128; 3] {
    [interval.months.into(), interval.days.into(), (interval.nanoseconds / 1000).into()]
}

fn length([months, days, micros]: [i128; 3]) -> i128 {
    (months * DAYS_IN_MONTH + days) * MICROS_IN_DAY + micros
}

/// Whole days are carried over only if the time is too long to stand alone.
fn interval([months, days, micros]: [i128; 3]) -> Result<IntervalMonthDayNano> {
    let carried = if i64::try_from(micros * 1000).is_ok() { 0 } else { micros / MICROS_IN_DAY };
    match (months.try_into(), (days + carried).try_into()) {
        (Ok(months), Ok(days)) => {
            Ok(IntervalMonthDayNano::new(months, days, (micros - carried * MICROS_IN_DAY) as i64 * 1000))
        }
        _ => Err(error!(Value, "the interval is too long").into()),
    }
}

fn intervals(parts: impl Iterator<Item = Option<[i128; 3]>>) -> Result<ArrayRef> {
    let intervals = parts.map(|parts| parts.map(interval).transpose());
    Ok(Arc::new(intervals.collect::<Result<IntervalMonthDayNanoArray>>()?))
}

/// Integers as they are, the digits of decimals, and the microseconds of times and intervals.
pub(super) fn widened(values: &ArrayRef) -> Result<Decimal128Array> {
    Ok(match values.data_type() {
        DataType::Decimal128(..) => values.as_primitive().clone(),
        DataType::UInt64 => cast(values, &HUGEINT)?.as_primitive().clone(),
        &INTERVAL => values.as_primitive::<IntervalMonthDayNanoType>().unary(|it| length(parts(it))),
        _ => cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().unary(i128::from),
    })
}

/// The inverse of [`widened`].
pub(super) fn restored(values: Decimal128Array, data_type: &DataType) -> Result<ArrayRef> {
    Ok(match data_type {
        DataType::Decimal128(..) => Arc::new(values.with_data_type(data_type.clone())),
        DataType::UInt64 => cast(&values.with_data_type(HUGEINT), data_type)?,
        &INTERVAL => {
            intervals(values.iter().map(|it| it.map(|it| [0, it / MICROS_IN_DAY, it % MICROS_IN_DAY])))?
        }
        _ => cast(&values.unary::<_, Int64Type>(|it| it as i64), data_type)?,
    })
}

#[derive(Debug)]
struct Bits(fn(i128, i128) -> i128, DataType);

impl Bits {
    fn combine(&self, state: &mut Option<i128>, bits: i128) {
        *state = Some(state.map_or(bits, |before| self.0(before, bits)));
    }
}

impl Method for Bits {
    type State = Option<i128>;
    type Batch = Decimal128Array;

    fn read(&self, operands: &[ArrayRef]) -> Result<Self::Batch> {
        widened(&operands[0])
    }

    fn add(&self, state: &mut Self::State, batch: &Self::Batch, row: usize) {
        self.combine(state, batch.value(row));
    }

    fn save(&self, state: &Self::State, bytes: &mut Vec<u8>) -> Result<()> {
        write(state, bytes)
    }

    fn merge(&self, state: &mut Self::State, later: &[u8]) -> Result<()> {
        if let Some(bits) = parse(later)? {
            self.combine(state, bits);
        }
        Ok(())
    }

    fn finish(&self, states: &mut [Self::State]) -> Result<ArrayRef> {
        let bits: Decimal128Array = states.iter().collect();
        if bits.iter().flatten().any(|bits| bits.unsigned_abs() >= 10_u128.pow(38)) {
            return Err(error!(Value, "integer overflow: the combined bits have more than 38 digits").into());
        }
        restored(bits, &self.1)
    }
}

/// The sum or mean of intervals, or the mean of times.
#[derive(Debug)]
struct Times {
    average: bool,
    data_type: DataType,
}

/// Rows, months, days and microseconds.
type Totals = [i128; 4];

fn add_to(totals: &mut Totals, more: Totals) {
    totals.iter_mut().zip(more).for_each(|(total, more)| *total += more);
}

impl Method for Times {
    type State = Totals;
    type Batch = Vec<Totals>;
    const REMOVES: bool = true;

    fn read(&self, operands: &[ArrayRef]) -> Result<Self::Batch> {
        Ok(match operands[0].as_primitive_opt::<IntervalMonthDayNanoType>() {
            Some(intervals) => {
                let parts = intervals.values().iter().map(|&it| parts(it));
                parts.map(|[months, days, micros]| [1, months, days, micros]).collect()
            }
            None => widened(&operands[0])?.values().iter().map(|&micros| [1, 0, 0, micros]).collect(),
        })
    }

    fn add(&self, totals: &mut Totals, batch: &Self::Batch, row: usize) {
        add_to(totals, batch[row]);
    }

    fn remove(&self, totals: &mut Totals, batch: &Self::Batch, row: usize) {
        add_to(totals, batch[row].map(|part| -part));
    }

    fn save(&self, totals: &Totals, bytes: &mut Vec<u8>) -> Result<()> {
        write(totals, bytes)
    }

    fn merge(&self, totals: &mut Totals, later: &[u8]) -> Result<()> {
        add_to(totals, parse(later)?);
        Ok(())
    }

    fn finish(&self, states: &mut [Totals]) -> Result<ArrayRef> {
        let totals = states.iter().map(|&totals| (totals[0] > 0).then_some(totals));
        if self.data_type != INTERVAL {
            let mean = |[rows, _, _, micros]: Totals| micros / rows + i128::from(micros % rows > rows / 2);
            return restored(totals.map(|totals| totals.map(mean)).collect(), &self.data_type);
        }
        intervals(totals.map(|totals| {
            let [rows, months, days, micros] = totals?;
            let rows = if self.average { rows } else { 1 };
            let spare_days = months % rows * DAYS_IN_MONTH;
            let micros = micros + (days % rows + spare_days % rows) * MICROS_IN_DAY;
            Some([months / rows, days / rows + spare_days / rows, micros / rows])
        }))
    }
}
