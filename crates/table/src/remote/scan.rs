//! A scan of files, taken apart for the wire and put together again.

use std::ops::Range;
use std::sync::Arc;

use chunkmill_source::Address;
use chunkmill_source::read::{Piece, Reading, TextScan};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use serde::{Deserialize, Serialize};

/// A scan, as bytes and as values that DataFusion can encode.
pub struct TextParts {
    /// How the files are read.
    pub settings: Vec<u8>,
    /// What `filter` is evaluated on.
    pub row_schema: SchemaRef,
    /// Which rows are kept.
    pub filter: Option<Arc<dyn PhysicalExpr>>,
    /// For each partition its pieces, each with the columns that its path gives it.
    pub groups: Vec<Pieces>,
}

type Pieces = Vec<(Vec<u8>, Vec<ScalarValue>)>;

/// All the pieces of a partition, standing in its list as one file.
struct Parcel(Pieces);

#[derive(Serialize, Deserialize)]
struct Settings {
    reading: Arc<Reading>,
    output: Vec<usize>,
    limit: Option<usize>,
    preserve_order: bool,
}

/// A piece's file as the client listed it, its range, and whether it is a chunk of a store.
#[derive(Serialize, Deserialize)]
struct PieceAddress(Address, Range<u64>, bool);

pub(super) fn file_scan(plan: &dyn ExecutionPlan) -> Option<&FileScanConfig> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

fn external(error: serde_json::Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

impl TextParts {
    /// The parts of `plan`, if it is a scan of files.
    pub fn of(plan: &dyn ExecutionPlan) -> Result<Option<Self>> {
        let Some(config) = file_scan(plan) else { return Ok(None) };
        let Some(scan) = config.file_source.downcast_ref::<TextScan>() else { return Ok(None) };
        let settings = Settings {
            reading: scan.reading.clone(),
            output: scan.output.clone(),
            limit: config.limit,
            preserve_order: config.preserve_order,
        };
        let pack = |piece: Result<Piece>| {
            let Piece { input, range, constants, is_chunk, .. } = piece?;
            let address = PieceAddress(Address::of(&input)?, range, is_chunk);
            Ok((serde_json::to_vec(&address).map_err(external)?, constants))
        };
        let groups = config.file_groups.iter().map(|group| {
            let parcel = group.iter().next().and_then(PartitionedFile::extension::<Parcel>);
            match parcel {
                Some(parcel) => Ok(parcel.0.clone()),
                None => {
                    let runs = group.iter().map(Piece::all_of).collect::<Result<Vec<_>>>()?;
                    runs.into_iter().flatten().map(pack).collect()
                }
            }
        });
        Ok(Some(Self {
            settings: serde_json::to_vec(&settings).map_err(external)?,
            row_schema: scan.row_schema.clone(),
            filter: scan.filter.clone(),
            groups: groups.collect::<Result<_>>()?,
        }))
    }

    /// The scan again. No file is touched until it runs.
    ///
    /// One that is `only_passed_on` cannot run, and is quick to copy however many files it has.
    pub fn into_plan(self, only_passed_on: bool) -> Result<Arc<dyn ExecutionPlan>> {
        let settings: Settings = serde_json::from_slice(&self.settings).map_err(external)?;
        let reading = Arc::unwrap_or_clone(settings.reading);
        let scan = TextScan::new(reading, self.row_schema, self.filter, settings.output)?;
        let file = |(address, constants): (Vec<u8>, _)| {
            let PieceAddress(address, range, is_chunk) =
                serde_json::from_slice(&address).map_err(external)?;
            Ok(Piece { is_chunk, ..Piece::new(address.into_input(), range, constants) }.into_entry())
        };
        let groups = self.groups.into_iter().map(|group| match only_passed_on {
            true => Ok(FileGroup::new(vec![PartitionedFile::new("", 0).with_extension(Parcel(group))])),
            false => group.into_iter().map(file).collect(),
        });
        let config = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(scan))
            .with_file_groups(groups.collect::<Result<Vec<FileGroup>>>()?)
            .with_limit(settings.limit)
            .with_preserve_order(settings.preserve_order);
        Ok(DataSourceExec::from_data_source(config.build()))
    }
}
