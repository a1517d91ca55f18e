//! Tests of `chunkmill-flow` through its public API.

#[cfg(feature = "async")]
mod asynchronous;
mod bounded;
mod chains;
mod event_time;
mod failure;
mod load;
mod pool;
mod side_effects;
mod stopping;
mod support;
mod twins;
mod windows;
