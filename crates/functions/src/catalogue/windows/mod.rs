//! Window functions, and aggregates over frames.
//!
//! The common calls are left to DataFusion, which computes them as the rows stream by. All others are calls of one
//! function of ours, `framed`, which sees a whole partition.

mod binding;
mod entries;
mod framed;
mod frames;
mod positions;
mod totals;

use std::sync::{Arc, LazyLock};

pub use binding::window;
use datafusion::arrow::datatypes::DataType;
use datafusion::functions_window::all_default_window_functions;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    self as logical, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition, WindowUDF,
};
use serde::{Deserialize, Serialize};

use crate::aggregates::{Columns, primitive};
use crate::{Expr, Function, Result, SortKey};

/// One end of a [`Frame`].
#[derive(Clone, Debug, PartialEq)]
pub enum Bound {
    /// The partition's first row.
    UnboundedPreceding,
    /// So far before the current row.
    Preceding(Expr),
    /// The current row, with its peers unless the units are rows.
    CurrentRow,
    /// So far after the current row.
    Following(Expr),
    /// The partition's last row.
    UnboundedFollowing,
}

/// What the distances of a [`Frame`] count.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Units {
    /// Rows.
    Rows,
    /// The difference in the one sort key.
    Range,
    /// Sets of peers, which are rows that tie in the order.
    Groups,
}

/// Which rows a [`Frame`] leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Exclude {
    /// None.
    NoOthers,
    /// The current row.
    CurrentRow,
    /// The current row and its peers.
    Group,
    /// Its peers.
    Ties,
}

/// The rows of its partition that each row sees.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    /// What the bounds count.
    pub units: Units,
    /// The first row.
    pub start: Bound,
    /// The last row.
    pub end: Bound,
    /// The rows between them that are left out.
    pub exclude: Exclude,
}

/// What follows `OVER`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Over {
    /// [Keys](crate::key).
    pub partition: Vec<Expr>,
    /// The order within a partition.
    pub order: Vec<SortKey>,
    /// If there is none, the rows up to the current one's last peer.
    pub frame: Option<Frame>,
}

/// A call that adds a column to sorted rows.
#[derive(Clone, Debug, PartialEq)]
pub struct WindowCall {
    /// [Keys](crate::key), to which more may be added.
    pub partition: Vec<Expr>,
    /// The order within a partition.
    pub order: Vec<SortKey>,
    /// That of the result.
    pub data_type: DataType,
    function: WindowFunctionDefinition,
    args: Vec<Expr>,
    distinct: bool,
    filter: Option<Expr>,
    frame: WindowFrame,
}

impl WindowCall {
    /// A call that does not look at its frame.
    fn new(function: impl Into<WindowFunctionDefinition>, args: Vec<Expr>, data_type: DataType) -> Self {
        let (function, frame) = (function.into(), WindowFrame::new(None));
        Self {
            partition: Vec::new(),
            order: Vec::new(),
            data_type,
            function,
            args,
            distinct: false,
            filter: None,
            frame,
        }
    }

    /// The name of what is called, such as `row_number`.
    pub fn name(&self) -> &str {
        self.function.name()
    }

    /// All that it reads.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let order = self.order.iter().map(|key| &key.expr);
        self.args.iter().chain(&self.filter).chain(&self.partition).chain(order)
    }

    /// All that it reads.
    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let order = self.order.iter_mut().map(|key| &mut key.expr);
        self.args.iter_mut().chain(&mut self.filter).chain(&mut self.partition).chain(order)
    }

    /// The call as DataFusion plans it.
    pub fn lower(&self, column: Columns) -> Result<logical::Expr> {
        let all = |exprs: &[Expr]| exprs.iter().map(|expr| expr.lower(column)).collect::<Result<Vec<_>>>();
        let sort = |key: &SortKey| Ok(key.expr.lower(column)?.sort(!key.descending, key.nulls_first));
        let mut call = WindowFunction::new(self.function.clone(), all(&self.args)?);
        call.params.partition_by = all(&self.partition)?;
        call.params.order_by = self.order.iter().map(sort).collect::<Result<_>>()?;
        call.params.filter = all(self.filter.as_slice())?.pop().map(Box::new);
        call.params.distinct = self.distinct;
        call.params.window_frame = self.frame.clone();
        Ok(call.into())
    }
}

pub(crate) fn functions() -> impl Iterator<Item = &'static Function> {
    entries::FUNCTIONS.iter()
}

/// Every window function that a plan may call.
pub fn window_udfs() -> &'static [Arc<WindowUDF>] {
    static ALL: LazyLock<Vec<Arc<WindowUDF>>> =
        LazyLock::new(|| all_default_window_functions().into_iter().chain([framed::function()]).collect());
    &ALL
}

/// The `value` of the latest row so far on which `is_set` is true.
pub fn carry_forward(value: Expr, is_set: Expr, partition: Vec<Expr>, order: Vec<SortKey>) -> WindowCall {
    let data_type = value.data_type.clone();
    let frame =
        WindowFrame::new_bounds(WindowFrameUnits::Rows, unbounded_start(), WindowFrameBound::CurrentRow);
    WindowCall {
        partition,
        order,
        frame,
        ..WindowCall::new(primitive("carry_forward"), vec![value, is_set], data_type)
    }
}

fn unbounded_start() -> WindowFrameBound {
    WindowFrameBound::Preceding(None::<u64>.into())
}
