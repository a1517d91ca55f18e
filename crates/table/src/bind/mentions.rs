//! What the text of a query says before any column is known.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use chunkmill_scan::same_name;
use chunkmill_source::Constants;
use chunkmill_sql::functions::choose_types;
use chunkmill_sql::walk::{rewrite_expressions, walk};
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, ExprWithAlias, Ident, Query, Select, SelectItem, Statement, Subscript,
    TableAlias, TableFactor, VisitorMut,
};

use super::spelling::{names_in_expr, names_in_select};
use super::tables::{excluded, stars};

#[derive(Debug, Default)]
pub(crate) struct Mentions {
    /// Every word that may be a column or a nested field.
    pub names: Vec<String>,
    /// The first parts of dotted names.
    pub qualifiers: Vec<String>,
    /// The dotted names, part by part.
    pub dotted: Vec<Vec<String>>,
    /// The names that the query itself gives to tables and columns.
    pub aliases: Vec<String>,
    /// The tables under a `*`.
    pub starred: BTreeSet<String>,
    /// The columns that some `*` leaves out or replaces.
    pub left_out: Vec<String>,
    conditions: Vec<Expr>,
}

impl Mentions {
    pub fn of(statement: &mut Statement) -> Self {
        let mut mentions = Self::default();
        _ = walk(statement, &mut mentions);
        mentions.names.sort();
        mentions.names.dedup();
        mentions
    }

    /// The files that some `WHERE` clause picks by their paths, or else all. Never none, since columns must come
    /// from somewhere.
    pub fn likely_files(&self, constants: &Constants, state: &SessionState) -> Vec<usize> {
        let picked = |condition| {
            let mut terms = Vec::new();
            split_terms(condition, &mut terms);
            let filters: Vec<_> =
                terms.into_iter().filter_map(|term| on_constants(term, constants, state)).collect();
            constants.matching(state, &filters).ok().filter(|_| !filters.is_empty())
        };
        let picks: Vec<Vec<usize>> = self.conditions.iter().filter_map(picked).collect();
        match picks.iter().flatten().copied().collect::<BTreeSet<_>>() {
            _ if picks.is_empty() => (0..constants.0.num_rows()).collect(),
            none if none.is_empty() => vec![0],
            some => some.into_iter().collect(),
        }
    }

    fn add_alias(&mut self, alias: &TableAlias) {
        let columns = alias.columns.iter().map(|column| &column.name);
        self.aliases.extend(columns.chain([&alias.name]).map(|name| name.value.clone()));
    }
}

fn split_terms<'a>(condition: &'a Expr, terms: &mut Vec<&'a Expr>) {
    match condition {
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
            split_terms(left, terms);
            split_terms(right, terms);
        }
        Expr::Nested(inner) => split_terms(inner, terms),
        term => terms.push(term),
    }
}

/// The term as a filter on the constants, if it names nothing else.
fn on_constants(
    term: &Expr,
    constants: &Constants,
    state: &SessionState,
) -> Option<datafusion::logical_expr::Expr> {
    let (mut term, schema) = (term.clone(), constants.0.schema());
    let respelled = rewrite_expressions(&mut term, |part| {
        let name = match part {
            Expr::Identifier(name) => name,
            Expr::CompoundIdentifier(parts) if parts.len() == 2 => &parts[1],
            _ => return ControlFlow::Continue(()),
        };
        let Some(field) = schema.fields().iter().find(|field| same_name(field.name(), &name.value)) else {
            return ControlFlow::Break(());
        };
        *part = Expr::Identifier(Ident::with_quote('"', field.name()));
        ControlFlow::Continue(())
    });
    respelled.continue_value()?;
    let term = ExprWithAlias { expr: term, alias: None };
    let schema = DFSchema::try_from(schema).ok()?;
    let filter =
        choose_types(state.create_logical_expr_from_sql_expr(term, &schema).ok()?, &schema).ok()?.data;
    constants.decide(&filter).then_some(filter)
}

impl VisitorMut for Mentions {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        query.with.iter().flat_map(|with| &with.cte_tables).for_each(|table| self.add_alias(&table.alias));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        self.conditions.extend(select.selection.clone());
        for item in &select.projection {
            match item {
                SelectItem::ExprWithAlias { alias, .. } => self.aliases.push(alias.value.clone()),
                SelectItem::QualifiedWildcard(table, _) => {
                    self.qualifiers
                        .push(table.to_string().trim_end_matches(".*").trim_matches('"').to_owned());
                }
                _ => {}
            }
        }
        self.names.extend(names_in_select(select).into_iter().map(|name| name.value.clone()));
        for (options, tables) in stars(select) {
            self.starred.extend(tables.into_iter().map(str::to_owned));
            let replaced = options.opt_replace.iter().flat_map(|replace| &replace.items);
            self.left_out.extend(replaced.map(|item| item.column_name.value.clone()));
            self.left_out.extend(excluded(options).into_iter().map(|name| name.value.clone()));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { alias: Some(alias), .. }
        | TableFactor::Derived { alias: Some(alias), .. }
        | TableFactor::UNNEST { alias: Some(alias), .. }
        | TableFactor::Function { alias: Some(alias), .. }
        | TableFactor::NestedJoin { alias: Some(alias), .. } = table
        {
            self.add_alias(alias);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        match expr {
            Expr::CompoundIdentifier(parts) => {
                self.qualifiers.extend(parts.first().map(|it| it.value.clone()));
                self.dotted.push(parts.iter().map(|it| it.value.clone()).collect());
            }
            Expr::Lambda(lambda) => self.aliases.extend(lambda.params.iter().map(|it| it.name.value.clone())),
            Expr::CompoundFieldAccess { access_chain, .. } => {
                for access in access_chain {
                    if let AccessExpr::Subscript(Subscript::Index { index: Expr::Value(key) }) = access {
                        self.names.extend(key.value.clone().into_string());
                    }
                }
            }
            _ => {}
        }
        self.names.extend(names_in_expr(expr).iter().map(|name| name.value.clone()));
        ControlFlow::Continue(())
    }
}
