//! SQL and out-of-core tables over raw files.
//!
//! A [`Session`] holds the threads and the memory limit. Its queries name files by their paths, and their results
//! are Arrow batches or files.
//!
//! ```
//! use chunkmill_table::Session;
//!
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(&folder)?;
//! std::fs::write("trees.csv", "tree,height\nash,3\nbirch,5\nash,4\n")?;
//! let session = Session::builder().memory_limit(500_000_000).build()?;
//! let mut rows = 0;
//! for batch in session.sql("SELECT tree, max(height) FROM 'trees.csv' GROUP BY tree")?.batches() {
//!     rows += batch?.num_rows();
//! }
//! assert_eq!(rows, 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod distribute;
mod engine;
mod error;
#[doc(hidden)]
pub mod external;
mod feed;
mod follow;
mod handle;
mod load;
mod query;
#[doc(hidden)]
pub mod remote;
mod row_hash;
mod session;
mod stack;
mod table;
mod wait;

/// Stores: how rows are loaded into one, and what it holds.
pub mod store {
    pub use chunkmill_store::{Chunk, IfChanged, IfShards, Store, StoreError};

    pub use crate::load::{Agg, IfExists, LoadOptions, Loaded, Shards};
    #[doc(hidden)]
    pub use crate::load::{WriteChunks, WriteChunksExec};
}

pub use chunkmill_exec::{Operator, Progress};
#[doc(hidden)]
pub use chunkmill_exec::{Spool, SpoolWriter};
#[doc(hidden)]
pub use chunkmill_functions::{Function, families, lookup};
pub use chunkmill_output::{self as output, type_name};
pub use chunkmill_source::{ColumnDescription, Description, LayoutDescription};
pub use chunkmill_sql::{Cause as SqlCause, Error as SqlError, Place};
pub use datafusion::{self, arrow};
pub use error::{Error, ErrorKind, Result, Setting};
pub use follow::{Destination, Follower, Rounds};
pub use handle::{QueryHandle, Running};
pub use query::{Action, Batches, FileSink, Query, Script, Sink, Step, is_query};
pub use session::{Session, SessionBuilder};
pub use table::{Join, Table};
