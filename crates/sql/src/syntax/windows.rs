//! Spells out named windows. DataFusion drops the `w` of `OVER (w ORDER BY x)`, and looks for `OVER w` only in the
//! select list.

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    Expr, Function, Ident, NamedWindowDefinition, NamedWindowExpr, Query, Select, SetExpr, VisitMut,
    WindowSpec, WindowType,
};

use super::{finish, step};
use crate::walk::rewrite_expressions;

/// Inner queries must have been done, so that every name left is this query's.
pub(super) fn in_select(select: &mut Select) -> Result<()> {
    let definitions = select.named_window.clone();
    spell_out(select, &definitions)
}

pub(super) fn in_order_by(query: &mut Query) -> Result<()> {
    let definitions = match &*query.body {
        SetExpr::Select(select) => select.named_window.as_slice(),
        _ => &[],
    };
    spell_out(&mut query.order_by, definitions)
}

fn spell_out(part: &mut impl VisitMut, definitions: &[NamedWindowDefinition]) -> Result<()> {
    finish(rewrite_expressions(part, |expr| {
        let Expr::Function(Function { over: Some(window), .. }) = expr else { return step(Ok(())) };
        let spec = match &*window {
            WindowType::NamedWindow(name) => named(name, definitions),
            WindowType::WindowSpec(spec) => extended(spec, definitions),
        };
        step(spec.map(|spec| *window = WindowType::WindowSpec(spec)))
    }))
}

/// A definition may build only on those before it.
fn named(name: &Ident, definitions: &[NamedWindowDefinition]) -> Result<WindowSpec> {
    let position =
        definitions.iter().position(|definition| definition.0.value.eq_ignore_ascii_case(&name.value));
    let position = position.ok_or_else(|| plan_datafusion_err!("no WINDOW clause defines {name}"))?;
    match &definitions[position].1 {
        NamedWindowExpr::NamedWindow(other) => named(other, &definitions[..position]),
        NamedWindowExpr::WindowSpec(spec) => extended(spec, &definitions[..position]),
    }
}

fn extended(spec: &WindowSpec, definitions: &[NamedWindowDefinition]) -> Result<WindowSpec> {
    let Some(name) = &spec.window_name else { return Ok(spec.clone()) };
    let mut base = named(name, definitions)?;
    if !spec.partition_by.is_empty()
        || (!spec.order_by.is_empty() && !base.order_by.is_empty())
        || (spec.window_frame.is_some() && base.window_frame.is_some())
    {
        return plan_err!("a window built on {name} may only add the ORDER BY or frame that {name} lacks");
    }
    base.order_by.extend(spec.order_by.iter().cloned());
    base.window_frame = base.window_frame.or_else(|| spec.window_frame.clone());
    Ok(base)
}
