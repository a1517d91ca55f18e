//! The statistics of `chunkmill-stats` that DataFusion lacks, as SQL aggregates.
//!
//! Each aggregate is found by name and keeps its partial state in one binary column, so it spills and
//! runs on a cluster like any other.

mod aggregate;
mod column;
mod keys;
mod numbers;
mod plan;
mod profile;
mod values;

use std::sync::Arc;

use datafusion::logical_expr::AggregateUDF;
pub use plan::profile;

/// The name of the aggregate behind [`profile`].
pub const PROFILE: &str = "profile";

/// The aggregates to register in a session.
pub fn functions() -> Vec<Arc<AggregateUDF>> {
    let definitions = numbers::DEFINITIONS.iter().chain(values::DEFINITIONS).chain([&profile::DEFINITION]);
    definitions.map(|definition| Arc::new(definition.function())).collect()
}
