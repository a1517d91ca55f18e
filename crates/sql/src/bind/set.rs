//! `UNION`, `INTERSECT`, `EXCEPT` and `DISTINCT`.

use std::collections::HashMap;

use chunkmill_functions::types::TEXT;
use chunkmill_functions::{self as functions, ColumnId, Expr};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::Operator::IsNotDistinctFrom;
use datafusion::sql::sqlparser::ast::{SetExpr, SetOperator, SetQuantifier};

use super::{Binder, Column, Relation};
use crate::error::fail;
use crate::plan::{ColumnInfo, JoinKind, Plan};
use crate::{Cause, Result};

/// One side of a set operation, with its columns.
type Branch = (Plan, Vec<ColumnId>);

/// Where the types of rows have nothing else in common, text takes in the others.
pub(super) fn common_type(values: &[&Expr]) -> Result<DataType> {
    match functions::common_type(values) {
        Err(_) if values.iter().any(|value| value.data_type == TEXT) => Ok(TEXT),
        found => Ok(found?),
    }
}

impl<'a> Binder<'a> {
    /// A chain of operations is taken from its far left, and a run of like unions is one step.
    pub(super) fn set_operation(&mut self, mut body: &'a SetExpr) -> Result<Relation> {
        let mut steps = Vec::new();
        while let SetExpr::SetOperation { left, op, set_quantifier, right } = body {
            steps.push((*op, *set_quantifier, &**right));
            body = left;
        }
        steps.reverse();
        let mut rows = self.body(body)?;
        for run in steps.chunk_by(|a, b| a.0 == SetOperator::Union && (a.0, a.1) == (b.0, b.1)) {
            let (operator, quantifier, _) = run[0];
            let mut parts = vec![rows];
            for (.., right) in run {
                parts.push(self.body(right)?);
            }
            let keeps_copies = matches!(quantifier, SetQuantifier::All | SetQuantifier::AllByName);
            if matches!(
                quantifier,
                SetQuantifier::ByName | SetQuantifier::AllByName | SetQuantifier::DistinctByName
            ) {
                self.align_by_name(&mut parts);
            }
            let open = parts.iter().flat_map(|part| part.open.clone()).collect();
            let (columns, mut branches) = self.in_common_types(parts, operator)?;
            rows = match (operator, branches.pop(), branches.pop()) {
                (SetOperator::Union, last, before) => {
                    branches.extend(before.into_iter().chain(last));
                    let all = Relation::new(
                        Plan::union(columns.iter().map(|it| it.id).collect(), branches),
                        columns,
                    );
                    if keeps_copies { all } else { self.distinct(all) }
                }
                (_, right, left) => {
                    let kind =
                        if operator == SetOperator::Intersect { JoinKind::Semi } else { JoinKind::Anti };
                    self.match_rows(
                        left.unwrap_or_default(),
                        right.unwrap_or_default(),
                        columns,
                        kind,
                        keeps_copies,
                    )?
                }
            };
            rows.open = open;
        }
        Ok(rows)
    }

    /// Gives every part all columns, in the order of their first appearance.
    fn align_by_name(&mut self, parts: &mut [Relation]) {
        let (mut names, mut positions) = (Vec::new(), HashMap::new());
        for part in parts.iter_mut() {
            super::scope::make_names_unique(&mut part.columns);
        }
        // Names that differ only in letter case are one column, unless one part has both.
        let keys = |part: &Relation| {
            let mut copies = HashMap::new();
            let keys = part.columns.iter().map(|column| {
                let copy = copies.entry(column.name.to_lowercase()).or_insert(0);
                *copy += 1;
                (column.name.to_lowercase(), *copy)
            });
            keys.collect::<Vec<_>>()
        };
        for part in parts.iter() {
            for (key, column) in keys(part).into_iter().zip(&part.columns) {
                positions.entry(key).or_insert_with(|| {
                    names.push(column.name.clone());
                    names.len() - 1
                });
            }
        }
        for part in parts {
            let mut ids = vec![None; names.len()];
            keys(part)
                .iter()
                .zip(&part.columns)
                .for_each(|(key, column)| ids[positions[key]] = Some(column.id));
            let null = self.context.fresh("null", &DataType::Null);
            part.plan.update(|plan| plan.map(vec![(null, Expr::null(&DataType::Null))]));
            let columns =
                names.iter().zip(ids).map(|(name, id)| Column { name: name.clone(), id: id.unwrap_or(null) });
            part.columns = columns.collect();
        }
    }

