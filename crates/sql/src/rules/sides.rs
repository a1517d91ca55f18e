//! Chooses the side of each join that is held in memory: the smaller. The other streams past it.

use crate::estimate::Estimator;
use crate::plan::{Context, Operator, Plan};

/// What a row takes in a hash table, besides its values.
const SLOT_BYTES: f64 = 16.0;

/// Without estimates only the flips are made that keep rows in their order. Returns the rows of `plan`.
pub(super) fn apply(plan: &mut Plan, context: &Context, mut estimator: Option<&mut Estimator>) -> f64 {
    let inputs =
        plan.inputs.iter_mut().map(|input| crate::deeper(|| apply(input, context, estimator.as_deref_mut())));
    let inputs: Vec<f64> = inputs.collect();
    if matches!(plan.operator, Operator::Join(..)) {
        let holds_second = plan.keeps_order()
            || estimator.as_deref().is_some_and(|estimator| {
                let [first, second] =
                    [0, 1].map(|side| size(&plan.inputs[side], inputs[side], context, estimator));
                second <= first
            });
        if let (true, Operator::Join(kind, on)) = (holds_second, &mut plan.operator) {
            plan.operator = Operator::FlippedJoin(*kind, std::mem::take(on));
        }
    }
    estimator.map_or(1.0, |estimator| estimator.step(plan, &inputs, context))
}

fn size(side: &Plan, rows: f64, context: &Context, estimator: &Estimator) -> f64 {
    if is_held(side, estimator) {
        0.0
    } else {
        rows * (SLOT_BYTES + estimator.row_bytes(&side.outputs(), context))
    }
}

/// Whether these are the rows of a table that the caller wants held.
fn is_held(plan: &Plan, estimator: &Estimator) -> bool {
    match (&plan.operator, &plan.inputs[..]) {
        (Operator::Scan(scan), _) => estimator.source(scan.source).is_held,
        (Operator::Project(_) | Operator::Filter(_), [input]) => is_held(input, estimator),
        _ => false,
    }
}
