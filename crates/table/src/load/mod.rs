//! From the rows of a query to a store, or to a folder of shards.
//!
//! - `run` chooses the way from the rows' `origin` to chunks. `files` `fill` them directly. Other rows are first set
//!   down as `drafts`, through `sort` if there is an index.
//! - Any other `append` takes its rows from a feed, and with an index must `merge` them into the chunks that they touch.
//!   That, an `edit` in SQL, a wider type and the merging of small chunks all `rewrite` chunks.
//! - An append to a store of format 1 must first `recognise` the files that it was loaded from.
//! - `shards` takes the same way to a plain folder of files.
//! - `write_exec` is the plan node that stages files, and `staging` runs many such nodes at once.

mod append;
mod drafts;
mod edit;
mod files;
mod fill;
mod merge;
mod options;
mod origin;
mod recognise;
mod rewrite;
mod run;
mod shards;
mod sort;
mod staging;
mod write_exec;

pub use options::{Agg, IfExists, LoadOptions};
pub(crate) use origin::Origin;
pub use run::Loaded;
pub(crate) use shards::ShardJob;
pub use shards::Shards;
pub(crate) use staging::stage_chunks;
pub use write_exec::{WriteChunks, WriteChunksExec};
