//! The same queries and loaders on several machines, on Apache Ballista.
//!
//! A cluster is one `chunkmill scheduler` and any number of [`Worker`]s, which all run the same program. A client
//! reaches them through a [`Cluster`], and `local:3` makes it start three workers of its own. All their traffic is
//! encrypted, with keys that come from a shared [token](Options::token).
//!
//! ```no_run
//! use chunkmill_cluster::{Cluster, Options, Worker};
//! use chunkmill_table::Session;
//!
//! let options = Options::new();
//! Worker::serve_if_spawned(&options);
//! let cluster = Cluster::connect("local:3", &options)?;
//! let session = cluster.attach(Session::builder()).build()?;
//! for batch in session.sql("SELECT store, sum(units) FROM 'sales/*.csv' GROUP BY store")?.batches() {
//!     println!("{} rows", batch?.num_rows());
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod channel_load;
mod client;
mod cluster;
mod error;
mod local;
mod options;
mod plan;
mod runtime;
mod scheduler;
mod wire;
mod worker;

pub use channel_load::ChannelLoad;
pub use cluster::Cluster;
pub use error::{Error, Result};
pub use options::Options;
#[doc(hidden)]
pub use scheduler::Scheduler;
pub use wire::loader::Loader;
pub use worker::Worker;
