//! `FROM orders, unnest(items)`: a row for each item of a list, beside the row that holds it.

use chunkmill_output::type_name;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{NullHandling, Result, TableReference, UnnestOptions, plan_err};
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, ident};
use datafusion::sql::sqlparser::ast::{
    self, Join, JoinConstraint, JoinOperator, Select, TableFactor, TableWithJoins, Value,
};

pub(super) fn is_unnest(table: &TableFactor) -> bool {
    matches!(table, TableFactor::UNNEST { .. })
}

/// Turns the commas up to the last `unnest` into cross joins, so that it has the tables before it on its left.
pub(super) fn join_to_left(select: &mut Select) {
    let Some(last @ 1..) = select.from.iter().rposition(|from| is_unnest(&from.relation)) else { return };
    let following: Vec<_> = select.from.drain(1..=last).collect();
    for TableWithJoins { relation, joins } in following {
        let cross = |relation| Join {
            relation,
            global: false,
            join_operator: JoinOperator::CrossJoin(JoinConstraint::None),
        };
        if joins.is_empty() || is_unnest(&relation) {
            select.from[0].joins.extend([cross(relation)].into_iter().chain(joins));
        } else {
            let table_with_joins = Box::new(TableWithJoins { relation, joins });
            select.from[0].joins.push(cross(TableFactor::NestedJoin { table_with_joins, alias: None }));
        }
    }
}

pub(super) fn join(
    left: LogicalPlan,
    join: Join,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    const FORM: &str = "unnest takes one list, and follows a comma, CROSS JOIN, or LEFT JOIN with ON true";
    const ITEM: &str = "unnested_item";
    let TableFactor::UNNEST { alias, array_exprs, with_offset: false, with_ordinality: false, .. } =
        join.relation
    else {
        return plan_err!("unnest WITH ORDINALITY or WITH OFFSET is not supported");
    };
    let always = JoinConstraint::On(ast::Expr::value(Value::Boolean(true)));
    let rows_without_items = match join.join_operator {
        JoinOperator::CrossJoin(JoinConstraint::None) => NullHandling::Drop,
        JoinOperator::Join(on) | JoinOperator::Inner(on) if on == always => NullHandling::Drop,
        JoinOperator::Left(on) | JoinOperator::LeftOuter(on) if on == always => {
            NullHandling::PreserveAndExpandEmpty
        }
        _ => return plan_err!("{FORM}"),
    };
    let Ok([written]) = <[_; 1]>::try_from(array_exprs) else { return plan_err!("{FORM}") };
    let list = context.sql_to_expr(written.clone(), left.schema())?;
    let (_, field) = list.to_field(left.schema())?;
    if !matches!(field.data_type(), DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..))
    {
        return plan_err!("unnest takes a list, but {written} is {}", type_name(&field));
    }

    // With no list of columns, the alias names the one column too.
    let table = alias.as_ref().map_or("unnest", |alias| &alias.name.value);
    let column = match alias.as_ref().map(|alias| &alias.columns[..]) {
        Some([column]) => &column.name.value,
        None | Some([]) => table,
        Some(_) => return plan_err!("unnest gives one column, so its alias takes one name"),
    };
    let columns: Vec<_> = left.schema().columns().into_iter().map(Expr::Column).collect();
    let beside = |extra: Expr| columns.iter().cloned().chain([extra]);
    let table = TableReference::bare(table);
    LogicalPlanBuilder::from(left)
        .project(beside(list.alias(ITEM)))?
        .unnest_column_with_options(ITEM, UnnestOptions::new().with_null_handling(rows_without_items))?
        .project(beside(ident(ITEM).alias_qualified(Some(table), column)))?
        .build()
}
