//! Where a Parquet scan gets a file's bytes and its footer.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use chunkmill_store::checksum::CheckedFile;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{ParquetFileMetrics, ParquetFileReaderFactory};
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::errors::Result;
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::future::BoxFuture;
use object_store::ObjectStore;

use super::pinned::PinnedFiles;
use crate::decode::parquet::mend;

#[derive(Debug)]
pub(super) struct Readers {
    pub objects: Arc<dyn ObjectStore>,
    pub reads_chunks: bool,
    pub table: SchemaRef,
}

impl ParquetFileReaderFactory for Readers {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        footer_bytes: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> datafusion::common::Result<Box<dyn AsyncFileReader + Send>> {
        let file = if self.reads_chunks {
            let (location, bytes) = (file.object_meta.location, file.object_meta.size);
            let scanned = ParquetFileMetrics::new(partition, location.as_ref(), metrics).bytes_scanned;
            Box::new(CheckedFile::named(self.objects.clone(), location, bytes, move |read| scanned.add(read)))
        } else {
            PinnedFiles.create_reader(partition, file, footer_bytes, metrics)?
        };
        Ok(Box::new(Mended { file, table: self.table.clone() }))
    }
}

struct Mended {
    file: Box<dyn AsyncFileReader + Send>,
    table: SchemaRef,
}

impl AsyncFileReader for Mended {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes>> {
        self.file.get_bytes(range)
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>>> {
        self.file.get_byte_ranges(ranges)
    }

    fn get_metadata<'a>(
        &'a mut self,
        options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>>> {
        Box::pin(async move {
            let footer = self.file.get_metadata(options).await?;
            mend(footer, &|name| self.table.field_with_name(name).is_ok_and(|it| it.data_type().is_string()))
        })
    }
}
