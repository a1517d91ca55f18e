//! One call for each row of a query, with the results as a table: what `chunkmill each` does.
//!
//! A [`Run`] takes rows from an [`Input`], has an [`Each`](crate::effects::Each) make their calls, and writes them
//! to an [`Output`] with the columns `ok`, `status`, `output`, `error` and `attempts`.
//! `docs/each.md` has an example.

mod column;
mod error;
mod input;
mod nul;
mod results;
mod rows;
mod run;
mod spool;
mod typing;

pub use self::error::Error;
pub use self::input::Input;
pub use self::results::Output;
pub use self::run::{Run, Summary};
