//! The messages between the package, the engine and the workers: two lengths, a header in JSON, and a body.

use std::io::{self, Read, Write};
use std::sync::Arc;

use chunkmill_output::portable::portable;
use chunkmill_output::unique_names;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::{CastOptions, cast_with_options, concat_batches};
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) fn write(mut to: impl Write, header: &impl Serialize, body: &[u8]) -> io::Result<()> {
    let header = serde_json::to_vec(header)?;
    let lengths = [header.len(), body.len()].map(|length| (length as u64).to_le_bytes());
    to.write_all(&[lengths.as_flattened(), &header].concat())?;
    to.write_all(body)
}

pub(crate) fn read<T: DeserializeOwned>(mut from: impl Read) -> io::Result<(T, Vec<u8>)> {
    let mut lengths = [[0; 8]; 2];
    from.read_exact(lengths.as_flattened_mut())?;
    let mut part = |length: [u8; 8]| {
        // Memory is taken only as the bytes come.
        let (mut bytes, length) = (Vec::new(), u64::from_le_bytes(length));
        bytes.reserve(length.min(16 << 20) as usize);
        let is_whole = from.by_ref().take(length).read_to_end(&mut bytes)? as u64 == length;
        is_whole.then_some(bytes).ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))
    };
    Ok((serde_json::from_slice(&part(lengths[0])?)?, part(lengths[1])?))
}

/// One batch as an Arrow IPC stream, in types that every library in Python takes.
pub(crate) fn encode(batch: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
    let own = batch.schema_ref();
    let fields = own.fields().iter().zip(unique_names(own)).map(|(field, name)| {
        Field::new(name, portable(field.data_type()), true).with_metadata(field.metadata().clone())
    });
    let (schema, strict) =
        (Schema::new(fields.collect::<Vec<_>>()), CastOptions { safe: false, ..Default::default() });
    let columns = batch.columns().iter().zip(schema.fields());
    let columns = columns.map(|(values, field)| cast_with_options(values, field.data_type(), &strict));
    let (columns, rows) = (
        columns.collect::<Result<_, _>>()?,
        RecordBatchOptions::new().with_row_count(Some(batch.num_rows())),
    );
    let mut writer = StreamWriter::try_new(Vec::new(), &schema)?;
    writer.write(&RecordBatch::try_new_with_options(Arc::new(schema), columns, &rows)?)?;
    writer.into_inner()
}

pub(crate) fn decode(bytes: &[u8]) -> Result<RecordBatch, ArrowError> {
    let reader = StreamReader::try_new(bytes, None)?;
    let (schema, mut batches) = (reader.schema(), reader.collect::<Result<Vec<_>, _>>()?);
    if batches.len() == 1 { Ok(batches.swap_remove(0)) } else { concat_batches(&schema, &batches) }
}
