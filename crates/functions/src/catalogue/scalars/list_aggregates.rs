//! Any aggregate, on the items of each list.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::filter;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::EmitTo;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::physical_expr::aggregate::LoweredAggregateBuilder;

use super::lambdas::{Compiled, column_named, schema_of};
use super::scalar;
use crate::error::error;
use crate::signature::rewrite;
use crate::types::item_type;
use crate::{
    AggregateCall, Arguments, Calls, ColumnId, Expr, Function, Kernel, Modifiers, Result, WindowCall,
    aggregate, arrays,
};

const ITEM: ColumnId = ColumnId(0);

/// `list_NAME(list)`, which is `list_aggregate(list, 'NAME')`.
macro_rules! of_items {
    ($name:literal) => {
        of_items!($name, "[1, 2, 2, 7]")
    };
    ($name:literal, $example:literal) => {
        scalar(
            concat!("`", $name, "` of the items."),
            concat!("list_", $name, "(", $example, ")"),
            &[rewrite(concat!("list_", $name, "(list) -> any"), |args| {
                bind([args, vec![Expr::quoted($name)]].concat())
            })],
        )
    };
}

pub(super) static FUNCTIONS: &[Function] = &[
    scalar(
        "The aggregate with this name, of the items. Its other arguments follow.",
        "list_aggregate([1, 2, 3], 'string_agg', '|')",
        &[rewrite("list_aggregate(list, text, any...) -> any", bind)],
    )
    .also(&["list_aggr", "array_aggregate", "array_aggr", "aggregate"]),
    of_items!("count"),
    of_items!("sum"),
    of_items!("product"),
    of_items!("avg"),
    of_items!("min").ordering(|_| true),
    of_items!("max").ordering(|_| true),
    of_items!("first"),
    of_items!("last"),
    of_items!("any_value"),
    of_items!("median"),
    of_items!("mode"),
    of_items!("mad"),
    of_items!("entropy"),
    of_items!("histogram"),
    of_items!("approx_count_distinct"),
    of_items!("string_agg"),
    of_items!("stddev_samp"),
    of_items!("stddev_pop"),
    of_items!("var_samp"),
    of_items!("var_pop"),
    of_items!("sem"),
    of_items!("skewness"),
    of_items!("kurtosis"),
    of_items!("kurtosis_pop"),
    of_items!("bit_and"),
    of_items!("bit_or"),
    of_items!("bit_xor"),
    of_items!("bool_and", "[true, false]"),
    of_items!("bool_or", "[true, false]"),
];

pub(super) static KERNELS: &[&Kernel] = &[&LIST_AGGREGATE];

/// Binds the aggregate again for each batch, since only names and values reach a worker.
static LIST_AGGREGATE: Kernel = Kernel::new("list_aggregate", |a| {
    let constant = |place| Ok(Expr::literal(ScalarValue::try_from_array(a.stored(place), 0)?));
    let settings = (1..a.operands.len()).map(constant).collect::<Result<Vec<_>>>()?;
    let lists = a.array(0)?;
    let (result, Steps(steps)) = plan(lists.data_type(), &settings)?;
    let (items, lengths) = arrays::flatten(&lists)?;
    let columns: Vec<_> = (1..).map(ColumnId).zip(steps.iter().map(|step| step.data_type.clone())).collect();
    let totals = steps.iter().map(|step| run(step, &items, &lengths)).collect::<Result<_>>()?;
    arrays::masked(&Compiled::new(&result, &columns)?.run(totals, a.rows)?, lists.nulls())
});

fn bind(args: Vec<Expr>) -> Result<Expr> {
    if args[1..].iter().any(|arg| arg.as_constant().is_none()) {
        return Err(error!(Type, "list_aggregate takes only constants after the list"));
    }
    let (result, _) = plan(&args[0].data_type, &args[1..])?;
    Ok(Expr::call(&LIST_AGGREGATE, args, result.data_type))
}

/// The primitive aggregates that a call is made of, whose results are the columns from 1 on.
struct Steps(Vec<AggregateCall>);

impl Calls for Steps {
    fn aggregate(&mut self, call: AggregateCall) -> Expr {
        let column = Expr::column(ColumnId(self.0.len() + 1), call.data_type.clone());
        self.0.push(call);
        column
    }

    fn window(&mut self, call: WindowCall) -> Expr {
        Expr::null(&call.data_type)
    }

    /// One accumulator sees all the items, in order.
    fn ordinal(&mut self) -> Option<Expr> {
        None
    }
}

/// `settings` are the aggregate's name and its other arguments.
fn plan(list: &DataType, settings: &[Expr]) -> Result<(Expr, Steps)> {
    let name = settings[0].as_text().unwrap_or("NULL").to_lowercase();
    let item = Expr::column(ITEM, item_type(list).cloned().unwrap_or(DataType::Null));
    let (arguments, mut steps) = (Arguments::of([&[item], &settings[1..]].concat()), Steps(Vec::new()));
    Ok((aggregate(&name, arguments, Modifiers::default(), &mut steps)?, steps))
}

fn run(step: &AggregateCall, items: &ArrayRef, lengths: &[usize]) -> Result<ArrayRef> {
    let schema = schema_of(&[(ITEM, items.data_type().clone())]);
    let (lowered, names) = (step.lower(&column_named)?, DFSchema::try_from(Arc::clone(&schema))?);
    let (properties, context) = (ExecutionProps::new(), Default::default());
    let built = LoweredAggregateBuilder::new(&lowered, &names, &schema, &properties, &context).build()?;
    let batch = datafusion::arrow::array::RecordBatch::try_new(Arc::clone(&schema), vec![Arc::clone(items)])?;
    let evaluate = |expr: &Arc<dyn datafusion::physical_expr::PhysicalExpr>| {
        expr.evaluate(&batch)?.into_array(items.len())
    };
    let inputs = built
        .aggregate
        .expressions()
        .into_iter()
        .chain(built.order_bys.iter().map(|key| Arc::clone(&key.expr)));
    let inputs = inputs.map(|expr| evaluate(&expr)).collect::<Result<Vec<_>, _>>()?;
    let mask = built.filter.as_ref().map(evaluate).transpose()?;
    if built.aggregate.groups_accumulator_supported() {
        let mut totals = built.aggregate.create_groups_accumulator()?;
        totals.update_batch(
            &inputs,
            &arrays::owners(lengths),
            mask.as_ref().map(|it| it.as_boolean()),
            lengths.len(),
        )?;
        return Ok(totals.evaluate(EmitTo::All)?);
    }
    let (mut totals, mut start) = (Vec::new(), 0);
    for &length in lengths {
        let part = |input: &ArrayRef| match &mask {
            Some(mask) => filter(&input.slice(start, length), mask.slice(start, length).as_boolean()),
            None => Ok(input.slice(start, length)),
        };
        let mut total = built.aggregate.create_accumulator()?;
        total.update_batch(&inputs.iter().map(part).collect::<Result<Vec<_>, _>>()?)?;
        totals.push(total.evaluate()?);
        start += length;
    }
    Ok(ScalarValue::iter_to_array(totals)?)
}
