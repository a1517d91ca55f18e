//! Text files as a table, with the columns of the current guess.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use chunkmill_exec::Watch;
use chunkmill_scan::{Compression, Input, Projection, WHOLE_FILE, same_name, split_ranges};
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{DFSchema, Result, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;

use crate::decode::Allowance;
use crate::files::Constants;
use crate::folders;
use crate::read::{Piece, Reading, Rejects, TextScan};

/// Each piece costs a sniff, and the last ones decide how long a thread stands idle.
const PIECE_BYTES: Range<u64> = 1 << 20..8 << 20;
const PIECES_FOR_EACH_THREAD: u64 = 16;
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

/// A range of the file at a position among a table's inputs.
pub type Cut = (usize, Range<u64>);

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
        let group = |cuts: &Vec<Cut>| cuts.iter().map(|cut| self.file(cut, &constants)).collect();
        let groups = groups.iter().map(group).collect::<Result<Vec<FileGroup>>>()?;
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
        self.inputs[*position].size().map(|size| range.end.min(size).saturating_sub(range.start))
    }

    fn file(&self, (position, range): &Cut, constants: &Constants) -> Result<PartitionedFile> {
        let input = self.inputs[*position].clone();
        let file = PartitionedFile::new(input.name(), input.size().unwrap_or(0));
        let piece = Piece { input, range: range.clone() };
        Ok(file.with_partition_values(constants.of_file(*position)?).with_extension(piece))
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
        let size = |position: usize| self.inputs[position].size().unwrap_or(0);
        let total: u64 = files.iter().map(|&position| size(position)).sum();
        let target =
            (total / (partitions as u64 * PIECES_FOR_EACH_THREAD)).clamp(PIECE_BYTES.start, PIECE_BYTES.end);
        let is_free = partitions > 1
            && (self.cutting == Cutting::Freely
                || self.cutting == Cutting::InOrderIfAlone && files.len() > 1);
        let mut cuts = Vec::new();
        for &position in files {
            if is_free && !seems_packed(&self.inputs[position]) {
                cuts.extend(split_ranges(size(position), target).map(|range| (position, range)));
            } else {
                cuts.push((position, WHOLE_FILE));
            }
        }
        // Little data is not worth a second thread, and on one it comes in the order of its files.
        let count = if total < PIECE_BYTES.start { 1 } else { partitions.min(cuts.len()) };
        let (mut groups, mut before, mut left) = (vec![Vec::new()], 0, cuts.len());
        for cut in cuts {
            let is_full =
                before >= total / count as u64 * groups.len() as u64 || left <= count - groups.len();
            if is_full && groups.len() < count && groups.last().is_some_and(|group| !group.is_empty()) {
                groups.push(Vec::new());
            }
            (before, left) = (before + self.bytes(&cut).unwrap_or(0), left - 1);
            groups.last_mut().into_iter().for_each(|group| group.push(cut.clone()));
        }
        groups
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
