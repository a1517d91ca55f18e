//! The memory budget, spilling, and our own operators. It knows nothing of SQL text or of sources.
//!
//! - The `budget` divides the memory limit. Operators reserve their part from a `pool`, and what does not fit goes to a
//!   `spool` in the `scratch` folder.
//! - One rule in `operators` puts `group` and `window` in the place of DataFusion's.
//! - A `watch` carries one query's progress, notes, cancellation and tasks.
//!
//! This crate serves `chunkmill-table`, and any release may change it.

#![allow(missing_docs, reason = "not API")]

mod budget;
mod compact;
mod display;
mod error;
mod flat_text;
mod group;
mod operators;
mod pool;
mod pushdown;
mod scratch;
mod sequence;
mod setup;
mod shared;
mod sorted_groups;
mod spool;
mod watch;
mod window;

pub use budget::Budget;
pub use compact::compact;
pub use error::{Error, Operator, Result, cause};
pub use flat_text::flatten_text;
pub use operators::{OwnOperators, with_own_operators, with_stock_operators};
pub use pool::Memory;
pub use pushdown::physical_rules;
pub use scratch::Scratch;
pub use sequence::SequenceExec;
pub use setup::{Joins, config, runtime, task_context};
pub use shared::{Launch, SharedTable};
pub use spool::{Spool, SpoolWriter};
pub use watch::{Listener, Progress, Watch};
