//! Joins of every kind: on keys, on ranges, on any condition, or on none.
//!
//! The left input is held in one `table`, which all threads `build` and share, and the right streams past in a `pass`
//! for each. If the left does not fit, both go to `buckets` on disk. So the rows have no order and no partitioning, and
//! this operator must be in the plan before anything is planned that could rely on either.

mod bounds;
mod buckets;
mod build;
mod chains;
mod pass;
mod ranges;
mod search;
mod spec;
mod table;

use std::fmt;
use std::sync::{Arc, Weak};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, JoinSide, JoinType, NullEquality, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::joins::utils::{JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, JoinOn, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::projection::{EmbeddedProjection, ProjectionExec, try_embed_projection};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
    apply_expression_roots,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, stream};
use parking_lot::Mutex;

use self::bounds::Bound;
use self::buckets::Joiner;
use self::build::{Built, build};
use self::pass::Pass;
use self::spec::{BUILD, PROBE, Spec};
use crate::Operator;
use crate::batches::{Batches, regular};
use crate::runtime_filter::{Announcement, RuntimeFilter};
use crate::workspace::Workspace;

type Plan = Arc<dyn ExecutionPlan>;
type Building = Shared<BoxFuture<'static, Result<Built, Arc<DataFusionError>>>>;

/// A join as DataFusion describes it.
#[derive(Clone, Debug)]
struct Description {
    kind: JoinType,
    on: JoinOn,
    nulls: NullEquality,
    filter: Option<JoinFilter>,
    /// Among the columns of both sides, those that are given.
    projection: Option<Vec<usize>>,
}

pub(crate) struct JoinExec {
    inputs: [Plan; 2],
    description: Description,
    spec: Arc<Spec>,
    announcement: Arc<Announcement>,
    /// A handle for each partition that has not started. The table is freed when the last is dropped.
    building: Mutex<Vec<Option<Building>>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl JoinExec {
    fn new(inputs: [Plan; 2], description: Description, announcement: Arc<Announcement>) -> Result<Self> {
        let Description { kind, on, nulls, filter, projection } = description.clone();
        let schemas = inputs.each_ref().map(|input| input.schema());
        let (mut schema, mut columns) = build_join_schema(&schemas[BUILD], &schemas[PROBE], &kind);
        if let Some(projection) = projection {
            schema = schema.project(&projection)?;
            columns = projection.iter().map(|&column| columns[column].clone()).collect();
        }
        let spec = Spec {
            kind,
            inputs: schemas,
            keys: on.into_iter().unzip::<_, _, Vec<_>, Vec<_>>().into(),
            nulls_match: nulls == NullEquality::NullEqualsNull,
            bounds: filter.as_ref().map(Bound::all_in).unwrap_or_default(),
            filter,
            columns,
            schema: Arc::new(schema),
        };
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(spec.schema.clone()),
            Partitioning::UnknownPartitioning(inputs[PROBE].output_partitioning().partition_count()),
            EmissionType::Both,
            Boundedness::Bounded,
        ));
        let (building, metrics) = Default::default();
        Ok(Self { inputs, description, spec: Arc::new(spec), announcement, building, properties, metrics })
    }

    pub fn replacing(node: &Plan) -> Result<Option<Self>> {
        let (kind, on, nulls) = (JoinType::Inner, Vec::new(), NullEquality::NullEqualsNothing);
        let cross = Description { kind, on, nulls, filter: None, projection: None };
        let description = if let Some(join) = node.downcast_ref::<HashJoinExec>() {
            Description {
                kind: join.join_type,
                on: join.on.clone(),
                nulls: join.null_equality,
                filter: join.filter.clone(),
                projection: join.projection.as_deref().map(<[_]>::to_vec),
            }
        } else if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
            let projection = join.projection().as_deref().map(<[_]>::to_vec);
            Description { kind: *join.join_type(), filter: join.filter().cloned(), projection, ..cross }
        } else if node.is::<CrossJoinExec>() {
            cross
        } else {
            return Ok(None);
        };
        let inputs = [BUILD, PROBE].map(|side| node.children()[side].clone());
        Self::new(inputs, description, Arc::default()).map(Some)
    }

    pub fn stock(&self) -> Result<Plan> {
        let ([mut build, probe], Description { kind, on, nulls, filter, projection }) =
            (self.inputs.clone(), self.description.clone());
        if build.output_partitioning().partition_count() > 1 {
            build = Arc::new(CoalescePartitionsExec::new(build));
        }
        let shared = PartitionMode::CollectLeft;
        Ok(match on.is_empty() {
            true => Arc::new(NestedLoopJoinExec::try_new(build, probe, filter, &kind, projection)?),
            false => Arc::new(HashJoinExec::try_new(
                build, probe, on, filter, &kind, projection, shared, nulls, false,
            )?),
        })
    }

    /// Filters for the right input, which drop only rows that would have no effect.
    pub fn runtime_filters(&self) -> Result<Vec<RuntimeFilter>> {
        let Spec { keys: [_, keys], nulls_match, inputs, .. } = &*self.spec;
        if keys.is_empty() || *nulls_match || self.spec.keeps_unmatched_probes() {
            return Ok(Vec::new());
        }
        RuntimeFilter::all_of(keys, &inputs[PROBE], &self.announcement)
    }

    /// The column of an input that gives `column`, if a row that is dropped there takes only its own output with it.
    pub fn origin(&self, input: usize, column: usize) -> Option<usize> {
        let origin = &self.spec.columns[column];
        let is_padded = self.spec.gives_pairs() && self.spec.alone(1 - input).is_some();
        (origin.side == [JoinSide::Left, JoinSide::Right][input] && !is_padded).then_some(origin.index)
    }

    fn building(&self, partition: usize, space: &Workspace) -> Building {
        let mut handles = self.building.lock();
        if let Some(handle) = handles.get_mut(partition).and_then(Option::take) {
            return handle;
        }
        let announcement = self.announcement.clone();
        announcement.set(Weak::new());
        let built = build(self.spec.clone(), self.inputs.clone(), space.clone()).inspect_ok(move |built| {
            if let Built::Table(table) = built {
                announcement.set(Arc::downgrade(&table.keys));
            }
        });
        let handle = built.map_err(Arc::new).boxed().shared();
        let others = 0..self.properties.partitioning.partition_count();
        *handles = others.map(|other| (other != partition).then(|| handle.clone())).collect();
        handle
    }
}

