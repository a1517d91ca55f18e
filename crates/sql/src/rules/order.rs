//! Tells each operator whether the order of its rows matters, and whether a `LIMIT` may stop it.
//!
//! Scans and unions are faster in any order, and a sort is dropped if nothing depends on it, or if its rows are stored
//! in its order.

use chunkmill_functions::SortKey;

use crate::plan::{Context, Operator, Plan, UnionKind};
use crate::sources::{Order, Sources};

#[derive(Clone, Copy, Default)]
struct Demand {
    order: Order,
    /// Whether the rows go to the result with nothing on the way that DataFusion could take for unordered.
    is_result: bool,
    stops_early: bool,
    /// How many of the first rows can be used.
    fetch: Option<usize>,
}

/// `sources` is asked how its rows are sorted, if it is given.
pub(super) fn apply(plan: &mut Plan, order: Order, context: &mut Context, sources: Option<&dyn Sources>) {
    let mut orders = vec![Order::Any; context.definitions.len()];
    let definitions = super::used_definitions(plan, context);
    visit(plan, Demand { order, is_result: true, ..Demand::default() }, &mut orders, sources);
    for definition in definitions {
        let demand = Demand { order: orders[definition], is_result: true, ..Demand::default() };
        context.definitions[definition].order = demand.order;
        visit(&mut context.definitions[definition].plan, demand, &mut orders, sources);
    }
}

fn visit(plan: &mut Plan, above: Demand, definitions: &mut [Order], sources: Option<&dyn Sources>) {
    if let (Operator::Sort { keys, .. }, Some(known)) = (&plan.operator, sources)
        && above.order != Order::Any
        && is_sorted(&plan.inputs[0], keys, known)
    {
        *plan = plan.pop_input();
        return visit(plan, Demand { order: Order::Required, ..above }, definitions, sources);
    }
    let order = if plan.keeps_order() { above.order } else { Order::Any };
    let mut below = Demand { order, stops_early: above.stops_early, ..Demand::default() };
    match &mut plan.operator {
        Operator::Scan(scan) => {
            (scan.order, scan.stops_early, scan.fetch) = (order, above.stops_early, above.fetch)
        }
        Operator::Shared(definition, _) => definitions[*definition] = definitions[*definition].max(order),
        Operator::Map(_) => below = above,
        Operator::Sort { .. } if above.order == Order::Any => {
            *plan = plan.pop_input();
            return visit(plan, above, definitions, sources);
        }
        Operator::Sort { fetch, is_pinned, .. } => {
            // DataFusion takes a limit of zero for none.
            *fetch = above.fetch.filter(|rows| (1..=i32::MAX as usize).contains(rows));
            (*is_pinned, below) = (!above.is_result && fetch.is_none(), Demand::default());
        }
        Operator::Limit { skip, fetch } => {
            below.order = order.max(Order::Preferred);
            (below.is_result, below.stops_early) = (above.is_result, above.stops_early || fetch.is_some());
            below.fetch = fetch.map(|rows| rows.saturating_add(*skip));
        }
        Operator::Number(_) => below.order = Order::Required,
        Operator::Aggregate { calls, .. } => below.stops_early &= calls.is_empty(),
        Operator::Union { kind: kind @ UnionKind::InOrder, .. } if order == Order::Any => {
            *kind = UnionKind::Interleaved
        }
        _ => {}
    }
    let is_union = matches!(plan.operator, Operator::Union { .. });
    for (position, input) in plan.inputs.iter_mut().enumerate() {
        let demand = if position == 0 || is_union { below } else { Demand { order: Order::Any, ..below } };
        crate::deeper(|| visit(input, demand, definitions, sources));
    }
}

fn is_sorted(plan: &Plan, keys: &[SortKey], sources: &dyn Sources) -> bool {
    match &plan.operator {
        Operator::Map(_) | Operator::Filter(_) => is_sorted(&plan.inputs[0], keys, sources),
        Operator::Scan(scan) => {
            let sorted = sources.sorted_by(scan.source);
            let is_key = |(key, name): (&SortKey, &String)| {
                let column = scan.columns.iter().find(|it| it.path == [name.as_str()] && !it.is_spelled);
                !key.descending
                    && !key.nulls_first
                    && column.is_some_and(|it| key.expr.as_column() == Some(it.id))
            };
            keys.len() <= sorted.len() && keys.iter().zip(sorted).all(is_key)
        }
        _ => false,
    }
}
