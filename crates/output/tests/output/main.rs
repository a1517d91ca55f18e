//! Tests of the output crate, through its public API.

mod json_path;
mod parquet_pages;
mod publish;
mod writers;
