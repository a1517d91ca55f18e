//! Typed columns: guessing them from a sample, and reading them while checking the guess.

mod builder;
mod cell;
mod column;
mod context;
mod digits;
mod doubt;
mod guess;
mod log;
mod members;
mod observe;
mod scanner;

pub use column::{Column, Selection, Type, guessed_type};
pub use doubt::Doubt;
pub use scanner::{Projection, Scanner};
