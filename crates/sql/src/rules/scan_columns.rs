//! Makes each nested field, and each value that is wanted as its file spells it, a column of the scan.
//!
//! The scanner then parses no more of a record than the query names, and no struct is carried through a join for the
//! sake of one field.

use std::collections::HashMap;

use chunkmill_functions::{self as functions, ColumnId, Expr, Kind};

use crate::Result;
use crate::plan::{Context, Operator, Plan, ScanColumn, field_path};

/// The new columns that are wanted of each column, with the expressions that they stand for.
type Wanted = HashMap<ColumnId, Vec<(ColumnId, Expr)>>;

pub(super) fn apply(plan: &mut Plan, context: &mut Context) -> Result<()> {
    let mut wanted = Wanted::new();
    super::for_each_plan(plan, context, &mut |plan, context| {
        visit(plan, context, &mut wanted);
        Ok(())
    })
}

/// The column, the steps into it and whether its text is meant, if `expr` takes a part of a source's column.
fn part_of<'a>(expr: &'a Expr, context: &Context) -> Option<(ColumnId, &'a [String], bool)> {
    let is_spelled = expr.kind == Kind::Spelled;
    let (id, steps) = field_path(if is_spelled { &expr.args[0] } else { expr })?;
    let info = context.info(id);
    let is_part = if is_spelled { info.is_guessed } else { !steps.is_empty() && info.origin.is_some() };
    is_part.then_some((id, steps, is_spelled))
}

/// Replaces the parts within `expr` by columns.
fn ask(expr: &mut Expr, context: &mut Context, wanted: &mut Wanted) {
    expr.replace(&mut |part| {
        let (base, steps, _) = part_of(part, context)?;
        let parts = wanted.entry(base).or_default();
        let id = parts.iter().find(|(_, known)| known == part).map(|known| known.0).unwrap_or_else(|| {
            let name = steps.last().unwrap_or(&context.info(base).name).clone();
            parts.push((context.column_for(&name, part), part.clone()));
            parts[parts.len() - 1].0
        });
        Some(context.column(id))
    });
}

/// The same part of another value.
fn part_in(part: &Expr, value: &Expr) -> Expr {
    let mut args: Vec<_> = part.args.iter().map(|operand| part_in(operand, value)).collect();
    match (&part.kind, args.first().map(|operand| &operand.kind)) {
        (Kind::Column(_), _) => value.clone(),
        (Kind::Field(last), Some(Kind::Field(first))) => Expr::new(
            Kind::Field([&first[..], last].concat()),
            args.swap_remove(0).args,
            part.data_type.clone(),
        ),
        _ => Expr::new(part.kind.clone(), args, part.data_type.clone()),
    }
}

fn visit(plan: &mut Plan, context: &mut Context, wanted: &mut Wanted) {
    let mut computed = Vec::new();
    for base in plan.operator.own_columns() {
        for (id, part) in wanted.get(&base).cloned().unwrap_or_default() {
            if !provide(plan, base, id, &part, context, wanted) {
                computed.push((id, part));
            }
        }
    }
    plan.operator.for_each_expr_mut(&mut |expr| ask(expr, context, wanted));
    // A subquery on the right may want parts of the columns on the left.
    plan.inputs.iter_mut().rev().for_each(|input| crate::deeper(|| visit(input, context, wanted)));
    plan.update(|plan| plan.map(computed));
}

/// Has the operator that makes the column `base` make `part` of it too. Says whether it can.
fn provide(
    plan: &mut Plan,
    base: ColumnId,
    id: ColumnId,
    part: &Expr,
    context: &mut Context,
    wanted: &mut Wanted,
) -> bool {
    let Some((_, steps, is_spelled)) = part_of(part, context) else { return false };
    let of = |other: ColumnId, context: &mut Context, wanted: &mut Wanted| {
        let mut value = part_in(part, &context.column(other));
        ask(&mut value, context, wanted);
        value
    };
    match &mut plan.operator {
        Operator::Scan(scan) => {
            let Some(column) = scan.columns.iter().find(|column| column.id == base) else { return false };
            let path = [&column.path[..], steps].concat();
            scan.columns.push(ScanColumn { id, path, is_spelled });
        }
        Operator::Map(columns) => {
            let Some((_, value)) = columns.iter().find(|column| column.0 == base) else { return false };
            columns.push((id, part_in(part, value)));
        }
        // One number may be spelled in several ways. The least stands for them all.
        Operator::Aggregate { keys, calls } if is_spelled => {
            let Some((_, key)) = keys.iter().find(|key| key.0 == base) else { return false };
            let value = if key.data_type.is_floating() { key.args.first().unwrap_or(key) } else { key };
            match functions::plain_aggregate("min", part_in(part, value), id) {
                Ok((least, result)) if result == context.column(id) => calls.push((id, least)),
                _ => return false,
            }
        }
        Operator::Shared(_, pairs) => {
            let theirs = pairs.iter().find(|pair| pair.0 == base).map(|pair| of(pair.1, context, wanted));
            let Some(theirs) = theirs.and_then(|value| value.as_column()) else { return false };
            pairs.push((id, theirs));
        }
        Operator::Union { columns, branches, .. } => {
            let Some(position) = columns.iter().position(|column| *column == base) else { return false };
            columns.push(id);
            for (branch, input) in branches.iter_mut().zip(&mut plan.inputs) {
                let (own, value) = (context.copy(id), of(branch[position], context, wanted));
                branch.push(own);
                input.update(|input| input.map(vec![(own, value)]));
            }
        }
        _ => return false,
    }
    true
}
