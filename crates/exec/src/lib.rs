//! The memory budget, spilling, and our own operators. It knows nothing of SQL text or of sources.
//!
//! This crate serves `chunkmill-table`, and any release may change it.

#![allow(missing_docs, reason = "not API")]

mod budget;
mod compact;
mod error;
mod flat_text;
mod group;
mod operators;
mod pool;
mod setup;
mod sorted_groups;
mod spill;
mod watch;
mod window;

pub use budget::Budget;
pub use compact::compact;
pub use error::{Error, Operator, Result, cause};
pub use flat_text::FlatText;
pub use operators::take_over;
pub use pool::Memory;
pub use setup::{Joins, config, runtime, task_context};
pub use sorted_groups::SortedGroups;
pub use spill::Scratch;
pub use watch::{Listener, Progress, Watch};
