//! The functions, through the crate's public interface.
