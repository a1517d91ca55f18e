//! Parquet footers, mended so that the `parquet` crate decodes each column rightly.

use std::fmt::Display;
use std::io::{self, BufReader, Read};
use std::sync::Arc;

use bytes::Bytes;
use chunkmill_scan::lattice::{EXTENSION, JSON, PARQUET_INTERVAL, UUID};
use chunkmill_scan::{Input, Stream};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};
use datafusion::parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use datafusion::parquet::arrow::{
    ARROW_SCHEMA_META_KEY, ProjectionMask, encode_arrow_schema, parquet_to_arrow_schema,
};
use datafusion::parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use datafusion::parquet::errors::{ParquetError, Result};
use datafusion::parquet::file::metadata::{
    FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataBuilder, ParquetMetaDataReader,
};
use datafusion::parquet::file::reader::{ChunkReader, Length};
use datafusion::parquet::schema::types::{ColumnDescriptor, SchemaDescriptor, Type, TypePtr};

use super::Batches;

/// Most footers are shorter, and so take one read.
const TAIL_BYTES: u64 = 64 << 10;

pub fn unsound(cause: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("not a sound Parquet file: {cause}"))
}

fn explain(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => io::Error::other(cause),
        other => unsound(other),
    }
}

/// The [mended](mend) footer, if the stored bytes end as Parquet does.
pub(crate) fn footer(input: &Input) -> io::Result<Option<ArrowReaderMetadata>> {
    let (file, size) = (Chunks(input.clone()), input.size().unwrap_or(0));
    let tail = |length: u64| file.get_bytes(size - length.min(size), length.min(size) as usize);
    let parse = || {
        let (last, mut reader) = (tail(TAIL_BYTES)?, ParquetMetaDataReader::new());
        if !last.ends_with(b"PAR1") {
            return Ok(None);
        }
        match reader.try_parse_sized(&last, size) {
            Err(ParquetError::NeedMoreData(length)) => reader.try_parse_sized(&tail(length as u64)?, size)?,
            outcome => outcome?,
        }
        reader.finish().map(Some)
    };
    parse().map_err(explain)?.map(mended).transpose()
}

pub(super) fn mended(footer: ParquetMetaData) -> io::Result<ArrowReaderMetadata> {
    mend(footer.into())
        .and_then(|footer| ArrowReaderMetadata::try_new(footer, Default::default()))
        .map_err(explain)
}

pub(crate) fn read(
    input: Input,
    footer: ArrowReaderMetadata,
    columns: Vec<usize>,
    rows: usize,
) -> io::Result<Batches> {
    let mask = ProjectionMask::roots(footer.parquet_schema(), columns);
    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(Chunks(input), footer);
    let reader = builder.with_projection(mask).with_batch_size(rows).build().map_err(explain)?;
    Ok(Box::new(reader.map(|batch| batch.map_err(unsound))))
}

struct Chunks(Input);

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.size().unwrap_or(0)
    }
}

