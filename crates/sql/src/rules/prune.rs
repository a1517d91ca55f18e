//! Drops every column that nothing uses, as soon as nothing does.

use chunkmill_functions::ColumnId;

use crate::plan::{ColumnSet, Context, JoinKind, Operator, Plan, UnionKind, columns_of};

pub(super) fn apply(plan: &mut Plan, output: &ColumnSet, context: &mut Context) {
    let definitions = super::used_definitions(plan, context);
    let mut wanted = vec![ColumnSet::new(); context.definitions.len()];
    prune(plan, output, context, &mut wanted);
    for definition in definitions {
        let (mut own, columns) =
            (std::mem::take(&mut context.definitions[definition].plan), wanted[definition].clone());
        let given = prune(&mut own, &columns, context, &mut wanted);
        context.definitions[definition].plan = keep(own, given, &columns, context);
    }
}

/// Returns the columns that `plan` then gives, which may be more than are needed.
fn prune(
    plan: &mut Plan,
    needed: &ColumnSet,
    context: &Context,
    definitions: &mut [ColumnSet],
) -> Vec<ColumnId> {
    let is_needed = |id: &ColumnId| needed.contains(id);
    match &mut plan.operator {
        Operator::Scan(scan) => {
            scan.dropped = &columns_of(&scan.filters) - needed;
            scan.columns.retain(|column| is_needed(&column.id) || scan.dropped.contains(&column.id));
            return scan.columns.iter().map(|column| column.id).filter(is_needed).collect();
        }
        Operator::Shared(definition, pairs) => {
            pairs.retain(|pair| is_needed(&pair.0));
            definitions[*definition].extend(pairs.iter().map(|pair| pair.1));
        }
        Operator::Map(columns) => columns.retain(|column| is_needed(&column.0)),
        Operator::Window(calls) => calls.retain(|call| is_needed(&call.0)),
        Operator::Aggregate { keys, calls } => {
            calls.retain(|call| is_needed(&call.0));
            if keys.is_empty() && calls.is_empty() {
                *plan = Plan::default();
            }
        }
        Operator::Union { columns, branches, kind } => {
            if !matches!(kind, UnionKind::Recursive { .. }) {
                let kept: Vec<_> = (0..columns.len()).filter(|&at| is_needed(&columns[at])).collect();
                branches
                    .iter_mut()
                    .chain([&mut *columns])
                    .for_each(|ids| *ids = kept.iter().map(|&at| ids[at]).collect());
            }
            for (input, branch) in plan.inputs.iter_mut().zip(branches) {
                crate::deeper(|| prune(input, &branch.iter().copied().collect(), context, definitions));
            }
            return columns.clone();
        }
        _ => {}
    }
    let is_idle = match &plan.operator {
        Operator::Map(columns) => columns.is_empty(),
        Operator::Filter(terms) => terms.is_empty(),
        Operator::Window(calls) => calls.is_empty(),
        Operator::Number(id) | Operator::Join(JoinKind::Mark(id), _) => !is_needed(id),
        _ => false,
    };
    if is_idle {
        *plan = plan.inputs.swap_remove(0);
        return crate::deeper(|| prune(plan, needed, context, definitions));
    }

    let is_aggregate = matches!(plan.operator, Operator::Aggregate { .. });
    let mut below = if is_aggregate { ColumnSet::new() } else { needed.clone() };
    plan.operator.for_each_expr(&mut |expr| expr.for_each_column(&mut |id| _ = below.insert(id)));
    // The others hold or copy their rows, so what they are given should be no wider than it must.
    let is_passing = matches!(plan.operator, Operator::Map(_) | Operator::Limit { .. }) || is_aggregate;
    let mut given = Vec::new();
    for input in &mut plan.inputs {
        let mut columns = crate::deeper(|| prune(input, &below, context, definitions));
        if !is_passing {
            input.update(|input| keep(input, columns.clone(), &below, context));
            columns.retain(|id| below.contains(id));
        }
        given.push(columns);
    }
    match &mut plan.operator {
        Operator::Map(computed) => {
            let passed = given.concat().into_iter().filter(is_needed).map(|id| (id, context.column(id)));
            plan.operator = Operator::Project(passed.chain(computed.drain(..)).collect());
            given.clear();
        }
        Operator::Aggregate { .. } => given.clear(),
        Operator::Join(JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_), _) => given.truncate(1),
        _ => {}
    }
    given.push(plan.operator.own_columns());
    given.concat()
}

fn keep(plan: Plan, given: Vec<ColumnId>, needed: &ColumnSet, context: &Context) -> Plan {
    if given.iter().all(|id| needed.contains(id)) {
        return plan;
    }
    let kept = given.into_iter().filter(|id| needed.contains(id)).map(|id| (id, context.column(id)));
    plan.then(Operator::Project(kept.collect()))
}
