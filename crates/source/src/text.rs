//! Text files as a table, with the columns of the current guess.

use std::sync::Arc;

use async_trait::async_trait;
use chunkmill_exec::Watch;
use chunkmill_scan::{Compression, Input, Projection, same_name};
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{DFSchema, Result, Statistics};
use datafusion::datasource::physical_plan::FileScanConfigBuilder;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;

use crate::decode::Allowance;
use crate::files::Constants;
use crate::folders;
use crate::read::{Cut, Piece, Reading, Rejects, TextScan, runs};

/// Finding where a piece starts and ends reads two records, so it has many more.
const PIECE_RECORDS: u64 = 16;
/// What a pipe is taken to hold, so that it is never the side of a join that is kept in memory.
const PIPE_BYTES: u64 = 1 << 40;

/// How a scan may cut its files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cutting {
    /// Into pieces that any thread takes.
    Freely,
    /// Only where one partition releases the pieces of a file in order.
    InOrder,
    /// Like `InOrder` for a single file, and like `Freely` for several.
    InOrderIfAlone,
    /// Like `InOrder`, with all the files in turn.
    OnePartition,
}

#[derive(Clone, Debug)]
pub struct TextTable {
    pub inputs: Arc<[Input]>,
    pub constants: Constants,
    /// Its projection holds the columns that every scan checks, even where the optimizer finds no use for them.
    pub reading: Reading,
    /// All the columns in the files, for a scan to pick from.
    pub available: Projection,
    pub cutting: Cutting,
    pub rows_per_byte: f64,
    pub watch: Watch,
    pub allowance: Arc<Allowance>,
    /// The memory that the decoder of a file takes, as far as the sample shows.
    pub decoder_bytes: u64,
    pub rejects: Option<Arc<Rejects>>,
}

