//! Keeping groups small on their way between stages, where no budget covers them.
//!
//! Batches are usually sized in rows, but one group's state can hold megabytes of its values.

use std::sync::Arc;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::repartition::RepartitionExec;

use super::GroupExec;

/// The query's real context. An exchange hands its own context to the stage below it, which would otherwise work on
/// one row at a time as well.
struct QueryContext(Arc<TaskContext>);

pub(super) fn query_context(given: Arc<TaskContext>) -> Arc<TaskContext> {
    let carried = given.session_config().get_extension::<QueryContext>();
    carried.map_or(given, |carried| carried.0.clone())
}

/// The exchange between two stages gathers a full batch of rows, whatever they weigh. Thousands of states that each hold
/// a list can exceed the memory limit there. So where states are nested or serialised, the exchange runs in a context
/// whose batch size is 1, and passes on each batch as it comes.
pub(super) fn start_input(
    plan: &AggregateExec,
    partition: usize,
    context: &Arc<TaskContext>,
) -> Result<SendableRecordBatchStream> {
    let input = plan.input();
    let follows_stage = input
        .downcast_ref::<RepartitionExec>()
        .is_some_and(|exchange| !exchange.preserve_order() && exchange.input().is::<GroupExec>());
    let may_be_heavy = |field: &FieldRef| field.data_type().is_nested() || field.data_type().is_binary();
    if !follows_stage || !input.schema().fields().iter().any(may_be_heavy) {
        return input.execute(partition, context.clone());
    }
    let config = context.session_config().clone().with_batch_size(1);
    let config = config.with_extension(Arc::new(QueryContext(context.clone())));
    let for_exchange = TaskContext::default().with_session_config(config).with_runtime(context.runtime_env());
    input.execute(partition, Arc::new(for_exchange))
}
