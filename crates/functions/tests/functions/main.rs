//! The functions, through the crate's public interface.

mod aggregates;
mod catalogue;
mod lowering;
