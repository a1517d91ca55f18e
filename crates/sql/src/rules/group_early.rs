//! Groups rows before they are joined, or copied for each grouping set, where that leaves far fewer of them.
//!
//! This is Yan and Larson's eager aggregation. The first step groups by all else that is used of its rows.

use chunkmill_functions::{self as functions, ColumnId, Expr, Kind};

use super::partial::{Calls, Steps, can_split};
use crate::Result;
use crate::estimate::Estimator;
use crate::plan::{ColumnSet, Context, JoinKind, Operator, Plan, columns_of};

/// How many rows must become one for a grouping to cost less than it saves a join.
const REDUCTION: f64 = 6.0;
/// The same, where the join would give each row keys that are this many times as wide as those of the first step.
const REDUCTION_OF_WIDE: f64 = 2.0;
const WIDER: f64 = 4.0;
/// With fewer rows, planning another step takes longer than it saves.
const LEAST_ROWS: f64 = 20_000.0;
/// A join that keeps less than this share of the rows had better drop the others first.
const LEAST_KEPT: f64 = 0.5;

type Keys = Vec<(ColumnId, Expr)>;

pub(super) fn apply(plan: &mut Plan, context: &mut Context, estimator: &mut Estimator) -> Result<()> {
    if let Operator::Aggregate { keys, calls } = &mut plan.operator
        && calls
            .iter()
            .all(|(_, call)| can_split(call) && !call.exprs().any(|it| it.can_fail() || it.is_volatile()))
    {
        let below = &mut plan.inputs[0];
        for side in 0..below.inputs.len() {
            if let Some(results) = split(keys, calls, below, side, context, estimator)? {
                below
                    .inputs
                    .iter_mut()
                    .try_for_each(|input| crate::deeper(|| apply(input, context, estimator)))?;
                plan.update(|plan| plan.map(results));
                return Ok(());
            }
        }
    }
    plan.inputs.iter_mut().try_for_each(|input| crate::deeper(|| apply(input, context, estimator)))
}

/// Groups one input of the operator `below` an aggregate, if that pays. Returns what gives the aggregate's results.
fn split(
    keys: &mut Keys,
    calls: &mut Calls,
    below: &mut Plan,
    side: usize,
    context: &mut Context,
    estimator: &mut Estimator,
) -> Result<Option<Keys>> {
    let is_padded = match &below.operator {
        Operator::Join(JoinKind::Inner, _) => false,
        Operator::Join(JoinKind::Left, _) => side == 1,
        Operator::Unnest { lists, .. } if columns_of(lists.iter().map(|list| &list.1)).is_empty() => false,
        _ => return Ok(None),
    };
    let own: ColumnSet = below.inputs[side].outputs().into_iter().collect();
    let fits = |(_, call): &(ColumnId, functions::AggregateCall)| {
        // A row of nulls adds nothing to an aggregate of a plain column.
        let skips_padding = call.filter.is_none() && call.args.iter().all(|it| it.as_column().is_some());
        columns_of(call.exprs()).is_subset(&own) && (!is_padded || skips_padding)
    };
    if !calls.iter().all(fits) {
        return Ok(None);
    }
    let (mut operator, mut later_keys, mut early_keys) = (below.operator.clone(), keys.clone(), Keys::new());
    let mut regroup = |expr: &mut Expr| {
        expr.replace(&mut |part| {
            if !is_exact_key(part, &own) || is_padded && part.as_column().is_none() {
                return None;
            }
            let id = early_keys.iter().find(|key| key.1 == *part).map(|key| key.0).unwrap_or_else(|| {
                let name = part.as_column().map_or("key", |id| &context.info(id).name).to_owned();
                early_keys.push((context.column_for(&name, part), part.clone()));
                early_keys[early_keys.len() - 1].0
            });
            Some(context.column(id))
        });
        columns_of([&*expr]).is_disjoint(&own)
    };
    let mut is_regrouped = later_keys.iter_mut().all(|key| regroup(&mut key.1));
    operator.for_each_expr_mut(&mut |expr| is_regrouped &= !expr.is_volatile() && regroup(expr));
    // With no keys, the first step would make a row of no rows.
    if !is_regrouped || early_keys.is_empty() || later_keys.iter().any(|key| key.1.is_volatile()) {
        return Ok(None);
    }
    let inputs: Vec<f64> = below.inputs.iter().map(|input| estimator.rows(input, context)).collect();
    let (rows, kept) = (inputs[side], estimator.step(below, &inputs, context));
    let groups = estimator.groups(early_keys.iter().map(|key| &key.1), rows);
    let bytes = |keys: &Keys| keys.iter().map(|key| estimator.of(&key.1, rows).bytes).sum::<f64>();
    let reduction = if bytes(keys) >= WIDER * bytes(&early_keys) { REDUCTION_OF_WIDE } else { REDUCTION };
    // Every grouping set but one is spared the rows, so there even an overestimate of the groups does not count.
    let is_fewer = inputs.len() == 1 || groups * reduction <= rows && kept >= LEAST_KEPT * rows;
    if rows < LEAST_ROWS || !is_fewer {
        return Ok(None);
    }
    let mut steps = Steps::default();
    calls.drain(..).try_for_each(|(id, call)| steps.add(id, call, is_padded, context))?;
    (*keys, *calls, below.operator) = (later_keys, steps.merging, operator);
    below.inputs[side].update(|input| input.aggregate(early_keys, steps.partial));
    Ok(Some(steps.results))
}

/// Whether `value` can be computed from these columns for any row, and grouping by it loses nothing of it.
fn is_exact_key(value: &Expr, columns: &ColumnSet) -> bool {
    let used = columns_of([value]);
    !used.is_empty()
        && used.is_subset(columns)
        && !matches!(value.kind, Kind::Lambda(_))
        && !value.data_type.is_nested()
        && !value.can_fail()
        && !value.is_volatile()
        && functions::key(value.clone()) == *value
}
