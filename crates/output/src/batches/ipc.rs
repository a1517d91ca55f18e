//! Writes Arrow IPC: a file that can be opened at any batch, or a stream that can be read as it comes.

use std::io::{BufWriter, Write};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::writer::{FileWriter, StreamWriter};

use super::cells::cast;
use super::portable::portable;
use super::shared::{Sink, unique_names};
use super::{OutputError, Result};

pub(crate) struct IpcWriter {
    schema: SchemaRef,
    framing: Framing,
}

enum Framing {
    File(FileWriter<BufWriter<Sink>>),
    Stream(StreamWriter<BufWriter<Sink>>),
}

impl IpcWriter {
    pub(crate) fn new(sink: Sink, schema: &Schema, is_stream: bool) -> Result<Self> {
        let fields = schema.fields().iter().zip(unique_names(schema)).map(|(field, name)| {
            Field::new(name, portable(field.data_type()), true).with_metadata(field.metadata().clone())
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let framing = match is_stream {
            true => StreamWriter::try_new_buffered(sink, &schema).map(Framing::Stream),
            false => FileWriter::try_new_buffered(sink, &schema).map(Framing::File),
        };
        Ok(Self { schema, framing: framing.map_err(failure)? })
    }

    pub(crate) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns = batch.columns().iter().zip(self.schema.fields());
        let columns =
            columns.map(|(values, field)| cast(values, field.data_type())).collect::<Result<_>>()?;
        let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), columns, &rows)?;
        match &mut self.framing {
            Framing::File(writer) => writer.write(&batch),
            Framing::Stream(writer) => writer.write(&batch).and_then(|()| writer.flush()),
        }
        .map_err(failure)
    }

    /// Returns the number of bytes written in all.
    pub(crate) fn finish(self) -> Result<u64> {
        let sink = match self.framing {
            Framing::File(writer) => writer.into_inner(),
            Framing::Stream(writer) => writer.into_inner(),
        };
        let mut sink = sink.map_err(failure)?;
        sink.flush()?;
        Ok(sink.get_ref().bytes)
    }
}

fn failure(error: ArrowError) -> OutputError {
    match error {
        ArrowError::IoError(_, cause) => cause.into(),
        other => other.into(),
    }
}
