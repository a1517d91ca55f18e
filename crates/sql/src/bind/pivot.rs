//! `PIVOT`: values become columns.
//!
//! The rows are aggregated by their group and their column, and each group's results are then spread over its row. So
//! the work for each row of the input does not grow with the number of columns.

use std::collections::HashMap;

use chunkmill_functions::types::TEXT;
use chunkmill_functions::{self as functions, AggregateCall, ColumnId, Expr, SortKey};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::Operator::IsNotDistinctFrom;
use datafusion::sql::sqlparser::ast::{Expr as Sql, ExprWithAlias};

use super::group::Grouping;
use super::scope::Scope;
use super::span::span;
use super::star::Item;
use super::{Binder, Column, Relation};
use crate::error::{error, fail};
use crate::parse::{On, Pivot, PivotValues};
use crate::plan::{JoinKind, Operator, Plan, columns_of};
use crate::{Cause, Error, Result};

const MOST_COLUMNS: usize = 10_000;

/// A constant for each key, and what the column for them is called.
#[derive(Clone, Default)]
struct Heading {
    names: Vec<String>,
    values: Vec<Expr>,
}

impl<'a> Binder<'a> {
    /// The columns of `plan` are in sight.
    pub(super) fn pivot(&mut self, plan: Plan, pivot: &'a Pivot) -> Result<Relation> {
        self.level().calls.aggregate_ordinal.is_offered = plan.is_ordered(&self.context);
        let cells = self.exprs(pivot.using.iter().map(|it| &it.expr))?;
        let calls = self.level().calls.aggregates.clone();
        for (cell, written) in cells.iter().zip(&pivot.using) {
            let columns = columns_of([cell]);
            if columns.is_empty() || !columns.iter().all(|id| calls.iter().any(|call| call.0 == *id)) {
                let fault = error!(Syntax, "a pivot's cells must be aggregates, such as sum(x) or first(x)");
                return Err(fault.at(|| span(&written.expr)));
            }
        }
        let (mut keys, mut headings) = (Vec::new(), vec![Heading::default()]);
        for on in &pivot.on {
            let (own_keys, own) = self.headings(&plan, on)?;
            if headings.len() * own.len() * cells.len() > MOST_COLUMNS {
                let fault = error!(
                    Limit,
                    "a pivot makes at most {MOST_COLUMNS} columns; list the values that you want with IN (...)"
                );
                return Err(fault.at(|| span(&on.keys[0])));
            }
            let joined = |first: &Heading, next: &Heading| Heading {
                names: [&first.names[..], &next.names].concat(),
                values: [&first.values[..], &next.values].concat(),
            };
            headings = headings.iter().flat_map(|first| own.iter().map(|next| joined(first, next))).collect();
            keys.extend(own_keys);
        }

        let (mut groups, mut open) = (Vec::new(), Vec::new());
        for group in pivot.groups.iter().flatten() {
            if let Sql::Value(constant) = group {
                return Err(error!(Syntax, "the GROUP BY of a pivot takes columns, not {constant}")
                    .at(|| constant.span));
            }
            groups.extend(self.item(group, None, false, &mut open)?);
        }
        if pivot.groups.is_none() {
            let used = self.level().reach(keys.iter().chain(calls.iter().flat_map(|(_, call)| call.exprs())));
            groups = self.all_columns(&mut open)?;
            groups.retain(|item| item.expr.as_column().is_none_or(|id| !used.contains(&id)));
        }
        if groups.is_empty() && headings.is_empty() {
            fail!(Value, "this pivot has no columns, since it has no values and no groups");
        }
        let by: Vec<_> = groups.iter().map(|item| item.expr.clone()).chain(keys.iter().cloned()).collect();
        self.level().refuse_calls(&by, "the ON or GROUP BY of a pivot")?;
        let (plan, grouped) = self.aggregate(plan, Some(Grouping::by(by)))?;
        for value in groups.iter_mut().map(|item| &mut item.expr).chain(&mut keys) {
            grouped.rewrite(value, &self.context)?;
        }

        let (mut rows, slots) = self.spread(plan, groups, keys, &headings, &calls)?;
        let mut computed = Vec::new();
        for (heading, slot) in headings.iter().zip(slots) {
            let results = calls.iter().zip(2..).map(|((id, call), place)| {
                let (result, absent) =
                    (functions::field(slot.clone(), &format!("#{place}"))?, call.on_no_rows());
                let is_null = absent.clone().is_null().as_bool() == Some(true);
                Ok((
                    *id,
                    if is_null { result } else { Expr::case([(slot.clone().is_null(), absent)], result) },
                ))
            });
            let results = results.collect::<Result<HashMap<_, _>>>()?;
            for (mut cell, ExprWithAlias { expr, alias }) in cells.iter().cloned().zip(&pivot.using) {
                cell.replace(&mut |part| results.get(&part.as_column()?).cloned());
                let needs_label = cells.len() > 1 || heading.names.is_empty();
                let label =
                    alias.as_ref().map(|it| it.value.clone()).or(needs_label.then(|| expr.to_string()));
                let name = heading.names.iter().cloned().chain(label).collect::<Vec<_>>().join("_");
                let id = self.context.fresh(&name, &cell.data_type);
                rows.columns.push(Column { name, id });
                computed.push((id, cell));
            }
        }
        Ok(Relation { plan: rows.plan.map(computed), open, ..rows })
    }

