//! The functions, through the crate's public interface.

mod catalogue;
mod lowering;
