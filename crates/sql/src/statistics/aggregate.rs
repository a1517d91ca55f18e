//! Turns a mergeable statistic into a DataFusion aggregate.

use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, not_impl_err, plan_datafusion_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};
use datafusion::physical_expr::expressions::Literal;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The running state of one group.
pub(super) trait Summary: Debug + Send + Sync + Sized + 'static {
    /// The part that travels between the stages of an aggregation.
    type State: Serialize + DeserializeOwned;

    fn update(&mut self, arguments: &[ArrayRef]) -> Result<()>;
    fn state(&self) -> &Self::State;
    fn merge(&mut self, later: Self::State);
    fn evaluate(&self) -> Result<ScalarValue>;
    /// Called for every batch, so it must not walk the state.
    fn heap_bytes(&self) -> usize;

    fn boxed(self) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Accumulating(self)))
    }
}

#[derive(Debug)]
struct Accumulating<S>(S);

impl<S: Summary> Accumulator for Accumulating<S> {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.0.update(arguments)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let bytes = postcard::to_extend(self.0.state(), Vec::new());
        let bytes = bytes.map_err(|error| exec_datafusion_err!("cannot save a statistic: {error}"))?;
        Ok(vec![ScalarValue::LargeBinary(Some(bytes))])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for bytes in states[0].as_binary::<i64>().iter().flatten() {
            let state = postcard::from_bytes(bytes);
            self.0.merge(state.map_err(|error| exec_datafusion_err!("cannot read a statistic: {error}"))?);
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

/// What tells one aggregate from another.
#[derive(Debug)]
pub(super) struct Definition {
    /// The name, then its aliases.
    pub names: &'static [&'static str],
    /// The arguments, as shown to someone who gave others.
    pub usage: &'static str,
    /// The types to cast the arguments to, or `None` if they do not fit.
    pub coerce: fn(&[DataType]) -> Option<Vec<DataType>>,
    pub returns: fn(&[DataType]) -> DataType,
    pub start: fn(&AccumulatorArgs) -> Result<Box<dyn Accumulator>>,
}

impl Definition {
    pub fn function(&'static self) -> AggregateUDF {
        AggregateUDF::new_from_impl(Aggregate {
            definition: self,
            aliases: self.names[1..].iter().map(ToString::to_string).collect(),
            signature: Signature::user_defined(Volatility::Immutable),
        })
    }
}

/// The value of the second argument, which sets a statistic up and so cannot vary by row.
pub(super) fn setting<'a>(arguments: &'a AccumulatorArgs) -> Result<&'a ScalarValue> {
    let literal = arguments.exprs.get(1).and_then(|argument| argument.downcast_ref::<Literal>());
    let value = literal.map(Literal::value).filter(|value| !value.is_null());
    value.ok_or_else(|| plan_datafusion_err!("the second argument of {} must be a constant", arguments.name))
}

#[derive(Debug)]
struct Aggregate {
    definition: &'static Definition,
    aliases: Vec<String>,
    signature: Signature,
}

impl PartialEq for Aggregate {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Aggregate {}

impl Hash for Aggregate {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl AggregateUDFImpl for Aggregate {
    fn name(&self) -> &str {
        self.definition.names[0]
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        (self.definition.coerce)(given)
            .ok_or_else(|| plan_datafusion_err!("expected {}({})", self.name(), self.definition.usage))
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok((self.definition.returns)(arguments))
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if arguments.is_distinct {
            return not_impl_err!("{}(DISTINCT ...); take the distinct values in a subquery", self.name());
        }
        (self.definition.start)(&arguments)
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(
            format_state_name(arguments.name, "state"),
            DataType::LargeBinary,
            true,
        ))])
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}
