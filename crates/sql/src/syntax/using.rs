//! `JOIN ... USING` and `NATURAL JOIN`: each shared column appears once, with the value of the side that has one.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::common::{Column, DFSchema, Result, plan_err};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Operator};
use datafusion::sql::sqlparser::ast::{
    self, Ident, ObjectName, ObjectNamePart, Query, SelectItem, SelectItemQualifiedWildcardKind, TableFactor,
};

use super::asof::{self, Condition};
use super::names::table_name;
use crate::walk::read_expressions;

/// Each `table.column` that a query writes, in lower case.
pub(super) struct QualifiedNames(HashSet<(String, String)>);

impl QualifiedNames {
    pub(super) fn of(query: &Query) -> Self {
        let mut names = HashSet::new();
        _ = read_expressions(query, |expr| {
            if let ast::Expr::CompoundIdentifier(parts) = expr
                && let [table, column, ..] = parts.as_slice()
            {
                names.insert((table.value.to_lowercase(), column.value.to_lowercase()));
            }
            ControlFlow::<()>::Continue(())
        });
        Self(names)
    }
}

/// Marks, as `right.column`, each shared column that the query also wants from one side alone. Those are not merged.
pub(super) fn keep_named_copies(
    columns: &mut [ObjectName],
    kind: JoinType,
    right: &TableFactor,
    items: &[SelectItem],
    qualified: &QualifiedNames,
) {
    let Some(right) = table_name(right) else { return };
    // After an inner or left join the merged column is the left one, so only the right one can be missed.
    let keeps_left = matches!(kind, JoinType::Inner | JoinType::Left);
    // A file is also known by its name without folders and extensions.
    let stem = right.value.rsplit('/').next().and_then(|file| file.split('.').next()).unwrap_or_default();
    let is_lost = |table: &str| {
        !keeps_left || [right.value.as_str(), stem].iter().any(|it| table.eq_ignore_ascii_case(it))
    };
    let starred = items.iter().any(|item| {
        matches!(item, SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), _)
            if last_part(table).is_some_and(|table| is_lost(&table.value)))
    });
    for column in columns.iter_mut().filter(|column| column.0.len() == 1) {
        let name = last_part(column).map(|name| name.value.to_lowercase()).unwrap_or_default();
        if starred || qualified.0.iter().any(|(table, named)| *named == name && is_lost(table)) {
            column.0.insert(0, ObjectNamePart::Identifier(right.clone()));
        }
    }
}

fn last_part(name: &ObjectName) -> Option<&Ident> {
    name.0.last()?.as_ident()
}

struct Shared {
    left: Column,
    right: Column,
    merged: bool,
}

/// The columns with this name, or failing that with this name in another letter case.
fn columns_named(schema: &DFSchema, name: &str) -> Vec<Column> {
    let (exact, others): (Vec<_>, Vec<_>) =
        schema.columns().into_iter().partition(|column| column.name == name);
    if !exact.is_empty() {
        return exact;
    }
    others.into_iter().filter(|column| column.name.to_lowercase() == name.to_lowercase()).collect()
}

/// Joins on `columns`, or on every shared name if there is no list.
pub(super) fn join(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    columns: Option<&[ObjectName]>,
    is_asof: bool,
) -> Result<LogicalPlan> {
    let names: Vec<(&String, bool)> = match columns {
        Some(columns) => {
            columns.iter().filter_map(|name| Some((&last_part(name)?.value, name.0.len() == 1))).collect()
        }
        None => {
            let names = right.schema().fields().iter().map(|field| field.name());
            names
                .filter(|name| !columns_named(left.schema(), name).is_empty())
                .map(|name| (name, true))
                .collect()
        }
    };
    let find = |side: &LogicalPlan, name: &str| match &columns_named(side.schema(), name)[..] {
        [column] => Ok(column.clone()),
        // The lookup's own error lists the columns that there are.
        [] => side.schema().qualified_field_with_unqualified_name(name).map(Column::from),
        _ => plan_err!("more than one table before this join has a column {name}; join with ON instead"),
    };
    let shared = names
        .into_iter()
        .map(|(name, merged)| Ok(Shared { left: find(&left, name)?, right: find(&right, name)?, merged }));
    let shared = shared.collect::<Result<Vec<_>>>()?;

    let mut pairs: Vec<_> =
        shared.iter().map(|key| (Expr::Column(key.left.clone()), Expr::Column(key.right.clone()))).collect();
    let joined = match pairs.pop() {
        None => {
            return plan_err!(
                "the tables of a NATURAL JOIN share no column; write CROSS JOIN if that is meant"
            );
        }
        Some(times) if is_asof => {
            asof::join(left, right, kind, Condition { keys: pairs, times, operator: Operator::GtEq })?
        }
        Some(last) => {
            let equalities = pairs.into_iter().chain([last]).map(|(left, right)| left.eq(right));
            LogicalPlanBuilder::from(left).join_on(right, kind, equalities)?.build()?
        }
    };

    let merged = || shared.iter().filter(|key| key.merged);
    let columns =
        joined.schema().columns().into_iter().filter(|column| !merged().any(|key| key.right == *column));
    let columns = columns.map(|column| match merged().find(|key| key.left == column) {
        Some(key) if matches!(kind, JoinType::Right | JoinType::Full) => {
            coalesce(vec![Expr::Column(key.left.clone()), Expr::Column(key.right.clone())])
                .alias_qualified(column.relation, column.name)
        }
        _ => Expr::Column(column),
    });
    let columns: Vec<_> = columns.collect();
    LogicalPlanBuilder::from(joined).project(columns)?.build()
}
