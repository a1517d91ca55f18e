//! From the text of a query to a typed logical plan.
//!
//! - `parse` makes [`Statement`]s of a script, with sqlparser.
//! - `bind` decides what each name, operator and clause means, in one pass with scopes, and gives a `plan`.
//! - `rules` unnest its subqueries, move its filters, order its joins by an `estimate` of their rows, and drop what it
//!   does not need.
//! - `lower` writes it as DataFusion's logical plan, which is ready for the physical planner as it is.
//!
//! Files are seen only through [`Sources`].

mod bind;
mod error;
mod estimate;
mod lower;
mod origin;
mod parse;
mod plan;
mod rules;
mod sources;

pub use bind::Output;
pub use chunkmill_functions::ErrorKind;
use datafusion::arrow::array::RecordBatch;
use datafusion::logical_expr::LogicalPlan;
pub use error::{Cause, Error, Place, Result};
pub use lower::Sequence;
pub use origin::{Origin, SourceId};
pub use parse::{CopyTo, Script, Slot, Statement, Step};
pub use sources::{
    ColumnStatistics, Doubt, Needs, Order, Request, Setting, Sources, Statistics, Table, spelled_name,
};

/// How a statement is planned.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// What to make of the query's rows.
    pub output: Output,
    /// What `now()` gives, in microseconds since 1970.
    pub now: i64,
    /// Leaves out every rule that only saves time. The answer must be the same.
    pub skips_optional_rules: bool,
    /// The rows of each [question](Planned::is_question) so far, in order.
    pub answers: Vec<RecordBatch>,
}

/// A statement that is ready to run.
#[derive(Debug)]
pub struct Planned {
    /// It needs no analysis or optimising. [`Sequence`] is its only extension.
    pub plan: LogicalPlan,
    /// The columns that the query itself treats as text.
    pub textual: Vec<Origin>,
    /// Whether this is only a query whose rows the statement needs before it can be planned, as `PIVOT` needs its values.
    pub is_question: bool,
}

/// Plans `statement` for the columns that `sources` now has.
pub fn plan(statement: &Statement, sources: &mut dyn Sources, options: &Options) -> Result<Planned> {
    let mut bound = bind::bind(statement, sources, options)?;
    let columns = bound.columns.iter().map(|column| column.id).collect();
    rules::apply(&mut bound.plan, &columns, &mut bound.context, options, sources)?;
    let plan = lower::lower(&bound, statement.explain.filter(|_| !bound.is_question), sources)?;
    Ok(Planned { plan, textual: bound.uses.textual.into_iter().collect(), is_question: bound.is_question })
}

impl CopyTo {
    /// The file or folder. `now` is in microseconds since 1970.
    pub fn path(&self, now: i64) -> Result<String> {
        bind::target(&self.target, now)
    }
}

/// One step of a recursion over a query, whose depth only the limits of `parse` bound.
fn deeper<T>(step: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(1 << 20, 8 << 20, step)
}
