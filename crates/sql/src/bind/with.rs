//! `WITH` queries and views: bound once, and the same rows at each use.

use chunkmill_functions::types::TEXT;
use chunkmill_functions::{self as functions, ColumnId};
use datafusion::arrow::datatypes::DataType;
use datafusion::sql::sqlparser::ast::{Cte, Ident, SetExpr, SetOperator, SetQuantifier, TableAlias, With};

use super::{Binder, Column, Relation, same_name};
use crate::error::{fail, refuse};
use crate::plan::{Operator, Plan, UnionKind};
use crate::{Cause, ErrorKind, Result, Statement};

/// Rows that may be used in several places.
#[derive(Clone, Debug)]
pub(super) struct Reusable {
    rows: Relation,
    /// Where the plan is kept. One that depends on the query around it stays in `rows`, and is copied for each use.
    definition: Option<usize>,
}

impl<'a> Binder<'a> {
    pub(super) fn reusable(&mut self, mut rows: Relation) -> Reusable {
        rows.hidden.clear();
        let definition =
            rows.plan.is_self_contained().then(|| self.context.define(std::mem::take(&mut rows.plan), false));
        Reusable { rows, definition }
    }

    pub(super) fn reuse(&mut self, Reusable { rows, definition }: &Reusable) -> Relation {
        let (plan, ids) = match definition {
            Some(definition) => self.context.shared(*definition, &rows.ids()),
            None => self.context.duplicate(&rows.plan, &rows.ids()),
        };
        let columns =
            rows.columns.iter().zip(ids).map(|(column, id)| Column { name: column.name.clone(), id });
        Relation { open: rows.open.clone(), ..Relation::new(plan, columns.collect()) }
    }

    /// Does `work` on a part of `statement`, which sees its own views and none of the `WITH` queries around it.
    pub(super) fn inside<T>(
        &mut self,
        statement: &'a Statement,
        view: Option<&str>,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outside = (std::mem::take(&mut self.with), self.current.replace(statement), self.objects);
        self.objects = statement.objects.as_deref().or(self.objects);
        let outcome = work(self);
        (self.with, self.current, self.objects) = outside;
        outcome.map_err(|error| error.within(&statement.text, view))
    }

    /// A statement sees nothing of a query that uses it.
    pub(super) fn statement(&mut self, statement: &'a Statement, view: Option<&str>) -> Result<Relation> {
        let levels = std::mem::take(&mut self.levels);
        let bind =
            |binder: &mut Self| binder.inside(statement, view, |binder| binder.query(&statement.query));
        let rows = self.with_arguments(Vec::new(), bind);
        self.levels = levels;
        let mut rows = rows?;
        rename(&mut rows, view.unwrap_or("the table"), statement.names.iter())?;
        Ok(rows)
    }

    /// The `WITH` query, view or temporary table of this name.
    pub(super) fn named_query(&mut self, name: &str) -> Result<Option<Relation>> {
        if let Some((_, rows)) = self.with.iter().rfind(|(known, _)| same_name(known, name)) {
            return Ok(Some(self.reuse(&rows.clone())));
        }
        let view = self.current.and_then(|statement| statement.views.get(name));
        let table = self
            .objects
            .and_then(|objects| objects.tables.get(&name.to_lowercase()))
            .filter(|_| view.is_none());
        if let Some(rows) = table.and_then(|table| table.outcome.get()) {
            let table = self.sources.adopt(rows.clone())?;
            return Ok(Some(self.scan_of(table, name)));
        }
        let Some(statement) = view.or(table.and_then(|table| table.query.as_ref())) else { return Ok(None) };
        let rows = match self.bound_views.get(&std::ptr::from_ref(statement)) {
            Some(rows) => rows.clone(),
            None => {
                let start = self.resolved.len();
                let rows =
                    self.statement(statement, view.map(|_| name)).map_err(|error| match error.kind() {
                        // Once the table is made, its query no longer counts towards the limits of this one.
                        ErrorKind::Limit if view.is_none() => error.because(Cause::Pending),
                        _ => error,
                    });
                self.resolved.truncate(start);
                let rows = self.reusable(rows?);
                self.bound_views.insert(statement, rows.clone());
                rows
            }
        };
        Ok(Some(self.reuse(&rows)))
    }

    pub(super) fn with(&mut self, with: &'a With) -> Result<()> {
        let first = self.with.len();
        for table in &with.cte_tables {
            let name = &table.alias.name;
            refuse([(table.from.is_some(), "FROM after a WITH query")])?;
            if self.with[first..].iter().any(|(known, _)| same_name(known, &name.value)) {
                fail!(Name, "two WITH queries are named {name}");
            }
            let recursion = if with.recursive { self.recursion(table)? } else { None };
            let mut rows = recursion.map_or_else(|| self.query(&table.query), Ok)?;
            apply_alias(&mut rows, &table.alias)?;
            let rows = self.reusable(rows);
            self.with.push((&name.value, rows));
        }
        Ok(())
    }

