//! The leaf of a plan over text files.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileOpenFuture, FileOpener, FileScanConfig, FileSource};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, PhysicalExpr};
use datafusion_datasource::TableSchema;
use futures::{FutureExt, StreamExt};
use object_store::ObjectStore;

use super::piece::{Partition, Piece};
use super::{TextScan, columns, in_order};

impl FileSource for TextScan {
    fn create_file_opener(
        &self,
        _: Arc<dyn ObjectStore>,
        _: &FileScanConfig,
        _: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        Ok(Arc::new(Opener(Arc::new(Partition::new(self.clone())))))
    }

    fn table_schema(&self) -> &TableSchema {
        &self.table_schema
    }

    fn with_batch_size(&self, rows: usize) -> Arc<dyn FileSource> {
        // A batch ends with a block of text, so aiming lower keeps most batches within the size.
        Arc::new(Self { batch_rows: rows * 3 / 4, ..self.clone() })
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        if self.reading.is_columnar() { "columns" } else { "text" }
    }

    fn fmt_extra(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.filter.iter().try_for_each(|filter| write!(f, ", filter={filter}"))
    }

    /// Files are cut when the scan is planned, by rules that DataFusion does not know.
    fn supports_repartitioning(&self) -> bool {
        false
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.filter.as_ref().map_or(Ok(TreeNodeRecursion::Continue), visit)
    }
}

struct Opener(Arc<Partition>);

impl FileOpener for Opener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let piece =
            file.extension::<Piece>().ok_or_else(|| internal_datafusion_err!("a file with no piece"))?;
        if self.0.scan.reading.is_columnar() {
            let batches = columns::read(self.0.scan.clone(), piece, file.partition_values.clone())?;
            return Ok(futures::future::ok(batches.boxed()).boxed());
        }
        let open = self.0.open(piece, file.partition_values.clone())?;
        let batches = if open.can_be_read_ahead(&piece.range) {
            in_order::read(open).boxed()
        } else {
            open.read(piece.range.clone())?.into_stream().boxed()
        };
        Ok(futures::future::ok(batches).boxed())
    }
}
