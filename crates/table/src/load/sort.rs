//! Drafts the rows of a source in the order of their keys, and folds the rows that share a key.

use std::sync::Arc;

use chunkmill_output::type_name;
use chunkmill_sql::columns;
use chunkmill_store::StoreError;
use chunkmill_store::keys::can_be_key;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::datasource::provider_as_source;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident};

use super::Agg;
use super::drafts::Drafts;
use super::origin::Origin;
use super::staging::Staging;
use super::write_exec::{Job, ROW_NUMBER};
use crate::Error;
use crate::query::Attempt;

/// What becomes of rows with equal keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ties {
    AnyOrder,
    InputOrder,
    Folded(Agg),
}

/// The positions of the columns of a key.
pub(super) fn key_positions(plan: &LogicalPlan, names: &[String]) -> Result<Vec<usize>> {
    let mut keys = Vec::new();
    for name in names {
        let key = columns::position(plan.schema(), name)?;
        let field = plan.schema().field(key);
        if keys.contains(&key) {
            return Err(Error::from(StoreError::RepeatedKey { column: name.clone() }).into());
        }
        if !can_be_key(field.data_type()) {
            let (column, kind) = (name.clone(), type_name(field));
            return Err(Error::from(StoreError::UnsortableKey { column, kind }).into());
        }
        keys.push(key);
    }
    Ok(keys)
}

/// The source's rows, ascending by the columns at `keys` with nulls last.
pub(super) fn sorted(attempt: &Attempt, staging: &Staging, keys: &[usize], ties: Ties) -> Result<Drafts> {
    let mut job = Job::drafts();
    let plan = match ties {
        Ties::AnyOrder => sort(attempt.plan.clone(), keys, None)?,
        Ties::InputOrder => in_input_order(attempt, staging, keys, true)?,
        Ties::Folded(agg @ (Agg::First | Agg::Last)) => {
            job.unique_by = keys.to_vec();
            in_input_order(attempt, staging, keys, agg == Agg::First)?
        }
        Ties::Folded(agg) => sort(folded(attempt, keys, agg)?, keys, None)?,
    };
    // The logical plan must outlive this one, since it owns any drafts that are read.
    let physical = attempt.physical(&plan)?;
    let schema = chunkmill_store::schema::stored(&physical.schema()).map_err(Error::from)?;
    Ok(Drafts::new(staging, schema, staging.run(attempt, vec![(physical, job)])?))
}

fn sort(plan: LogicalPlan, keys: &[usize], row_number_ascends: Option<bool>) -> Result<LogicalPlan> {
    let keys = keys.iter().map(|&key| Expr::Column(columns::at(plan.schema(), key)).sort(true, false));
    let last = row_number_ascends.map(|ascends| ident(ROW_NUMBER).sort(ascends, false));
    let order: Vec<_> = keys.chain(last).collect();
    LogicalPlanBuilder::from(plan).sort(order)?.build()
}

/// A sort that spills is not stable, so the rows are first set down with their numbers.
fn in_input_order(
    attempt: &Attempt,
    staging: &Staging,
    keys: &[usize],
    ascends: bool,
) -> Result<LogicalPlan> {
    let plans = Origin::of(attempt)?.in_order(attempt, true)?;
    let numbered = Drafts::numbered(attempt, staging, plans)?;
    let scan = LogicalPlanBuilder::scan("rows", provider_as_source(Arc::new(numbered)), None)?.build()?;
    let mut columns = scan.schema().columns();
    columns.pop();
    LogicalPlanBuilder::from(sort(scan, keys, Some(ascends))?)
        .project(columns.into_iter().map(Expr::Column))?
        .build()
}

/// One row for each key, with the columns in their places.
fn folded(attempt: &Attempt, keys: &[usize], agg: Agg) -> Result<LogicalPlan> {
    let (schema, function) = (attempt.plan.schema(), attempt.state.udaf(agg.name())?);
    let column = |position| Expr::Column(columns::at(schema, position));
    let (mut totals, mut output) = (Vec::new(), Vec::new());
    for (position, field) in schema.fields().iter().enumerate() {
        let name = field.name();
        output.push(match field.data_type() {
            _ if keys.contains(&position) => column(position),
            DataType::Null => {
                datafusion::logical_expr::lit(datafusion::common::ScalarValue::Null).alias(name)
            }
            other if agg == Agg::Sum && !other.is_numeric() => {
                let (column, kind) = (name.clone(), type_name(field));
                return Err(Error::from(StoreError::NotSummable { column, kind }).into());
            }
            _ => {
                totals.push(function.call(vec![column(position)]).alias(name));
                ident(name)
            }
        });
    }
    let groups = keys.iter().map(|&key| column(key));
    LogicalPlanBuilder::from(attempt.plan.clone()).aggregate(groups, totals)?.project(output)?.build()
}
