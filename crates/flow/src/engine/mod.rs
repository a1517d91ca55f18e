//! How a flow runs.
//!
//! A flow is a chain of *stages*, each a few parallel *lanes*. A lane is a stream of batches, and a step
//! such as `map` wraps each lane in another stream, so the steps of a stage run back to back on one thread.
//! Where items must change lanes, each lane is *pumped* into a bounded queue by a coroutine on the pool.
//! A coroutine that finds its input empty or its output full gives up its thread, which is why any number
//! of flows can share a pool of any size.
//!
//! An error travels down the lanes behind the items that came before it. A lane that has failed never
//! *ends*: an end would make the steps after it emit what they hold, as if it were complete.

mod batch;
mod batch_size;
mod inlet;
mod ready;
mod reorder;
mod run;
mod stage;

pub(crate) use self::batch::{Batch, End, Lane, blame};
pub(crate) use self::batch_size::BatchSizer;
pub(crate) use self::inlet::{Feed, Inlet};
pub(crate) use self::run::{Plan, Run, Settings};
pub(crate) use self::stage::Stage;
