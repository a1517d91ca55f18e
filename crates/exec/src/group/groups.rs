//! The groups that are in memory, with the state of each aggregate.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::cast::as_boolean_array;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::GroupsAccumulatorAdapter;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, aggregate_expressions};

use super::distinct::DistinctTexts;
use super::keys::Keys;

type Exprs = Vec<Arc<dyn PhysicalExpr>>;

/// What is grouped by, and what is aggregated.
pub(super) struct Grouping {
    pub key_schema: SchemaRef,
    keys: Exprs,
    aggregates: Vec<Aggregate>,
}

struct Aggregate {
    function: Arc<AggregateFunctionExpr>,
    arguments: Exprs,
    filter: Option<Arc<dyn PhysicalExpr>>,
    state_columns: usize,
}

impl Grouping {
    pub fn of(plan: &AggregateExec) -> Result<Self> {
        let arguments = aggregate_expressions(plan.aggr_expr(), &AggregateMode::Partial, 0)?;
        let aggregates = plan.aggr_expr().iter().zip(arguments).zip(plan.filter_expr());
        let aggregate = |((function, arguments), filter): ((&Arc<AggregateFunctionExpr>, _), &Option<_>)| {
            let state_columns = function.state_fields()?.len();
            Ok(Aggregate { function: function.clone(), arguments, filter: filter.clone(), state_columns })
        };
        Ok(Self {
            key_schema: plan.group_expr().group_schema(&plan.input().schema())?,
            keys: plan.group_expr().input_exprs(),
            aggregates: aggregates.map(aggregate).collect::<Result<_>>()?,
        })
    }
}

impl Aggregate {
    fn accumulator(&self) -> Result<Box<dyn GroupsAccumulator>> {
        if let Some(distinct) = DistinctTexts::replacing(&self.function) {
            return Ok(Box::new(distinct));
        }
        if self.function.groups_accumulator_supported() {
            return self.function.create_groups_accumulator();
        }
        let function = self.function.clone();
        Ok(Box::new(GroupsAccumulatorAdapter::new(move || function.create_accumulator())))
    }

    /// `array_agg` keeps the arrays that it is given, and leaves the text of their views out of its size.
    fn uncounted_bytes(&self, given: &[ArrayRef]) -> usize {
        let keeps_them =
            self.function.fun().name() == "array_agg" && self.function.groups_accumulator_supported();
        given.iter().filter(|_| keeps_them).map(|array| array.get_buffer_memory_size()).sum()
    }

    fn inputs(&self, rows: &RecordBatch) -> Result<(Vec<ArrayRef>, Option<BooleanArray>)> {
        let filter = evaluate(self.filter.as_slice(), rows)?.pop();
        let filter = filter.map(|filter| as_boolean_array(&filter).cloned()).transpose()?;
        Ok((evaluate(&self.arguments, rows)?, filter))
    }
}

fn evaluate(exprs: &[Arc<dyn PhysicalExpr>], rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
    exprs.iter().map(|expr| expr.evaluate(rows)?.into_array_of_size(rows.num_rows())).collect()
}

/// "States" are a column for each key, and then the columns of each aggregate's partial state.
pub(super) struct Groups {
    grouping: Arc<Grouping>,
    keys: Keys,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    uncounted_bytes: usize,
    numbers: Vec<usize>,
}

impl Groups {
    pub fn new(grouping: Arc<Grouping>) -> Result<Self> {
        let accumulators = grouping.aggregates.iter().map(Aggregate::accumulator).collect::<Result<_>>()?;
        Ok(Self {
            keys: Keys::new(&grouping.key_schema)?,
            accumulators,
            uncounted_bytes: 0,
            numbers: Vec::new(),
            grouping,
        })
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn bytes(&self) -> usize {
        self.keys.bytes()
            + self.uncounted_bytes
            + self.accumulators.iter().map(|accumulator| accumulator.size()).sum::<usize>()
    }

    pub fn add_rows(&mut self, rows: &RecordBatch) -> Result<()> {
        self.keys.intern(&evaluate(&self.grouping.keys, rows)?, &mut self.numbers)?;
        for (aggregate, accumulator) in self.grouping.aggregates.iter().zip(&mut self.accumulators) {
            let (arguments, filter) = aggregate.inputs(rows)?;
            self.uncounted_bytes += aggregate.uncounted_bytes(&arguments);
            accumulator.update_batch(&arguments, &self.numbers, filter.as_ref(), self.keys.len())?;
        }
        Ok(())
    }

    pub fn add_states(&mut self, states: &RecordBatch) -> Result<()> {
        let (keys, mut rest) = states.columns().split_at(self.grouping.keys.len());
        self.keys.intern(keys, &mut self.numbers)?;
        for (aggregate, accumulator) in self.grouping.aggregates.iter().zip(&mut self.accumulators) {
            let own;
            (own, rest) = rest.split_at(aggregate.state_columns);
            self.uncounted_bytes += aggregate.uncounted_bytes(own);
            accumulator.merge_batch(own, &self.numbers, self.keys.len())?;
        }
        Ok(())
    }

    /// The states of `rows` if each were a group of its own.
    pub fn lone_states(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let mut columns = evaluate(&self.grouping.keys, rows)?;
        for (aggregate, accumulator) in self.grouping.aggregates.iter().zip(&self.accumulators) {
            let (arguments, filter) = aggregate.inputs(rows)?;
            columns.extend(accumulator.convert_to_state(&arguments, filter.as_ref())?);
        }
        Ok(columns)
    }

    /// Takes out all groups, with their results or else their states.
    pub fn take(&mut self, as_results: bool) -> Result<Vec<ArrayRef>> {
        let Self { keys, accumulators, .. } = std::mem::replace(self, Self::new(self.grouping.clone())?);
        let mut columns = keys.finish()?;
        for mut accumulator in accumulators {
            match as_results {
                true => columns.push(accumulator.evaluate(EmitTo::All)?),
                false => columns.extend(accumulator.state(EmitTo::All)?),
            }
        }
        Ok(columns)
    }
}
