//! What a scan reads, keeps and reports.

use std::collections::VecDeque;
use std::sync::Arc;

use chunkmill_exec::Watch;
use chunkmill_scan::Layout;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_datasource::TableSchema;
use parking_lot::Mutex;

use super::sieve::{Deferred, Sieve};
use super::{Reading, Rejects};
use crate::decode::{Allowance, Values};

/// Reads the pieces that its entries stand for, and filters the rows.
#[derive(Clone, Debug)]
pub struct TextScan {
    pub reading: Arc<Reading>,
    /// The columns that are read, and after them those that have one value for each file.
    pub row_schema: SchemaRef,
    pub filter: Option<Arc<dyn PhysicalExpr>>,
    /// The filters of joins and top-N above the scan. It may keep rows that they refuse, and they do not travel.
    pub(super) hints: Vec<Arc<dyn PhysicalExpr>>,
    /// The columns of `row_schema` that are handed on.
    pub output: Vec<usize>,
    pub batch_rows: usize,
    pub watch: Watch,
    pub rejects: Option<Arc<Rejects>>,
    /// It does not travel, so each process that runs the scan gives it one.
    pub(super) allowance: Option<Arc<Allowance>>,
    /// Those of the last text files that were cut, so that their other pieces need not sniff them again.
    pub(super) layouts: Arc<Mutex<VecDeque<Arc<Layout>>>>,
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
            hints: Vec::new(),
            output,
            batch_rows: 1,
            watch: Watch::default(),
            rejects: None,
            allowance: None,
            layouts: Arc::default(),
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

    /// The rows and columns that are wanted of `rows` that were read from a file with these `constants`, if any are.
    pub(super) fn select(
        &self,
        sieve: &mut Sieve,
        stored: &mut dyn Deferred,
        rows: usize,
        constants: &[ScalarValue],
    ) -> Result<Option<RecordBatch>> {
        let mut batch = self.with_constants(stored, rows, constants);
        let mut sifted = sieve.sift(&mut batch, rows)?;
        let (picks, mut columns) = (sifted.picks.as_deref(), Vec::with_capacity(self.output.len()));
        let rows = picks.map_or(rows, <[u32]>::len);
        if rows == 0 {
            return Ok(None);
        }
        for column in &self.output {
            let values = sifted.columns.remove(column).map_or_else(|| batch.column(*column, picks), Ok)?;
            columns.push(values.into_array()?);
        }
        let (schema, counted) =
            (self.table_schema.table_schema(), RecordBatchOptions::new().with_row_count(Some(rows)));
        Ok(Some(RecordBatch::try_new_with_options(schema.clone(), columns, &counted)?))
    }

    pub(super) fn with_constants<'a>(
        &self,
        stored: &'a mut dyn Deferred,
        rows: usize,
        constants: &'a [ScalarValue],
    ) -> impl Deferred + use<'a> {
        WithConstants { stored, width: self.row_schema.fields().len() - constants.len(), rows, constants }
    }
}

struct WithConstants<'a> {
    stored: &'a mut dyn Deferred,
    width: usize,
    rows: usize,
    constants: &'a [ScalarValue],
}

impl Deferred for WithConstants<'_> {
    fn column(&mut self, column: usize, picks: Option<&[u32]>) -> crate::Result<Values> {
        let Some(constant) = column.checked_sub(self.width) else { return self.stored.column(column, picks) };
        Ok(Values::Plain(self.constants[constant].to_array_of_size(picks.map_or(self.rows, <[u32]>::len))?))
    }
}
