//! DataFusion, set up with our functions, our syntax and the budget.

use std::sync::Arc;

use chunkmill_exec::{Budget, FlatText, Joins, Memory, OwnOperators, Scratch, config};
use chunkmill_source::Buckets;
use chunkmill_sql::{functions, statistics, syntax};
use datafusion::common::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder};

pub(crate) fn state(
    budget: Budget,
    memory: &Memory,
    scratch: &Scratch,
    joins: Joins,
) -> Result<SessionState> {
    let mut builder = SessionStateBuilder::new()
        .with_config(config(budget, joins)?)
        .with_runtime_env(runtime(budget, memory, scratch)?)
        .with_physical_optimizer_rule(Arc::new(OwnOperators { sorted_aggregate: statistics::PROFILE }))
        .with_query_planner(Arc::new(FlatText))
        .with_default_features();
    builder.aggregate_functions().get_or_insert_default().extend(statistics::functions());
    let mut state = syntax::install(functions::install(builder)).build();
    // This is the moment that `now()` gives.
    state.mark_start_execution();
    Ok(state)
}

pub(crate) fn runtime(budget: Budget, memory: &Memory, scratch: &Scratch) -> Result<Arc<RuntimeEnv>> {
    chunkmill_exec::runtime(budget, memory, scratch, Arc::new(Buckets::default()))
}
