//! Planning a scan of files that declare their columns: Parquet, Arrow, or the chunks of a store.

use std::sync::Arc;

use chunkmill_exec::Watch;
use chunkmill_scan::{Format, Projection, ReadOptions};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::stats::Precision;
use datafusion::common::{DFSchema, Result, Statistics};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_plan::PhysicalExpr;

use crate::decode::Allowance;
use crate::read::{Reading, TextScan};

/// What a scan reads of a table, and which rows it keeps.
pub(crate) struct ColumnScan {
    /// The table's columns that are handed on or tested, in its order.
    pub row_schema: SchemaRef,
    filter: Option<Arc<dyn PhysicalExpr>>,
    output: Vec<usize>,
}

/// What the scans of one table share.
#[derive(Clone, Debug)]
pub(crate) struct Resources {
    /// Which of the query's sources the table is.
    pub source: usize,
    pub allowance: Arc<Allowance>,
    pub watch: Watch,
}

impl ColumnScan {
    pub fn new(
        table: &Schema,
        projection: Option<&Vec<usize>>,
        filters: Option<(&dyn Session, &[Expr])>,
    ) -> Result<Self> {
        let output = projection.cloned().unwrap_or_else(|| (0..table.fields().len()).collect());
        let filter = filters.and_then(|(session, filters)| Some((session, conjunction(filters.to_vec())?)));
        let tested: foldhash::HashSet<&str> =
            filter.iter().flat_map(|(_, filter)| filter.column_refs()).map(|it| it.name.as_str()).collect();
        let tested = (0..table.fields().len()).filter(|&at| tested.contains(table.field(at).name().as_str()));
        let mut read: Vec<usize> = tested.chain(output.iter().copied()).collect();
        read.sort_unstable();
        read.dedup();
        let row_schema = Arc::new(table.project(&read)?);
        let filter = filter
            .map(|(session, it)| session.create_physical_expr(it, &DFSchema::try_from(row_schema.clone())?));
        let output = output.iter().map(|column| read.partition_point(|it| it < column)).collect();
        Ok(Self { filter: filter.transpose()?, row_schema, output })
    }

    /// `known` names all the columns in the files, which have so many `rows` and `bytes` in memory.
    pub fn of_files(
        self,
        groups: Vec<FileGroup>,
        (mut options, known): (ReadOptions, Vec<String>),
        (rows, bytes): (Precision<usize>, usize),
        resources: &Resources,
    ) -> Result<FileScanConfigBuilder> {
        let mut statistics = Statistics::new_unknown(&self.row_schema.project(&self.output)?);
        let share = if self.filter.is_some() { 2 } else { 1 };
        statistics.num_rows =
            if share > 1 { rows.map(|rows| rows.div_ceil(share)).to_inexact() } else { rows };
        statistics.total_byte_size =
            Precision::Inexact(bytes / share / known.len().max(1) * self.output.len().max(1));

        let mut projection = Projection::default();
        (options.format, projection.known) = (options.format.or(Some(Format::Arrow)), known);
        let reading = Reading::new(resources.source, Arc::new(options), Arc::new(projection));
        let scan = TextScan::new(reading, self.row_schema, self.filter, self.output)?;
        let scan = scan.watched(resources.watch.clone(), None).within(resources.allowance.clone());
        let builder = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(scan));
        Ok(builder.with_file_groups(groups).with_statistics(statistics))
    }
}
