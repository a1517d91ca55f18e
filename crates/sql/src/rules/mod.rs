//! From what a query means to what is run. Each rule is one pass over the plan, and none is repeated.

mod distinct;
mod equalities;
mod filters;
mod group_early;
mod inline;
mod join_order;
mod joins;
mod order;
mod parse_once;
mod partial;
mod prune;
mod repeats;
mod scan_columns;
mod sides;
mod terms;
mod unnest;

use std::collections::HashSet;

pub(crate) use terms::terms_of;

use crate::estimate::Estimator;
use crate::parse::{OPERATORS, too_large};
use crate::plan::{ColumnSet, Context, Operator, Plan};
use crate::{Options, Order, Result, Sources};

/// Leaves a plan whose operators do not depend on any estimate, and whose subqueries are joins.
pub(crate) fn settle(plan: &mut Plan, context: &mut Context, options: &Options) -> Result<()> {
    inline::apply(plan, context, !options.skips_optional_rules);
    scan_columns::apply(plan, context)?;
    unnest::apply(plan, context, !options.skips_optional_rules)
}

pub(crate) fn optimise(
    plan: &mut Plan,
    output: &ColumnSet,
    context: &mut Context,
    options: &Options,
    sources: &mut dyn Sources,
) -> Result<()> {
    let is_optimised = !options.skips_optional_rules;
    sources.check()?;
    let mut estimator = None;
    if is_optimised {
        repeats::apply(plan, context);
        filters::apply(plan, context);
        estimator = estimator_for(plan, context, sources);
        for_each_plan(plan, context, &mut |plan, context| {
            if let Some(estimator) = &mut estimator {
                join_order::apply(plan, context, estimator);
                group_early::apply(plan, context, estimator)?;
            }
            distinct::apply(plan, context)?;
            sources.check()
        })?;
    }
    let order = if options.keeps_order { Order::Required } else { Order::Preferred };
    order::apply(plan, order, context, is_optimised.then_some(&*sources));
    prune::apply(plan, output, context);
    sides::apply(plan, context, estimator.as_mut());
    for definition in used_definitions(plan, context) {
        let mut own = std::mem::take(&mut context.definitions[definition].plan);
        context.definitions[definition].rows = sides::apply(&mut own, context, estimator.as_mut());
        context.definitions[definition].plan = own;
    }
    if let Some(estimator) = &mut estimator {
        parse_once::apply(plan, context, estimator);
    }
    sources.check()
}

/// `None` if there is nothing to choose, so that such a query does not wait for samples.
fn estimator_for(plan: &Plan, context: &Context, sources: &mut dyn Sources) -> Option<Estimator> {
    let definitions = used_definitions(plan, context).into_iter().map(|at| &context.definitions[at].plan);
    let plans: Vec<&Plan> = [plan].into_iter().chain(definitions).collect();
    let (mut scanned, mut has_choice) = (HashSet::new(), false);
    for plan in &plans {
        plan.for_each(&mut |node| {
            has_choice |= match &node.operator {
                Operator::Scan(scan) => !scanned.insert(scan.source),
                Operator::Aggregate { .. } => matches!(node.inputs[0].operator, Operator::Unnest { .. }),
                other => matches!(other, Operator::Join(..)),
            };
        });
    }
    has_choice.then(|| Estimator::new(&plans, context, sources))
}

/// The definitions that `plan` uses, directly or not, each before those that it uses.
pub(crate) fn used_definitions(plan: &Plan, context: &Context) -> Vec<usize> {
    fn visit(plan: &Plan, context: &Context, is_seen: &mut [bool], order: &mut Vec<usize>) {
        plan.for_each(&mut |node| {
            if let Operator::Shared(definition, _) = node.operator
                && !std::mem::replace(&mut is_seen[definition], true)
            {
                crate::deeper(|| visit(&context.definitions[definition].plan, context, is_seen, order));
                order.push(definition);
            }
        });
    }
    let mut order = Vec::new();
    visit(plan, context, &mut vec![false; context.definitions.len()], &mut order);
    order.reverse();
    order
}

/// Changes the query's own plan, and then each definition after all that use it.
fn for_each_plan(
    plan: &mut Plan,
    context: &mut Context,
    change: &mut dyn FnMut(&mut Plan, &mut Context) -> Result<()>,
) -> Result<()> {
    let definitions = used_definitions(plan, context);
    change(plan, context)?;
    for definition in definitions {
        let mut plan = std::mem::take(&mut context.definitions[definition].plan);
        change(&mut plan, context)?;
        context.definitions[definition].plan = plan;
    }
    Ok(())
}

fn check_size(plan: &Plan) -> Result<()> {
    if plan.size() > OPERATORS { Err(too_large()) } else { Ok(()) }
}
