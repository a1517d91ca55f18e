//! `DISTINCT ON` as one `arg_min` of whole rows, which spills.
//!
//! DataFusion's plan keeps each column of each group as a slice of the batch that it came in, and so keeps them all.

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::functions::core::expr_fn::{get_field, r#struct};
use datafusion::logical_expr::{
    self, AggregateUDF, Distinct, Expr, LogicalPlan, LogicalPlanBuilder, ident, lit,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::sql::sqlparser::ast::{
    self, OrderBy, OrderByExpr, OrderByKind, Query, Select, SelectItem, SetExpr, Value, ValueWithSpan,
};

use crate::functions::{ArgExtreme, SORT_KEY};

#[derive(Debug)]
pub(super) struct DistinctOn;

impl AnalyzerRule for DistinctOn {
    fn name(&self) -> &str {
        "distinct_on"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let plan = plan.transform_up_with_subqueries(|plan| match plan {
            LogicalPlan::Distinct(Distinct::On(distinct)) => first_rows(distinct).map(Transformed::yes),
            other => Ok(Transformed::no(other)),
        });
        Ok(plan?.data)
    }
}

/// Resolves `DISTINCT ON (1)`, which DataFusion takes for a constant.
pub(super) fn resolve_positions(select: &mut Select) -> Result<()> {
    let Some(ast::Distinct::On(keys)) = &mut select.distinct else { return Ok(()) };
    for key in keys {
        let ast::Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) = key else { continue };
        let leading = select.projection.iter().map_while(|item| match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
            _ => None,
        });
        let item = (1..).zip(leading).find(|(position, _)| digits.parse() == Ok(*position));
        *key = item
            .ok_or_else(|| plan_datafusion_err!("DISTINCT ON ({digits}) is not a column of the select list"))?
            .1
            .clone();
    }
    Ok(())
}

/// DataFusion insists that the ordering starts with the keys. They are put there, and [`first_rows`] takes them off.
pub(super) fn lead_ordering_with_keys(query: &mut Query) {
    if let SetExpr::Select(select) = &*query.body
        && let Some(ast::Distinct::On(keys)) = &select.distinct
        && let Some(OrderBy { kind: OrderByKind::Expressions(ordering), .. }) = &mut query.order_by
    {
        let keys = keys.iter().map(|key| OrderByExpr {
            expr: key.clone(),
            options: Default::default(),
            with_fill: None,
        });
        ordering.splice(0..0, keys);
    }
}

fn first_rows(distinct: logical_expr::DistinctOn) -> Result<LogicalPlan> {
    const ROW: &str = "distinct_row";
    let cell = |index: usize| get_field(ident(ROW), format!("c{index}"));

    // The same ranks pick a row for each key and order the result, so they travel at the end of the row.
    let ordering = distinct.sort_expr.into_iter().flatten().skip(distinct.on_expr.len());
    let ranks: Vec<_> =
        ordering.map(|by| SORT_KEY.call(vec![by.expr, lit(!by.asc), lit(by.nulls_first)])).collect();
    let rank_cells = distinct.select_expr.len()..distinct.select_expr.len() + ranks.len();
    let row = r#struct(distinct.select_expr.into_iter().map(Expr::unalias).chain(ranks.clone()).collect());
    let rank = if ranks.is_empty() { lit(true) } else { r#struct(ranks) };

    let keys = distinct.on_expr.into_iter().enumerate();
    let keys = keys.map(|(index, key)| key.unalias().alias(format!("distinct_key_{index}")));
    let first = AggregateUDF::from(ArgExtreme::Min).call(vec![row, rank]).alias(ROW);
    let mut plan = LogicalPlanBuilder::from(distinct.input).aggregate(keys, [first])?;
    if !rank_cells.is_empty() {
        plan = plan.sort(rank_cells.map(|index| cell(index).sort(true, false)))?;
    }
    let columns = distinct.schema.columns().into_iter().enumerate();
    plan.project(columns.map(|(index, column)| cell(index).alias_qualified(column.relation, column.name)))?
        .build()
}
