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
//!
//! An ordered flow has one order, whatever the number of lanes. Batches that are dealt out get it back by their
//! *positions*, and the items of partitions by their *places*. Merged sources each keep theirs, and their batches
//! say which they are from, so that a window can go by the time of each.

mod batch;
mod batch_size;
mod gate;
mod inlet;
mod interleave;
mod pump;
mod ready;
mod reorder;
mod run;
#[cfg(feature = "async")]
mod runtime;
mod source_feed;
mod stage;

pub(crate) use self::batch::{
    Batch, End, FIRST_PLACE, LAST_POSITION, Label, Lane, Place, Places, blame, one_by_one,
};
pub(crate) use self::batch_size::BatchSizer;
pub(crate) use self::gate::Gate;
pub(crate) use self::inlet::{Feed, Inlet};
pub(crate) use self::run::{InIterator, Plan, Run, Settings};
pub(crate) use self::source_feed::SourceFeed;
pub(crate) use self::stage::{Keys, Layout, Order, Stage, Width};
