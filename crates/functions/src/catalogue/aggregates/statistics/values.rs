//! Aggregates that return a list of some of the values that they saw.

use std::fmt::Debug;

use chunkmill_stats::{CountMap, HeavyHitters, Reservoir, Statistic};
use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Summary;
use super::keys::{Key, Keys, key_bytes};
use crate::aggregates::method::Started;
use crate::aggregates::primitive::{Definition, Setup};
use crate::types::list_of;

pub(super) static DEFINITIONS: &[Definition] = &[
    picking("approx_top_k", |setup| {
        let counters = setup.how_many().saturating_mul(COUNTERS_PER_VALUE).max(LEAST_COUNTERS);
        start(setup, HeavyHitters::new(counters))
    }),
    picking("reservoir_sample", |setup| start(setup, Reservoir::new(setup.how_many()))),
];

/// The fewest counters behind `approx_top_k`, and how many it has for each value asked for.
const LEAST_COUNTERS: usize = 1500;
const COUNTERS_PER_VALUE: usize = 10;

const fn picking(name: &'static str, start: fn(&Setup) -> Result<Started>) -> Definition {
    Definition::new(name, start).holding_values().returning(|given| list_of(given[0].clone()))
}

/// A statistic of keys.
trait OfKeys: Statistic<Item = Key> + Serialize + DeserializeOwned + Debug + Sync + 'static {
    fn observe(&mut self, key: &[u8]);
    fn result(&self, keys: &Keys, wanted: usize) -> Result<ScalarValue>;
    fn bytes(&self) -> usize;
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
    returns: DataType,
}

fn start(setup: &Setup, statistic: impl OfKeys) -> Result<Started> {
    let keys = Keys::new(&setup.input)?;
    Values { statistic, keys, wanted: setup.how_many(), returns: setup.returns.clone() }.start()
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
            0 => ScalarValue::try_new_null(&self.returns),
            _ => self.statistic.result(&self.keys, self.wanted),
        }
    }

    fn heap_bytes(&self) -> usize {
        self.statistic.bytes()
    }
}
