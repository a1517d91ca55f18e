//! From what a query means to what is run. Each rule is one pass over the plan, and none is repeated.

mod distinct;
mod filters;
mod inline;
mod joins;
mod order;
mod prune;
mod scan_columns;
mod terms;
mod unnest;

pub(crate) use terms::terms_of;

use crate::parse::{OPERATORS, too_large};
use crate::plan::{ColumnSet, Context, Operator, Plan};
use crate::{Options, Result, Sources};

pub(crate) fn apply(
    plan: &mut Plan,
    output: &ColumnSet,
    context: &mut Context,
    options: &Options,
    sources: &dyn Sources,
) -> Result<()> {
    let is_optimised = !options.skips_optional_rules;
    inline::apply(plan, context, is_optimised);
    scan_columns::apply(plan, context)?;
    unnest::apply(plan, context, is_optimised)?;
    sources.check()?;
    if is_optimised {
        for_each_plan(plan, context, &mut |plan, context| {
            plan.update(|plan| filters::push(plan, Vec::new()));
            distinct::apply(plan, context)
        })?;
    }
    order::apply(plan, context);
    prune::apply(plan, output, context);
    sources.check()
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
