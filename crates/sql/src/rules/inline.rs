//! Decides which `WITH` queries and views are run once, and puts the others where they are used.
//!
//! A definition is copied for each use only if every copy is sure to give the same rows. That leaves the copies free
//! to take their own filters, and to stream.

use std::collections::HashMap;

use super::used_definitions;
use crate::plan::{Context, Operator, Plan};

/// A larger plan is not copied, so that definitions which use each other twice cannot double at each step.
const COPIED_OPERATORS: usize = 24;

pub(super) fn apply(plan: &mut Plan, context: &mut Context, copies: bool) {
    let definitions = used_definitions(plan, context);
    let mut uses = vec![0; context.definitions.len()];
    for plan in definitions.iter().map(|&at| &context.definitions[at].plan).chain([&*plan]) {
        plan.for_each(&mut |node| {
            if let Operator::Shared(definition, _) = node.operator {
                uses[definition] += 1;
            }
        });
    }
    for definition in definitions.into_iter().rev() {
        let mut own = std::mem::take(&mut context.definitions[definition].plan);
        splice(&mut own, context, &uses);
        let is_materialized =
            uses[definition] > 1 && (!copies || own.size() > COPIED_OPERATORS || !is_copied(&own));
        context.definitions[definition].plan = own;
        context.definitions[definition].is_materialized = is_materialized;
    }
    splice(plan, context, &uses);
}

/// A sum of floats, a tie in a window and a `LIMIT` can each differ between two runs. The rows of a `DISTINCT` cannot,
/// but they are all in memory before the first is given, so a copy would only do that work again.
fn is_copied(plan: &Plan) -> bool {
    !plan.any(&|operator| {
        operator.is_volatile()
            || matches!(operator, Operator::Window(_) | Operator::Number(_) | Operator::Limit { .. })
            || matches!(operator, Operator::Aggregate { .. })
    })
}

fn splice(plan: &mut Plan, context: &mut Context, uses: &[usize]) {
    plan.inputs.iter_mut().for_each(|input| crate::deeper(|| splice(input, context, uses)));
    let Operator::Shared(definition, pairs) = &plan.operator else { return };
    if context.definitions[*definition].is_materialized {
        return;
    }
    let original = std::mem::take(&mut context.definitions[*definition].plan);
    let theirs: Vec<_> = pairs.iter().map(|pair| pair.1).collect();
    let (mut copy, theirs) = match uses[*definition] {
        1 => (original, theirs),
        _ => {
            let copy = context.duplicate(&original, &theirs);
            context.definitions[*definition].plan = original;
            copy
        }
    };
    // The copy makes our columns itself, so that no step stands between its joins and ours.
    let (mut renamed, mut repeated) = (HashMap::new(), Vec::new());
    for (&(own, _), theirs) in pairs.iter().zip(theirs) {
        let first = *renamed.entry(theirs).or_insert(own);
        repeated.extend((first != own).then(|| (own, context.column(first))));
    }
    copy.replace_columns(&renamed);
    *plan = copy.map(repeated);
}
