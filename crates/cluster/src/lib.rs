//! The same queries and loaders on several machines, on Apache Ballista.
//!
//! A cluster is one [`Scheduler`] and any number of [`Worker`]s, which all run the same program. A client reaches
//! them through a [`Cluster`], and `local:3` makes it start three workers of its own.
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

mod access;
mod census;
mod client;
mod error;
mod load;
mod options;
mod peers;
mod plan;
mod scheduler;
mod threads;
mod worker;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use client::Cluster;
pub use error::{Error, Result};
pub use load::{ChannelLoad, Loader};
pub use options::Options;
pub use scheduler::Scheduler;
pub use worker::Worker;

/// No lock here is held across a user's code, so a poisoned one still guards a sound value.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