    /// New columns for the result, and each part with its own in their types.
    fn in_common_types(
        &mut self,
        parts: Vec<Relation>,
        operator: SetOperator,
    ) -> Result<(Vec<Column>, Vec<Branch>)> {
        let width = parts[0].columns.len();
        if let Some(other) = parts.iter().find(|part| part.columns.len() != width) {
            fail!(Type, "the two sides of {operator} give {width} and {} columns", other.columns.len());
        }
        let (mut columns, mut types) = (Vec::new(), Vec::new());
        for (position, Column { name, .. }) in parts[0].columns.iter().enumerate() {
            let values: Vec<_> =
                parts.iter().map(|part| self.context.column(part.columns[position].id)).collect();
            let origins = || values.iter().filter_map(|value| self.context.origin(value));
            let data_type = common_type(&values.iter().collect::<Vec<_>>())
                .map_err(|error| error.because(Cause::Columns(origins().collect())))?;
            let origin = origins().max_by_key(|origin| self.sources.doubt(origin).is_some());
            let is_guessed = values.iter().any(|value| self.context.is_guessed(value));
            let info = ColumnInfo { name: name.clone(), data_type: data_type.clone(), origin, is_guessed };
            columns.push(Column { name: name.clone(), id: self.context.add(info) });
            types.push(data_type);
        }
        let branches = parts.into_iter().map(|part| self.cast_columns(part.ids(), part.plan, &types, false));
        Ok((columns, branches.collect::<Result<_>>()?))
    }

    /// The left rows that are, or are not, among the right. With `keeps_copies`, each copy matches one copy.
    fn match_rows(
        &mut self,
        (left, left_ids): Branch,
        (right, right_ids): Branch,
        mut columns: Vec<Column>,
        kind: JoinKind,
        keeps_copies: bool,
    ) -> Result<Relation> {
        columns.iter_mut().zip(&left_ids).for_each(|(column, id)| column.id = *id);
        let left = Relation::new(left, columns);
        let left = if keeps_copies { left } else { self.distinct(left) };
        let mut sides = [(left.ids(), left.plan), (right_ids, right)];
        for (ids, plan) in sides.iter_mut().filter(|_| keeps_copies) {
            let keys = ids.iter().map(|&id| functions::key(self.context.column(id))).collect();
            let copy = self.context.fresh("copy", &DataType::Int64);
            *plan = self.context.number_within(std::mem::take(plan), copy, keys, Vec::new())?;
            ids.push(copy);
        }
        let [(left_ids, left_plan), (right_ids, right_plan)] = sides;
        let on = left_ids.iter().zip(right_ids).map(|(&left, right)| {
            let [left, right] = [left, right].map(|id| functions::key(self.context.column(id)));
            Expr::new(functions::Kind::Compare(IsNotDistinctFrom), vec![left, right], DataType::Boolean)
        });
        Ok(Relation::new(left_plan.join(right_plan, kind, on.collect()), left.columns))
    }

    pub(super) fn distinct(&mut self, mut rows: Relation) -> Relation {
        let (mut keys, mut calls, mut renamed) = (Vec::new(), Vec::new(), HashMap::new());
        for column in &mut rows.columns {
            let value = self.context.column(column.id);
            column.id = *renamed
                .entry(column.id)
                .or_insert_with(|| self.add_key(&column.name, value, &mut keys, &mut calls));
        }
        Relation { plan: rows.plan.aggregate(keys, calls), hidden: Vec::new(), ..rows }
    }
}
