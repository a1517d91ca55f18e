//! The statistics of `chunkmill-stats`, as primitives.

mod column;
mod exponential;
mod keys;
mod numbers;
mod profile;
mod rows;
mod values;

use std::fmt::Debug;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Accumulator;
pub use profile::{PROFILE, profile_fields};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::method::{Started, parse, write};
use super::primitive::Definition;

pub(super) static DEFINITIONS: [&[Definition]; 5] = [
    exponential::DEFINITIONS,
    rows::DEFINITIONS,
    numbers::DEFINITIONS,
    values::DEFINITIONS,
    profile::DEFINITIONS,
];

/// The running state of one group, which takes whole arrays.
trait Summary: Debug + Send + Sync + Sized + 'static {
    /// The part that travels between the stages of an aggregation.
    type State: Serialize + DeserializeOwned;

    fn update(&mut self, arguments: &[ArrayRef]) -> Result<()>;
    fn state(&self) -> &Self::State;
    fn merge(&mut self, later: Self::State);
    fn evaluate(&self) -> Result<ScalarValue>;
    /// Called for every batch, so it must not walk the state.
    fn heap_bytes(&self) -> usize;

    fn start(self) -> Result<Started> {
        Ok(Started::Alone(Box::new(Accumulating(self))))
    }
}

#[derive(Debug)]
struct Accumulating<S>(S);

impl<S: Summary> Accumulator for Accumulating<S> {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.0.update(arguments)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let mut bytes = Vec::new();
        write(self.0.state(), &mut bytes)?;
        Ok(vec![ScalarValue::LargeBinary(Some(bytes))])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for bytes in states[0].as_binary::<i64>().iter().flatten() {
            self.0.merge(parse(bytes)?);
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.0.evaluate()
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.0.heap_bytes()
    }
}
