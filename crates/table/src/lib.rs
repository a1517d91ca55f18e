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

mod bind;
mod budget;
mod columns;
mod compact;
mod engine;
mod error;
mod flat_text;
mod functions;
mod group;
pub mod output;
mod pool;
mod query;
mod read;
#[doc(hidden)]
pub mod remote;
mod s3;
mod session;
mod source;
mod spill;
mod statistics;
pub mod store;
mod syntax;
mod table;
mod walk;
mod watch;
mod window;
mod wording;

pub use datafusion::{self, arrow};
pub use error::{Error, Result};
pub use query::{Batches, FileSink, Query, Sink};
pub use session::{Session, SessionBuilder, is_query};
pub use source::{ColumnDescription, Description, LayoutDescription, type_name};
pub use table::{Join, Table};
pub use watch::Progress;
