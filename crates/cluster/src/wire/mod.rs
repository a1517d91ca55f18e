//! What the processes of a cluster must agree on: how they connect and trust each other, and how plans, status and
//! errors are encoded. Everything else in this crate builds on this, and this on none of it.

pub mod codec;
pub mod fault;
pub mod loader;
pub mod peers;
pub mod pinned_join;
pub mod protocol;
pub mod round_trip;
pub mod server;
pub mod spawn;
pub mod status;
pub mod tls;
pub mod token;
