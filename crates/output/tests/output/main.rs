//! Tests of the output crate, through its public API.

mod writers;
