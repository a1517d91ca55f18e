//! The rows of the source, read so that no call is ever made for a row that a restart would take back.

use std::fs::File;
use std::io::{self, BufWriter, Seek};
use std::sync::Arc;

use chunkmill::flow::BoxError;
use chunkmill::table::arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use chunkmill::table::arrow::datatypes::SchemaRef;
use chunkmill::table::arrow::ipc::reader::StreamReader;
use chunkmill::table::arrow::ipc::writer::StreamWriter;
use chunkmill::table::{self, Query, Sink};

use super::column::InputColumn;
use super::rows::{self, Row};

pub struct Input {
    pub columns: Vec<InputColumn>,
    /// Unknown for a stream that has any.
    pub total_rows: Option<u64>,
    batches: Box<dyn Iterator<Item = table::Result<RecordBatch>> + Send>,
}

impl Input {
    /// Takes rows as they come. A change of columns after the first is then an error.
    pub fn stream(query: &Query) -> table::Result<Self> {
        let mut batches = query.batches();
        let first = batches.next().transpose()?;
        let fields = first.iter().flat_map(|batch| batch.schema_ref().fields());
        let columns = fields.map(|field| InputColumn::new(field, false)).collect();
        let total_rows = first.iter().all(|batch| batch.num_rows() == 0).then_some(0);
        Ok(Self { columns, total_rows, batches: Box::new(first.map(Ok).into_iter().chain(batches)) })
    }

    /// Runs the whole query to a temporary file. If it `wants_types`, it finds which text columns can have one.
    pub fn spool(query: &Query, wants_types: bool) -> table::Result<Self> {
        let mut spool = Spool { file: None, columns: Vec::new(), rows: 0, wants_types };
        query.write_to(&mut spool)?;
        let Spool { file, columns, rows, .. } = spool;
        let reopen = |file: StreamWriter<BufWriter<File>>| {
            let mut file = file.into_inner()?.into_inner().map_err(io::Error::from)?;
            file.rewind()?;
            StreamReader::try_new_buffered(file, None)
        };
        let batches = file.map(reopen).transpose().map_err(failed)?.into_iter().flatten();
        Ok(Self {
            columns,
            total_rows: Some(rows),
            batches: Box::new(batches.map(|batch| batch.map_err(failed))),
        })
    }

    pub fn names(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.field.name().clone()).collect()
    }

    pub fn into_rows(self) -> impl Iterator<Item = Result<Row, BoxError>> + Send + use<> {
        let columns = self.columns;
        self.batches.flat_map(move |batch| {
            let (rows, error) = match batch.and_then(|batch| rows::of_batch(batch, &columns)) {
                Ok(rows) => (Some(rows), None),
                Err(error) => (None, Some(Err(error))),
            };
            rows.into_iter().flatten().chain(error).map(|row| row.map_err(BoxError::from))
        })
    }
}

struct Spool {
    file: Option<StreamWriter<BufWriter<File>>>,
    columns: Vec<InputColumn>,
    rows: u64,
    wants_types: bool,
}

impl Sink for Spool {
    fn begin(&mut self, schema: SchemaRef) -> table::Result<()> {
        let file = tempfile::tempfile().map_err(failed)?;
        self.file = Some(StreamWriter::try_new_buffered(file, &schema).map_err(failed)?);
        self.columns =
            schema.fields().iter().map(|field| InputColumn::new(field, self.wants_types)).collect();
        self.rows = 0;
        Ok(())
    }

    fn write(&mut self, batch: RecordBatch) -> table::Result<()> {
        self.rows += batch.num_rows() as u64;
        self.columns.iter_mut().zip(batch.columns()).for_each(|(column, values)| column.check(values));
        let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let columns = batch.columns().iter().map(compact).collect();
        let batch = RecordBatch::try_new_with_options(batch.schema(), columns, &rows)?;
        self.file.iter_mut().try_for_each(|file| file.write(&batch).map_err(failed))
    }

    fn can_restart(&self) -> bool {
        true
    }
}

/// After a sort or a filter, a few views may share buffers that would be written whole with every batch.
fn compact(values: &ArrayRef) -> ArrayRef {
    values.as_string_view_opt().map_or_else(|| Arc::clone(values), |texts| Arc::new(texts.gc()))
}

fn failed(cause: impl std::error::Error) -> table::Error {
    let folder = std::env::temp_dir();
    table::Error::Other(format!("cannot keep the input in {} ({cause}); set TMPDIR", folder.display()).into())
}