    /// A row for each group, and for each heading a struct: its number and the results of the `calls`, or null.
    fn spread(
        &mut self,
        plan: Plan,
        groups: Vec<Item>,
        keys: Vec<Expr>,
        headings: &[Heading],
        calls: &[(ColumnId, AggregateCall)],
    ) -> Result<(Relation, Vec<Expr>)> {
        let (mut by, mut gathered) = (Vec::new(), Vec::new());
        let column =
            |Item { name, expr, .. }| Column { id: self.add_key(&name, expr, &mut by, &mut gathered), name };
        let columns: Vec<_> = groups.into_iter().map(column).collect();
        if headings.is_empty() {
            return Ok((Relation::new(plan.aggregate(by, gathered), columns), Vec::new()));
        }
        let mut ids = vec![self.context.fresh("place", &DataType::Int64)];
        ids.extend(keys.iter().map(|key| self.context.fresh("heading", &key.data_type)));
        let rows = headings
            .iter()
            .zip(1_i64..)
            .map(|(it, place)| [&[Expr::literal(place)], &it.values[..]].concat());
        let on = keys.into_iter().zip(&ids[1..]);
        let on = on.map(|(key, &id)| functions::compare(key, IsNotDistinctFrom, self.context.column(id)));
        let on = on.collect::<Result<_, _>>()?;
        let fields =
            [ids[0]].into_iter().chain(calls.iter().map(|call| call.0)).map(|id| self.context.column(id));
        let entry = self.apply("row", fields.collect())?;
        let plan = plan.join(Plan::leaf(Operator::Values(ids, rows.collect())), JoinKind::Left, on);

        let (call, entries) = self.context.aggregate_of("list", entry)?;
        gathered.push(call);
        let row = functions::spread(entries, headings.len());
        let (row_id, mut slots) = (self.context.column_for("cells", &row), Vec::new());
        for place in (1_i64..).take(headings.len()) {
            let slot = self.apply("list_extract", vec![self.context.column(row_id), Expr::literal(place)])?;
            slots.push((self.context.column_for("cell", &slot), slot));
        }
        let values = slots.iter().map(|(id, _)| self.context.column(*id)).collect();
        Ok((Relation::new(plan.aggregate(by, gathered).map(vec![(row_id, row)]).map(slots), columns), values))
    }

