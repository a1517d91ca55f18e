//! Subqueries in expressions. Each becomes a join whose right side may use columns of the left.

use chunkmill_functions::{self as functions, Arguments, ColumnId, Expr, Modifiers};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::Operator as Comparison;
use datafusion::sql::sqlparser::ast::{Expr as Sql, Query};

use super::level::{Collected, Collector, Pending};
use super::with::Reusable;
use super::{Binder, Column, Relation};
use crate::Result;
use crate::error::{fail, refuse};
use crate::plan::{JoinKind, Operator, Plan};

impl<'a> Binder<'a> {
    fn subquery(&mut self, query: &'a Query, width: Option<usize>) -> Result<Relation> {
        refuse([(!self.level().parameters.is_empty(), "a subquery within a lambda")])?;
        let rows = self.query(query)?;
        match width.filter(|width| *width != rows.columns.len()) {
            Some(width) => {
                fail!(Type, "this subquery gives {} columns, where {width} is needed", rows.columns.len())
            }
            None => Ok(rows),
        }
    }

    pub(super) fn scalar_subquery(&mut self, query: &'a Query) -> Result<Expr> {
        let Relation { plan, columns, .. } = self.subquery(query, Some(1))?;
        let value = self.context.column(columns[0].id);
        if has_one_row(&plan) {
            self.level().defer([columns[0].id], Pending::Subquery(plan, JoinKind::Inner, Vec::new()));
            return Ok(value);
        }
        let some = self.context.column_for(&columns[0].name, &value);
        let rows = self.context.fresh("rows", &DataType::Int64);
        let calls = vec![(some, functions::some_value(value)), (rows, functions::count_rows())];
        let plan = at_most(plan, 2).aggregate(Vec::new(), calls);
        self.level().defer([some, rows], Pending::Subquery(plan, JoinKind::Inner, Vec::new()));
        Ok(functions::single(self.context.column(some), self.context.column(rows)))
    }

    /// `ARRAY(SELECT ...)`.
    pub(super) fn list_subquery(&mut self, query: &'a Query) -> Result<Expr> {
        let Relation { plan, columns, .. } = self.subquery(query, Some(1))?;
        let list = self.summarize(plan, vec![("list", vec![self.context.column(columns[0].id)])])?;
        let empty = self.apply("list_value", Vec::new())?;
        self.apply("coalesce", list.into_iter().chain([empty]).collect())
    }

    pub(super) fn exists(&mut self, query: &'a Query) -> Result<Expr> {
        let plan = self.subquery(query, None)?.plan;
        Ok(self.has_match(at_most(plan, 1), Vec::new()))
    }

    /// `left operator ANY (right)`, of a subquery or a list.
    pub(super) fn any(&mut self, left: &'a Sql, operator: Comparison, right: &'a Sql) -> Result<Expr> {
        if let Sql::Subquery(query) = right {
            return self.any_row(left, operator, query);
        }
        let (value, list) = (self.expr(left)?, self.expr(right)?);
        let (id, list) = self.item_of(list)?;
        let items = Plan::default().then(Operator::Unnest { lists: vec![(id, list)], keeps_empty: false });
        self.any_of(vec![value], operator, Relation::new(items, vec![Column { name: String::new(), id }]))
    }

    pub(super) fn any_row(&mut self, left: &'a Sql, operator: Comparison, query: &'a Query) -> Result<Expr> {
        let rows = self.subquery(query, None)?;
        let values = match left {
            Sql::Tuple(values) if rows.columns.len() > 1 => self.exprs(values)?,
            value => vec![self.expr(value)?],
        };
        if values.len() != rows.columns.len() {
            fail!(
                Type,
                "this subquery gives {} columns, where {} is needed",
                rows.columns.len(),
                values.len()
            );
        }
        self.any_of(values, operator, rows)
    }

    /// True if the comparison holds for some row, else null if it is null for some row, and else false.
    fn any_of(&mut self, values: Vec<Expr>, operator: Comparison, rows: Relation) -> Result<Expr> {
        let values: Vec<_> = values.into_iter().map(|value| self.once("any", value)).collect();
        let rows = self.reusable(rows);
        let (holds, is_unknown) = match &values[..] {
            [value] if !value.data_type.is_nested() => self.any_value(value, operator, &rows)?,
            _ => self.any_tuple(&values, operator, &rows)?,
        };
        Ok(Expr::or([holds, Expr::and([is_unknown, Expr::null(&DataType::Boolean)])]))
    }

