//! What a scan of text files reads, keeps and reports.

use std::sync::Arc;

use chunkmill_exec::Watch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_datasource::TableSchema;

use super::{Reading, Rejects};

/// Reads the `Piece` that each of its files carries, and filters the rows.
#[derive(Clone, Debug)]
pub struct TextScan {
    pub reading: Arc<Reading>,
    /// The columns that are read, and after them those that have one value for each file.
    pub row_schema: SchemaRef,
    pub filter: Option<Arc<dyn PhysicalExpr>>,
    /// The columns of `row_schema` that are handed on.
    pub output: Vec<usize>,
    pub batch_rows: usize,
    pub watch: Watch,
    pub rejects: Option<Arc<Rejects>>,
    pub(super) table_schema: TableSchema,
    pub(super) metrics: ExecutionPlanMetricsSet,
}

impl TextScan {
    pub fn new(
        reading: Reading,
        row_schema: SchemaRef,
        filter: Option<Arc<dyn PhysicalExpr>>,
        output: Vec<usize>,
    ) -> Result<Self> {
        Ok(Self {
            reading: Arc::new(reading),
            table_schema: Arc::new(row_schema.project(&output)?).into(),
            row_schema,
            filter,
            output,
            batch_rows: 1,
            watch: Watch::default(),
            rejects: None,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    pub fn watched(self, watch: Watch, rejects: Option<Arc<Rejects>>) -> Self {
        Self { watch, rejects, ..self }
    }
}
