//! An aggregate as a state of plain values, which SQL's own aggregates merge.
//!
//! No accumulator's memory is ever stored. So a state stays readable whatever becomes of the accumulators, and a wider
//! type is no more than a cast.

use chunkmill_functions::{self as functions, AggregateCall, Arguments, ColumnId, Expr, types};
use datafusion::arrow::datatypes::DataType::{self, Float64};
use datafusion::logical_expr::Operator::Gt;

use crate::Result;
use crate::plan::{Context, Operator, Plan};

type Values = Vec<(ColumnId, Expr)>;
type Calls = Vec<(ColumnId, AggregateCall)>;

const SPREADS: [&str; 5] = ["var_samp", "var_pop", "stddev_samp", "stddev_pop", "sem"];
const WINNERS: [&str; 3] = ["earliest", "latest", "least_of_earliest"];

/// A column of the state.
pub(super) struct StateColumn {
    pub id: ColumnId,
    /// What it holds, such as `sum`. It is part of the stored name.
    pub role: &'static str,
    /// What it is made of.
    pub operands: Vec<Expr>,
    merging: Merging,
}

/// How the values of one group become one.
enum Merging {
    /// It is a key of the state, or a value that is held as it is.
    None,
    /// By the aggregate of this name.
    By(&'static str),
    /// Squared deviations, whose count and sum are the two columns before.
    Squares,
    /// By this call, whose argument it is.
    Winner(AggregateCall),
}

pub(super) struct Split {
    /// Gives the state of some rows.
    pub part: Plan,
    pub columns: Vec<StateColumn>,
    /// The aggregate's own keys, from the state's columns.
    keys: Values,
    /// The calls that are made on the state as they were on the rows.
    calls: Calls,
    /// The other calls, from the columns of a merged state.
    results: Values,
    /// Whether the state has a row for each of the input's.
    holds_rows: bool,
}

fn apply(name: &str, values: impl Into<Vec<Expr>>) -> Result<Expr> {
    Ok(functions::call(name, Arguments::of(values.into()))?)
}

fn float(value: Expr) -> Result<Expr> {
    Ok(functions::cast(value, &Float64)?)
}

fn if_above(count: &Expr, least: i64, value: Expr) -> Result<Expr> {
    let null = Expr::null(&value.data_type);
    Ok(Expr::case([(functions::compare(count.clone(), Gt, Expr::literal(least))?, value)], null))
}

/// The role of a call that merges as it is, and the aggregate that merges it.
fn merged_by(call: &AggregateCall) -> Option<(&'static str, &'static str)> {
    Some(match call.name() {
        "count" => ("count", "sum"),
        "sum" | "sum_time" | "fsum" => ("sum", "sum"),
        "min" | "min_float" | "bool_and" => ("min", "min"),
        "max" | "max_float" | "bool_or" => ("max", "max"),
        "bit_and" => ("bit_and", "bit_and"),
        "bit_or" => ("bit_or", "bit_or"),
        "bit_xor" => ("bit_xor", "bit_xor"),
        "product" => ("product", "product"),
        _ => return None,
    })
}

/// A nested value is sorted by bytes that another release may spell differently.
fn is_plain(value: &Expr) -> bool {
    !value.data_type.is_nested()
        && !matches!(value.data_type, types::BLOB | types::INTERVAL | DataType::BinaryView)
}

fn is_mergeable(call: &AggregateCall) -> bool {
    let name = call.name();
    !call.distinct
        && (merged_by(call).is_some()
            || matches!(name, "avg" | "favg") && call.data_type == Float64
            || SPREADS.contains(&name)
            || WINNERS.contains(&name) && call.order.iter().all(|key| is_plain(&key.expr)))
}

/// Whether a value that comes again changes nothing, so that the state need hold it only once.
fn ignores_repeats(call: &AggregateCall) -> bool {
    (call.distinct || call.name() == "approx_distinct") && call.exprs().all(is_plain)
}

/// The making of a [`Split`].
struct Builder<'a> {
    context: &'a mut Context,
    columns: Vec<StateColumn>,
    keys: Values,
    calls: Calls,
    /// The state's other columns, from `calls`.
    totals: Values,
}

