//! Reading a Parquet file through the [`Input`] that it has as an extension, and so at the version that was listed.
//!
//! DataFusion's own reader opens the path afresh for each range, and would mix the pages of two versions.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use chunkmill_scan::{self as scan, Input};
use chunkmill_store::s3;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfig, FileScanConfigBuilder, ParquetFileMetrics, ParquetFileReaderFactory,
};
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::errors::{ParquetError, Result as ParquetResult};
use datafusion::parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet};
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use object_store::path::Path as ObjectPath;

use crate::Address;

/// The scan with each file's [`Address`] in the place of its path, since extensions do not travel.
pub(super) fn for_workers(scan: &FileScanConfig) -> Result<FileScanConfig> {
    let addressed = |file: &PartitionedFile| {
        let address = serde_json::to_vec(&Address::of(&input_of(file)?)?).map_err(external)?;
        let mut file = file.clone();
        file.object_meta.location = ObjectPath::from(hex::encode(address));
        Ok(file)
    };
    let groups = scan.file_groups.iter().map(|group| group.iter().map(addressed).collect());
    let groups = groups.collect::<Result<Vec<FileGroup>>>()?;
    Ok(FileScanConfigBuilder::from(scan.clone()).with_file_groups(groups).build())
}

fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

pub(super) fn input_of(file: &PartitionedFile) -> Result<Input> {
    if let Some(input) = file.extension::<Input>() {
        return Ok(input.clone());
    }
    let address = hex::decode(file.object_meta.location.as_ref()).ok();
    let address = address.and_then(|address| serde_json::from_slice(&address).ok());
    address.map(Address::into_input).ok_or_else(|| internal_datafusion_err!("a Parquet file with no input"))
}

#[derive(Debug)]
pub(super) struct PinnedFiles;

impl ParquetFileReaderFactory for PinnedFiles {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        footer_bytes: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        let input = input_of(&file)?;
        let bytes_scanned = ParquetFileMetrics::new(partition, input.name(), metrics).bytes_scanned;
        Ok(Box::new(PinnedFile { input, footer_bytes, bytes_scanned }))
    }
}

/// Its errors are those of [`chunkmill_scan`], wrapped as external ones.
struct PinnedFile {
    input: Input,
    footer_bytes: Option<usize>,
    bytes_scanned: Count,
}

fn read_ranges(input: &Input, ranges: &[Range<u64>]) -> scan::Result<Vec<Bytes>> {
    let read = |range: &Range<u64>| {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let filled = input.bytes(range.clone())?.read_exact(&mut bytes);
        filled.map(|()| Bytes::from(bytes)).map_err(|cause| scan::Error::io(input.name(), cause))
    };
    ranges.iter().map(read).collect()
}

async fn fetch(input: Input, ranges: Vec<Range<u64>>) -> scan::Result<Vec<Bytes>> {
    let name = input.name().to_owned();
    let failed = |cause| scan::Error::io(&name, cause);
    if ranges.iter().any(|range| range.start > range.end || Some(range.end) > input.size()) {
        return Err(failed(io::Error::other("its footer points outside the file")));
    }
    match s3::Location::of(&name).filter(|_| input.part().is_none()) {
        Some(location) => s3::get_ranges(location, input.version(), &ranges).await.map_err(failed),
        None => {
            let reading = SpawnedTask::spawn_blocking(move || read_ranges(&input, &ranges));
            reading.join_unwind().await.map_err(|cause| failed(io::Error::other(cause)))?
        }
    }
}

impl AsyncFileReader for PinnedFile {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.get_byte_ranges(vec![range]).map_ok(|mut ranges| ranges.remove(0)).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        let fetched =
            fetch(self.input.clone(), ranges).map_err(|error| ParquetError::External(Box::new(error)));
        fetched.inspect_ok(|all| self.bytes_scanned.add(all.iter().map(Bytes::len).sum())).boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        let reader = ParquetMetaDataReader::new()
            .with_arrow_reader_options(options)
            .with_prefetch_hint(self.footer_bytes);
        let size = self.input.size().unwrap_or(0);
        reader.load_and_finish(self, size).map_ok(Arc::new).boxed()
    }
}
