//! The leaf of a plan over plain Parquet files or a store's chunks: DataFusion's, with what it gets wrong put right.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileOpener, FileScanConfig, FileSource, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalSortExpr};
use datafusion::physical_plan::filter_pushdown::{FilterPushdownPropagation, PushedDown};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan, PhysicalExpr, SortOrderPushdownResult};
use datafusion_datasource::TableSchema;
use datafusion_datasource::morsel::Morselizer;
use object_store::ObjectStore;

use super::adapter::Adapters;
use super::blame::Blamed;
use super::pinned;
use super::readers::Readers;

pub struct ParquetScan {
    stock: Arc<dyn FileSource>,
    /// Whether the files are chunks of stores, which are checked against the checksums in their names.
    reads_chunks: bool,
}

impl ParquetScan {
    pub fn of_files(schema: TableSchema) -> Arc<dyn FileSource> {
        Arc::new(Self { stock: Arc::new(ParquetSource::new(schema)), reads_chunks: false })
    }

    pub fn of_chunks(schema: TableSchema) -> Arc<dyn FileSource> {
        let stock = Arc::new(ParquetSource::new(schema).with_enable_page_index(false));
        Arc::new(Self { stock, reads_chunks: true })
    }

    /// If `scan` is one of plain files, the same with their versions put where they travel with it.
    pub fn for_workers(scan: &FileScanConfig) -> Result<Option<FileScanConfig>> {
        let source = scan.file_source.downcast_ref::<Self>().filter(|source| !source.reads_chunks);
        source.map(|_| pinned::for_workers(scan)).transpose()
    }

    /// If `plan` is such a scan: one that DataFusion can encode, and what [`restore`](Self::restore) needs besides.
    pub fn to_stock(plan: &dyn ExecutionPlan) -> Option<(Arc<dyn ExecutionPlan>, bool)> {
        let config = config(plan)?;
        let scan = config.file_source.downcast_ref::<Self>()?;
        Some((with_source(config, scan.stock.clone()), scan.reads_chunks))
    }

    pub fn restore(stock: &dyn ExecutionPlan, reads_chunks: bool) -> Result<Arc<dyn ExecutionPlan>> {
        let config = config(stock).ok_or_else(|| internal_datafusion_err!("not a scan of files"))?;
        Ok(with_source(config, Arc::new(Self { stock: config.file_source.clone(), reads_chunks })))
    }

    fn around(&self, stock: Arc<dyn FileSource>) -> Arc<dyn FileSource> {
        Arc::new(Self { stock, reads_chunks: self.reads_chunks })
    }
}

fn config(plan: &dyn ExecutionPlan) -> Option<&FileScanConfig> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

fn with_source(config: &FileScanConfig, source: Arc<dyn FileSource>) -> Arc<dyn ExecutionPlan> {
    let mut config = config.clone();
    config.file_source = source;
    DataSourceExec::from_data_source(config)
}

/// Parquet's statistics leave out NaN, so they cannot show that a filter on floats keeps no row.
fn reads_floats(filter: &Arc<dyn PhysicalExpr>, schema: &Schema) -> bool {
    collect_columns(filter).iter().any(|column| {
        let column = Schema::new(vec![schema.fields()[column.index()].clone()]);
        column.flattened_fields().iter().map(|field| field.data_type()).any(DataType::is_floating)
    })
}

impl FileSource for ParquetScan {
    fn create_morselizer(
        &self,
        objects: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        partition: usize,
    ) -> Result<Box<dyn Morselizer>> {
        let stock = self.stock.downcast_ref::<ParquetSource>();
        let stock = stock.ok_or_else(|| internal_datafusion_err!("not a scan of Parquet"))?.clone();
        let table = self.table_schema().file_schema().clone();
        let readers = Readers { objects: objects.clone(), reads_chunks: self.reads_chunks, table };
        let mut config = config.clone();
        config.expr_adapter_factory = Some(Arc::new(Adapters));
        let stock = stock.with_parquet_file_reader_factory(Arc::new(readers));
        Ok(Blamed::morselizer(
            stock.create_morselizer(objects, &config, partition)?,
            &config.object_store_url,
        ))
    }

    /// The filters only skip row groups and pages here. The plan above still applies all of them.
    fn try_pushdown_filters(
        &self,
        mut filters: Vec<Arc<dyn PhysicalExpr>>,
        options: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn FileSource>>> {
        let kept = vec![PushedDown::No; filters.len()];
        filters.retain(|filter| !reads_floats(filter, self.table_schema().table_schema()));
        let updated = self.stock.try_pushdown_filters(filters, options)?.updated_node;
        Ok(FilterPushdownPropagation { filters: kept, updated_node: updated.map(|stock| self.around(stock)) })
    }

    fn try_pushdown_projection(&self, projection: &ProjectionExprs) -> Result<Option<Arc<dyn FileSource>>> {
        Ok(self.stock.try_pushdown_projection(projection)?.map(|stock| self.around(stock)))
    }

    fn try_pushdown_sort(
        &self,
        order: &[PhysicalSortExpr],
        properties: &EquivalenceProperties,
    ) -> Result<SortOrderPushdownResult<Arc<dyn FileSource>>> {
        Ok(self.stock.try_pushdown_sort(order, properties)?.map(|stock| self.around(stock)))
    }

    fn with_batch_size(&self, rows: usize) -> Arc<dyn FileSource> {
        self.around(self.stock.with_batch_size(rows))
    }

    fn create_file_opener(
        &self,
        objects: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        self.stock.create_file_opener(objects, config, partition)
    }

    fn reorder_files(&self, files: Vec<PartitionedFile>) -> Vec<PartitionedFile> {
        self.stock.reorder_files(files)
    }

    fn table_schema(&self) -> &TableSchema {
        self.stock.table_schema()
    }

    fn filter(&self) -> Option<Arc<dyn PhysicalExpr>> {
        self.stock.filter()
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        self.stock.projection()
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        self.stock.metrics()
    }

    fn file_type(&self) -> &str {
        self.stock.file_type()
    }

    fn fmt_extra(&self, style: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.stock.fmt_extra(style, f)
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.stock.apply_expressions(visit)
    }
}
