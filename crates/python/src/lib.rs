//! Python functions in worker processes, and the engine's side of the Python package.
//!
//! - Everything travels in a `frame`: a header in JSON, and a body of Arrow IPC or of a pickle that only Python reads.
//! - A `process` is one interpreter, which a [`Pool`] keeps between queries. A `crew` of them works for one function.
//! - `calls` gives a stream of rows to a crew. In a plan, that is a `step`, and a `scalar` function has a crew too.
//! - A `session` answers the package's requests.
//!
//! This crate serves the binary and `chunkmill-cluster`, and any release may change it.

#![allow(missing_docs, reason = "not API")]

mod calls;
mod crew;
mod frame;
mod function;
mod process;
mod scalar;
mod session;
mod step;

pub use crew::Host;
pub use function::{Failure, Function};
pub use process::Pool;
pub use scalar::Scalar;
pub use session::{hint, refuse, serve};
pub use step::CallExec;
