//! Window functions, and aggregates over frames.
//!
//! Every call is one of a single function, `framed`, whose operands say what to compute. So DataFusion knows only how the
//! rows must be sorted, and an [`Evaluation`] tells our operator the rest.

mod binding;
mod entries;
mod evaluation;
mod framed;
mod frames;
mod positions;
mod totals;

pub use binding::{carry_forward, window};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr as logical;
use datafusion::logical_expr::expr::WindowFunction;
pub use evaluation::{Evaluation, FrameEdge, Rank};
pub use framed::{Whole, window_udf};
pub use frames::negative_distance;
use serde::{Deserialize, Serialize};

use crate::aggregates::Columns;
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
    args: Vec<Expr>,
}

impl WindowCall {
    /// All that it reads.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let order = self.order.iter().map(|key| &key.expr);
        self.args.iter().chain(&self.partition).chain(order)
    }

    /// All that it reads.
    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let order = self.order.iter_mut().map(|key| &mut key.expr);
        self.args.iter_mut().chain(&mut self.partition).chain(order)
    }

    /// The call as DataFusion plans it.
    pub fn lower(&self, column: Columns) -> Result<logical::Expr> {
        let all = |exprs: &[Expr]| exprs.iter().map(|expr| expr.lower(column)).collect::<Result<Vec<_>>>();
        let sort = |key: &SortKey| Ok(key.expr.lower(column)?.sort(!key.descending, key.nulls_first));
        let mut call = WindowFunction::new(window_udf(), all(&self.args)?);
        call.params.partition_by = all(&self.partition)?;
        call.params.order_by = self.order.iter().map(sort).collect::<Result<_>>()?;
        Ok(call.into())
    }
}

pub(crate) fn functions() -> impl Iterator<Item = &'static Function> {
    entries::FUNCTIONS.iter()
}
