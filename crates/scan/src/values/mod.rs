//! What a piece of text can be: a number, a date, a time, a boolean, a spelling of null, or just text.

mod kinds;
pub(crate) mod likeness;
pub(crate) mod number;
mod spelling;
pub(crate) mod temporal;

pub(crate) use kinds::{Kinds, Value};
pub(crate) use number::Mark;
pub(crate) use spelling::Spelling;