impl Builder<'_> {
    fn column(&mut self, role: &'static str, value: &Expr, operands: Vec<Expr>, merging: Merging) -> Expr {
        let id = self.context.fresh(role, &value.data_type);
        let values = if matches!(merging, Merging::None) { &mut self.keys } else { &mut self.totals };
        values.push((id, value.clone()));
        self.columns.push(StateColumn { id, role, operands, merging });
        self.context.column(id)
    }

    /// The state's column for the values of `value`, unless that is a constant.
    fn hold(&mut self, role: &'static str, value: &Expr) -> Expr {
        match self.keys.iter().find(|key| key.1 == *value) {
            _ if value.as_constant().is_some() => value.clone(),
            Some(&(id, _)) => self.context.column(id),
            None => self.column(role, value, vec![value.clone()], Merging::None),
        }
    }

    fn compute(&mut self, call: AggregateCall) -> Expr {
        let id = self.context.fresh(call.name(), &call.data_type);
        self.calls.push((id, call));
        self.context.column(id)
    }

    /// The aggregate `name` of the values and rows that `call` has.
    fn like(&mut self, name: &str, call: &AggregateCall) -> Result<Expr> {
        let ((id, own), result) = self.context.aggregate_of(name, call.args[0].clone())?;
        self.calls.push((id, AggregateCall { filter: call.filter.clone(), ..own }));
        Ok(result)
    }

    /// Adds what `call` keeps, and returns its result from a merged state.
    fn total(&mut self, call: &AggregateCall) -> Result<Expr> {
        let (name, operands) = (call.name(), || call.exprs().cloned().collect());
        if let Some((role, merge)) = merged_by(call) {
            let value = self.compute(call.clone());
            let total = self.column(role, &value, operands(), Merging::By(merge));
            return if role == "count" { apply("coalesce", [total, call.on_no_rows()]) } else { Ok(total) };
        }
        if WINNERS.contains(&name) {
            return self.winner(call);
        }
        let (count, sum) = (self.like("count", call)?, self.like("sum", call)?);
        let rows = self.column("values", &count, operands(), Merging::By("sum"));
        let sum = self.column("total", &sum, operands(), Merging::By("sum"));
        let divided = |value: Expr, less: i64| {
            if_above(
                &rows,
                less,
                apply("/", [float(value)?, float(apply("-", [rows.clone(), Expr::literal(less)])?)?])?,
            )
        };
        if !SPREADS.contains(&name) {
            return divided(sum, 0);
        }
        let squares = apply("*", [self.like("var_pop", call)?, float(count)?])?;
        let squares = self.column("squares", &squares, operands(), Merging::Squares);
        let variance = divided(squares, i64::from(name.ends_with("_samp")))?;
        match name {
            "sem" => apply("sqrt", [divided(variance, 0)?]),
            _ if name.starts_with("var") => Ok(variance),
            _ => apply("sqrt", [variance]),
        }
    }

    /// Keeps the winning row's value and sort keys, and how many rows there were, since both may be null.
    fn winner(&mut self, call: &AggregateCall) -> Result<Expr> {
        let operands = || call.exprs().cloned().collect();
        let rows = self.compute(AggregateCall { filter: call.filter.clone(), ..functions::count_rows() });
        let rows = self.column("candidates", &rows, operands(), Merging::By("sum"));
        let first = self.columns.len();
        let mut kept = Vec::new();
        for value in call.args.iter().chain(call.order.iter().map(|key| &key.expr)) {
            let (mut own, role) = (call.clone(), if kept.is_empty() { "winner" } else { "rank" });
            (own.args, own.data_type) = (vec![value.clone()], value.data_type.clone());
            let value = self.compute(own.clone());
            kept.push(self.column(role, &value, operands(), Merging::Winner(own)));
        }
        let has_rows = functions::compare(rows, Gt, Expr::literal(0_i64))?;
        for (column, own) in self.columns[first..].iter_mut().zip(&kept) {
            if let Merging::Winner(call) = &mut column.merging {
                (call.args, call.filter) = (vec![own.clone()], Some(has_rows.clone()));
                call.order.iter_mut().zip(&kept[1..]).for_each(|(key, kept)| key.expr = kept.clone());
            }
        }
        Ok(kept.swap_remove(0))
    }
}

