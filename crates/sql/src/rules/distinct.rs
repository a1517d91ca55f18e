//! Turns `count(DISTINCT x)` into two groupings, the first by `x`.
//!
//! An aggregate holds the distinct values of a group in memory. As keys, they spill and are shared among the threads.

use super::partial::{Steps, can_split};
use crate::Result;
use crate::plan::{Context, Operator, Plan};

pub(super) fn apply(plan: &mut Plan, context: &mut Context) -> Result<()> {
    plan.inputs.iter_mut().try_for_each(|input| crate::deeper(|| apply(input, context)))?;
    let Operator::Aggregate { keys, calls } = &mut plan.operator else { return Ok(()) };
    let Some([value]) = calls.iter().find(|(_, call)| call.distinct).map(|(_, call)| &call.args[..]) else {
        return Ok(());
    };
    let value = value.clone();
    let can_split = calls.iter().all(|(_, call)| match call.distinct {
        true => call.args[..] == [value.clone()] && call.filter.is_none() && call.order.is_empty(),
        false => can_split(call),
    });
    if !can_split || value.is_volatile() {
        return Ok(());
    }
    let (distinct, mut inner_keys) = (context.column_for("distinct", &value), Vec::new());
    for (own, key) in keys.iter_mut() {
        let inner = context.copy(*own);
        inner_keys.push((inner, std::mem::replace(key, context.column(inner))));
    }
    inner_keys.push((distinct, value));
    // The other aggregates are computed for each value, and then merged.
    let mut steps = Steps::default();
    for (id, mut call) in std::mem::take(calls) {
        if call.distinct {
            (call.args, call.distinct) = (vec![context.column(distinct)], false);
            steps.merging.push((id, call));
        } else {
            steps.add(id, call, false, context)?;
        }
    }
    *calls = steps.merging;
    plan.inputs[0].update(|input| input.aggregate(inner_keys, steps.partial));
    plan.update(|plan| plan.map(steps.results));
    Ok(())
}
