//! Gives moving windows and sorts with a limit their text as plain arrays.
//!
//! Both carry a few rows on from batch to batch. With views, that keeps the text of all the batches they came from.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection, Sort, Window, cast};

/// These give back a value of their first argument, and their results are held in the same way.
const PICKERS: [&str; 7] = ["lag", "lead", "first_value", "last_value", "nth_value", "min", "max"];

/// So few rows keep little, and copying the text of all the others would slow the commonest queries.
const FEW_ROWS: usize = 32;

/// It is the last change to a logical plan, so that filters and the pruning of fields see no casts.
pub fn flatten_text(plan: LogicalPlan) -> Result<LogicalPlan> {
    let flattened = plan.transform_up(|plan| match plan {
        LogicalPlan::Window(window) if keeps_rows(&window) && has_views(&window.input) => {
            flatten_window(window).map(Transformed::yes)
        }
        LogicalPlan::Sort(sort)
            if sort.fetch.is_some_and(|rows| rows > FEW_ROWS) && has_views(&sort.input) =>
        {
            flatten_sort(sort).map(Transformed::yes)
        }
        other => Ok(Transformed::no(other)),
    });
    flattened.data()
}

fn keeps_rows(window: &Window) -> bool {
    let is_numbering =
        |call: Expr| matches!(call, Expr::WindowFunction(call) if call.fun.name() == "row_number");
    !window.window_expr.iter().all(|call| is_numbering(call.clone().unalias()))
}

fn has_views(plan: &LogicalPlan) -> bool {
    plan.schema().fields().iter().any(|field| flat(field.data_type()) != *field.data_type())
}

fn flat(given: &DataType) -> DataType {
    let member = |field: &FieldRef| Arc::new(field.as_ref().clone().with_data_type(flat(field.data_type())));
    match given {
        DataType::Utf8View => DataType::LargeUtf8,
        DataType::BinaryView => DataType::LargeBinary,
        DataType::List(item) => DataType::List(member(item)),
        DataType::Struct(members) => DataType::Struct(members.iter().map(member).collect()),
        other => other.clone(),
    }
}

fn flatten_window(window: Window) -> Result<LogicalPlan> {
    let Window { input, window_expr: calls, schema } = window;
    let input = retype(input, &schema, flat)?;
    let calls = calls.into_iter().map(|call| {
        let name = call.schema_name().to_string();
        let mut call = with_original_types(call.unalias(), &schema, input.schema())?;
        if let Expr::WindowFunction(call) = &mut call
            && PICKERS.contains(&call.fun.name())
            && let Some(picked) = call.params.args.first_mut()
        {
            let wanted = flat(&picked.get_type(input.schema())?);
            *picked = convert(std::mem::take(picked), wanted, input.schema())?;
        }
        Ok(call.alias(name))
    });
    let window = Window::try_new(calls.collect::<Result<_>>()?, Arc::new(input))?;
    retype(Arc::new(LogicalPlan::Window(window)), &schema, DataType::clone)
}

fn flatten_sort(mut sort: Sort) -> Result<LogicalPlan> {
    let schema = sort.input.schema().clone();
    sort.input = Arc::new(retype(sort.input, &schema, flat)?);
    for key in &mut sort.expr {
        key.expr = with_original_types(std::mem::take(&mut key.expr), &schema, sort.input.schema())?;
    }
    retype(Arc::new(LogicalPlan::Sort(sort)), &schema, DataType::clone)
}

/// The functions in `expr` were chosen for those types.
fn with_original_types(expr: Expr, original: &DFSchema, flattened: &DFSchema) -> Result<Expr> {
    let restored = expr.transform_up(|expr| match expr {
        Expr::Column(_) => {
            let wanted = expr.get_type(original)?;
            convert(expr, wanted, flattened).map(Transformed::yes)
        }
        other => Ok(Transformed::no(other)),
    });
    restored.data()
}

/// The columns of `plan`, each with the type that `choose` makes of its type in `original`.
fn retype(
    plan: Arc<LogicalPlan>,
    original: &DFSchema,
    choose: fn(&DataType) -> DataType,
) -> Result<LogicalPlan> {
    let columns = plan.schema().iter().zip(original.fields()).map(|((table, field), original)| {
        let column = Expr::Column(Column::from((table, field)));
        let column = convert(column, choose(original.data_type()), plan.schema())?;
        let metadata = (!original.metadata().is_empty()).then(|| original.metadata().into());
        Ok(column.alias_qualified_with_metadata(table.cloned(), field.name(), metadata))
    });
    Projection::try_new(columns.collect::<Result<_>>()?, plan).map(LogicalPlan::Projection)
}

fn convert(expr: Expr, wanted: DataType, schema: &DFSchema) -> Result<Expr> {
    Ok(if expr.get_type(schema)? == wanted { expr } else { cast(expr, wanted) })
}
