//! Lazy, bounded, parallel pipelines.
//!
//! - [`Flow`] streams items through closures on every core: map, partition, reduce, join and [`Window`]s.
//!   With [`concurrency`](Flow::concurrency) it is a parallel map for slow calls and side effects.
//! - [`channel_load`] runs blocking loaders in parallel, and gives their items as one iterator.
//! - [`Pool`] runs single tasks, and any number of flows.
//!
//! ```
//! use chunkmill_flow::Flow;
//! use std::collections::BTreeMap;
//!
//! let counts: BTreeMap<_, _> = Flow::new(["roses are red", "violets are blue"])
//!     .flat_map(|line| line.split(' '))
//!     .fold_by_key(|word| *word, || 0, |count, _| *count += 1, |count, other| *count += other)
//!     .collect()?;
//! assert_eq!(counts["are"], 2);
//! # Ok::<(), chunkmill_flow::Error>(())
//! ```
//!
//! Every operator keeps one contract:
//!
//! 1. **Lazy.** Nothing runs until the flow is consumed, and only a bounded amount runs ahead.
//! 2. **Bounded.** A slow consumer slows the source. Only state that you ask for grows with the input,
//!    and [`Flow::max_keys`] caps the keyed kind.
//! 3. **Stops when dropped**, or at the first error, and waits for the calls in progress. No thread outlives the
//!    run, except one that is blocked in your iterator, or in a call that has timed out.
//! 4. **Never silently short.** Errors and panics reach the consumer as an [`Error`].
//! 5. **The same items** for any number of workers and any batch size, in any order unless [`Flow::ordered`].
//!    [`Flow::reduce`] and [`Flow::map_batch`] show you how the work was cut, and leave combining it to you.
//!
//! The `async` feature adds `Flow::map_async`, `Flow::from_stream` and `Flow::into_stream`, for any runtime.

mod engine;
mod error;
mod flow;
mod load;
mod ops;
pub mod pace;
mod pool;
mod scope;
mod sync;
mod window;

pub use crate::error::{BoxError, Error, Result, Stopped};
pub use crate::flow::Flow;
pub use crate::load::{ChannelLoad, Sender, channel_load};
pub use crate::ops::{Items, Retry, within};
pub use crate::pace::Rate;
pub use crate::pool::{Counters, Pool, PoolBuilder, Task, TrySubmitError, as_completed};
pub use crate::scope::Borrows;
pub use crate::window::{Clock, Pane, Trigger, Window, Windowed};
