//! The groups that are in memory, with the state of each aggregate.

use std::sync::Arc;

use chunkmill_functions::{InOrder, holds_values, in_order};
use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::cast::as_boolean_array;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::GroupsAccumulatorAdapter;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, aggregate_expressions};

use super::distinct::DistinctTexts;
use super::keys::Keys;

type Exprs = Vec<Arc<dyn PhysicalExpr>>;

/// Values that an aggregate holds are copied so many times over when they leave, as states or as results.
const COPIES: usize = 4;

/// What is grouped by, and what is aggregated.
#[derive(Clone)]
pub(super) struct Grouping {
    pub key_schema: SchemaRef,
    pub state_schema: SchemaRef,
    row_schema: SchemaRef,
    keys: Exprs,
    aggregates: Vec<Aggregate>,
}

#[derive(Clone)]
struct Aggregate {
    function: Arc<AggregateFunctionExpr>,
    arguments: Exprs,
    filter: Option<Arc<dyn PhysicalExpr>>,
    state_columns: usize,
    holds_values: bool,
}

impl Grouping {
    pub fn of(plan: &AggregateExec) -> Result<Self> {
        let arguments = aggregate_expressions(plan.aggr_expr(), &AggregateMode::Partial, 0)?;
        let aggregates = plan.aggr_expr().iter().zip(arguments).zip(plan.filter_expr());
        let aggregate = |((function, arguments), filter): ((&Arc<AggregateFunctionExpr>, _), &Option<_>)| {
            let state_columns = function.state_fields()?.len();
            let holds_values = holds_values(function);
            Ok(Aggregate {
                function: function.clone(),
                arguments,
                filter: filter.clone(),
                state_columns,
                holds_values,
            })
        };
        let key_schema = plan.group_expr().group_schema(&plan.input().schema())?;
        let states = plan.aggr_expr().iter().map(|function| function.state_fields());
        let states = states.collect::<Result<Vec<_>>>()?.concat();
        let fields = key_schema
            .fields()
            .iter()
            .chain(&states)
            .map(|it| Field::new("state", it.data_type().clone(), true));
        Ok(Self {
            state_schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())),
            key_schema,
            row_schema: plan.input_schema(),
            keys: plan.group_expr().input_exprs(),
            aggregates: aggregates.map(aggregate).collect::<Result<_>>()?,
        })
    }

    /// The keys among the columns of states.
    pub fn state_keys(&self) -> Exprs {
        (0..self.keys.len()).map(|key| Arc::new(Column::new("state", key)) as _).collect()
    }

    /// The results, if there are no keys.
    pub fn on_no_rows(&self) -> Result<Vec<ArrayRef>> {
        self.aggregates.iter().map(|it| it.function.create_accumulator()?.evaluate()?.to_array()).collect()
    }

    pub fn holds_values(&self) -> bool {
        self.aggregates.iter().any(|aggregate| aggregate.holds_values)
    }

    /// For each column of the results, whether its aggregate holds values.
    pub fn are_held(&self) -> Vec<bool> {
        self.keys.iter().map(|_| false).chain(self.aggregates.iter().map(|it| it.holds_values)).collect()
    }

    pub fn held_in_order(&self) -> impl Iterator<Item = Result<Box<dyn InOrder>>> {
        self.aggregates.iter().filter(|it| it.holds_values).map(|it| in_order(&it.function, &self.row_schema))
    }

    /// The same without the aggregates that hold values, the columns of its states, and those of theirs.
    pub fn without_held(&self) -> (Self, Vec<usize>, Vec<usize>) {
        let (mut own, mut theirs) = (Vec::from_iter(0..self.keys.len()), Vec::new());
        for aggregate in &self.aggregates {
            let first = own.len() + theirs.len();
            if aggregate.holds_values { &mut theirs } else { &mut own }
                .extend(first..first + aggregate.state_columns);
        }
        let aggregates = self.aggregates.iter().filter(|it| !it.holds_values).cloned().collect();
        (Self { aggregates, ..self.clone() }, own, theirs)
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
    numbers: Vec<usize>,
}

impl Groups {
    pub fn new(grouping: Arc<Grouping>) -> Result<Self> {
        let accumulators = grouping.aggregates.iter().map(Aggregate::accumulator).collect::<Result<_>>()?;
        Ok(Self { keys: Keys::new(&grouping.key_schema)?, accumulators, numbers: Vec::new(), grouping })
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// With room to double the tables, and to take the groups out.
    pub fn bytes(&self) -> usize {
        let roomy = |bytes: usize| bytes + bytes / 2;
        let states = self.grouping.aggregates.iter().zip(&self.accumulators);
        let states = states
            .map(|(it, state)| if it.holds_values { COPIES * state.size() } else { roomy(state.size()) });
        roomy(self.keys.bytes()) + states.sum::<usize>()
    }

    /// The groups of these states.
    pub fn numbers_of_states(&mut self, states: &RecordBatch) -> Result<&[usize]> {
        self.keys.intern(
            &states.columns()[..self.grouping.keys.len()],
            states.num_rows(),
            &mut self.numbers,
        )?;
        Ok(&self.numbers)
    }

    pub fn add_rows(&mut self, rows: &RecordBatch) -> Result<()> {
        self.keys.intern(&evaluate(&self.grouping.keys, rows)?, rows.num_rows(), &mut self.numbers)?;
        for (aggregate, accumulator) in self.grouping.aggregates.iter().zip(&mut self.accumulators) {
            let (arguments, filter) = aggregate.inputs(rows)?;
            accumulator.update_batch(&arguments, &self.numbers, filter.as_ref(), self.keys.len())?;
        }
        Ok(())
    }

    pub fn add_states(&mut self, states: &RecordBatch) -> Result<()> {
        self.numbers_of_states(states)?;
        let mut rest = &states.columns()[self.grouping.keys.len()..];
        for (aggregate, accumulator) in self.grouping.aggregates.iter().zip(&mut self.accumulators) {
            let own;
            (own, rest) = rest.split_at(aggregate.state_columns);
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
