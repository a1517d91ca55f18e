//! A store as a table that queries can read.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{DFSchema, Result, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use futures::{StreamExt, TryStreamExt, stream};

use super::checksum::{CheckedFile, CheckedFiles};
use super::folder::Folder;
use super::manifest::Chunk;
use super::{Store, StoreError, keys};

/// How many chunks are looked for at once.
const LOOKUPS: usize = 8;
/// Roughly how much larger rows are in memory than in a chunk, for choosing the small side of a join.
const EXPANSION: u64 = 3;

pub(super) fn chunk_file(folder: &Folder, chunk: &Chunk) -> Result<PartitionedFile, StoreError> {
    let mut file = PartitionedFile::new("", chunk.bytes);
    file.object_meta.location = folder.object(&chunk.name)?;
    Ok(file)
}

impl Store {
    /// Reads `chunks` in order, as up to `partitions` runs of consecutive chunks.
    pub(super) async fn read(
        &self,
        session: &dyn Session,
        chunks: &[&Chunk],
        partitions: usize,
    ) -> Result<FileScanConfigBuilder> {
        let objects = session.runtime_env().object_store(self.folder.url())?;
        // Up front, so that no row is handed out, and no count taken from the manifest, if a chunk has gone.
        let files = chunks.iter().map(|chunk| CheckedFile::new(objects.clone(), &self.folder, chunk));
        let checks: Vec<_> = files.map(|file| async { file?.check_size().await }).collect();
        stream::iter(checks).buffered(LOOKUPS).try_collect::<()>().await?;

        let mut groups = vec![FileGroup::default(); partitions.min(chunks.len())];
        for (position, chunk) in chunks.iter().enumerate() {
            let group = position * groups.len() / chunks.len();
            groups[group].push(chunk_file(&self.folder, chunk)?);
        }
        let mut statistics = Statistics::new_unknown(&self.manifest.schema);
        let total = |size: fn(&Chunk) -> u64| chunks.iter().map(|chunk| size(chunk)).sum::<u64>();
        statistics.num_rows = Precision::Exact(total(Chunk::rows) as usize);
        statistics.total_byte_size = Precision::Inexact((total(Chunk::bytes) * EXPANSION) as usize);
        let source = ParquetSource::new(self.manifest.schema.clone())
            .with_enable_page_index(false)
            .with_parquet_file_reader_factory(Arc::new(CheckedFiles(objects)));
        let scan = FileScanConfigBuilder::new(self.folder.url(), Arc::new(source));
        Ok(scan.with_file_groups(groups).with_statistics(statistics))
    }
}

#[async_trait]
impl TableProvider for Store {
    fn schema(&self) -> SchemaRef {
        self.manifest.schema.clone()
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
        let schema = &self.manifest.schema;
        let chunks = match conjunction(filters.iter().cloned()) {
            Some(filter) if !self.manifest.index.is_empty() => {
                let predicate = session.create_physical_expr(filter, &DFSchema::try_from(schema.clone())?)?;
                keys::candidates(&self.manifest, predicate)?
            }
            _ => self.manifest.chunks().collect(),
        };
        if chunks.is_empty() {
            return Ok(Arc::new(EmptyExec::new(datafusion::common::project_schema(schema, projection)?)));
        }
        let scan = self.read(session, &chunks, session.config().target_partitions()).await?;
        let scan = scan.with_projection_indices(projection.cloned())?.with_limit(limit);
        Ok(DataSourceExec::from_data_source(scan.build()))
    }
}
