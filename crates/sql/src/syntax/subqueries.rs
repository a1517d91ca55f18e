//! `IN (SELECT ...)` and `EXISTS` as values.
//!
//! DataFusion runs them only in `WHERE`, and there an `IN` under `OR` or `NOT` is false where it should be null.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result, ScalarValue, plan_err};
use datafusion::functions_aggregate::expr_fn::{bool_or, count};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    BinaryExpr, Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, SkipType, Subquery, ident, lit,
    when,
};
use datafusion::optimizer::AnalyzerRule;

#[derive(Debug)]
pub(super) struct Subqueries;

impl AnalyzerRule for Subqueries {
    fn name(&self) -> &str {
        "subqueries_as_values"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let mut joined = 0;
        Ok(plan.transform_up_with_subqueries(|node| lower(node, &mut joined))?.data)
    }
}

fn lower(node: LogicalPlan, joined: &mut usize) -> Result<Transformed<LogicalPlan>> {
    let is_filter = matches!(node, LogicalPlan::Filter(_));
    if !is_filter
        && !matches!(
            node,
            LogicalPlan::Projection(_)
                | LogicalPlan::Aggregate(_)
                | LogicalPlan::Window(_)
                | LogicalPlan::Sort(_)
        )
    {
        return Ok(Transformed::no(node));
    }
    let (schema, names, before) = (Arc::clone(node.schema()), NamePreserver::new(&node), *joined);
    let mut tests = Tests { joins: Vec::new(), joined, is_filter };
    let mut node = node.map_expressions(|expr| {
        if !expr.exists(|part| Ok(matches!(part, Expr::InSubquery(_) | Expr::Exists(_))))? {
            return Ok(Transformed::no(expr));
        }
        let name = names.save(&expr);
        Ok(tests.lower(expr, is_filter)?.update_data(|expr| name.restore(expr)))
    })?;
    let mut joins = tests.joins;
    if *joined > before {
        let widened =
            node.data.map_children(|input| joins.drain(..).try_fold(input, mark).map(Transformed::yes))?;
        let columns = schema.columns().into_iter().map(Expr::Column);
        node.data = LogicalPlanBuilder::from(widened.data.recompute_schema()?).project(columns)?.build()?;
    }
    Ok(node)
}

struct Tests<'a> {
    joins: Vec<Membership>,
    /// Numbers the joins of the whole query, for their names.
    joined: &'a mut usize,
    is_filter: bool,
}

/// Whether `value` is among the rows of `set`, as columns of a table called `name`.
struct Membership {
    name: String,
    value: Expr,
    set: Arc<LogicalPlan>,
}

/// Null if the set is empty.
const HAS_NULL: &str = "has_null";

impl Tests<'_> {
    /// `is_required` says that a row is dropped unless `expr` holds, which DataFusion's own joins do well.
    fn lower(&mut self, expr: Expr, is_required: bool) -> Result<Transformed<Expr>> {
        let is_and = matches!(expr, Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }));
        expr.map_children(|part| self.lower(part, is_required && is_and))?.transform_data(|expr| {
            let (holds, negated) = match &expr {
                Expr::InSubquery(InSubquery { expr: value, subquery, negated }) => {
                    refuse_lost_rows(subquery)?;
                    // Its NOT IN minds nulls only where that is a plain join on one key.
                    let is_plain = value.any_column_refs() && subquery.outer_ref_columns.is_empty();
                    if is_required && (is_plain || !negated) {
                        return Ok(Transformed::no(expr));
                    }
                    (self.is_among((**value).clone(), subquery)?, *negated)
                }
                Expr::Exists(Exists { subquery, negated }) => {
                    refuse_lost_rows(subquery)?;
                    if self.is_filter {
                        return Ok(Transformed::no(expr));
                    }
                    (has_rows(subquery)?, *negated)
                }
                _ => return Ok(Transformed::no(expr)),
            };
            Ok(Transformed::yes(if negated { !holds } else { holds }))
        })
    }

    fn is_among(&mut self, value: Expr, set: &Subquery) -> Result<Expr> {
        if !set.outer_ref_columns.is_empty() {
            return plan_err!(
                "here IN (SELECT ...) cannot use columns of the outer query; write it with EXISTS"
            );
        }
        *self.joined += 1;
        let name = format!("in_subquery_{}", self.joined);
        let column = |column| Expr::Column(Column::new(Some(name.as_str()), column));
        let is_unknown = column(HAS_NULL).or(column(HAS_NULL).is_not_null().and(value.clone().is_null()));
        let holds = when(column("mark"), lit(true))
            .when(is_unknown, lit(ScalarValue::Boolean(None)))
            .otherwise(lit(false));
        self.joins.push(Membership { name, value, set: Arc::clone(&set.subquery) });
        holds
    }
}

fn mark(input: LogicalPlan, Membership { name, value, set }: Membership) -> Result<LogicalPlan> {
    const MEMBER: &str = "member";
    let members = set.schema().columns().into_iter().take(1).map(|first| Expr::Column(first).alias(MEMBER));
    let members = LogicalPlanBuilder::from(set).project(members)?;
    let summary =
        members.clone().aggregate(None::<Expr>, [bool_or(ident(MEMBER).is_null()).alias(HAS_NULL)])?;
    let is_member = value.eq(Expr::Column(Column::new(Some(name.as_str()), MEMBER)));
    let marked = LogicalPlanBuilder::from(input).join_on(
        members.alias(name.as_str())?.build()?,
        JoinType::LeftMark,
        [is_member],
    )?;
    summary.alias(name)?.cross_join(marked.build()?)?.build()
}

fn has_rows(subquery: &Subquery) -> Result<Expr> {
    let mut rows = &subquery.subquery;
    while let LogicalPlan::Projection(projection) = &**rows {
        rows = &projection.input;
    }
    let counted = LogicalPlanBuilder::from(Arc::clone(rows)).aggregate(None::<Expr>, [count(lit(1_i64))])?;
    Ok(Expr::ScalarSubquery(subquery.with_plan(Arc::new(counted.build()?))).gt(lit(0_i64)))
}

/// Made into a join, such a subquery would lose its `OFFSET`, or the row that an aggregate gives for no input.
fn refuse_lost_rows(subquery: &Subquery) -> Result<()> {
    let walked = subquery.subquery.apply(|node| {
        let what = match node {
            LogicalPlan::Aggregate(groups) if groups.group_expr.is_empty() => "an aggregate without GROUP BY",
            LogicalPlan::Limit(limit) if !matches!(limit.get_skip_type()?, SkipType::Literal(0)) => "OFFSET",
            _ => return Ok(TreeNodeRecursion::Continue),
        };
        if node.exists(|below| Ok(below.contains_outer_reference()))? {
            return plan_err!(
                "{what} is not supported in an IN or EXISTS that uses columns of the outer query; \
                 compare with the subquery instead, as in (SELECT count(*) ...) > 1"
            );
        }
        Ok(TreeNodeRecursion::Jump)
    });
    walked.map(drop)
}
