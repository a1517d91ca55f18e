//! Gives extracted fields their types, for a format that needs one for each column.
//!
//! A type is known only after the last reply. So the results are spooled, and the extracted fields are then
//! written as JSON Lines and read back, which gives them just the types that a query of that format would.

use std::ops::Range;
use std::sync::Arc;

use super::error::Result;
use super::spool;
use crate::scan::ReadOptions;
use crate::table::arrow::array::RecordBatch;
use crate::table::arrow::datatypes::{Schema, SchemaRef};
use crate::table::output::{Format, OutputOptions, Writer, json_field};
use crate::table::{self, Session, Spool};

const FILE_NAME: &str = "extracted.jsonl";

/// The last columns of some results, with their types.
pub(super) struct Typed {
    values: Spool,
    columns: Range<usize>,
}

impl Typed {
    /// The last `count` columns of `results` hold JSON.
    pub(super) fn infer(results: &Spool, count: usize) -> table::Result<Self> {
        let columns = results.schema().fields().len() - count..results.schema().fields().len();
        let names: Vec<_> = columns.clone().map(|column| format!("c{column}")).collect();
        let schema = Arc::new(Schema::new(names.iter().map(json_field).collect::<Vec<_>>()));
        let folder = tempfile::tempdir()
            .map_err(|cause| table::Error::TmpDir { folder: std::env::temp_dir(), cause: cause.into() })?;
        let options = OutputOptions::new(Format::JsonLines).threads(1);
        let mut writer = Writer::create(folder.path().join(FILE_NAME), Arc::clone(&schema), &options)?;
        for batch in spool::read(results)? {
            writer.write(&RecordBatch::try_new(
                Arc::clone(&schema),
                batch?.columns()[columns.clone()].to_vec(),
            )?)?;
        }
        writer.finish()?;

        let mut options = ReadOptions::default();
        options.sample_all = true;
        // One thread keeps the order.
        let session = Session::builder().threads(1).read_options(options).base_dir(folder.path()).build()?;
        let query = session.sql(&format!("SELECT {} FROM '{FILE_NAME}'", names.join(", ")))?;
        Ok(Self { values: spool::of_query(&query)?, columns })
    }

    pub(super) fn schema(&self, results: &Spool) -> SchemaRef {
        let (kept, replaced) = results.schema().fields().split_at(self.columns.start);
        let typed = self.values.schema().fields().iter().zip(replaced);
        let typed = typed.map(|(typed, named)| Arc::new(typed.as_ref().clone().with_name(named.name())));
        Arc::new(Schema::new(kept.iter().cloned().chain(typed).collect::<Vec<_>>()))
    }

    /// Writes `results` with these columns in place of their last.
    pub(super) fn write(&self, results: &Spool, writer: &mut Writer) -> Result<()> {
        let (schema, mut batches) = (self.schema(results), spool::read(&self.values)?);
        let mut typed = RecordBatch::new_empty(Arc::clone(self.values.schema()));
        for batch in spool::read(results)? {
            let mut batch = batch?;
            while batch.num_rows() > 0 {
                if typed.num_rows() == 0 {
                    typed = batches.next().expect("each line was read back as a row")?;
                }
                let rows = batch.num_rows().min(typed.num_rows());
                let columns = batch.columns()[..self.columns.start].iter().chain(typed.columns());
                let columns = columns.map(|column| column.slice(0, rows)).collect();
                writer.write(&RecordBatch::try_new(Arc::clone(&schema), columns)?)?;
                batch = batch.slice(rows, batch.num_rows() - rows);
                typed = typed.slice(rows, typed.num_rows() - rows);
            }
        }
        Ok(())
    }
}