impl TextTable {
    /// A plan with a partition for each of `groups`, which other partitions may take cuts from unless it is told to
    /// preserve their order.
    pub fn read(
        &self,
        session: &dyn Session,
        groups: &[Vec<Cut>],
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
    ) -> Result<FileScanConfigBuilder> {
        let filter = conjunction(filters.iter().filter(|filter| !self.picks_files(filter)).cloned());
        let schema = self.schema();
        let names = schema.fields().iter().map(|field| field.name().as_str());
        let output: Vec<&str> = match projection {
            Some(positions) => {
                positions.iter().map(|&position| schema.field(position).name().as_str()).collect()
            }
            None => names.collect(),
        };
        let filtered = filter.iter().flat_map(Expr::column_refs).map(|column| column.name.as_str());
        let checked = self.reading.projection.columns.iter().map(|column| column.name());
        let wanted: foldhash::HashSet<&str> = output.iter().copied().chain(filtered).chain(checked).collect();

        let mut read = (*self.reading.projection).clone();
        read.columns =
            self.available.columns.iter().filter(|it| wanted.contains(it.name())).cloned().collect();
        read.raw = self.available.raw.clone().filter(|name| wanted.contains(name.as_str()));
        let constant_fields = self.constants.0.schema_ref().fields().iter().enumerate();
        let constants = constant_fields.filter(|(_, field)| wanted.contains(field.name().as_str()));
        let constants =
            Constants(self.constants.0.project(&constants.map(|(at, _)| at).collect::<Vec<_>>())?);
        let row_schema = with_constants(&read, &constants);

        let picking: Vec<_> = filters.iter().flat_map(Expr::column_refs).collect();
        let mut keys = self.reading.folders.clone();
        keys.retain(|key| wanted.contains(key.as_str()) || picking.iter().any(|column| column.name == *key));
        for key in &keys {
            let known = read.known.iter().find(|name| same_name(name, key)).cloned();
            read.columns.extend(folders::own_column(known.as_ref().unwrap_or(key)));
            read.known.extend(known.is_none().then(|| key.clone()));
        }

        let positions: foldhash::HashMap<&str, usize> =
            row_schema.fields().iter().map(|field| field.name().as_str()).zip(0..).collect();
        let output = output.iter().filter_map(|name| positions.get(name).copied()).collect();
        let rows = DFSchema::try_from(row_schema.clone())?;
        let filter = filter.map(|filter| session.create_physical_expr(filter, &rows)).transpose()?;
        let reading = Reading {
            projection: Arc::new(read),
            folders: keys,
            threads: (self.reading.threads / groups.len().max(1)).max(1),
            ..self.reading.clone()
        };
        let scan = TextScan::new(reading, row_schema, filter, output)?;

        let cuts = groups.iter().flatten();
        self.watch.expect_bytes(cuts.clone().filter_map(|cut| self.bytes(cut)).sum());
        let statistics = self.estimate(&scan, cuts.map(|cut| self.bytes(cut).unwrap_or(PIPE_BYTES)).sum());
        let inputs = self.inputs.clone();
        let groups = runs::entries(&self.inputs, groups, move |(position, range)| {
            Ok(Piece::new(inputs[*position].clone(), range.clone(), constants.of_file(*position)?))
        });
        let scan =
            Arc::new(scan.watched(self.watch.clone(), self.rejects.clone()).within(self.allowance.clone()));
        let builder = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), scan);
        Ok(builder.with_file_groups(groups).with_statistics(statistics))
    }

    /// Whether the paths alone decide `filter`. A folder's do not, if the files have a column of its name that may differ.
    fn picks_files(&self, filter: &Expr) -> bool {
        let is_contested = |name: &String| {
            self.reading.folders.contains(name)
                && self.available.known.iter().any(|known| same_name(known, name))
        };
        self.constants.decide(filter) && !filter.column_refs().iter().any(|column| is_contested(&column.name))
    }

    fn bytes(&self, (position, range): &Cut) -> Option<u64> {
        runs::stored_bytes(&self.inputs[*position], range)
    }

    /// Sizes for choosing the side of a join to keep in memory. They are never exact, so no count is taken from them.
    fn estimate(&self, scan: &TextScan, bytes: u64) -> Statistics {
        let output = scan.output.iter().map(|&position| scan.row_schema.field(position).clone());
        let output = Schema::new(output.collect::<Vec<_>>());
        let rows =
            (bytes as f64 * self.rows_per_byte).max(1.0) / if scan.filter.is_some() { 2.0 } else { 1.0 };
        let field_bytes = 1.0 / (self.rows_per_byte * self.available.columns.len().max(1) as f64).max(1e-6);
        let width = |kind: &DataType| kind.primitive_width().map_or(16.0 + field_bytes, |width| width as f64);
        let row_bytes: f64 = output.fields().iter().map(|field| width(field.data_type())).sum();
        let mut statistics = Statistics::new_unknown(&output);
        statistics.num_rows = Precision::Inexact(rows.ceil() as usize);
        statistics.total_byte_size = Precision::Inexact((rows * row_bytes.max(1.0)).ceil() as usize);
        statistics
    }

    /// Runs of consecutive cuts, of about equal size.
    fn deal(&self, files: &[usize], partitions: usize) -> Vec<Vec<Cut>> {
        let is_free =
            self.cutting == Cutting::Freely || self.cutting == Cutting::InOrderIfAlone && files.len() > 1;
        runs::deal(&self.inputs, files, partitions, |at| {
            (is_free && !seems_packed(&self.inputs[at])).then_some(PIECE_RECORDS * self.reading.record_bytes)
        })
    }
}

/// Only saves work: a compressed file is read whole by its first cut, whatever its name.
fn seems_packed(input: &Input) -> bool {
    input.part().is_some() || input.name().rsplit('.').next().is_some_and(Compression::is_extension)
}

fn with_constants(projection: &Projection, constants: &Constants) -> SchemaRef {
    let read = projection.schema();
    let fields = read.fields().iter().chain(constants.0.schema_ref().fields());
    Arc::new(Schema::new(fields.cloned().collect::<Vec<_>>()))
}

#[async_trait]
impl TableProvider for TextTable {
    fn schema(&self) -> SchemaRef {
        with_constants(&self.available, &self.constants)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Filtering inside the scan lets a `LIMIT` reach it, and is parallel even where rows keep their order.
    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Exact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let picking: Vec<Expr> = filters.iter().filter(|filter| self.picks_files(filter)).cloned().collect();
        let files = self.constants.matching(session, &picking)?;
        if files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(datafusion::common::project_schema(
                &self.schema(),
                projection,
            )?)));
        }
        let threads =
            if self.cutting == Cutting::OnePartition { 1 } else { session.config().target_partitions() };
        let partitions = self.allowance.threads(threads, self.decoder_bytes);
        let scan = self.read(session, &self.deal(&files, partitions), projection, filters)?;
        Ok(DataSourceExec::from_data_source(scan.with_limit(limit).build()))
    }
}
