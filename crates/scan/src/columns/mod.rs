//! Typed columns: guessing them from a sample, and reading them while checking the guess.

mod batch;
mod builder;
mod cell;
mod column;
mod context;
mod dates;
mod digits;
mod doubt;
mod guess;
mod log;
mod members;
mod observe;
mod projection;
mod scanner;

pub use batch::{Role, Rows};
pub use column::{Column, Selection, Type, guessed_type};
pub use doubt::Doubt;
pub use projection::Projection;
pub use scanner::Scanner;
