//! A store as a table. The `provider` skips chunks by `pruning`, and reads the others through a `checked_scan`.

mod checked_scan;
mod provider;
mod pruning;

pub use checked_scan::checked_again;
pub use provider::{StoreTable, chunk_file, storage_url};
