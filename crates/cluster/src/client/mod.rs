//! A client of a cluster. Through its `connection` it runs each `job` and keeps the rows in a `spool`, and it sends
//! endless work out in `waves`.

pub mod connection;
pub mod job;
pub mod spool;
pub mod waves;
