//! From SQL text to a logical plan: the syntax, the functions and the logical rules.
//!
//! This crate serves `chunkmill-table`, and any release may change it.

#![allow(missing_docs, reason = "not API")]

pub mod columns;
mod error;
pub mod functions;
pub mod statistics;
pub mod syntax;
pub mod walk;
pub mod wording;

pub use error::{Error, ErrorKind};
