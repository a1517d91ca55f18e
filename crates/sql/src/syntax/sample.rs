//! `TABLESAMPLE`: every row draws a number, and the rows with the lowest draws are kept.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::functions::core::expr_fn::least;
use datafusion::functions::math::expr_fn::random;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::functions_nested::expr_fn::range;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast, ident, lit};
use datafusion::sql::sqlparser::ast::{TableFactor, TableSample, TableSampleKind, TableSampleUnit};

use super::clauses::refuse;
use crate::functions::HASH;

#[derive(Debug)]
pub(super) struct Samples;

impl RelationPlanner for Samples {
    fn plan_relation(
        &self,
        mut table: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        if let TableFactor::Table { sample, .. } | TableFactor::Derived { sample, .. } = &mut table
            && let Some(TableSampleKind::BeforeTableAlias(sample) | TableSampleKind::AfterTableAlias(sample)) =
                sample.take()
        {
            let (size, seed) = read(&sample)?;
            let plan = plan(context.plan(table)?, size, seed)?;
            return Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, None))));
        }
        Ok(RelationPlanning::Original(Box::new(table)))
    }
}

enum Size {
    Share(f64),
    Rows(usize),
}

fn read(sample: &TableSample) -> Result<(Size, Option<u64>)> {
    refuse([
        (sample.bucket.is_some(), "TABLESAMPLE (BUCKET ...)"),
        (sample.offset.is_some(), "OFFSET after a sample"),
    ])?;
    let Some(quantity) = &sample.quantity else { return plan_err!("TABLESAMPLE needs a size") };
    let amount = quantity.value.to_string().replace('_', "");
    // A bare number is a percentage after a method, as in standard SQL, and else rows, as in DuckDB.
    let size =
        if quantity.unit.as_ref().map_or(sample.name.is_some(), |unit| *unit == TableSampleUnit::Percent) {
            amount
                .parse()
                .ok()
                .filter(|percent| (0.0..=100.0).contains(percent))
                .map(|percent: f64| Size::Share(percent / 100.0))
        } else {
            amount.parse().ok().map(Size::Rows)
        };
    let size = size.ok_or_else(|| {
        plan_datafusion_err!("a sample is a percentage from 0 to 100 or a whole number of rows, not {amount}")
    })?;
    let seed = sample.seed.as_ref().map(|seed| {
        seed.value
            .to_string()
            .parse()
            .map_err(|_| plan_datafusion_err!("a seed is a whole number, not {}", seed.value))
    });
    Ok((size, seed.transpose()?))
}

const DRAW: &str = "sample_draw";

fn plan(table: LogicalPlan, size: Size, seed: Option<u64>) -> Result<LogicalPlan> {
    let columns: Vec<Expr> = table.schema().columns().into_iter().map(Expr::Column).collect();
    let (rows, draw) = match seed {
        Some(seed) => repeatable_draws(table, &columns, seed)?,
        None => (LogicalPlanBuilder::from(table), random()),
    };
    let drawn = rows.project(columns.iter().cloned().chain([draw.alias(DRAW)]))?;
    let kept = match size {
        Size::Share(share) => drawn.filter(ident(DRAW).lt(lit(share)))?,
        Size::Rows(rows) => drawn.sort([ident(DRAW).sort(true, false)])?.limit(0, Some(rows))?,
    };
    kept.project(columns)?.build()
}

/// Draws that depend on the rows' values, since their positions change with how the input is cut.
///
/// Equal rows must still draw independently, so they are counted, and each copy draws with its own number.
fn repeatable_draws(table: LogicalPlan, columns: &[Expr], seed: u64) -> Result<(LogicalPlanBuilder, Expr)> {
    // Copies are numbered in two steps, so that a row repeated a billion times never makes one huge list.
    const BLOCK: i64 = 256;
    const DRAWS: u64 = 1 << 53;
    let (copies, block, copy) = ("sample_copies", "sample_block", "sample_copy");
    let beside = |extra: Vec<Expr>| columns.iter().cloned().chain(extra);
    let block_end = least(vec![ident(block) + lit(BLOCK), ident(copies)]);
    let rows = LogicalPlanBuilder::from(table)
        .aggregate(columns.to_vec(), [count(lit(1)).alias(copies)])?
        .project(beside(vec![ident(copies), range(lit(0_i64), ident(copies), lit(BLOCK)).alias(block)]))?
        .unnest_column(block)?
        .project(beside(vec![range(ident(block), block_end, lit(1_i64)).alias(copy)]))?
        .unnest_column(copy)?;
    let hash = HASH.call([lit(seed)].into_iter().chain(beside(vec![ident(copy)])).collect());
    Ok((rows, cast(hash % lit(DRAWS), DataType::Float64) / lit(DRAWS as f64)))
}
