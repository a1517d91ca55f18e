//! Tests of the output crate, through its public API.

mod json_path;
mod publish;
mod writers;
