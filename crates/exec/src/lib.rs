//! The memory budget, spilling, and our own operators. It knows nothing of SQL text or of sources.
//!
//! - The `budget` divides the memory limit. An operator reserves its part from a `pool` through its `workspace`, and what
//!   does not fit goes to a `spool` in the `scratch` folder, by way of a `partitioner` if it has keys.
//! - Operators size their `batches` by `weights`, leave the rows `held` in them, and compare keys as `lanes`,
//!   or by the `codes` that a scan had for them.
//! - The `rules` put `join`, `order_by`, `window`, `top`, `group` and `exchange` in the place of DataFusion's `operators`.
//! - A `watch` carries one query's progress, notes, cancellation and tasks, which take `turns` on the threads.
//!
//! This crate serves `chunkmill-table`, and any release may change it.

#![allow(missing_docs, reason = "not API")]

mod batches;
mod best;
mod budget;
mod codes;
mod compact;
mod error;
mod exchange;
mod group;
mod held;
mod join;
mod lanes;
mod operators;
mod order_by;
mod partitioner;
mod pool;
mod routing;
mod rules;
mod runtime_filter;
mod scratch;
mod sequence;
mod setup;
mod shared;
mod sort;
mod sorted_groups;
mod spool;
mod top;
mod turns;
mod watch;
mod weights;
mod window;
mod workspace;

pub use budget::Budget;
pub use codes::expand;
pub use compact::compact;
pub use error::{Error, Operator, Result, cause};
pub use operators::{with_own_operators, with_stock_operators};
pub use pool::Memory;
pub use routing::with_runtime_filters;
pub use rules::physical_rules;
pub use runtime_filter::RuntimeFilter;
pub use scratch::Scratch;
pub use sequence::SequenceExec;
pub use setup::{config, runtime, task_context};
pub use shared::{Launch, SharedTable};
pub use spool::{Spool, SpoolWriter};
pub use turns::{take_turns, taking_turns};
pub use watch::{Listener, Progress, Watch};
pub use workspace::spill_always;
