//! From the text of a query to a typed logical plan.
//!
//! - `parse` makes [`Statement`]s of a script, with sqlparser.
//! - `bind` decides what each name, operator and clause means, in one pass with scopes, and gives a `plan`.
//! - `rules` unnest its subqueries, move its filters, order its joins by an `estimate` of their rows, and drop what it
//!   does not need.
//! - `rounds` cuts it in two, for a caller that keeps its answer current.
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
mod rounds;
mod rules;
mod sources;

pub use bind::Output;
pub use chunkmill_functions::ErrorKind;
use datafusion::arrow::array::RecordBatch;
use datafusion::logical_expr::LogicalPlan;
pub use error::{Cause, Error, Place, Result};
pub use lower::Sequence;
pub use origin::{Origin, SourceId};
pub use parse::{CopyTo, EDITED_ROWS, External, Placing, Script, Slot, Statement, Step};
pub use rounds::{Cut, Kept, Outline, Use};
pub use sources::{
    ColumnStatistics, Doubt, Growth, Needs, Order, Request, Setting, Sources, Statistics, Table, spelled_name,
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
    /// Set if the query runs in rounds.
    pub phase: Option<Phase>,
    /// Keeps the order of the rows wherever the query or its files fix one, even at the cost of threads.
    pub keeps_order: bool,
}

/// What to plan of a query that runs in rounds. Cuts are counted as in its [`Outline`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The query as it is written.
    Whole,
    /// What a cut keeps of the sources' rows.
    Part(usize),
    /// The same, from what it has kept.
    Merge(usize),
    /// The query's result, from what all cuts have kept.
    Answer,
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
    /// Whether the query or its files fix the order of its rows.
    pub is_ordered: bool,
    /// Whether it calls an [`External`] function.
    pub is_external: bool,
    /// How it runs in rounds, if a [`Phase`] was given.
    pub outline: Outline,
}

/// Plans `statement` for the columns that `sources` now has.
pub fn plan(statement: &Statement, sources: &mut dyn Sources, options: &Options) -> Result<Planned> {
    let mut bound = bind::bind(statement, sources, options)?;
    rules::settle(&mut bound.plan, &mut bound.context, options)?;
    let outline = options.phase.map(|phase| rounds::apply(&mut bound, phase, (statement, options), sources));
    let (outline, is_ordered) =
        (outline.transpose()?.unwrap_or_default(), bound.plan.is_ordered(&bound.context));
    let columns = bound.columns.iter().map(|column| column.id).collect();
    rules::optimise(&mut bound.plan, &columns, &mut bound.context, options, sources)?;
    let plan = lower::lower(&bound, statement.explain.filter(|_| !bound.is_question), sources)?;
    let (textual, is_external) = (bound.uses.textual.into_iter().collect(), bound.uses.is_external);
    Ok(Planned { plan, textual, is_question: bound.is_question, is_ordered, is_external, outline })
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
