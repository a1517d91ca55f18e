//! Rows that wait in the system's temporary folder.

use std::env::temp_dir;

use crate::table::arrow::array::RecordBatch;
use crate::table::arrow::datatypes::SchemaRef;
use crate::table::{Query, Result, Sink, Spool, SpoolWriter};

pub(super) fn create(schema: SchemaRef) -> Result<SpoolWriter> {
    Ok(SpoolWriter::in_folder(temp_dir(), schema)?)
}

/// Runs the whole query, which may start again on the way.
pub(super) fn of_query(query: &Query) -> Result<Spool> {
    let mut sink = Restartable(None);
    query.write_to(&mut sink)?;
    Ok(sink.0.expect("a query that succeeds announces its columns").finish()?)
}

pub(super) fn read(spool: &Spool) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
    Ok(spool.batches()?.map(|batch| Ok(batch?)))
}

struct Restartable(Option<SpoolWriter>);

impl Sink for Restartable {
    fn begin(&mut self, schema: SchemaRef) -> Result<()> {
        self.0 = Some(create(schema)?);
        Ok(())
    }

    fn write(&mut self, batch: RecordBatch) -> Result<()> {
        Ok(self.0.as_mut().map_or(Ok(()), |spool| spool.write(&batch))?)
    }

    fn can_restart(&self) -> bool {
        true
    }
}
