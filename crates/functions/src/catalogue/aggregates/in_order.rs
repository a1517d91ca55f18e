//! Aggregates that hold values, for a group whose values do not fit in memory.
//!
//! Its partial states are taken apart into entries, which the caller sorts on disk and hands back in order.

use std::borrow::Cow;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use super::method::Started;
use super::primitive::{self, started};
use super::tally::distinct;

/// What to sort by, and what goes with it.
pub type Entries<'a> = Box<dyn Iterator<Item = [Cow<'a, [u8]>; 2]> + Send + 'a>;

/// The aggregate of one group.
pub trait InOrder: Send {
    /// The entries of a partial state, which is not null. It sees all states before the first entry.
    fn split<'a>(&mut self, states: &'a ArrayRef, row: usize) -> Result<Entries<'a>>;
    /// The next entry by its key. Those that tie come as they were split.
    fn add(&mut self, key: &[u8], payload: &[u8]) -> Result<()>;
    /// The result, as one row.
    fn finish(&mut self) -> Result<ArrayRef>;
    /// What it holds, with room to make the result.
    fn size(&self) -> usize;

    /// Whether all of this is done twice, the first time only to prepare.
    fn takes_two_rounds(&self) -> bool {
        false
    }
}

pub(super) fn state_bytes(states: &ArrayRef, row: usize) -> &[u8] {
    states.as_binary::<i64>().value(row)
}

/// Whether the state of `call` grows with its rows. It is then one column.
pub fn holds_values(call: &AggregateFunctionExpr) -> bool {
    call.is_distinct() || primitive::holds_values(call.fun().name())
}

/// For a call that [holds values](holds_values), of rows with this schema.
pub fn in_order(call: &AggregateFunctionExpr, schema: &Schema) -> Result<Box<dyn InOrder>> {
    let (exprs, name) = (call.expressions(), call.fun().name());
    let fields = exprs.iter().map(|operand| operand.return_field(schema)).collect::<Result<Vec<_>>>()?;
    let arguments = AccumulatorArgs {
        return_field: call.field(),
        schema,
        ignore_nulls: false,
        order_bys: &[],
        is_reversed: false,
        name: call.name(),
        is_distinct: call.is_distinct(),
        exprs: &exprs,
        expr_fields: &fields,
    };
    let in_order = match started(name, &arguments).unwrap_or_else(|| distinct(name, &arguments, 1))? {
        Started::Either(method) => method.in_order(),
        Started::Alone(_) => None,
    };
    in_order.ok_or_else(|| internal_datafusion_err!("{name} holds no values"))
}