    fn any_value(&mut self, value: &Expr, operator: Comparison, rows: &Reusable) -> Result<(Expr, Expr)> {
        let (plan, items) = self.items(rows);
        if !matches!(operator, Comparison::Eq | Comparison::NotEq) {
            [value, &items[0]].into_iter().try_for_each(|operand| self.check_order(operand))?;
        }
        let (own, item) = functions::comparable(value.clone(), items[0].clone())?;
        let extremes: &[_] = match operator {
            Comparison::Eq => &[],
            Comparison::Lt | Comparison::LtEq => &["max"],
            Comparison::Gt | Comparison::GtEq => &["min"],
            _ => &["min", "max"],
        };
        let of_items = ["count"].iter().chain(extremes).map(|name| (*name, vec![item.clone()]));
        let mut totals =
            self.summarize(plan, [("count", Vec::new())].into_iter().chain(of_items).collect())?;
        let holds = match operator {
            Comparison::Eq => {
                let (plan, items) = self.items(rows);
                let on = vec![self.compare(value.clone(), operator, items[0].clone())?];
                self.has_match(plan, on)
            }
            _ => {
                let tests =
                    totals.drain(2..).map(|extreme| functions::compare(own.clone(), operator, extreme));
                let holds = Expr::or(tests.collect::<Result<Vec<_>, _>>()?);
                functions::compare(holds, Comparison::IsNotDistinctFrom, Expr::literal(true))?
            }
        };
        let has_rows = functions::compare(totals[0].clone(), Comparison::Gt, Expr::literal(0_i64))?;
        let has_null = functions::compare(totals[1].clone(), Comparison::Lt, totals[0].clone())?;
        Ok((holds, Expr::or([has_null, Expr::and([value.clone().is_null(), has_rows])])))
    }

    fn any_tuple(&mut self, values: &[Expr], operator: Comparison, rows: &Reusable) -> Result<(Expr, Expr)> {
        let has_null = |values: &[Expr]| Expr::or(values.iter().cloned().map(Expr::is_null));
        let (plan, items) = self.items(rows);
        let on = vec![self.compare_rows(values, operator, &items)?];
        let holds = self.has_match(plan, on);
        // Only a null on one side or the other makes a comparison null. Few rows have one, so each side's are picked
        // before they meet all rows of the other: the subquery's by a filter, and ours by the key of the join.
        let (plan, items) = self.items(rows);
        let on = vec![has_null(&items), self.compare_rows(values, operator, &items)?.is_null()];
        let by_theirs = self.has_match(plan, on);
        let (plan, items) = self.items(rows);
        let always = self.context.fresh("true", &DataType::Boolean);
        let picked = functions::compare(has_null(values), Comparison::Eq, self.context.column(always))?;
        let on = vec![picked, self.compare_rows(values, operator, &items)?.is_null()];
        let by_ours = self.has_match(plan.map(vec![(always, Expr::literal(true))]), on);
        Ok((holds, Expr::or([by_theirs, by_ours])))
    }

    /// Field by field, the first that differs deciding an order.
    fn compare_rows(&mut self, left: &[Expr], operator: Comparison, right: &[Expr]) -> Result<Expr> {
        let mut each = |operator| {
            let tests = left
                .iter()
                .zip(right)
                .map(|(left, right)| self.compare(left.clone(), operator, right.clone()));
            tests.collect::<Result<Vec<_>>>()
        };
        let strict = match operator {
            Comparison::Eq => return Ok(Expr::and(each(operator)?)),
            Comparison::NotEq => return Ok(Expr::or(each(operator)?)),
            Comparison::Lt | Comparison::LtEq => Comparison::Lt,
            _ => Comparison::Gt,
        };
        let fields = each(strict)?.into_iter().zip(each(Comparison::Eq)?);
        let on_tie = Expr::literal(strict != operator);
        Ok(fields.rfold(on_tie, |rest, (decides, ties)| Expr::or([decides, Expr::and([ties, rest])])))
    }

    fn items(&mut self, rows: &Reusable) -> (Plan, Vec<Expr>) {
        let Relation { plan, columns, .. } = self.reuse(rows);
        (plan, columns.iter().map(|column| self.context.column(column.id)).collect())
    }

    fn has_match(&mut self, plan: Plan, on: Vec<Expr>) -> Expr {
        let mark = self.context.fresh("exists", &DataType::Boolean);
        self.level().defer([mark], Pending::Subquery(plan, JoinKind::Mark(mark), on));
        self.context.column(mark)
    }

    /// Aggregates of all rows of `plan`, as columns of the enclosing query.
    fn summarize(&mut self, plan: Plan, aggregates: Vec<(&str, Vec<Expr>)>) -> Result<Vec<Expr>> {
        let mut calls = Collected::default();
        calls.aggregate_ordinal.is_offered = plan.is_ordered(&self.context);
        let results = aggregates.into_iter().map(|(name, values)| {
            let calls =
                &mut Collector { context: &mut self.context, calls: &mut calls, name, is_window: false };
            functions::aggregate(name, Arguments::of(values), Modifiers::default(), calls)
        });
        let results = results.collect::<Result<_, _>>()?;
        let ids: Vec<ColumnId> = calls.aggregates.iter().map(|call| call.0).collect();
        let plan = calls.aggregate_ordinal.place(plan).aggregate(Vec::new(), calls.aggregates);
        self.level().defer(ids, Pending::Subquery(plan, JoinKind::Inner, Vec::new()));
        Ok(results)
    }
}

fn has_one_row(plan: &Plan) -> bool {
    match &plan.operator {
        Operator::Aggregate { keys, .. } => keys.is_empty(),
        Operator::Map(_) => has_one_row(&plan.inputs[0]),
        _ => false,
    }
}

/// Stops a subquery that is run once as soon as its answer is known.
fn at_most(plan: Plan, rows: usize) -> Plan {
    if plan.free_columns().is_empty() {
        plan.then(Operator::Limit { skip: 0, fetch: Some(rows) })
    } else {
        plan
    }
}
