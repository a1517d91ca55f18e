//! The views of a script. Each use becomes a subquery, so a view costs nothing and reads only what is asked of it.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    CreateTableOptions, CreateView, Ident, ObjectName, Query, TableAlias, TableAliasColumnDef, TableFactor,
    VisitorMut, visit_relations,
};

use super::clauses::refuse;
use super::{finish, limits, step};
use crate::walk::walk;

#[derive(Default)]
pub(super) struct Views(HashMap<String, View>);

struct View {
    /// With the views that it uses already spelt out.
    query: Box<Query>,
    columns: Vec<TableAliasColumnDef>,
    tables: usize,
}

/// A view's name is one identifier. In single quotes it would be a path.
fn plain_name(name: &ObjectName) -> Option<&Ident> {
    let [name] = name.0.as_slice() else { return None };
    name.as_ident().filter(|name| name.quote_style != Some('\''))
}

fn key(name: &Ident) -> String {
    name.value.to_lowercase()
}

impl Views {
    pub(super) fn create(&mut self, view: CreateView) -> Result<()> {
        let decorated = view.options != CreateTableOptions::None
            || !view.cluster_by.is_empty()
            || view.to.is_some()
            || view.params.is_some()
            || view.columns.iter().any(|column| column.data_type.is_some() || column.options.is_some());
        refuse([(view.materialized, "a MATERIALIZED view"), (decorated, "a view with options")])?;
        let Some(name) = plain_name(&view.name) else {
            return plan_err!("{} cannot name a view; use one word", view.name);
        };
        if self.0.contains_key(&key(name)) && !view.or_replace {
            return match view.if_not_exists {
                true => Ok(()),
                false => plan_err!("the view {name} already exists; write CREATE OR REPLACE VIEW"),
            };
        }
        let mut tables = 1;
        _ = visit_relations(&view.query, |_| {
            tables += 1;
            ControlFlow::<()>::Continue(())
        });
        let columns =
            view.columns.into_iter().map(|column| TableAliasColumnDef { name: column.name, data_type: None });
        self.0.insert(key(name), View { query: view.query, columns: columns.collect(), tables });
        Ok(())
    }

    pub(super) fn remove(&mut self, names: &[ObjectName], if_exists: bool) -> Result<()> {
        for name in names {
            if plain_name(name).and_then(|name| self.0.remove(&key(name))).is_none() && !if_exists {
                return plan_err!("there is no view {name}");
            }
        }
        Ok(())
    }

    pub(super) fn expand(&self, query: &mut Query) -> Result<()> {
        finish(walk(query, &mut Expander { views: self, scopes: Vec::new(), tables: 0 }))
    }
}

struct Expander<'a> {
    views: &'a Views,
    scopes: Vec<Scope>,
    tables: usize,
}

/// The `WITH` names of one enclosing query, which hide views.
struct Scope {
    names: Vec<String>,
    /// Each name counts only once its own query has been passed.
    visible: usize,
}

impl Expander<'_> {
    fn expand(&mut self, table: &mut TableFactor) -> Result<()> {
        let TableFactor::Table { name, alias, args: None, sample, .. } = table else { return Ok(()) };
        let Some(name) = plain_name(name) else { return Ok(()) };
        let hidden = self
            .scopes
            .iter()
            .any(|scope| scope.names.iter().take(scope.visible).any(|with| *with == key(name)));
        let Some(view) = self.views.0.get(&key(name)).filter(|_| !hidden) else { return Ok(()) };
        self.tables += view.tables;
        if self.tables > limits::TABLES {
            return limits::too_many_tables();
        }
        let mut alias = alias.take().unwrap_or(TableAlias {
            explicit: true,
            name: name.clone(),
            columns: Vec::new(),
            at: None,
        });
        if alias.columns.is_empty() {
            alias.columns = view.columns.clone();
        }
        let (subquery, sample) = (view.query.clone(), sample.take());
        *table = TableFactor::Derived { lateral: false, subquery, alias: Some(alias), sample };
        Ok(())
    }
}

impl VisitorMut for Expander<'_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        let names: Vec<_> =
            query.with.iter().flat_map(|with| &with.cte_tables).map(|with| key(&with.alias.name)).collect();
        let recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        self.scopes.push(Scope { names, visible: usize::from(recursive) });
        ControlFlow::Continue(())
    }

    // The first queries inside a query are those of its WITH clause, in order.
    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
        self.scopes.pop();
        if let Some(enclosing) = self.scopes.last_mut() {
            enclosing.visible += 1;
        }
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Self::Break> {
        step(self.expand(table))
    }
}
