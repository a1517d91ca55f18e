//! The chunk store: a folder of Parquet files, and a manifest that says which of them count.
//!
//! - `folder` is the only code that touches the `backend` where a store lives: a `disk` or a `bucket`.
//! - `transaction` locks a store, and commits `staged` chunks by replacing the `manifest`.
//!   The chunks that a commit drops are `retired` while a query may still read them.
//! - A `chunk_writer` or a `shard_writer` stages one file, and `shard_folder` renames shards into place.
//! - `append` finds what is new by `matching` the `stamp` and `fingerprint` of each file, through any `rotation`.
//!   `layout` deals files out to chunks.
//! - A reader skips chunks by their `keys`, and checks each `checksum` on the way.
//!
//! [`Store`], [`Chunk`] and [`StoreError`] are API. The modules serve chunkmill's other crates, and may change.

#![allow(missing_docs, reason = "the modules are not API")]

pub mod append;
mod backend;
mod bucket;
pub mod checksum;
pub mod chunk_writer;
mod disk;
mod error;
pub mod fingerprint;
pub mod folder;
pub mod keys;
pub mod layout;
mod lease;
pub mod manifest;
mod matching;
pub mod ranges;
mod retired;
mod rotation;
pub mod s3;
pub mod schema;
pub mod shard_folder;
pub mod shard_writer;
pub mod staged;
pub mod stamp;
mod store;
pub mod transaction;

pub use append::IfChanged;
pub use error::StoreError;
pub use manifest::Chunk;
pub use shard_folder::IfShards;
pub use store::Store;

type Result<T, E = StoreError> = std::result::Result<T, E>;