    /// The keys, and their headings in the same types.
    fn headings(&mut self, plan: &Plan, on: &'a On) -> Result<(Vec<Expr>, Vec<Heading>)> {
        let mut keys = self.exprs(&on.keys)?;
        self.level().refuse_calls(&keys, "the ON of a pivot")?;
        let mut headings = match &on.values {
            PivotValues::Listed(values) => {
                values.iter().map(|value| self.listed(value)).collect::<Result<_>>()?
            }
            PivotValues::Found => self.found(|binder| binder.distinct_values(plan.clone(), &keys))?,
            PivotValues::Selected(query) => self.found(|binder| binder.query(query))?,
        };
        if headings.iter().any(|heading| heading.values.len() != keys.len()) {
            fail!(Syntax, "each value after IN must have {} parts, one for each key", keys.len());
        }
        for (at, key) in keys.iter_mut().enumerate() {
            let all = [&*key].into_iter().chain(headings.iter().map(|heading| &heading.values[at]));
            let origin = self.context.origin(key);
            let blame = |fault: Error| fault.because(Cause::Columns(origin.iter().cloned().collect()));
            let all: Vec<_> = all.collect();
            let data_type = match key.data_type {
                TEXT => TEXT,
                _ => functions::common_type(&all).map_err(|fault| blame(fault.into()))?,
            };
            for Heading { names, values } in &mut headings {
                values[at] = functions::cast(values[at].clone(), &data_type)?;
                if values[at].as_constant().is_none() {
                    let (name, wanted) = (names.join("_"), functions::types::sql_name(&data_type));
                    return Err(blame(error!(
                        Type,
                        "{name} cannot be a value of {}, which is {wanted}", on.keys[at]
                    )));
                }
            }
            *key = functions::cast(key.clone(), &data_type)?;
        }
        Ok((keys, headings))
    }

    fn listed(&mut self, ExprWithAlias { expr, alias }: &'a ExprWithAlias) -> Result<Heading> {
        let parts = if let Sql::Tuple(parts) = expr { &parts[..] } else { std::slice::from_ref(expr) };
        let values = parts.iter().map(|part| match part {
            Sql::Identifier(word) if !self.is_argument(&word.value) => Ok(Expr::quoted(&word.value)),
            _ => self.constant(part, "a value after IN"),
        });
        let heading = Heading::of(values.collect::<Result<_>>()?)?;
        Ok(Heading {
            names: alias.as_ref().map_or(heading.names, |alias| vec![alias.value.clone()]),
            ..heading
        })
    }

    /// Headings that depend on the data. Until they are known, the query that gives them is planned in this one's place.
    fn found(&mut self, query: impl FnOnce(&mut Self) -> Result<Relation>) -> Result<Vec<Heading>> {
        if let Some(rows) = self.answers.next() {
            let heading = |row| Heading::of(self.row_of(rows, row)?);
            return (0..rows.num_rows()).map(heading).collect();
        }
        let mut rows = query(self)?;
        if !rows.plan.is_self_contained() {
            fail!(
                Unsupported,
                "a pivot that depends on the query around it must list its values with IN (...)"
            );
        }
        rows.plan = rows.plan.then(Operator::Limit { skip: 0, fetch: Some(MOST_COLUMNS + 1) });
        self.question.get_or_insert(rows);
        Err(error!(Unsupported, "the values of a pivot are not yet known").because(Cause::Pending))
    }

    fn distinct_values(&mut self, plan: Plan, values: &[Expr]) -> Result<Relation> {
        let last = self.levels.len() - 1;
        let plan = self.levels[last].place(plan, &columns_of(values), None, &self.context)?;
        let plan = plan.filter(values.iter().map(|value| value.clone().is_null().negated()).collect());
        let (mut keys, mut calls) = (Vec::new(), Vec::new());
        let column = |value: &Expr| Column {
            name: "value".to_owned(),
            id: self.add_key("value", value.clone(), &mut keys, &mut calls),
        };
        let columns: Vec<_> = values.iter().map(column).collect();
        let order = columns.iter().map(|it| SortKey::ascending(functions::key(self.context.column(it.id))));
        Ok(Relation::new(plan.aggregate(keys, calls).sort(order.collect()), columns))
    }

    /// A value that no row has a part in. `what` is for the error.
    pub(super) fn constant(&mut self, written: &'a Sql, what: &str) -> Result<Expr> {
        let (value, _) = self.within(Scope::default(), |binder| binder.expr(written))?;
        match value.as_constant() {
            Some(_) => Ok(value),
            None => Err(error!(
                Type,
                "{what} must be a constant, and {written} is none; SET VARIABLE can compute one"
            )
            .at(|| span(written))),
        }
    }
}

impl Heading {
    fn of(values: Vec<Expr>) -> Result<Self> {
        let name =
            |value: &Expr| Ok(functions::cast(value.clone(), &TEXT)?.as_text().unwrap_or("NULL").to_owned());
        Ok(Self { names: values.iter().map(name).collect::<Result<_>>()?, values })
    }
}