impl Split {
    pub fn of(mut aggregate: Plan, context: &mut Context) -> Result<Self> {
        let input = aggregate.pop_input();
        let (mut keys, all) = match aggregate.operator {
            Operator::Aggregate { keys, calls } => (keys, calls),
            _ => Default::default(),
        };
        let holds_rows = all.iter().any(|(_, call)| !is_mergeable(call) && !ignores_repeats(call));
        let (columns, state_keys, calls, totals) = Default::default();
        let mut builder = Builder { context, columns, keys: state_keys, calls, totals };
        keys.iter_mut().for_each(|(_, key)| *key = builder.hold("key", key));
        let (mut calls, mut results) = (Vec::new(), Vec::new());
        for (id, mut call) in all {
            if is_mergeable(&call) && !holds_rows {
                results.push((id, functions::cast(builder.total(&call)?, &call.data_type)?));
            } else {
                call.exprs_mut().for_each(|operand| *operand = builder.hold("value", operand));
                calls.push((id, call));
            }
        }
        // Without a key, totals have a row even where there is no input, and so would a group by a constant.
        if builder.keys.is_empty() && (builder.totals.is_empty() || !keys.is_empty() || !calls.is_empty()) {
            builder.column("key", &functions::opaque(Expr::literal(true)), Vec::new(), Merging::None);
        }
        let Builder { columns, keys: state_keys, calls: partial, totals, .. } = builder;
        let part =
            if holds_rows { input.map(state_keys) } else { input.aggregate(state_keys, partial).map(totals) };
        Ok(Self { part, columns, keys, calls, results, holds_rows })
    }

    /// The calls that merge the totals, and each total's column with its merged value.
    fn merging(&self, context: &mut Context) -> Result<(Calls, Values)> {
        let (mut calls, mut merged) = (Vec::new(), Vec::new());
        for (position, column) in self.columns.iter().enumerate() {
            let own = context.column(column.id);
            let mut by = |name: &str, context: &mut Context| {
                context.aggregate_of(name, own.clone()).map(|(call, result)| (calls.push(call), result).1)
            };
            let value = match &column.merging {
                Merging::None => continue,
                Merging::By(name) => by(name, context)?,
                Merging::Squares => {
                    let within = by("sum", context)?;
                    let [rows, sum] = [2, 1].map(|back| context.column(self.columns[position - back].id));
                    let mean = if_above(&rows, 0, apply("/", [sum, float(rows.clone())?])?)?;
                    let between = context.fresh("squares", &Float64);
                    calls.push((between, functions::squares_between(mean, float(rows)?)));
                    apply("+", [within, context.column(between)])?
                }
                Merging::Winner(call) => {
                    calls.push((context.copy(column.id), call.clone()));
                    context.column(calls[calls.len() - 1].0)
                }
            };
            merged.push((column.id, functions::cast(value, &own.data_type)?));
        }
        Ok((calls, merged))
    }

    /// Makes one state of the rows of several. Returns its columns too.
    pub fn merge(&self, states: Plan, context: &mut Context) -> Result<(Plan, Vec<ColumnId>)> {
        if self.holds_rows {
            return Ok((states, self.columns.iter().map(|column| column.id).collect()));
        }
        let (calls, merged) = self.merging(context)?;
        let (mut keys, mut totals, mut merged) = (Vec::new(), Vec::new(), merged.into_iter());
        let ids: Vec<_> = self.columns.iter().map(|column| context.copy(column.id)).collect();
        for (column, &id) in self.columns.iter().zip(&ids) {
            match column.merging {
                Merging::None => keys.push((id, context.column(column.id))),
                _ => totals.extend(merged.next().map(|(_, value)| (id, value))),
            }
        }
        Ok((states.aggregate(keys, calls).map(totals), ids))
    }

    /// The aggregate's rows, from those of its states.
    pub fn answer(mut self, states: Plan, context: &mut Context) -> Result<Plan> {
        let (calls, merged) = self.merging(context)?;
        let merged_value =
            |part: &Expr| Some(merged.iter().find(|it| Some(it.0) == part.as_column())?.1.clone());
        self.results.iter_mut().for_each(|(_, result)| result.replace(&mut |part| merged_value(part)));
        Ok(states.aggregate(self.keys, [calls, self.calls].concat()).map(self.results))
    }
}
