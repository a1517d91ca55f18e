//! The clauses of queries and tables that DataFusion parses and then ignores or gets wrong.

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Distinct, Expr, Fetch, FunctionArg, FunctionArgExpr, FunctionArgOperator, LimitClause,
    ObjectNamePart, OrderBy, OrderByExpr, OrderByKind, Query, Select, SelectItem, SetExpr, SetOperator,
    SetQuantifier, TableAlias, TableAliasColumnDef, TableFactor, Value,
};

use super::operators::take;
use super::unsupported;
use crate::functions::REPLACED_BY;

pub(super) const FOR_PIVOT: &str = "write sum(x) FILTER (WHERE ...) for each column";
pub(super) const FOR_UNPIVOT: &str = "write a UNION ALL";

/// Refuses the first clause that is present.
pub(super) fn refuse<const N: usize>(clauses: [(bool, &str); N]) -> Result<()> {
    clauses.into_iter().find(|(present, _)| *present).map_or(Ok(()), |(_, clause)| unsupported(clause))
}

pub(super) fn number(digits: impl ToString) -> Expr {
    Expr::value(Value::Number(digits.to_string(), false))
}

pub(super) fn text(text: impl ToString) -> Expr {
    Expr::value(Value::SingleQuotedString(text.to_string()))
}

pub(super) fn query(query: &mut Query) -> Result<()> {
    refuse([
        (!query.locks.is_empty(), "FOR UPDATE or FOR SHARE"),
        (query.for_clause.is_some(), "FOR JSON, FOR XML or FOR BROWSE"),
    ])?;
    for table in query.with.iter().flat_map(|with| &with.cte_tables) {
        alias(&table.alias)?;
        refuse([(table.from.is_some(), "FROM after a WITH query")])?;
    }
    set_operations(&query.body)?;
    if let Some(fetch) = query.fetch.take() {
        fetch_as_limit(fetch, &mut query.limit_clause)?;
    }
    if let Some(OrderBy { kind: OrderByKind::Expressions(ordering), .. }) = &query.order_by
        && let Some(text) = ordering.iter().find_map(|by| match &by.expr {
            Expr::Value(literal) => literal.value.clone().into_string(),
            _ => None,
        })
    {
        return plan_err!("ORDER BY '{text}' orders by a constant; a column's name goes in double quotes");
    }
    order_by_aliases(query);
    order_by_all(query)
}

/// DataFusion cannot plan `SELECT sum(n) AS n ... ORDER BY sum(n)`, but it can order by the alias.
fn order_by_aliases(query: &mut Query) {
    let (SetExpr::Select(select), Some(OrderBy { kind: OrderByKind::Expressions(ordering), .. })) =
        (&*query.body, &mut query.order_by)
    else {
        return;
    };
    for by in
        ordering.iter_mut().filter(|by| matches!(by.expr, Expr::Function(_)) && select.distinct.is_none())
    {
        let alias = select.projection.iter().find_map(|item| match item {
            SelectItem::ExprWithAlias { expr, alias } if *expr == by.expr => Some(alias),
            _ => None,
        });
        if let Some(alias) = alias {
            by.expr = Expr::Identifier(alias.clone());
        }
    }
}

fn set_operations(body: &SetExpr) -> Result<()> {
    let mut pending = vec![body];
    while let Some(body) = pending.pop() {
        match body {
            // DataFusion keeps or drops every copy of a row, where these count the copies.
            SetExpr::SetOperation { op, set_quantifier: SetQuantifier::All, .. }
                if *op != SetOperator::Union =>
            {
                return unsupported(&format!("{op} ALL"));
            }
            SetExpr::SetOperation { left, right, .. } => pending.extend([&**left, &**right]),
            SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Values(_) => {}
            _ => return plan_err!("only SELECT and VALUES are supported here; write a result with -o FILE"),
        }
    }
    Ok(())
}

fn fetch_as_limit(fetch: Fetch, clause: &mut Option<LimitClause>) -> Result<()> {
    refuse([(fetch.with_ties, "FETCH ... WITH TIES"), (fetch.percent, "FETCH ... PERCENT")])?;
    match clause.get_or_insert(LimitClause::LimitOffset { limit: None, offset: None, limit_by: Vec::new() }) {
        LimitClause::LimitOffset { limit: limit @ None, .. } => {
            *limit = fetch.quantity.or_else(|| Some(number(1)))
        }
        _ => return unsupported("FETCH together with LIMIT"),
    }
    Ok(())
}

/// DataFusion orders by all only where each column is a plain one, and does not order a union at all.
fn order_by_all(query: &mut Query) -> Result<()> {
    let Some(order_by) = &mut query.order_by else { return Ok(()) };
    let OrderByKind::All(options) = order_by.kind else { return Ok(()) };
    match width(&query.body) {
        Some(columns) => {
            let by_position = |position| OrderByExpr { expr: number(position), options, with_fill: None };
            order_by.kind = OrderByKind::Expressions((1..=columns).map(by_position).collect());
        }
        None if matches!(&*query.body, SetExpr::Select(select) if !matches!(select.distinct, Some(Distinct::On(_)))) =>
            {}
        None => return plan_err!("ORDER BY ALL cannot count these columns; write FROM (...) ORDER BY ALL"),
    }
    Ok(())
}

