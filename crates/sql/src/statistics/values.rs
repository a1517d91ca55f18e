//! Aggregates that return some of the values that they saw, as a list or a map of counts.

use std::fmt::Debug;
use std::sync::Arc;

use chunkmill_stats::{CountMap, HeavyHitters, Histogram, Reservoir, Statistic};
use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array, MapArray, StructArray, UInt64Array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Float64Type};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::Accumulator;
use datafusion::logical_expr::function::AccumulatorArgs;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::aggregate::{Definition, Summary, setting};
use super::keys::{Key, Keys, key_bytes};
use super::numbers::is_number;

pub(super) const DEFINITIONS: &[Definition] = &[
    Definition {
        names: &["histogram"],
        usage: "value) or histogram(number, list of upper bounds",
        coerce: |given| match given {
            [value] => Some(vec![plain(value)]),
            [value, DataType::List(bound)] if is_number(value) && is_number(bound.data_type()) => {
                Some(vec![DataType::Float64, DataType::new_list(DataType::Float64, true)])
            }
            _ => None,
        },
        returns: |given| DataType::Map(entries(count_fields(&given[0])), false),
        start: |arguments| if arguments.exprs.len() == 1 { counts(arguments) } else { binned(arguments) },
    },
    picking(&["approx_top_k"], most_frequent),
    picking(&["reservoir_sample"], sample),
];

/// The fewest counters behind `approx_top_k`, and how many it has for each value asked for.
const LEAST_COUNTERS: usize = 1500;
const COUNTERS_PER_VALUE: usize = 10;

const fn picking(
    names: &'static [&'static str],
    start: fn(&AccumulatorArgs) -> Result<Box<dyn Accumulator>>,
) -> Definition {
    Definition {
        names,
        usage: "value, how many",
        coerce: |given| match given {
            [value, count] if count.is_integer() => Some(vec![plain(value), DataType::Int64]),
            _ => None,
        },
        returns: |given| DataType::new_list(given[0].clone(), true),
        start,
    }
}

/// The type that keys turn back into.
fn plain(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => plain(values),
        DataType::Null => DataType::Utf8,
        other => other.clone(),
    }
}

fn how_many(arguments: &AccumulatorArgs) -> Result<usize> {
    match setting(arguments)? {
        &ScalarValue::Int64(Some(count @ 1..)) => Ok(usize::try_from(count).unwrap_or(usize::MAX)),
        _ => plan_err!("the second argument of {} must be at least 1", arguments.name),
    }
}

fn count_fields(key: &DataType) -> Fields {
    vec![Field::new("key", key.clone(), false), Field::new("value", DataType::UInt64, false)].into()
}

fn entries(fields: Fields) -> FieldRef {
    Arc::new(Field::new_struct("entries", fields, false))
}

fn map_of_counts(keys: ArrayRef, counts: Vec<u64>) -> Result<ScalarValue> {
    let (fields, offsets) = (count_fields(keys.data_type()), OffsetBuffer::from_lengths([counts.len()]));
    let pairs = StructArray::try_new(fields.clone(), vec![keys, Arc::new(UInt64Array::from(counts))], None)?;
    Ok(ScalarValue::Map(Arc::new(MapArray::try_new(entries(fields), offsets, pairs, None, false)?)))
}

fn counts(arguments: &AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
    Values::start(arguments, CountMap::new(), usize::MAX)
}

fn most_frequent(arguments: &AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
    let wanted = how_many(arguments)?;
    let counters = wanted.saturating_mul(COUNTERS_PER_VALUE).max(LEAST_COUNTERS);
    Values::start(arguments, HeavyHitters::new(counters), wanted)
}

fn sample(arguments: &AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
    let wanted = how_many(arguments)?;
    Values::start(arguments, Reservoir::new(wanted), wanted)
}

/// A statistic of keys.
trait OfKeys: Statistic<Item = Key> + Serialize + DeserializeOwned + Debug + Sync + 'static {
    fn observe(&mut self, key: &[u8]);
    fn result(&self, keys: &Keys, wanted: usize) -> Result<ScalarValue>;
    fn bytes(&self) -> usize;
}

impl OfKeys for CountMap<Key> {
    fn observe(&mut self, key: &[u8]) {
        self.insert(key);
    }

    fn result(&self, keys: &Keys, _: usize) -> Result<ScalarValue> {
        let mut counts: Vec<_> = self.iter().collect();
        counts.sort_unstable();
        map_of_counts(keys.values(counts.iter().map(|it| it.0))?, counts.iter().map(|it| it.1).collect())
    }

