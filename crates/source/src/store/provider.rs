//! A store as a table that queries can read.

use std::sync::Arc;

use async_trait::async_trait;
use chunkmill_exec::Watch;
use chunkmill_store::checksum::CheckedFile;
use chunkmill_store::folder::Folder;
use chunkmill_store::{Chunk, Store, StoreError};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::stats::Precision;
use datafusion::common::{DFSchema, DataFusionError, Result, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use futures::{StreamExt, TryStreamExt, stream};

use super::pruning;
use crate::parquet::ParquetScan;
use crate::{Error, decode};

/// How many chunks are looked for at once.
const LOOKUPS: usize = 8;
/// Less than this is not worth a second thread, and on one its rows come in order.
const SMALL_BYTES: u64 = 512 << 10;
/// Roughly how much larger rows are in memory than in a chunk, for choosing the small side of a join.
const EXPANSION: u64 = 3;

/// What DataFusion calls the place where `folder` is.
pub fn storage_url(folder: &Folder) -> Result<ObjectStoreUrl> {
    ObjectStoreUrl::parse(folder.url())
}

pub fn chunk_file(folder: &Folder, chunk: &Chunk) -> Result<PartitionedFile> {
    let mut file = PartitionedFile::new("", chunk.bytes);
    file.object_meta.location = folder.object(&chunk.name).map_err(Error::from)?;
    Ok(file)
}

/// Checks that the chunks are there and have their sizes.
async fn check_sizes(folder: &Folder, session: &dyn Session, chunks: &[&Chunk]) -> Result<()> {
    let objects = session.runtime_env().object_store(storage_url(folder)?)?;
    let files = chunks.iter().map(|chunk| CheckedFile::new(objects.clone(), folder, chunk));
    let checks: Vec<_> = files.map(|file| async { file?.check_size().await }).collect();
    Ok(stream::iter(checks).buffered(LOOKUPS).try_collect::<()>().await.map_err(Error::from)?)
}

#[derive(Debug)]
pub struct StoreTable(pub Store);

impl StoreTable {
    /// Reads every byte of every chunk, and returns what is wrong with each that is missing or damaged.
    pub async fn verify(&self, session: &dyn Session, watch: &Watch) -> Result<Vec<StoreError>> {
        let objects = session.runtime_env().object_store(storage_url(&self.0.folder)?)?;
        let checks = self.0.chunks().map(|chunk| {
            let (file, rows) = (CheckedFile::new(objects.clone(), &self.0.folder, chunk), chunk.rows);
            SpawnedTask::spawn(async move { file?.check_all(rows).await })
        });
        let mut checks = stream::iter(checks).buffered(session.config().target_partitions());
        let mut faults = Vec::new();
        while let Some(checked) = checks.next().await {
            watch.check()?;
            faults.extend(checked.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?.err());
        }
        Ok(faults)
    }

    /// Reads `chunks` in order, as up to `partitions` runs of consecutive chunks.
    pub async fn read(
        &self,
        session: &dyn Session,
        chunks: &[&Chunk],
        partitions: usize,
    ) -> Result<FileScanConfigBuilder> {
        // Up front, so that no row is handed out, and no count taken from the manifest, if a chunk has gone.
        check_sizes(&self.0.folder, session, chunks).await?;
        let mut groups = vec![FileGroup::default(); partitions.min(chunks.len())];
        for (position, chunk) in chunks.iter().enumerate() {
            let group = position * groups.len() / chunks.len();
            groups[group].push(chunk_file(&self.0.folder, chunk)?);
        }
        let mut statistics = Statistics::new_unknown(&self.schema());
        let total = |size: fn(&Chunk) -> u64| chunks.iter().map(|chunk| size(chunk)).sum::<u64>();
        statistics.num_rows = Precision::Exact(total(Chunk::rows) as usize);
        statistics.total_byte_size = Precision::Inexact((total(Chunk::bytes) * EXPANSION) as usize);
        let scan = FileScanConfigBuilder::new(
            storage_url(&self.0.folder)?,
            ParquetScan::of_chunks(self.schema().into()),
        );
        Ok(scan.with_file_groups(groups).with_statistics(statistics))
    }
}

#[async_trait]
impl TableProvider for StoreTable {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(decode::canonical(self.0.manifest.schema.fields())))
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    /// Skips chunks here. The planner later hands the filters to the Parquet scan, which skips row groups.
    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = &self.schema();
        let chunks = match conjunction(filters.iter().cloned()) {
            Some(filter) if !self.0.manifest.index.is_empty() => {
                let predicate = session.create_physical_expr(filter, &DFSchema::try_from(schema.clone())?)?;
                pruning::candidates(&self.0.manifest, schema, predicate)?
            }
            _ => self.0.manifest.chunks().collect(),
        };
        if chunks.is_empty() {
            return Ok(Arc::new(EmptyExec::new(datafusion::common::project_schema(schema, projection)?)));
        }
        let is_small = chunks.iter().map(|chunk| chunk.bytes).sum::<u64>() < SMALL_BYTES;
        let partitions = if is_small { 1 } else { session.config().target_partitions() };
        let scan = self.read(session, &chunks, partitions).await?;
        let scan = scan.with_projection_indices(projection.cloned())?.with_limit(limit);
        Ok(DataSourceExec::from_data_source(scan.build()))
    }
}
