//! What `chunkmill-cluster` needs to run this crate's plans elsewhere. Nothing here is promised to other callers.

mod engine;
mod fault;
mod scan;

pub use engine::Engine;
pub use fault::{pack_error, unpack_error};
pub use scan::TextParts;

pub use crate::distribute::{Remote, Reporter};
pub use crate::table::broadcast::portable_rows;

/// The stack of a thread that handles plans.
pub const STACK_BYTES: usize = crate::stack::STACK_BYTES;
