//! Arrow IPC streams of channels.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Float64Array, RecordBatch};
use arrow_ipc::MessageHeader;
pub(crate) use arrow_ipc::writer::StreamWriter as IpcWriter;
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};

use crate::BoxError;
use crate::error::catch_panic;

const MAX_HEADER_BYTES: u64 = 64 << 20;
const MAX_BATCH_BYTES: u64 = 16 << 30;

/// Memory reserved on a message's word alone. More is taken only as bytes arrive.
const TRUSTED_BYTES: u64 = 256 << 20;

const CUT: &str = "the stream was cut before its end-of-stream marker";

pub(crate) fn is_numeric(field: &Field) -> bool {
    field.data_type().is_numeric()
}

pub(crate) fn to_floats(column: &ArrayRef) -> Result<Float64Array, ArrowError> {
    Ok(arrow_cast::cast(column, &DataType::Float64)?.as_primitive().clone())
}

pub(crate) fn schema<'a>(
    names: impl Iterator<Item = &'a String>,
    metadata: HashMap<String, String>,
) -> SchemaRef {
    let fields: Vec<_> = names.map(|name| Field::new(name, DataType::Float64, false)).collect();
    Arc::new(Schema::new_with_metadata(fields, metadata))
}

pub(crate) fn batch<'a>(
    schema: SchemaRef,
    channels: impl Iterator<Item = &'a [f64]>,
) -> Result<RecordBatch, ArrowError> {
    RecordBatch::try_new(
        schema,
        channels.map(|samples| Arc::new(Float64Array::from(samples.to_vec())) as _).collect(),
    )
}

/// Reads the numeric columns of one stream, and not a byte past its end.
///
/// Arrow's own reader takes a connection that closes between two batches for a finished stream, and
/// allocates whatever length stray bytes happen to spell.
pub(crate) struct IpcReader<R> {
    input: R,
    schema: SchemaRef,
    numeric: Vec<usize>,
    ended: bool,
}

impl<R: Read> IpcReader<R> {
    pub fn new(mut input: R) -> Result<Self, BoxError> {
        let header = read_header(&mut input)?.ok_or("the stream has no schema")?;
        let schema = catch_panic(|| arrow_ipc::convert::try_schema_from_flatbuffer_bytes(&header))??;
        Ok(Self::after(Arc::new(schema), input))
    }

    /// Reads a stream whose schema has been read.
    pub fn after(schema: SchemaRef, input: R) -> Self {
        let numeric = (0..schema.fields().len()).filter(|&index| is_numeric(schema.field(index))).collect();
        Self { input, schema, numeric, ended: false }
    }

    pub fn input(&mut self) -> &mut R {
        &mut self.input
    }

    /// The schema as it was sent, with every column.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub fn read_batch(&mut self) -> Result<Option<RecordBatch>, BoxError> {
        while let Some(header) = read_header(&mut self.input)? {
            let message = arrow_ipc::root_as_message(&header).map_err(|error| error.to_string())?;
            let length = u64::try_from(message.bodyLength()).ok().filter(|&length| length <= MAX_BATCH_BYTES);
            let body =
                read_bytes(&mut self.input, length.ok_or("a batch is over 16 GiB; send smaller ones")?)?;
            if message.header_type() == MessageHeader::DictionaryBatch {
                continue;
            }
            let batch =
                message.header_as_record_batch().ok_or("the stream has a message that is not a batch")?;
            let (schema, columns, version) = (self.schema(), Some(&*self.numeric), message.version());
            let decode = || {
                arrow_ipc::reader::read_record_batch(
                    &body.into(),
                    batch,
                    schema,
                    &HashMap::new(),
                    columns,
                    &version,
                )
            };
            return Ok(Some(catch_panic(decode)??));
        }
        Ok(None)
    }
}

impl<R: Read> Iterator for IpcReader<R> {
    type Item = Result<RecordBatch, BoxError>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = if self.ended { None } else { self.read_batch().transpose() };
        self.ended = !matches!(batch, Some(Ok(_)));
        batch
    }
}

/// The next message's header, or `None` at the end-of-stream marker.
fn read_header(input: &mut impl Read) -> Result<Option<Vec<u8>>, BoxError> {
    match &read_bytes(input, 4)?[..] {
        [0xff, 0xff, 0xff, 0xff] => {}
        b"ARRO" => {
            return Err(
                "this is Arrow's file format; write the stream format (pyarrow.ipc.new_stream)".into()
            );
        }
        other => {
            return Err(format!("expected an Arrow IPC stream, found \"{}\"", other.escape_ascii()).into());
        }
    }
    let length = read_bytes(input, 4)?.iter().rev().fold(0, |length, &byte| length << 8 | u64::from(byte));
    match length {
        0 => Ok(None),
        1..=MAX_HEADER_BYTES => Ok(Some(read_bytes(input, length)?)),
        _ => Err("a message's header is over 64 MiB".into()),
    }
}

fn read_bytes(input: &mut impl Read, length: u64) -> Result<Vec<u8>, BoxError> {
    let mut bytes = Vec::with_capacity(length.min(TRUSTED_BYTES) as usize);
    match input.take(length).read_to_end(&mut bytes) {
        Ok(read) if read as u64 == length => Ok(bytes),
        Ok(_) => Err(CUT.into()),
        Err(error) if matches!(error.kind(), io::ErrorKind::ConnectionReset | io::ErrorKind::TimedOut) => {
            Err(CUT.into())
        }
        Err(error) => Err(error.into()),
    }
}
