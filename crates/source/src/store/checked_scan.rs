//! A Parquet scan that checks the chunks that it reads, also after it has travelled to a worker.

use std::sync::Arc;

use chunkmill_store::checksum::CheckedFile;
use datafusion::common::Result;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileScanConfig, FileSource, ParquetFileMetrics, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::execution::TaskContext;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use object_store::ObjectStore;

/// A scan's reader does not travel. Its options do, and this one means nothing to a reader.
const MARK: &str = "chunkmill store";

pub(super) fn checked(source: ParquetSource, objects: Arc<dyn ObjectStore>) -> ParquetSource {
    let mut options = source.table_parquet_options().clone();
    options.global.created_by = MARK.into();
    source
        .with_table_parquet_options(options)
        .with_parquet_file_reader_factory(Arc::new(CheckedFiles(objects)))
}

/// The source of a scan that has just been decoded, if it was [`checked`] before.
pub fn checked_again(scan: &FileScanConfig, context: &TaskContext) -> Result<Option<Arc<dyn FileSource>>> {
    let source = scan.file_source.downcast_ref::<ParquetSource>();
    let Some(source) = source.filter(|it| it.table_parquet_options().global.created_by == MARK) else {
        return Ok(None);
    };
    Ok(Some(Arc::new(checked(source.clone(), context.runtime_env().object_store(&scan.object_store_url)?))))
}

/// Makes a Parquet scan check the chunks that it reads. It needs nothing but their names and sizes.
#[derive(Debug)]
struct CheckedFiles(Arc<dyn ObjectStore>);

impl ParquetFileReaderFactory for CheckedFiles {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        _: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        let (location, bytes) = (file.object_meta.location, file.object_meta.size);
        let scanned = ParquetFileMetrics::new(partition, location.as_ref(), metrics).bytes_scanned;
        Ok(Box::new(CheckedFile::named(self.0.clone(), location, bytes, move |read| scanned.add(read))))
    }
}
