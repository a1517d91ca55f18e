//! Calls with no modifiers, for plans that are built by a rule and not by a query.

use datafusion::arrow::datatypes::DataType;

use crate::error::error;
use crate::{AggregateCall, Arguments, Calls, ColumnId, Expr, Modifiers, Over, Result, SortKey, WindowCall};

/// Keeps the calls that it is given, and has each stand for the same column.
struct Captured {
    result: ColumnId,
    aggregates: Vec<AggregateCall>,
    windows: Vec<WindowCall>,
}

impl Captured {
    fn new(result: ColumnId) -> Self {
        Self { result, aggregates: Vec::new(), windows: Vec::new() }
    }

    fn column(&self, data_type: &DataType) -> Expr {
        Expr::column(self.result, data_type.clone())
    }
}

impl Calls for Captured {
    fn aggregate(&mut self, call: AggregateCall) -> Expr {
        let column = self.column(&call.data_type);
        self.aggregates.push(call);
        column
    }

    fn window(&mut self, call: WindowCall) -> Expr {
        let column = self.column(&call.data_type);
        self.windows.push(call);
        column
    }

    fn ordinal(&mut self) -> Option<Expr> {
        None
    }
}

/// The one call that the aggregate `name` of `value` takes, and the aggregate as an expression of its `result`.
pub fn plain_aggregate(name: &str, value: Expr, result: ColumnId) -> Result<(AggregateCall, Expr)> {
    let mut calls = Captured::new(result);
    let finished = crate::aggregate(name, Arguments::of(vec![value]), Modifiers::default(), &mut calls)?;
    let [call] = calls.aggregates.try_into().map_err(|_| error!(Unsupported, "{name} is not one call"))?;
    Ok((call, finished))
}

/// The call that numbers the rows of each partition from 1, and that number as an expression of its `result`.
pub fn row_number(partition: Vec<Expr>, order: Vec<SortKey>, result: ColumnId) -> Result<(WindowCall, Expr)> {
    let (mut calls, over) = (Captured::new(result), Over { partition, order, frame: None });
    let number =
        crate::window("row_number", Arguments::of(Vec::new()), Modifiers::default(), over, &mut calls)?;
    let [call] = calls.windows.try_into().map_err(|_| error!(Unsupported, "row_number is not one call"))?;
    Ok((call, number))
}
