//! A store as a table that queries can read.

use std::sync::Arc;

use async_trait::async_trait;
use chunkmill_scan::{Input, ReadOptions};
use chunkmill_store::checksum::{check_all, check_size, chunk_input};
use chunkmill_store::folder::Folder;
use chunkmill_store::{Chunk, Store, StoreError};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::stats::Precision;
use datafusion::common::{DFSchema, DataFusionError, Result};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileScanConfigBuilder;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use futures::{StreamExt, TryStreamExt, stream};

use super::pruning;
use crate::parquet::{ColumnScan, Resources};
use crate::read::{Piece, runs};
use crate::{Error, ScanContext, decode};

/// How many chunks are looked for at once.
const LOOKUPS: usize = 8;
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
    let checks: Vec<_> = chunks.iter().map(|chunk| check_size(&*objects, folder, chunk)).collect();
    Ok(stream::iter(checks).buffered(LOOKUPS).try_collect::<()>().await.map_err(Error::from)?)
}

#[derive(Debug)]
pub struct StoreTable(pub Store, Resources);

impl StoreTable {
    /// `source` is the store's place among the query's sources.
    pub fn new(store: Store, source: usize, at: &ScanContext) -> Self {
        Self(store, Resources { source, allowance: at.allowance(), watch: at.watch.clone() })
    }

    /// Reads every byte of every chunk, and returns what is wrong with each that is missing or damaged.
    pub async fn verify(&self, session: &dyn Session) -> Result<Vec<StoreError>> {
        let objects = session.runtime_env().object_store(storage_url(&self.0.folder)?)?;
        let checks = self.0.chunks().map(|chunk| {
            let (objects, folder, chunk) = (objects.clone(), self.0.folder.clone(), chunk.clone());
            SpawnedTask::spawn(async move { check_all(&*objects, &folder, &chunk).await })
        });
        let mut checks = stream::iter(checks).buffered(session.config().target_partitions());
        let mut faults = Vec::new();
        while let Some(checked) = checks.next().await {
            self.1.watch.check()?;
            faults.extend(checked.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?.err());
        }
        Ok(faults)
    }

    /// Reads every row of `chunks`, in order, in one partition.
    pub async fn read(&self, session: &dyn Session, chunks: &[&Chunk]) -> Result<FileScanConfigBuilder> {
        self.plan(session, chunks, 1, ColumnScan::new(&self.schema(), None, None)?).await
    }

    async fn plan(
        &self,
        session: &dyn Session,
        chunks: &[&Chunk],
        partitions: usize,
        scan: ColumnScan,
    ) -> Result<FileScanConfigBuilder> {
        // Up front, so that no row is handed out, and no count taken from the manifest, if a chunk has gone.
        check_sizes(&self.0.folder, session, chunks).await?;
        let inputs: Arc<[Input]> = chunks.iter().map(|chunk| chunk_input(&self.0.folder, chunk)).collect();
        let cuts = runs::deal(&inputs, &Vec::from_iter(0..inputs.len()), partitions, |_| Some(0));
        let groups = runs::entries(&inputs.clone(), &cuts, move |(position, range)| {
            Ok(Piece { is_chunk: true, ..Piece::new(inputs[*position].clone(), range.clone(), Vec::new()) })
        });
        let total = |size: fn(&Chunk) -> u64| chunks.iter().map(|chunk| size(chunk)).sum::<u64>();
        let size =
            (Precision::Exact(total(Chunk::rows) as usize), (total(Chunk::bytes) * EXPANSION) as usize);
        let known = self.0.manifest.schema.fields().iter().map(|field| field.name().clone()).collect();
        scan.of_files(groups, (ReadOptions::default(), known), size, &self.1)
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
        Ok(vec![TableProviderFilterPushDown::Exact; filters.len()])
    }

    /// Skips chunks here, and the scan skips row groups.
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
        let scan = ColumnScan::new(schema, projection, Some((session, filters)))?;
        let scan =
            self.plan(session, &chunks, session.config().target_partitions(), scan).await?.with_limit(limit);
        Ok(DataSourceExec::from_data_source(scan.build()))
    }
}
