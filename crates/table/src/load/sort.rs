//! Drafts the rows of a source in the order of their keys, and folds the rows that share a key.

use std::sync::Arc;

use chunkmill_functions::{self as functions, ColumnId, types};
use chunkmill_output::type_name;
use chunkmill_scan::same_name;
use chunkmill_store::StoreError;
use chunkmill_store::keys::can_be_key;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::datasource::provider_as_source;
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
pub(super) fn key_positions(attempt: &Attempt, names: &[String]) -> Result<Vec<usize>> {
    let (plan, mut keys) = (&attempt.plan, Vec::new());
    for name in names {
        let key = position(attempt, name)?;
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

/// The position of the column `name`: as it is spelled, or else in any letter case where that is unambiguous.
fn position(attempt: &Attempt, name: &str) -> Result<usize> {
    let known: Vec<_> = attempt.plan.schema().fields().iter().map(|field| field.name().clone()).collect();
    let alike: Vec<_> = (0..known.len()).filter(|&at| same_name(&known[at], name)).collect();
    match (known.iter().position(|known| known == name), &alike[..]) {
        (Some(position), _) | (None, &[position]) => Ok(position),
        (None, []) => {
            let sources = (0..attempt.sources.len()).collect();
            Err(Error::Sql(chunkmill_sql::Error::unknown_column(name.to_owned(), known, sources)).into())
        }
        _ => Err(Error::Usage(format!("several columns are called {name}")).into()),
    }
}

/// The source's rows, ascending by the columns at `keys` with nulls last.
pub(super) fn sorted(attempt: &Attempt, staging: &Staging, keys: &[usize], ties: Ties) -> Result<Drafts> {
    let (mut job, plan) = (Job::drafts(), &attempt.plan);
    let plan = match ties {
        Ties::AnyOrder => sort(plan.clone(), keys, None)?,
        Ties::InputOrder => in_input_order(attempt, staging, keys, true)?,
        Ties::Folded(agg @ (Agg::First | Agg::Last)) => {
            job.unique_by = keys.to_vec();
            in_input_order(attempt, staging, keys, agg == Agg::First)?
        }
        Ties::Folded(agg) => sort(folded(plan.clone(), keys, agg)?, keys, None)?,
    };
    // The logical plan must outlive this one, since it owns any drafts that are read.
    let physical = attempt.physical(&plan)?;
    let schema = chunkmill_store::schema::stored(&physical.schema()).map_err(Error::from)?;
    Ok(Drafts::new(staging, schema, staging.run(attempt, vec![(physical, job)])?))
}

pub(super) fn sort(
    plan: LogicalPlan,
    keys: &[usize],
    row_number_ascends: Option<bool>,
) -> Result<LogicalPlan> {
    let keys = keys.iter().map(|&key| Expr::from(plan.schema().qualified_field(key)).sort(true, false));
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
    by_number(scan, keys, ascends)
}

/// Sorts by `keys` and then by the last column, which is [`ROW_NUMBER`] and is left out.
pub(super) fn by_number(scan: LogicalPlan, keys: &[usize], ascends: bool) -> Result<LogicalPlan> {
    let mut columns = scan.schema().columns();
    columns.pop();
    LogicalPlanBuilder::from(sort(scan, keys, Some(ascends))?)
        .project(columns.into_iter().map(Expr::Column))?
        .build()
}

/// One row for each key, with the columns in their places.
pub(super) fn folded(plan: LogicalPlan, keys: &[usize], agg: Agg) -> Result<LogicalPlan> {
    let schema = plan.schema().clone();
    let column = |position| Expr::from(schema.qualified_field(position));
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
                let own = functions::Expr::column(ColumnId(position), field.data_type().clone());
                let value = functions::convert(own, &types::canonical(field));
                let (call, result) = functions::plain_aggregate(agg.name(), value, ColumnId(position))?;
                let total = format!("#total {position}");
                totals.push(call.lower(&|_| Ok(column(position)))?.alias(&total));
                let stored = match agg {
                    Agg::Sum => types::exported(name, &result.data_type),
                    _ => field.as_ref().clone(),
                };
                let result = functions::convert(result, stored.data_type());
                result
                    .lower(&|_| Ok(ident(&total)))?
                    .alias_with_metadata(name, Some(stored.metadata().into()))
            }
        });
    }
    let groups = keys.iter().map(|&key| column(key));
    LogicalPlanBuilder::from(plan).aggregate(groups, totals)?.project(output)?.build()
}
