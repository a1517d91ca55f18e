//! A store as a table. The `provider` skips chunks by `pruning`.

mod provider;
mod pruning;

pub use provider::{StoreTable, chunk_file, storage_url};
