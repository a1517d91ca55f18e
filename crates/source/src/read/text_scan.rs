//! What a scan of text files reads, keeps and reports.

use std::sync::Arc;

use chunkmill_exec::{Watch, compact};
use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_datasource::TableSchema;

use super::{Reading, Rejects};
use crate::decode::Allowance;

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
    /// It does not travel, so each process that runs the scan gives it one.
    pub(super) allowance: Option<Arc<Allowance>>,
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
            allowance: None,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    pub fn watched(self, watch: Watch, rejects: Option<Arc<Rejects>>) -> Self {
        Self { watch, rejects, ..self }
    }

    pub fn within(self, allowance: Arc<Allowance>) -> Self {
        Self { allowance: Some(allowance), ..self }
    }

    pub(super) fn allowance(&self) -> Result<&Arc<Allowance>> {
        self.allowance.as_ref().ok_or_else(|| internal_datafusion_err!("a scan with no allowance"))
    }

    /// Adds a file's constants to the columns that were read, and keeps the rows and columns that are wanted.
    pub(super) fn select(
        &self,
        mut columns: Vec<ArrayRef>,
        rows: usize,
        constants: &[ScalarValue],
    ) -> Result<RecordBatch> {
        for value in constants {
            columns.push(value.to_array_of_size(rows)?);
        }
        let counted = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.row_schema.clone(), columns, &counted)?;
        let output = batch.project(&self.output)?;
        let Some(filter) = self.filter.as_ref().filter(|_| rows > 0) else { return Ok(output) };
        let kept =
            filter_record_batch(&output, as_boolean_array(&filter.evaluate(&batch)?.into_array(rows)?)?)?;
        Ok(if kept.num_rows() * 4 > rows { kept } else { compact(&kept)? })
    }
}
