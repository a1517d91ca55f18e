//! Tests of the table crate, through its public API.

mod output;
mod session;
mod sql;
mod tables;
