//! Typed columns: guessing them from a sample, and reading them while checking the guess.

mod builder;
mod cell;
mod column;
mod members;
mod observe;
mod scanner;
mod shape;

pub use column::{Column, Selection, Type, guessed_type};
pub use scanner::{Projection, Scanner, Surprise};
pub use shape::{Doubt, Shape};
