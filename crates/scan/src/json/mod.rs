//! JSON Lines, and arrays or sequences of JSON objects.

#[cfg(feature = "arrow")]
pub(crate) mod keys;
pub(crate) mod records;
#[cfg(feature = "arrow")]
pub(crate) mod string;
mod tokens;
#[cfg(feature = "arrow")]
pub(crate) mod walk;
