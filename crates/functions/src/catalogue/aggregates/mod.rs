//! Aggregates. Each one in the catalogue is an expression over a primitive, which is ours or DataFusion's.
//!
//! No primitive asks for sorted input: one that depends on order is given its sort keys as operands. So any mix of
//! orders runs in one pass, on any number of threads.

mod binding;
mod bins;
mod collect;
mod entries;
mod exact_totals;
mod folds;
mod in_order;
mod integers;
mod method;
mod models;
mod primitive;
mod quantiles;
mod sliding;
mod statistics;
mod sum;
mod tally;
mod winner;

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{self as logical, AggregateUDF};

pub(crate) use binding::{Target, bind, positional, settled};
pub use exact_totals::counted_rows;
pub use in_order::{Entries, InOrder, holds_values, in_order};
pub use primitive::aggregate_udfs;
pub(crate) use primitive::{array_of, primitive, standalone};
pub(crate) use sliding::{Latest, Motion, sliding};
pub use sliding::{SizeCheck, Sliding, Step};
pub use statistics::{PROFILE, profile_fields};

use crate::{Arguments, ColumnId, Expr, Function, Result, SortKey, WindowCall};

/// What a call may have besides its arguments.
#[derive(Clone, Debug, Default)]
pub struct Modifiers {
    /// Whether equal arguments count once.
    pub distinct: bool,
    /// Which rows count.
    pub filter: Option<Expr>,
    /// The `ORDER BY` inside the call, or that of `WITHIN GROUP`.
    pub order: Vec<SortKey>,
    /// `IGNORE NULLS`.
    pub ignores_nulls: bool,
}

/// Where the binder keeps the calls that see many rows.
pub trait Calls {
    /// The column that will hold the result of `call`.
    fn aggregate(&mut self, call: AggregateCall) -> Expr;
    /// The column that will hold the result of `call`.
    fn window(&mut self, call: WindowCall) -> Expr;
    /// A column that numbers the input rows from 1, or `None` if they have no order.
    fn ordinal(&mut self) -> Option<Expr>;
}

/// A call of a primitive.
#[derive(Clone, Debug, PartialEq)]
pub struct AggregateCall {
    /// The primitive.
    pub function: Arc<AggregateUDF>,
    /// The values, and then any constants that set it up. `count(*)` has none.
    pub args: Vec<Expr>,
    /// Whether equal values count once.
    pub distinct: bool,
    /// Which rows count.
    pub filter: Option<Expr>,
    /// Empty unless the result depends on it.
    pub order: Vec<SortKey>,
    /// That of the result.
    pub data_type: DataType,
}

/// How a column is written in a DataFusion plan.
pub(crate) type Columns<'a> = &'a dyn Fn(ColumnId) -> Result<logical::Expr>;

impl AggregateCall {
    fn new(name: &str, args: Vec<Expr>, data_type: DataType) -> Self {
        Self { function: primitive(name), args, distinct: false, filter: None, order: Vec::new(), data_type }
    }

    /// The primitive's name, such as `count`, `sum` or `min`.
    pub fn name(&self) -> &str {
        self.function.name()
    }

    /// All that it reads.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.args.iter().chain(&self.filter).chain(self.order.iter().map(|key| &key.expr))
    }

    /// All that it reads.
    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.args.iter_mut().chain(&mut self.filter).chain(self.order.iter_mut().map(|key| &mut key.expr))
    }

    /// The constant that it gives for no rows.
    pub fn on_no_rows(&self) -> Expr {
        if self.name() == "count" { Expr::literal(0_i64) } else { Expr::null(&self.data_type) }
    }

    /// What the primitive is called with, as [`primitive::Setup`] reads it.
    pub(crate) fn operands(&self) -> Vec<Expr> {
        let mut operands = self.args.clone();
        if operands.is_empty() {
            operands.push(Expr::literal(1_i64));
        }
        if primitive::is_ordered(self.name()) {
            operands.splice(1..1, self.order.iter().map(|key| key.expr.clone()));
            operands.push(primitive::directions(&self.order));
        }
        operands
    }

    /// The call as DataFusion plans it.
    pub fn lower(&self, column: Columns) -> Result<logical::Expr> {
        let operands = self.operands().iter().map(|operand| operand.lower(column)).collect::<Result<_>>()?;
        let filter = self.filter.as_ref().map(|filter| filter.lower(column).map(Box::new)).transpose()?;
        let function = Arc::clone(&self.function);
        let call = AggregateFunction::new_udf(function, operands, self.distinct, filter, Vec::new(), None);
        Ok(logical::Expr::AggregateFunction(call))
    }
}

pub(crate) fn functions() -> impl Iterator<Item = &'static Function> {
    all_entries().map(|entry| &entry.function)
}

fn all_entries() -> impl Iterator<Item = &'static entries::Entry> {
    entries::ENTRIES.iter().chain(models::ENTRIES)
}

/// The aggregate `name` of a group's rows. `count` with no arguments is `count(*)`.
pub fn aggregate(
    name: &str,
    arguments: Arguments,
    modifiers: Modifiers,
    calls: &mut dyn Calls,
) -> Result<Expr> {
    struct Group<'a>(&'a mut dyn Calls);

    impl Target for Group<'_> {
        fn column(&mut self, call: AggregateCall) -> Result<Expr> {
            Ok(self.0.aggregate(call))
        }

        fn input_order(&mut self) -> Option<Expr> {
            self.0.ordinal()
        }

        fn is_moving(&self) -> bool {
            false
        }
    }
    bind(name, arguments, modifiers, &mut Group(calls))
}

/// The value on some row of the group, null or not.
pub fn some_value(value: Expr) -> AggregateCall {
    let data_type = value.data_type.clone();
    AggregateCall::new("earliest", vec![value], data_type)
}

/// What groups that have these means and sizes add to the squared deviations within them, when they become one.
pub fn squares_between(mean: Expr, count: Expr) -> AggregateCall {
    AggregateCall::new("squares_between", vec![mean, count], DataType::Float64)
}

/// `count(*)`.
pub fn count_rows() -> AggregateCall {
    AggregateCall::new("count", Vec::new(), DataType::Int64)
}

/// What `chunkmill stats` shows of a column, as a struct of [`profile_fields`].
pub fn profile(value: Expr) -> AggregateCall {
    AggregateCall::new(PROFILE, vec![value], DataType::Struct(profile_fields().clone()))
}