impl fmt::Debug for JoinExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("JoinExec")
            .field("description", &self.description)
            .field("inputs", &self.inputs)
            .finish()
    }
}

impl DisplayAs for JoinExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let Description { kind, on, filter, .. } = &self.description;
        let equals = if self.spec.nulls_match { "IS" } else { "=" };
        let on: Vec<_> = on.iter().map(|(build, probe)| format!("{build} {equals} {probe}")).collect();
        write!(f, "JoinExec: join_type={kind:?}, on=[{}]", on.join(", "))?;
        filter.iter().try_for_each(|filter| write!(f, ", filter={}", filter.expression()))?;
        f.write_str(if self.spec.bounds.is_empty() { "" } else { ", searched by range" })
    }
}

impl EmbeddedProjection for JoinExec {
    fn with_projection(&self, projection: Option<Vec<usize>>) -> Result<Self> {
        let projection = match (projection, &self.description.projection) {
            (Some(outer), Some(inner)) => Some(outer.into_iter().map(|column| inner[column]).collect()),
            (outer, inner) => outer.or(inner.clone()),
        };
        let description = Description { projection, ..self.description.clone() };
        Self::new(self.inputs.clone(), description, self.announcement.clone())
    }
}

impl ExecutionPlan for JoinExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let filter = self.spec.filter.iter().map(JoinFilter::expression);
        apply_expression_roots(self.spec.keys.iter().flatten().chain(filter).cloned(), visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let inputs = [BUILD, PROBE].map(|side| children[side].clone());
        Ok(Arc::new(Self::new(inputs, self.description.clone(), self.announcement.clone())?))
    }

    fn try_swapping_with_projection(&self, projection: &ProjectionExec) -> Result<Option<Plan>> {
        try_embed_projection(projection, self)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let space = Workspace::new(Operator::Join, context, &self.metrics, partition);
        let (spec, probe, own) = (self.spec.clone(), self.inputs[PROBE].clone(), space.clone());
        let joined = self.building(partition, &space).map(move |built| -> Result<Batches> {
            Ok(match built.map_err(DataFusionError::Shared)? {
                Built::Table(table) if table.keys.rows == 0 && !spec.keeps_unmatched_probes() => {
                    stream::empty().boxed()
                }
                Built::Table(table) => {
                    let pass =
                        Pass::new(spec, table, probe.execute(partition, own.context.clone())?.boxed(), own);
                    stream::try_unfold(pass, |mut pass| async { Ok(pass.next().await?.map(|it| (it, pass))) })
                        .boxed()
                }
                Built::Buckets(queue) => {
                    let joiner = Joiner::new(spec, queue, own);
                    stream::try_unfold(joiner, |mut own| async { Ok(own.next().await?.map(|it| (it, own))) })
                        .boxed()
                }
            })
        });
        Ok(space.output(self.schema(), regular(joined.try_flatten_stream())))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
