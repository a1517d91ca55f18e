//! Parquet files as a table, united by column name like text files, and read by DataFusion.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use chunkmill_output::portable::from_parquet;
use chunkmill_scan::{Input, same_name};
use chunkmill_store::s3;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{DataFusionError, Result, Statistics, plan_datafusion_err, project_schema};
use datafusion::datasource::file_format::parquet::transform_schema_to_view;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::binary::type_union_resolution;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::arrow::parquet_to_arrow_schema;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use datafusion_datasource::TableSchema;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path as ObjectPath;

use super::files::{Constants, Files};
use crate::Error;
use crate::pinned::{PinnedFile, pinned};

/// How many footers are read at once.
const LOOKUPS: usize = 16;

/// What the footers of the likely files say.
#[derive(Debug)]
pub struct Footers {
    pub fields: Fields,
    /// By the position of the file.
    files: BTreeMap<usize, Footer>,
}

#[derive(Debug)]
struct Footer {
    storage: ObjectStoreUrl,
    file: PartitionedFile,
    names: Arc<[String]>,
    rows: usize,
    bytes: usize,
}

/// The query reads a file whose columns were not looked at, so they all must be.
#[derive(Debug, thiserror::Error)]
#[error("the columns of a Parquet file were not read")]
pub struct UnreadFooter;

impl Footers {
    pub async fn read(files: &Files) -> Result<Self> {
        let footers = files.likely.iter().map(|&position| async move {
            let input = &files.inputs[position];
            let footer = read_footer(input).await.map_err(|error| {
                if let Some(unread) = chunkmill_exec::cause::<chunkmill_scan::Error>(&error) {
                    return Error::from(unread.clone());
                }
                let cause = std::io::Error::other(format!(
                    "not a sound Parquet file: {}",
                    error.find_root().message()
                ));
                Error::from(chunkmill_scan::Error::io(input.name(), cause))
            })?;
            Ok::<_, DataFusionError>((position, footer))
        });
        let mut footers = stream::iter(footers.collect::<Vec<_>>()).buffered(LOOKUPS);
        let mut all = Self { fields: Fields::empty(), files: BTreeMap::new() };
        while let Some((position, (schema, mut footer))) = footers.try_next().await? {
            let name = files.inputs[position].name();
            match all.files.last_key_value() {
                Some((_, last)) if last.names == footer.names => footer.names = last.names.clone(),
                _ => {}
            }
            all.fields =
                unite(&all.fields, schema.fields(), same_name).map_err(|(column, known, found)| {
                    plan_datafusion_err!(
                        "{name}: the column {column} is {found} here, and {known} in earlier files"
                    )
                })?;
            all.files.insert(position, footer);
        }
        Ok(all)
    }
}

async fn read_footer(input: &Input) -> Result<(Schema, Footer)> {
    let (storage, path) = match (input.local_path(), s3::Location::of(input.name())) {
        (Some(path), _) => (ObjectStoreUrl::local_filesystem(), ObjectPath::from_filesystem_path(path)?),
        (None, Some(object)) => (ObjectStoreUrl::parse(object.url())?, object.path()?),
        (None, None) => return Err(plan_datafusion_err!("it is not a file")),
    };
    let mut file = PartitionedFile::new("", input.size().unwrap_or(0));
    file.object_meta.location = path;
    let file = file.with_extension(input.clone());
    let metadata = PinnedFile::new(input.clone()).get_metadata(None).await?;
    let about = metadata.file_metadata();
    let schema =
        transform_schema_to_view(&parquet_to_arrow_schema(about.schema_descr(), about.key_value_metadata())?);
    let schema = Schema::new(schema.fields().iter().map(|field| from_parquet(field)).collect::<Fields>());
    let names = schema.fields().iter().map(|field| field.name().clone()).collect();
    let bytes = metadata.row_groups().iter().map(|group| group.total_byte_size() as usize).sum();
    Ok((schema, Footer { storage, file, names, rows: about.num_rows() as usize, bytes }))
}

type Clash = (String, DataType, DataType);

fn unite(known: &Fields, found: &Fields, is_same: fn(&str, &str) -> bool) -> Result<Fields, Clash> {
    if known == found {
        return Ok(known.clone());
    }
    let mut all: Vec<FieldRef> = known.to_vec();
    for field in found {
        // A file may itself have two columns that differ only in letter case.
        let is_free =
            |other: &FieldRef| is_same(other.name(), field.name()) && found.find(other.name()).is_none();
        match known
            .find(field.name())
            .map(|(position, _)| position)
            .or_else(|| known.iter().position(is_free))
        {
            Some(position) => all[position] = widen(&all[position], field)?.into(),
            None => all.push(field.as_ref().clone().with_nullable(true).into()),
        }
    }
    Ok(all.into_iter().map(|field| field.as_ref().clone().with_nullable(true)).collect())
}

