//! Tests of the table crate, through its public API.

mod session;
mod sql;
mod tables;
