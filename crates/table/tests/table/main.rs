//! Tests of the table crate, through its public API.

mod errors;
mod handles;
mod scripts;
mod session;
mod spools;
mod sql;
mod tables;