    /// `None` unless the query is a union whose last branch uses it.
    fn recursion(&mut self, table: &'a Cte) -> Result<Option<Relation>> {
        let query = &*table.query;
        let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } = &*query.body
        else {
            return Ok(None);
        };
        let is_distinct = match set_quantifier {
            SetQuantifier::All => false,
            SetQuantifier::Distinct | SetQuantifier::None => true,
            _ => return Ok(None),
        };
        let in_sight = self.with.len();
        query.with.iter().try_for_each(|with| self.with(with))?;
        let mut seed = self.body(left)?;
        apply_alias(&mut seed, &table.alias)?;
        let mut types: Vec<_> =
            seed.columns.iter().map(|it| self.context.info(it.id).data_type.clone()).collect();
        // A column that starts as NULL has the type that the first round gives it.
        let (number, step) = loop {
            let columns = self.columns_like(&seed, &types);
            let number = columns[0].id.0;
            let round = Plan::leaf(Operator::WorkTable(number, columns.iter().map(|it| it.id).collect()));
            self.with.push((
                &table.alias.name.value,
                Reusable { rows: Relation::new(round, columns), definition: None },
            ));
            let step = self.body(right)?;
            self.with.pop();
            let mut has_changed = false;
            for (known, column) in
                types.iter_mut().zip(&step.columns).filter(|(it, _)| **it == DataType::Null)
            {
                *known = self.context.info(column.id).data_type.clone();
                has_changed |= *known != DataType::Null;
            }
            if !has_changed {
                break (number, step);
            }
        };
        self.with.truncate(in_sight);
        let mut uses = 0;
        step.plan.for_each(&mut |node| {
            uses += usize::from(matches!(node.operator, Operator::WorkTable(it, _) if it == number))
        });
        if uses == 0 {
            return Ok(None);
        }
        refuse([
            (uses > 1, "a recursive query that uses itself more than once"),
            (query.order_by.is_some(), "ORDER BY in a recursive query"),
            (query.limit_clause.is_some() || query.fetch.is_some(), "LIMIT in a recursive query"),
        ])?;
        if step.columns.len() != types.len() {
            fail!(
                Type,
                "the two parts of {} give {} and {} columns",
                table.alias.name,
                types.len(),
                step.columns.len()
            );
        }
        let columns = self.columns_like(&seed, &types);
        let (mut inputs, mut branches) = (Vec::new(), Vec::new());
        for part in [seed, step] {
            let (plan, ids) = self.cast_columns(part.ids(), part.plan, &types, is_distinct)?;
            inputs.push(plan);
            branches.push(ids);
        }
        let (ids, kind) =
            (columns.iter().map(|it| it.id).collect(), UnionKind::Recursive { number, is_distinct });
        Ok(Some(Relation::new(
            Plan { operator: Operator::Union { columns: ids, branches, kind }, inputs },
            columns,
        )))
    }

    fn columns_like(&mut self, rows: &Relation, types: &[DataType]) -> Vec<Column> {
        let columns = rows.columns.iter().zip(types);
        columns
            .map(|(it, data_type)| Column {
                name: it.name.clone(),
                id: self.context.fresh(&it.name, data_type),
            })
            .collect()
    }

    /// Gives columns these types. `as_keys` also leaves one NaN and one zero.
    pub(super) fn cast_columns(
        &mut self,
        mut ids: Vec<ColumnId>,
        plan: Plan,
        types: &[DataType],
        as_keys: bool,
    ) -> Result<(Plan, Vec<ColumnId>)> {
        let mut casts = Vec::new();
        for (id, data_type) in ids.iter_mut().zip(types) {
            let column = self.context.column(*id);
            self.note_untyped(&column);
            let value = match *data_type == TEXT && column.data_type.is_numeric() {
                true => super::compare::spelled(column),
                false => functions::cast(column, data_type)?,
            };
            let value = if as_keys && data_type.is_floating() { functions::key(value) } else { value };
            if value.as_column().is_none() {
                *id = self.context.fresh(&self.context.info(*id).name.clone(), data_type);
                casts.push((*id, value));
            }
        }
        Ok((plan.map(casts), ids))
    }
}

pub(super) fn apply_alias(rows: &mut Relation, alias: &TableAlias) -> Result<()> {
    refuse([
        (alias.at.is_some(), "AT after an alias"),
        (alias.columns.iter().any(|column| column.data_type.is_some()), "a type in a list of column aliases"),
    ])?;
    rename(rows, &alias.name.value, alias.columns.iter().map(|column| &column.name))
}

fn rename<'a>(
    rows: &mut Relation,
    table: &str,
    names: impl ExactSizeIterator<Item = &'a Ident>,
) -> Result<()> {
    if names.len() > rows.columns.len() {
        fail!(Name, "{table} has {} columns, but {} names are given", rows.columns.len(), names.len());
    }
    rows.columns.iter_mut().zip(names).for_each(|(column, name)| column.name.clone_from(&name.value));
    Ok(())
}
