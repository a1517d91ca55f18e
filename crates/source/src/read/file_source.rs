//! The leaf of a plan over files.

use std::fmt;
use std::sync::Arc;

use chunkmill_exec::taking_turns;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNodeIterator, TreeNodeRecursion};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileOpenFuture, FileOpener, FileScanConfig, FileSource};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::filter_pushdown::{FilterPushdownPropagation, PushedDown};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, PhysicalExpr};
use datafusion_datasource::TableSchema;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use object_store::ObjectStore;
use parking_lot::Mutex;

use super::piece::Partition;
use super::sieve::renumbered;
use super::{Piece, TextScan, columns, in_order};

impl FileSource for TextScan {
    fn create_file_opener(
        &self,
        _: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let mut scan = self.clone();
        // A limit counts the rows that the operators above would drop. Rejects must not depend on their timing.
        if config.limit.is_some() || scan.rejects.is_some() {
            scan.hints.clear();
        }
        Ok(Arc::new(match scan.reading.is_columnar() {
            true => Opener::Columns(Arc::new(Mutex::new(columns::Partition::new(scan, partition)?))),
            false => Opener::Text(Arc::new(Partition::new(scan))),
        }))
    }

    fn table_schema(&self) -> &TableSchema {
        &self.table_schema
    }

    fn with_batch_size(&self, rows: usize) -> Arc<dyn FileSource> {
        // A batch ends with a block of text, so aiming lower keeps most batches within the size.
        let batch_rows = if self.reading.is_columnar() { rows } else { rows * 3 / 4 };
        Arc::new(Self { batch_rows, ..self.clone() })
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        if self.reading.is_columnar() { "columns" } else { "text" }
    }

    fn fmt_extra(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.filter.iter().try_for_each(|filter| write!(f, ", filter={filter}"))?;
        self.hints.iter().try_for_each(|hint| write!(f, ", hint={hint}"))
    }

    /// Takes them as hints, so whoever offers one must still apply it.
    fn try_pushdown_filters(
        &self,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn FileSource>>> {
        let mut scan = self.clone();
        for filter in filters.iter().filter(|filter| !is_volatile(filter)) {
            scan.hints.push(renumbered(filter, &self.row_schema, |column| self.output[column])?);
        }
        let updated_node = (scan.hints.len() > self.hints.len()).then(|| Arc::new(scan) as _);
        Ok(FilterPushdownPropagation { filters: vec![PushedDown::No; filters.len()], updated_node })
    }

    /// Files are cut when the scan is planned, by rules that DataFusion does not know.
    fn supports_repartitioning(&self) -> bool {
        false
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.filter.iter().chain(&self.hints).apply_until_stop(visit)
    }
}

#[derive(Clone)]
enum Opener {
    Text(Arc<Partition>),
    Columns(Arc<Mutex<columns::Partition>>),
}

impl FileOpener for Opener {
    fn open(&self, entry: PartitionedFile) -> Result<FileOpenFuture> {
        let opener = self.clone();
        let read = move |piece: Result<Piece>| -> Result<_> {
            let (partition, piece) = match &opener {
                Self::Columns(partition) => return Ok(columns::read(partition.clone(), piece?)?.boxed()),
                Self::Text(partition) => (partition, piece?),
            };
            let open = partition.open(&piece)?;
            Ok(match open.can_be_read_ahead(&piece.range) {
                true => in_order::read(open).boxed(),
                false => open.read(piece.range)?.into_stream().boxed(),
            })
        };
        let batches = stream::iter(Piece::all_of(&entry)?).map(read).try_flatten().boxed();
        Ok(futures::future::ok(taking_turns(batches).boxed()).boxed())
    }
}
