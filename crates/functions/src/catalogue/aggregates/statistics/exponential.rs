//! Exponential weights by a row's place in an order.

use std::sync::Arc;

use chunkmill_stats::{Exponential, Statistic};
use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::datatypes::Float64Type;
use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use super::rows::set_up;
use crate::aggregates::method::{KeyBytes, Method, SortKeys, Started, parse, write};
use crate::aggregates::primitive::{Definition, Setup};

pub(super) static DEFINITIONS: &[Definition] = &[
    Definition::new("ewm_avg", |setup| start(setup, Exponential::value)).ordered(),
    Definition::new("ewm_var", |setup| start(setup, Exponential::variance)).ordered(),
];

fn start(setup: &Setup, finish: fn(&Exponential) -> Option<f64>) -> Result<Started> {
    let empty = set_up(setup, Exponential::new)?;
    Ordered { keys: setup.sort_keys()?, reach: empty.reach().max(2), empty, finish }.start()
}

#[derive(Debug)]
struct Ordered {
    keys: SortKeys,
    reach: usize,
    empty: Exponential,
    finish: fn(&Exponential) -> Option<f64>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct State {
    /// Of the rows that have no sort keys, and so come in order.
    folded: Option<Exponential>,
    /// The keys and values of the others, but for those that are too early to weigh anything.
    latest: Vec<(Vec<u8>, f64)>,
    key_bytes: usize,
}

impl Ordered {
    fn hold(&self, state: &mut State, key: Vec<u8>, value: f64) {
        state.key_bytes += key.len();
        state.latest.push((key, value));
        if state.latest.len() / 2 > self.reach {
            sort(&mut state.latest);
            // NaN spoils the result however little it weighs.
            let spoiler = state.latest.drain(..self.reach).find(|row| !row.1.is_finite());
            state.latest.extend(spoiler);
            state.key_bytes = state.latest.iter().map(|row| row.0.len()).sum();
        }
    }
}

/// Ties go by value, so that the result does not depend on which thread came first.
fn sort(rows: &mut [(Vec<u8>, f64)]) {
    rows.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
}

impl Method for Ordered {
    type State = State;
    type Batch = (ScalarBuffer<f64>, KeyBytes);

    fn read(&self, operands: &[ArrayRef]) -> Result<Self::Batch> {
        Ok((operands[0].as_primitive::<Float64Type>().values().clone(), self.keys.read(operands)?))
    }

    fn add(&self, state: &mut State, (values, keys): &Self::Batch, row: usize) {
        match keys.get(row) {
            [] => state.folded.get_or_insert(self.empty).update(&values[row]),
            key => self.hold(state, key.to_vec(), values[row]),
        }
    }

    fn save(&self, state: &State, bytes: &mut Vec<u8>) -> Result<()> {
        write(state, bytes)
    }

    fn merge(&self, state: &mut State, later: &[u8]) -> Result<()> {
        let later: State = parse(later)?;
        if let Some(folded) = later.folded {
            state.folded.get_or_insert(self.empty).merge(folded);
        }
        later.latest.into_iter().for_each(|(key, value)| self.hold(state, key, value));
        Ok(())
    }

    fn finish(&self, states: &mut [State]) -> Result<ArrayRef> {
        let values = states.iter_mut().map(|state| {
            sort(&mut state.latest);
            (self.finish)(&state.folded.unwrap_or(self.empty).fit(state.latest.iter().map(|row| &row.1)))
        });
        Ok(Arc::new(values.collect::<Float64Array>()))
    }

    fn heap_bytes(state: &State) -> usize {
        state.latest.capacity() * size_of::<(Vec<u8>, f64)>() + state.key_bytes
    }
}
