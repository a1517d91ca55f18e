//! An aggregate in two steps: over finer groups, and then over their results.

use chunkmill_functions::{self as functions, AggregateCall, Arguments, ColumnId, Expr};
use datafusion::arrow::datatypes::DataType;

use crate::Result;
use crate::plan::Context;

pub(super) type Calls = Vec<(ColumnId, AggregateCall)>;

#[derive(Default)]
pub(super) struct Steps {
    pub partial: Calls,
    pub merging: Calls,
    /// The original columns, from those of the second step.
    pub results: Vec<(ColumnId, Expr)>,
}

pub(super) fn can_split(call: &AggregateCall) -> bool {
    let is_mergeable = match call.name() {
        "avg" => call.data_type == DataType::Float64,
        name => matches!(name, "count" | "sum" | "min" | "max" | "min_float" | "max_float"),
    };
    is_mergeable && !call.distinct
}

impl Steps {
    /// With `is_padded`, an outer join between the steps may add rows of nulls, each of which `count(*)` must count.
    pub fn add(
        &mut self,
        id: ColumnId,
        call: AggregateCall,
        is_padded: bool,
        context: &mut Context,
    ) -> Result<()> {
        let apply = |name, values| functions::call(name, Arguments::of(values));
        let (data_type, on_no_rows) = (call.data_type.clone(), call.on_no_rows());
        let result = match call.name() {
            "avg" => {
                let mut total = |name| {
                    let ((_, mut part), _) = context.aggregate_of(name, call.args[0].clone())?;
                    part.filter.clone_from(&call.filter);
                    let total = self.split(part, "sum", false, context)?;
                    Result::<_>::Ok(functions::cast(total, &DataType::Float64)?)
                };
                apply("/", vec![total("sum")?, total("count")?])?
            }
            "count" => {
                let counts_padding = is_padded && call.args.is_empty();
                let total = functions::cast(self.split(call, "sum", counts_padding, context)?, &data_type)?;
                apply("coalesce", vec![total, on_no_rows])?
            }
            name => {
                let merge = name.trim_end_matches("_float").to_owned();
                functions::cast(self.split(call, &merge, false, context)?, &data_type)?
            }
        };
        self.results.push((id, result));
        Ok(())
    }

    fn split(
        &mut self,
        call: AggregateCall,
        merge: &str,
        null_is_one: bool,
        context: &mut Context,
    ) -> Result<Expr> {
        let id = context.fresh(call.name(), &call.data_type);
        let mut value = context.column(id);
        if null_is_one {
            value = Expr::case([(value.clone().is_null(), Expr::literal(1_i64))], value);
        }
        let (merging, total) = context.aggregate_of(merge, value)?;
        self.partial.push((id, call));
        self.merging.push(merging);
        Ok(total)
    }
}
