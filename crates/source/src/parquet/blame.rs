//! Naming the file in the errors of a Parquet scan, which DataFusion does not.

use std::io;
use std::sync::Arc;

use chunkmill_scan as scan;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::error::ArrowError;
use datafusion::common::{DataFusionError, Result};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::parquet::errors::ParquetError;
use datafusion_datasource::morsel::{Morsel, MorselPlan, MorselPlanner, Morselizer};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::pinned::input_of;
use crate::decode::parquet::unsound;

/// A step in reading what has this name.
#[derive(Debug)]
pub(super) struct Blamed<T: ?Sized> {
    step: Box<T>,
    name: Arc<str>,
}

impl Blamed<dyn Morselizer> {
    pub fn morselizer(step: Box<dyn Morselizer>, storage: &ObjectStoreUrl) -> Box<dyn Morselizer> {
        Box::new(Self { step, name: storage.as_str().trim_start_matches("file://").into() })
    }
}

/// The errors of the query's own expressions, and those of storage, stay as they are.
fn blame(name: &str, error: DataFusionError) -> DataFusionError {
    let cause: io::Error = match error {
        DataFusionError::ParquetError(cause) if !matches!(*cause, ParquetError::External(_)) => {
            unsound(cause)
        }
        DataFusionError::ArrowError(cause, trace) => match *cause {
            ArrowError::ParquetError(message) => unsound(message),
            other => return DataFusionError::ArrowError(other.into(), trace),
        },
        DataFusionError::IoError(cause) => cause,
        other => return other,
    };
    DataFusionError::External(Box::new(scan::Error::io(name, cause)))
}

impl Morselizer for Blamed<dyn Morselizer> {
    fn plan_file(&self, file: PartitionedFile) -> Result<Box<dyn MorselPlanner>> {
        let chunk = |_| format!("{}{}", self.name, file.object_meta.location).into();
        let name = input_of(&file).map_or_else(chunk, |input| input.name().into());
        Ok(Box::new(Blamed { step: self.step.plan_file(file)?, name }))
    }
}

impl MorselPlanner for Blamed<dyn MorselPlanner> {
    fn plan(self: Box<Self>) -> Result<Option<MorselPlan>> {
        let Self { step, name } = *self;
        let Some(mut plan) = step.plan().map_err(|error| blame(&name, error))? else { return Ok(None) };
        let morsels =
            plan.take_morsels().into_iter().map(|step| Box::new(Blamed { step, name: name.clone() }) as _);
        let ready = plan
            .take_ready_planners()
            .into_iter()
            .map(|step| Box::new(Self { step, name: name.clone() }) as _);
        let mut blamed = MorselPlan::new().with_morsels(morsels.collect()).with_planners(ready.collect());
        if let Some(pending) = plan.take_pending_planner() {
            blamed.set_pending_planner(async move {
                let step = pending.await.map_err(|error| blame(&name, error))?;
                Ok(Box::new(Self { step, name }) as Box<dyn MorselPlanner>)
            });
        }
        Ok(Some(blamed))
    }
}

impl Morsel for Blamed<dyn Morsel> {
    fn into_stream(self: Box<Self>) -> BoxStream<'static, Result<RecordBatch>> {
        let Self { step, name } = *self;
        step.into_stream().map_err(move |error| blame(&name, error)).boxed()
    }
}
