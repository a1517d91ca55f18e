//! Hands the joins that we plan ourselves to their planners.
//!
//! DataFusion offers a planner only tables, so such a join is first put in brackets, with all that precedes it.

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::JoinType;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::sql::sqlparser::ast::{
    Ident, Join, JoinConstraint, JoinOperator, Select, SelectItem, TableAlias, TableFactor, TableSampleKind,
    TableSampleModifier, TableWithJoins,
};

use super::unnest::{self, is_unnest};
use super::using::{self, QualifiedNames};
use super::{asof, unsupported};

pub(super) fn prepare(select: &mut Select, qualified: &QualifiedNames) -> Result<()> {
    let alone = select.from.len() == 1 && select.from[0].joins.is_empty();
    // Without a name for each side, the two copies of a shared column could not be told apart.
    let tables = select.from.iter_mut().filter(|from| !from.joins.is_empty()).flat_map(|from| {
        [&mut from.relation].into_iter().chain(from.joins.iter_mut().map(|join| &mut join.relation))
    });
    for (number, table) in (1..).zip(tables) {
        if let TableFactor::Derived { alias: alias @ None, .. } = table {
            let name = Ident::new(format!("unnamed_subquery_{number}"));
            *alias = Some(TableAlias { explicit: true, name, columns: Vec::new(), at: None });
        }
    }
    for from in &mut select.from {
        prepare_chain(from, &select.projection, qualified, alone)?;
    }
    Ok(())
}

fn prepare_chain(
    from: &mut TableWithJoins,
    items: &[SelectItem],
    qualified: &QualifiedNames,
    alone: bool,
) -> Result<()> {
    for table in from.joins.iter_mut().map(|join| &mut join.relation).chain([&mut from.relation]) {
        match table {
            TableFactor::NestedJoin { table_with_joins, .. } => {
                prepare_chain(table_with_joins, items, qualified, false)?
            }
            TableFactor::Table { sample: Some(TableSampleKind::AfterTableAlias(sample)), .. }
            | TableFactor::Derived { sample: Some(TableSampleKind::AfterTableAlias(sample)), .. }
                if sample.modifier == TableSampleModifier::Sample && !alone =>
            {
                return plan_err!("USING SAMPLE is not supported on a join: put TABLESAMPLE after one table");
            }
            _ => {}
        }
    }
    let has_star = items.iter().any(|item| matches!(item, SelectItem::Wildcard(_)));
    for mut join in std::mem::take(&mut from.joins) {
        match &mut join.join_operator {
            JoinOperator::Semi(on) => join.join_operator = JoinOperator::LeftSemi(on.clone()),
            JoinOperator::Anti(on) => join.join_operator = JoinOperator::LeftAnti(on.clone()),
            _ => {}
        }
        let is_asof = join.global;
        let merges_all = match parts(&mut join.join_operator) {
            Some((kind, JoinConstraint::Using(columns))) => {
                let mut marked = columns.clone();
                using::keep_named_copies(&mut marked, kind, &join.relation, items, qualified);
                marked == *columns
            }
            _ => false,
        };
        let ours = match parts(&mut join.join_operator) {
            _ if is_unnest(&join.relation) => true,
            Some((_, JoinConstraint::None)) => {
                return plan_err!(
                    "a JOIN needs ON or USING; write CROSS JOIN to pair every row with every row"
                );
            }
            Some((JoinType::Inner | JoinType::Left, JoinConstraint::On(_) | JoinConstraint::Using(_)))
                if is_asof =>
            {
                true
            }
            _ if is_asof => return unsupported("an ASOF JOIN other than inner or LEFT, with ON or USING,"),
            // DataFusion takes a shared column from whichever table's name sorts first, matched or not, and
            // finds it ambiguous in WHERE. Its join is left only where it alone offers both `k` and `right.k`.
            Some((kind, JoinConstraint::Using(_) | JoinConstraint::Natural)) => {
                merges_all || has_star || matches!(kind, JoinType::Right | JoinType::Full)
            }
            _ => false,
        };
        if !ours {
            from.joins.push(join);
            continue;
        }
        if let Some((kind, JoinConstraint::Using(columns))) = parts(&mut join.join_operator) {
            using::keep_named_copies(columns, kind, &join.relation, items, qualified);
        }
        from.joins.push(join);
        let chain =
            TableWithJoins { relation: from.relation.clone(), joins: std::mem::take(&mut from.joins) };
        from.relation = TableFactor::NestedJoin { table_with_joins: Box::new(chain), alias: None };
    }
    Ok(())
}

fn parts(operator: &mut JoinOperator) -> Option<(JoinType, &mut JoinConstraint)> {
    match operator {
        JoinOperator::Join(on) | JoinOperator::Inner(on) => Some((JoinType::Inner, on)),
        JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => Some((JoinType::Left, on)),
        JoinOperator::Right(on) | JoinOperator::RightOuter(on) => Some((JoinType::Right, on)),
        JoinOperator::FullOuter(on) => Some((JoinType::Full, on)),
        _ => None,
    }
}

/// Plans a bracketed chain that ends in an `unnest`, an as-of join, or a join on shared columns.
#[derive(Debug)]
pub(super) struct Joins;

impl RelationPlanner for Joins {
    fn plan_relation(
        &self,
        mut table: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        if let TableFactor::NestedJoin { table_with_joins, alias } = &mut table
            && let Some(join) = table_with_joins.joins.pop_if(|join| is_unnest(&join.relation))
        {
            let alias = alias.take();
            let plan = unnest::join(context.plan(table)?, join, context)?;
            return Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias))));
        }
        let is_ours = |join: &mut Join| {
            join.global
                || matches!(
                    parts(&mut join.join_operator),
                    Some((_, JoinConstraint::Using(_) | JoinConstraint::Natural))
                )
        };
        if let TableFactor::NestedJoin { table_with_joins, alias } = &mut table
            && let Some(Join { relation, global: is_asof, mut join_operator }) =
                table_with_joins.joins.pop_if(is_ours)
            && let Some((kind, constraint)) = parts(&mut join_operator)
        {
            let alias = alias.take();
            let (left, right) = (context.plan(table)?, context.plan(relation)?);
            let plan = match constraint {
                JoinConstraint::On(condition) => {
                    let condition =
                        context.sql_to_expr(condition.clone(), &left.schema().join(right.schema())?)?;
                    asof::join_on(left, right, kind, &condition)?
                }
                JoinConstraint::Using(columns) => using::join(left, right, kind, Some(columns), is_asof)?,
                _ => using::join(left, right, kind, None, is_asof)?,
            };
            return Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias))));
        }
        Ok(RelationPlanning::Original(Box::new(table)))
    }
}
