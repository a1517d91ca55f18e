//! Tests of the binary, and of the library as users import it.

mod files;
mod flow_examples;
mod harness;
