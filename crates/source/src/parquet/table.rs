//! Parquet and Arrow files as a table.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use chunkmill_exec::Watch;
use chunkmill_scan::{Format, Input, Projection, ReadOptions, WHOLE_FILE, same_name, split_ranges};
use chunkmill_store::s3;
use datafusion::arrow::datatypes::{FieldRef, Fields, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{DataFusionError, Result, Statistics, project_schema};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion_datasource::TableSchema;
use object_store::path::Path as ObjectPath;

use super::ParquetScan;
use super::footers::{Access, Footer, Footers};
use crate::decode::Allowance;
use crate::files::Constants;
use crate::read::{Piece, Reading, TextScan};
use crate::{Error, ScanContext};

/// Each piece of an Arrow file reads its footer and dictionaries again.
const PIECE_BYTES: u64 = 64 << 20;

/// The query reads a file whose columns were not looked at, so they all must be.
#[derive(Debug, thiserror::Error)]
#[error("the columns of a Parquet file were not read")]
pub struct UnreadFooter;

#[derive(Debug)]
pub struct ParquetTable {
    footers: Arc<Footers>,
    constants: Constants,
    /// Which of the query's sources this is.
    source: usize,
    allowance: Arc<Allowance>,
    watch: Watch,
}

/// Files with their positions.
type Group<'a> = [(usize, &'a Footer)];

impl ParquetTable {
    pub(crate) fn new(footers: Arc<Footers>, constants: Constants, source: usize, at: &ScanContext) -> Self {
        Self { footers, constants, source, allowance: at.allowance(), watch: at.watch.clone() }
    }

    fn stored_fields(&self) -> impl Iterator<Item = &FieldRef> {
        self.footers.fields.iter().filter(|field| !self.constants.has(field.name()))
    }

    pub fn read_files(
        &self,
        positions: impl IntoIterator<Item = usize>,
        partitions: usize,
        projection: Option<&Vec<usize>>,
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = project_schema(&self.schema(), projection)?;
        // Also those of files that the folders have ruled out, since their own values might not.
        let mut disputes = self.footers.files.values().flatten().flat_map(|footer| &footer.disputes);
        if let Some(dispute) =
            disputes.find(|it| schema.fields().iter().any(|used| same_name(used.name(), &it.key)))
        {
            return Err(Error::Read(dispute.clone().into()).into());
        }
        let decoded = (Access::Decoded { is_splittable: false }, ObjectStoreUrl::local_filesystem());
        let mut groups: BTreeMap<(Access, ObjectStoreUrl), Vec<_>> = BTreeMap::new();
        for position in positions {
            let footer = self.footers.files.get(&position);
            if let Some(footer) = footer.ok_or_else(|| DataFusionError::External(Box::new(UnreadFooter)))? {
                let kind = match footer.access {
                    Access::Decoded { .. } => decoded.clone(),
                    access => (access, storage(&footer.input)?),
                };
                groups.entry(kind).or_default().push((position, footer));
            }
        }
        if groups.is_empty() {
            return Ok(Arc::new(EmptyExec::new(schema)));
        }
        // One partition keeps the order of the files, which two scans would not. Ours reads all but chunks.
        if partitions == 1 && groups.len() > 1 && groups.keys().all(|(access, _)| *access != Access::Chunk) {
            let mut all: Vec<_> = groups.into_values().flatten().collect();
            all.sort_by_key(|&(position, _)| position);
            groups = BTreeMap::from([(decoded, all)]);
        }
        let scans = groups.into_iter().map(|((access, storage), files)| {
            let scan = match access {
                Access::Decoded { .. } => self.decode(&files, partitions, &schema)?,
                _ => self
                    .hand_over(&files, partitions, access, storage)?
                    .with_projection_indices(projection.cloned())?,
            };
            Ok(DataSourceExec::from_data_source(scan.with_limit(limit).build()) as _)
        });
        UnionExec::try_new(scans.collect::<Result<_>>()?)
    }

