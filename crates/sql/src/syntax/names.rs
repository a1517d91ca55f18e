//! Names for the columns that a query leaves unnamed: `sum(v)` as it was typed, and `login` for `actor.login`.

use std::collections::{HashMap, HashSet};

use datafusion::sql::sqlparser::ast::{Expr, Ident, Select, SelectItem, TableFactor};

pub(super) fn name_columns(select: &mut Select) {
    let tables = select
        .from
        .iter()
        .flat_map(|from| from.joins.iter().map(|join| &join.relation).chain([&from.relation]));
    let tables: Vec<&Ident> = tables.filter_map(table_name).collect();
    let has_star = select
        .projection
        .iter()
        .any(|item| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)));
    let column = |expr: &Expr| match expr {
        Expr::Identifier(name) => Some(name.value.clone()),
        Expr::CompoundIdentifier(parts) => match parts.as_slice() {
            [table, name] if tables.iter().any(|known| known.value.eq_ignore_ascii_case(&table.value)) => {
                Some(name.value.clone())
            }
            _ => None,
        },
        _ => None,
    };

    // Aliases and plain columns have the first claim on a name.
    let mut taken: HashSet<String> = HashSet::new();
    for item in &select.projection {
        if let SelectItem::ExprWithAlias { alias, .. } = item {
            taken.insert(alias.value.clone());
        }
    }
    let mut unnamed = Vec::new();
    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(expr) = item
            && !column(expr).is_some_and(|name| taken.insert(name))
        {
            unnamed.push(item);
        }
    }
    let mut copies = HashMap::new();
    for item in unnamed {
        let SelectItem::UnnamedExpr(expr) = item else { continue };
        let wanted = column(expr).unwrap_or_else(|| match &*expr {
            // Beside a star, the last part alone could be the name of another column.
            Expr::CompoundIdentifier(parts) if !has_star => parts[parts.len() - 1].value.clone(),
            other => other.to_string(),
        });
        let (mut name, copies) = (wanted.clone(), copies.entry(wanted.clone()).or_insert(0));
        while !taken.insert(name.clone()) {
            *copies += 1;
            name = format!("{wanted}_{copies}");
        }
        *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('"', name) };
    }
}

/// What a query calls this table.
pub(super) fn table_name(table: &TableFactor) -> Option<&Ident> {
    match table {
        TableFactor::Table { alias: None, name, .. } => name.0.last()?.as_ident(),
        TableFactor::Table { alias, .. }
        | TableFactor::Derived { alias, .. }
        | TableFactor::UNNEST { alias, .. }
        | TableFactor::NestedJoin { alias, .. } => alias.as_ref().map(|alias| &alias.name),
        _ => None,
    }
}
