//! Parquet and Arrow files as a table.

use std::sync::Arc;

use async_trait::async_trait;
use chunkmill_scan::same_name;
use datafusion::arrow::datatypes::{FieldRef, Fields, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{DataFusionError, Result, project_schema};
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;

use super::footers::{Access, Footer, Footers};
use super::{ColumnScan, Resources};
use crate::files::Constants;
use crate::read::{Piece, runs};
use crate::{Error, ScanContext};

/// Each piece of an Arrow file reads its footer and dictionaries again.
const ARROW_PIECE_BYTES: u64 = 64 << 20;

/// The query reads a file whose columns were not looked at, so they all must be.
#[derive(Debug, thiserror::Error)]
#[error("the columns of a Parquet file were not read")]
pub struct UnreadFooter;

#[derive(Debug)]
pub struct ParquetTable {
    footers: Arc<Footers>,
    constants: Constants,
    resources: Resources,
}

impl ParquetTable {
    pub(crate) fn new(footers: Arc<Footers>, constants: Constants, source: usize, at: &ScanContext) -> Self {
        let resources = Resources { source, allowance: at.allowance(), watch: at.watch.clone() };
        Self { footers, constants, resources }
    }

    fn stored_fields(&self) -> impl Iterator<Item = &FieldRef> {
        self.footers.fields.iter().filter(|field| !self.constants.has(field.name()))
    }

    /// Every row of the files at `positions`, in one partition.
    pub fn read_files(&self, positions: impl IntoIterator<Item = usize>) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = self.schema();
        self.check_folders(schema.fields().iter().map(|field| field.name().as_str()))?;
        let plan = self.read(positions, 1, ColumnScan::new(&schema, None, None)?, None)?;
        Ok(plan.unwrap_or_else(|| Arc::new(EmptyExec::new(schema))))
    }

    /// Fails if any file contradicts its folders in one of the columns that are `used`, even one that they rule out.
    fn check_folders<'a>(&self, used: impl Iterator<Item = &'a str>) -> Result<()> {
        let used: Vec<&str> = used.filter(|name| self.constants.has(name)).collect();
        let mut disputes = self.footers.files.iter().flatten().flatten().flat_map(|footer| &footer.disputes);
        match disputes.find(|it| used.iter().any(|name| same_name(name, &it.key))) {
            Some(dispute) => Err(Error::Read(dispute.clone().into()).into()),
            None => Ok(()),
        }
    }

    /// `None` if none of the files has any bytes.
    fn read(
        &self,
        positions: impl IntoIterator<Item = usize>,
        partitions: usize,
        scan: ColumnScan,
        limit: Option<usize>,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let (footers, mut files) = (self.footers.clone(), Vec::new());
        for position in positions {
            let footer = footers.files[position].as_ref();
            let footer = footer.ok_or_else(|| DataFusionError::External(Box::new(UnreadFooter)))?;
            files.extend(footer.is_some().then_some(position));
        }
        let read = || files.iter().filter_map(|&position| footers.of(position));
        let Some(decoder_bytes) = read().map(|footer| footer.decoder_bytes).max() else { return Ok(None) };
        let rows = read().fold(Precision::Exact(0), |all, footer| all.add(&footer.rows));
        let bytes = read().map(|footer| footer.bytes).fold(0, usize::saturating_add);
        let least_bytes = |position| match footers.of(position)?.access {
            Access::File | Access::Chunk => Some(0),
            Access::Arrow => Some(ARROW_PIECE_BYTES),
            Access::Packed => None,
        };
        let partitions = self.resources.allowance.threads(partitions, decoder_bytes);
        let cuts = runs::deal(&footers.inputs, &files, partitions, least_bytes);

        let constants = self.constants.0.schema_ref().fields().iter().enumerate();
        let constants = constants.filter(|(_, field)| scan.row_schema.fields().find(field.name()).is_some());
        let constants = Constants(self.constants.0.project(&constants.map(|it| it.0).collect::<Vec<_>>())?);
        let groups = runs::entries(&self.footers.inputs, &cuts, move |(position, range)| {
            let piece =
                Piece::new(footers.inputs[*position].clone(), range.clone(), constants.of_file(*position)?);
            Ok(match footers.of(*position) {
                Some(Footer { access, kept, .. }) => {
                    Piece { is_chunk: *access == Access::Chunk, footer: kept.clone(), ..piece }
                }
                None => piece,
            })
        });
        let known = self.footers.fields.iter().map(|field| field.name().clone()).collect();
        let scan =
            scan.of_files(groups, ((*self.footers.options).clone(), known), (rows, bytes), &self.resources)?;
        Ok(Some(DataSourceExec::from_data_source(scan.with_limit(limit).build())))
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
        Ok(vec![TableProviderFilterPushDown::Exact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let partitions = session.config().target_partitions();
        let on_rows: Vec<Expr> = filters.iter().filter(|it| !self.constants.decide(it)).cloned().collect();
        let scan = ColumnScan::new(&self.schema(), projection, Some((session, &on_rows)))?;
        let picking = filters.iter().flat_map(Expr::column_refs).map(|column| column.name.as_str());
        self.check_folders(picking.chain(scan.row_schema.fields().iter().map(|it| it.name().as_str())))?;
        match self.read(self.constants.matching(session, filters)?, partitions, scan, limit)? {
            Some(plan) => Ok(plan),
            None => Ok(Arc::new(EmptyExec::new(project_schema(&self.schema(), projection)?))),
        }
    }
}