/// The number of columns, where the text alone tells.
fn width(mut body: &SetExpr) -> Option<usize> {
    let is_one =
        |item: &SelectItem| matches!(item, SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. });
    loop {
        body = match body {
            SetExpr::Select(select) => {
                let known = !select.projection.is_empty() && select.projection.iter().all(is_one);
                return known.then_some(select.projection.len());
            }
            SetExpr::Values(values) => return values.rows.first().map(|row| row.content.len()),
            SetExpr::Query(query) => &query.body,
            SetExpr::SetOperation {
                left,
                set_quantifier: SetQuantifier::All | SetQuantifier::Distinct | SetQuantifier::None,
                ..
            } => left,
            _ => return None,
        };
    }
}

pub(super) fn select(select: &mut Select) -> Result<()> {
    if select.into.is_some() {
        return plan_err!(
            "SELECT INTO is not supported: write the result with -o FILE, or name it with CREATE VIEW"
        );
    }
    select.projection.iter_mut().for_each(require_replaced_columns);
    refuse([
        (select.top.is_some(), "TOP, in the place of LIMIT,"),
        (!select.sort_by.is_empty(), "SORT BY"),
        (!select.cluster_by.is_empty(), "CLUSTER BY"),
        (!select.lateral_views.is_empty(), "LATERAL VIEW"),
        (select.value_table_mode.is_some(), "SELECT AS STRUCT or AS VALUE"),
        (!select.distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!select.connect_by.is_empty(), "CONNECT BY"),
    ])
}

/// DataFusion ignores `* REPLACE (x AS name)` where there is no such name.
fn require_replaced_columns(item: &mut SelectItem) {
    let (SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options)) = item else { return };
    for replacement in options.opt_replace.iter_mut().flat_map(|replace| &mut replace.items) {
        replacement.expr = Expr::BinaryOp {
            left: Expr::Identifier(replacement.column_name.clone()).into(),
            op: BinaryOperator::Custom(REPLACED_BY.to_owned()),
            right: take(&mut replacement.expr).into(),
        };
    }
}

pub(super) fn table(table: &mut TableFactor) -> Result<()> {
    let table_alias = match table {
        TableFactor::Table {
            name, alias, args, with_hints, version, with_ordinality, partitions, ..
        } => {
            refuse([
                (!with_hints.is_empty(), "a table hint, WITH (...),"),
                (version.is_some(), "a table version"),
                (*with_ordinality, "WITH ORDINALITY"),
                (!partitions.is_empty(), "PARTITION (...) after a table"),
                (args.as_ref().is_some_and(|args| args.settings.is_some()), "SETTINGS"),
            ])?;
            if let (Some(arguments), [ObjectNamePart::Identifier(function)]) = (args, name.0.as_mut_slice()) {
                function.value.make_ascii_lowercase();
                arguments.args.iter_mut().for_each(name_argument);
                if matches!(function.value.as_str(), "range" | "generate_series") {
                    let name = function.clone();
                    let alias = alias.get_or_insert(TableAlias {
                        explicit: true,
                        name,
                        columns: Vec::new(),
                        at: None,
                    });
                    if alias.columns.is_empty() {
                        alias.columns.push(TableAliasColumnDef::from_name(&function.value));
                    }
                }
            }
            alias
        }
        TableFactor::Function { with_ordinality: true, .. } => return unsupported("WITH ORDINALITY"),
        TableFactor::Function { alias, .. }
        | TableFactor::Derived { alias, .. }
        | TableFactor::UNNEST { alias, .. }
        | TableFactor::NestedJoin { alias, .. } => alias,
        TableFactor::Pivot { .. } => return plan_err!("PIVOT is not supported: {FOR_PIVOT}"),
        TableFactor::Unpivot { .. } => return plan_err!("UNPIVOT is not supported: {FOR_UNPIVOT}"),
        other => return unsupported(&format!("FROM {other}")),
    };
    table_alias.as_ref().map_or(Ok(()), alias)
}

fn alias(alias: &TableAlias) -> Result<()> {
    refuse([
        (alias.at.is_some(), "AT after an alias"),
        (alias.columns.iter().any(|column| column.data_type.is_some()), "a type in a list of column aliases"),
    ])
}

/// `delim = ';'` names an option of a table function, though it compares in any other call.
fn name_argument(argument: &mut FunctionArg) {
    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp { left, op: BinaryOperator::Eq, right })) =
        argument
        && let Expr::Identifier(name) = &**left
    {
        let arg = FunctionArgExpr::Expr((**right).clone());
        *argument = FunctionArg::Named { name: name.clone(), arg, operator: FunctionArgOperator::RightArrow };
    }
}
