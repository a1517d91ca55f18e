//! DataFusion's physical planner, set up with the budget and our operators.

use std::sync::Arc;

use async_trait::async_trait;
use chunkmill_exec::{Budget, Memory, Scratch, SequenceExec, config, physical_rules};
use chunkmill_source::Buckets;
use chunkmill_sql::Sequence;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};

/// It knows no function by name, since a bound plan holds the functions themselves.
pub(crate) fn state(budget: Budget, memory: &Memory, scratch: &Scratch) -> Result<SessionState> {
    let builder = SessionStateBuilder::new()
        .with_config(config(budget, scratch)?)
        .with_runtime_env(runtime(budget, memory, scratch)?)
        .with_physical_optimizer_rules(physical_rules())
        .with_query_planner(Arc::new(Planner));
    Ok(builder.build())
}

/// The same, with the functions that a plan from another process may name.
pub(crate) fn with_functions(state: SessionState) -> SessionState {
    SessionStateBuilder::new_from_existing(state)
        .with_scalar_functions(chunkmill_functions::scalar_udfs().to_vec())
        .with_aggregate_functions(chunkmill_functions::aggregate_udfs().to_vec())
        .with_window_functions(vec![chunkmill_functions::window_udf()])
        .build()
}

pub(crate) fn runtime(budget: Budget, memory: &Memory, scratch: &Scratch) -> Result<Arc<RuntimeEnv>> {
    chunkmill_exec::runtime(budget, memory, scratch, Arc::new(Buckets::default()))
}

#[derive(Debug)]
struct Planner;

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(Self)]);
        planner.create_physical_plan(plan, session).await
    }
}

#[async_trait]
impl ExtensionPlanner for Planner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let Some(sequence) = node.as_any().downcast_ref::<Sequence>() else { return Ok(None) };
        Ok(Some(Arc::new(SequenceExec::new(inputs.to_vec(), sequence.number())?)))
    }
}
