//! Turns `count(DISTINCT x)` into two groupings, the first by `x`.
//!
//! An aggregate holds the distinct values of a group in memory. As keys, they spill and are shared among the threads.

use chunkmill_functions::{self as functions, Arguments, Expr};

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
        false => matches!(call.name(), "count" | "sum" | "min" | "max"),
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
    let (mut partials, mut merged) = (Vec::new(), Vec::new());
    for (id, call) in calls {
        if call.distinct {
            (call.args, call.distinct) = (vec![context.column(distinct)], false);
            continue;
        }
        let (partial, name) = (context.copy(*id), if call.name() == "count" { "sum" } else { call.name() });
        let ((own, merging), total) = context.aggregate_of(name, context.column(partial))?;
        let total: Expr = functions::cast(total, &call.data_type)?;
        merged.push((
            std::mem::replace(id, own),
            functions::call("coalesce", Arguments::of(vec![total, call.on_no_rows()]))?,
        ));
        partials.push((partial, std::mem::replace(call, merging)));
    }
    plan.inputs[0].update(|input| input.aggregate(inner_keys, partials));
    plan.update(|plan| plan.map(merged));
    Ok(())
}