fn widen(known: &Field, found: &Field) -> Result<Field, Clash> {
    let is_text = |kind: &DataType| matches!(kind, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View);
    let wider = match (known.data_type(), found.data_type()) {
        (a, b) if a == b => Some(a.clone()),
        (DataType::Struct(a), DataType::Struct(b)) => Some(DataType::Struct(unite(a, b, |a, b| a == b)?)),
        (DataType::List(a), DataType::List(b)) => Some(DataType::List(widen(a, b)?.into())),
        (a, b) if (is_text(a) || is_text(b)) && !a.is_nested() && !b.is_nested() => Some(DataType::Utf8View),
        (a, b) if a.is_floating() && b.is_numeric() || a.is_numeric() && b.is_floating() => {
            Some(DataType::Float64)
        }
        (a, b) => type_union_resolution(&[a.clone(), b.clone()]),
    };
    let clash = || (known.name().clone(), known.data_type().clone(), found.data_type().clone());
    Ok(known.clone().with_data_type(wider.ok_or_else(clash)?).with_nullable(true))
}

#[derive(Debug)]
pub struct ParquetTable {
    pub footers: Arc<Footers>,
    pub constants: Constants,
}

impl ParquetTable {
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
        let mut spellings: BTreeMap<(ObjectStoreUrl, Vec<String>), Vec<usize>> = BTreeMap::new();
        for position in positions {
            let footer = self.footers.files.get(&position);
            let Footer { storage, names, .. } =
                footer.ok_or_else(|| DataFusionError::External(Box::new(UnreadFooter)))?;
            let is_respelling = |name: &&String, field: &FieldRef| {
                same_name(name, field.name()) && self.footers.fields.find(name).is_none()
            };
            let spelling = |field: &FieldRef| match names.contains(field.name()) {
                true => field.name().clone(),
                false => names.iter().find(|name| is_respelling(name, field)).unwrap_or(field.name()).clone(),
            };
            let spelled = self.stored_fields().map(spelling).collect();
            spellings.entry((storage.clone(), spelled)).or_default().push(position);
        }
        if spellings.is_empty() {
            return Ok(Arc::new(EmptyExec::new(project_schema(&self.schema(), projection)?)));
        }
        let scans = spellings
            .into_iter()
            .map(|(names, files)| self.read(names, &files, partitions, projection, limit));
        UnionExec::try_new(scans.collect::<Result<_>>()?)
    }

    /// Reads files that spell their columns alike. DataFusion would take another spelling for a missing column.
    fn read(
        &self,
        (storage, spelled): (ObjectStoreUrl, Vec<String>),
        files: &[usize],
        partitions: usize,
        projection: Option<&Vec<usize>>,
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let fields =
            self.stored_fields().zip(spelled).map(|(field, name)| field.as_ref().clone().with_name(name));
        let schema = TableSchema::builder(Arc::new(Schema::new(fields.collect::<Fields>())))
            .with_table_partition_cols(self.constants.0.schema_ref().fields().clone())
            .build();
        let mut statistics = Statistics::new_unknown(schema.table_schema());
        let footers = files.iter().map(|position| &self.footers.files[position]);
        statistics.num_rows = Precision::Exact(footers.clone().map(|footer| footer.rows).sum());
        statistics.total_byte_size = Precision::Inexact(footers.clone().map(|footer| footer.bytes).sum());
        let file = |(footer, &position): (&Footer, &usize)| {
            Ok(footer.file.clone().with_partition_values(self.constants.of_file(position)?))
        };
        let groups = footers.zip(files).map(file).collect::<Result<FileGroup>>()?.split_files(partitions);
        let scan = FileScanConfigBuilder::new(storage, Arc::new(pinned(ParquetSource::new(schema))))
            .with_file_groups(groups)
            .with_statistics(statistics)
            .with_projection_indices(projection.cloned())?
            .with_limit(limit);
        let scan: Arc<dyn ExecutionPlan> = DataSourceExec::from_data_source(scan.build());
        let (read, wanted) = (scan.schema(), project_schema(&self.schema(), projection)?);
        if read == wanted {
            return Ok(scan);
        }
        let renamed = read.fields().iter().zip(wanted.fields()).enumerate().map(|(position, (from, to))| {
            (Arc::new(Column::new(from.name(), position)) as Arc<dyn PhysicalExpr>, to.name().clone())
        });
        Ok(Arc::new(ProjectionExec::try_new(renamed, scan)?))
    }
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