impl ChunkReader for Chunks {
    type T = BufReader<Stream>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        let bytes = self.0.bytes(start..u64::MAX).map_err(|error| ParquetError::External(error.into()))?;
        Ok(BufReader::with_capacity(1 << 10, Box::new(bytes)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let end = start.checked_add(length as u64).filter(|&end| end <= self.len());
        let end = end.ok_or_else(|| ParquetError::EOF("a page lies past the end".into()))?;
        let mut bytes = vec![0; length];
        self.0
            .bytes(start..end)
            .map_err(|error| ParquetError::External(error.into()))?
            .read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

/// Restates a footer where the crate would otherwise misread the file.
fn mend(footer: Arc<ParquetMetaData>) -> Result<Arc<ParquetMetaData>> {
    let about = footer.file_metadata();
    let (columns, hints) = (about.schema_descr(), about.key_value_metadata());
    let written = parquet_to_arrow_schema(columns, hints)?;
    let mut leaves = Leaves {
        columns: columns.columns().iter().map(Arc::as_ref).collect::<Vec<_>>().into_iter(),
        is_from_arrow: hints.into_iter().flatten().any(|hint| hint.key == ARROW_SCHEMA_META_KEY),
        restated: Vec::new(),
    };
    let fields = written.fields().iter().map(|field| leaves.restate(field)).collect::<Result<Fields>>()?;
    // Some old writers leave the file's own count at 0.
    let rows = footer.row_groups().iter().map(|group| group.num_rows()).fold(0, i64::saturating_add);
    let is_same = leaves.restated.iter().zip(columns.columns()).all(|(new, old)| **new == *old.self_type());
    if is_same && fields == *written.fields() && rows == about.num_rows() {
        return Ok(footer);
    }
    let root = with_leaves(&columns.root_schema_ptr(), &mut leaves.restated.into_iter());
    let hint = KeyValue::new(ARROW_SCHEMA_META_KEY.to_owned(), encode_arrow_schema(&Schema::new(fields)));
    let mended = ParquetMetaDataBuilder::new(FileMetaData::new(
        about.version(),
        rows,
        about.created_by().map(str::to_owned),
        Some(vec![hint]),
        Arc::new(SchemaDescriptor::new(root)),
        about.column_orders().cloned(),
    ));
    let mut rest = Arc::unwrap_or_clone(footer).into_builder();
    let mended = mended.set_row_groups(rest.take_row_groups()).set_column_index(rest.take_column_index());
    Ok(Arc::new(mended.set_offset_index(rest.take_offset_index()).build()))
}

/// Walks an Arrow schema beside the Parquet columns, which are its leaves in the same order.
struct Leaves<'a> {
    columns: std::vec::IntoIter<&'a ColumnDescriptor>,
    /// Whether the writer has recorded the Arrow types that its columns had.
    is_from_arrow: bool,
    restated: Vec<TypePtr>,
}

impl Leaves<'_> {
    fn restate(&mut self, field: &FieldRef) -> Result<FieldRef> {
        let data_type = match field.data_type() {
            DataType::Struct(members) => {
                DataType::Struct(members.iter().map(|member| self.restate(member)).collect::<Result<_>>()?)
            }
            DataType::List(item) => DataType::List(self.restate(item)?),
            DataType::LargeList(item) => DataType::LargeList(self.restate(item)?),
            DataType::ListView(item) | DataType::LargeListView(item) | DataType::FixedSizeList(item, _) => {
                DataType::List(self.restate(item)?)
            }
            DataType::Map(entries, is_sorted) => DataType::Map(self.restate(entries)?, *is_sorted),
            _ => return self.restate_leaf(field).map(Arc::new),
        };
        Ok(Arc::new(field.as_ref().clone().with_data_type(data_type)))
    }

    fn restate_leaf(&mut self, field: &Field) -> Result<Field> {
        let column =
            self.columns.next().ok_or_else(|| ParquetError::General("a column is missing".into()))?;
        let (converted, physical) = (column.converted_type(), column.physical_type());
        let retyped = |annotation| {
            let repetition = column.self_type().get_basic_info().repetition();
            let plain = Type::primitive_type_builder(column.name(), physical).with_repetition(repetition);
            plain.with_length(column.type_length()).with_converted_type(annotation).build().map(Arc::new)
        };
        let mut restated = column.self_type_ptr();
        // The keys of pandas' categories are too narrow for those of several files.
        let mut data_type = match field.data_type() {
            DataType::Dictionary(_, values) => (**values).clone(),
            other => other.clone(),
        };
        let is_text = data_type.is_string() || converted == ConvertedType::ENUM;
        match &data_type {
            // The crate checks for UTF-8 only under this annotation, and hands out other bytes as text unchecked.
            _ if physical == Physical::BYTE_ARRAY && is_text && converted != ConvertedType::UTF8 => {
                (restated, data_type) = (retyped(ConvertedType::UTF8)?, DataType::Utf8);
            }
            // Views would keep whole pages in memory.
            DataType::Utf8View => data_type = DataType::Utf8,
            DataType::BinaryView => data_type = DataType::Binary,
            // The crate would leave out the months.
            DataType::Interval(_) if !self.is_from_arrow => {
                (restated, data_type) = (retyped(ConvertedType::NONE)?, DataType::FixedSizeBinary(12));
            }
            // As nanoseconds, Spark's dates would wrap round outside 1677 to 2262.
            DataType::Timestamp(..) if physical == Physical::INT96 && !self.is_from_arrow => {
                data_type = DataType::Timestamp(TimeUnit::Microsecond, None);
            }
            DataType::Timestamp(unit, Some(_)) => data_type = DataType::Timestamp(*unit, Some("UTC".into())),
            _ => {}
        }
        let extension = match (column.logical_type_ref(), converted) {
            (Some(LogicalType::Uuid), _) => Some(UUID),
            (_, ConvertedType::JSON) => Some(JSON),
            (_, ConvertedType::INTERVAL) if !self.is_from_arrow => Some(PARQUET_INTERVAL),
            _ => None,
        };
        self.restated.push(restated);
        let mut field = field.clone().with_data_type(data_type);
        field.metadata_mut().extend(extension.map(|name| (EXTENSION.to_owned(), name.to_owned())));
        Ok(field)
    }
}

fn with_leaves(node: &TypePtr, leaves: &mut impl Iterator<Item = TypePtr>) -> TypePtr {
    match &**node {
        Type::GroupType { basic_info, fields } => {
            let fields = fields.iter().map(|field| with_leaves(field, leaves)).collect();
            Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields })
        }
        Type::PrimitiveType { .. } => leaves.next().unwrap_or_else(|| node.clone()),
    }
}