    fn bytes(&self) -> usize {
        counted_bytes(self)
    }
}

/// About how many bytes a map of keys takes.
pub(super) fn counted_bytes(counts: &CountMap<Key>) -> usize {
    counts.heap_bytes() + key_bytes(counts.iter().map(|(key, _)| key))
}

impl OfKeys for HeavyHitters<Key> {
    fn observe(&mut self, key: &[u8]) {
        self.insert(key);
    }

    fn result(&self, keys: &Keys, wanted: usize) -> Result<ScalarValue> {
        let values = keys.values(self.value().iter().take(wanted).map(|(key, _)| key))?;
        Ok(SingleRowListArrayBuilder::new(values).build_list_scalar())
    }

    fn bytes(&self) -> usize {
        counted_bytes(self.counters())
    }
}

impl OfKeys for Reservoir<Key> {
    fn observe(&mut self, key: &[u8]) {
        self.update(&key.to_vec());
    }

    fn result(&self, keys: &Keys, _: usize) -> Result<ScalarValue> {
        Ok(SingleRowListArrayBuilder::new(keys.values(&self.value())?).build_list_scalar())
    }

    fn bytes(&self) -> usize {
        self.held().len() * size_of::<(u64, Key)>() + key_bytes(self.held())
    }
}

#[derive(Debug)]
struct Values<S> {
    statistic: S,
    keys: Keys,
    wanted: usize,
    returns: FieldRef,
}

impl<S: OfKeys> Values<S> {
    fn start(arguments: &AccumulatorArgs, statistic: S, wanted: usize) -> Result<Box<dyn Accumulator>> {
        let keys = Keys::new(arguments.expr_fields[0].data_type())?;
        Self { statistic, keys, wanted, returns: arguments.return_field.clone() }.boxed()
    }
}

impl<S: OfKeys> Summary for Values<S> {
    type State = S;

    fn update(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.keys.each(&arguments[0], |key| self.statistic.observe(key))
    }

    fn state(&self) -> &S {
        &self.statistic
    }

    fn merge(&mut self, later: S) {
        self.statistic.merge(later);
    }

    fn evaluate(&self) -> Result<ScalarValue> {
        match self.statistic.count() {
            0 => self.returns.data_type().try_into(),
            _ => self.statistic.result(&self.keys, self.wanted),
        }
    }

    fn heap_bytes(&self) -> usize {
        self.statistic.bytes()
    }
}

/// Counts up to and including each bound, as DuckDB does. The bins of a [`Histogram`] hold their lower
/// edge instead, so it sees every number negated.
#[derive(Debug)]
struct Binned {
    negated: Histogram,
    bins: usize,
    returns: FieldRef,
}

fn binned(arguments: &AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
    let bounds = setting(arguments)?.to_array()?.as_list::<i32>().value(0);
    let bounds = bounds.as_primitive::<Float64Type>().iter();
    let mut edges: Vec<f64> = bounds.map(|bound| -bound.unwrap_or(f64::NAN)).collect();
    edges.sort_by(f64::total_cmp);
    edges.dedup();
    let bins = edges.len();
    let negated = Histogram::new(edges)
        .map_err(|_| plan_datafusion_err!("the bounds of a histogram must be finite numbers"))?;
    Binned { negated, bins, returns: arguments.return_field.clone() }.boxed()
}

impl Summary for Binned {
    type State = Histogram;

    fn update(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let numbers = arguments[0].as_primitive::<Float64Type>().iter().flatten();
        numbers.for_each(|number| self.negated.update(&-number));
        Ok(())
    }

    fn state(&self) -> &Histogram {
        &self.negated
    }

    fn merge(&mut self, later: Histogram) {
        self.negated.merge(later);
    }

    fn evaluate(&self) -> Result<ScalarValue> {
        if self.negated.count() == 0 {
            return self.returns.data_type().try_into();
        }
        let bins = self.negated.value();
        let mut bounds: Vec<f64> = bins.edges.iter().rev().map(|edge| -edge).collect();
        let mut counts: Vec<u64> = [bins.above].into_iter().chain(bins.counts.into_iter().rev()).collect();
        if bins.below > 0 {
            bounds.push(f64::INFINITY);
            counts.push(bins.below);
        }
        map_of_counts(Arc::new(Float64Array::from(bounds)), counts)
    }

    fn heap_bytes(&self) -> usize {
        self.bins * size_of::<(f64, u64)>()
    }
}