    /// Has DataFusion read plain Parquet files.
    fn hand_over(
        &self,
        files: &Group,
        partitions: usize,
        access: Access,
        storage: ObjectStoreUrl,
    ) -> Result<FileScanConfigBuilder> {
        let schema =
            TableSchema::builder(Arc::new(Schema::new(self.stored_fields().cloned().collect::<Fields>())))
                .with_table_partition_cols(self.constants.0.schema_ref().fields().clone())
                .build();
        let statistics = statistics(schema.table_schema(), files);
        let file = |&(position, Footer { input, .. }): &(usize, &Footer)| {
            let mut file = PartitionedFile::new("", input.size().unwrap_or(0));
            file.object_meta.location = match (s3::Location::of(input.name()), input.local_path()) {
                (Some(object), _) => object.path()?,
                (_, Some(path)) => ObjectPath::from_filesystem_path(path)?,
                _ => input.name().into(),
            };
            let file = file.with_extension(input.clone());
            Ok(file.with_partition_values(self.constants.of_file(position)?))
        };
        let groups = files.iter().map(file).collect::<Result<FileGroup>>()?.split_files(partitions);
        let scan = if access == Access::Chunk {
            ParquetScan::of_chunks(schema)
        } else {
            ParquetScan::of_files(schema)
        };
        Ok(FileScanConfigBuilder::new(storage, scan).with_file_groups(groups).with_statistics(statistics))
    }

    /// Reads the other files as pieces of a scan of our own, which can take any input to any worker.
    fn decode(&self, files: &Group, partitions: usize, output: &Schema) -> Result<FileScanConfigBuilder> {
        let is_wanted = |field: &FieldRef| output.fields().find(field.name()).is_some();
        let constant_fields = self.constants.0.schema_ref().fields();
        let wanted: Vec<usize> =
            (0..constant_fields.len()).filter(|&at| is_wanted(&constant_fields[at])).collect();
        let constants = Constants(self.constants.0.project(&wanted)?);
        let row =
            self.stored_fields().filter(|field| is_wanted(field)).chain(constants.0.schema_ref().fields());
        let row = Arc::new(Schema::new(row.cloned().collect::<Fields>()));
        let positions =
            output.fields().iter().map(|field| row.index_of(field.name())).collect::<Result<_, _>>()?;

        let (mut options, mut projection): (ReadOptions, _) =
            ((*self.footers.options).clone(), Projection::default());
        options.format = options.format.or(Some(Format::Arrow));
        projection.known = self.footers.fields.iter().map(|field| field.name().clone()).collect();
        let reading = Reading::new(self.source, Arc::new(options), Arc::new(projection));
        let scan = TextScan::new(reading, row, None, positions)?.watched(self.watch.clone(), None);

        let mut pieces = Vec::new();
        for &(position, Footer { input, access, .. }) in files {
            let size = input.size().unwrap_or(0);
            let is_cut = partitions > 1 && *access == Access::Decoded { is_splittable: true };
            for range in if is_cut { split_ranges(size, PIECE_BYTES).collect() } else { vec![WHOLE_FILE] } {
                let file = PartitionedFile::new(input.name(), size)
                    .with_partition_values(constants.of_file(position)?);
                pieces.push(file.with_extension(Piece { input: input.clone(), range }));
            }
        }
        let most = files.iter().map(|(_, footer)| footer.decoder_bytes).max().unwrap_or(0);
        let each = pieces.len().div_ceil(self.allowance.threads(partitions, most));
        let groups = pieces.chunks(each).map(|pieces| FileGroup::new(pieces.to_vec())).collect();
        let scan = Arc::new(scan.within(self.allowance.clone()));
        let builder = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), scan);
        Ok(builder.with_file_groups(groups).with_statistics(statistics(output, files)))
    }
}

fn storage(input: &Input) -> Result<ObjectStoreUrl> {
    match s3::Location::of(input.name()) {
        Some(object) => ObjectStoreUrl::parse(object.url()),
        None => Ok(ObjectStoreUrl::local_filesystem()),
    }
}

fn statistics(schema: &Schema, files: &Group) -> Statistics {
    let mut statistics = Statistics::new_unknown(schema);
    statistics.num_rows = files.iter().fold(Precision::Exact(0), |all, (_, footer)| all.add(&footer.rows));
    statistics.total_byte_size =
        Precision::Inexact(files.iter().map(|it| it.1.bytes).fold(0, usize::saturating_add));
    statistics
}

#[async_trait]
impl TableProvider for ParquetTable {
    fn schema(&self) -> SchemaRef {
        let fields = self.stored_fields().chain(self.constants.0.schema_ref().fields());
        Arc::new(Schema::new(fields.cloned().collect::<Fields>()))
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let partitions = session.config().target_partitions();
        self.read_files(self.constants.matching(session, filters)?, partitions, projection, limit)
    }
}
