//! The row groups of a file, and its footer.
//!
//! The `parquet` crate's writer holds 1 KB for each column of each row group until the end, which is ten times their
//! size in the footer. So we have it encode each group's description at once, as a footer of its own, and join those:
//!
//! ```text
//! version and schema | rows | start of a list | groups ... | keys and orders | length, "PAR1"
//! ```

use std::io::{self, Write};
use std::sync::Arc;

use parquet::file::metadata::{
    FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::writer::{SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::SchemaDescPtr;

use super::super::{OutputError, Result};
use super::packing::{varint, zigzag};

const MAGIC: &[u8] = b"PAR1";
/// The footer's length and [`MAGIC`].
const TRAILER_BYTES: usize = 8;
/// In Thrift's compact protocol: the next field is a list, of structs.
const LIST_FIELD: u8 = 0x19;
const OF_STRUCTS: u8 = 0x0c;
/// A list that is shorter has its length in the same byte as its type.
const LONG_LIST: usize = 15;

/// A Parquet file that lacks its footer.
pub struct ParquetFile<W: Write> {
    sink: TrackedWrite<W>,
    schema: SchemaDescPtr,
    properties: WriterPropertiesPtr,
    groups: Vec<Group>,
    /// The length of what comes before the count of rows in any footer with this schema.
    head_bytes: usize,
}

struct Group {
    start: u64,
    rows: u64,
    description: Box<[u8]>,
}

impl<W: Write + Send> ParquetFile<W> {
    pub(super) fn new(sink: W, schema: SchemaDescPtr, properties: WriterPropertiesPtr) -> Result<Self> {
        let mut sink = TrackedWrite::new(sink);
        sink.write_all(MAGIC)?;
        Ok(Self { sink, schema, properties, groups: Vec::new(), head_bytes: 0 })
    }

    /// Adds the row group that `fill` writes. Returns the memory that this keeps.
    pub(super) fn append(
        &mut self,
        fill: impl FnOnce(&mut SerializedRowGroupWriter<W>) -> Result<()>,
    ) -> Result<usize> {
        let ordinal = self.groups.len().try_into().map_err(|_| too_large())?;
        let (schema, properties) = (self.schema.clone(), self.properties.clone());
        let start = self.written_bytes();
        let mut writer = SerializedRowGroupWriter::new(schema, properties, &mut self.sink, ordinal, None);
        fill(&mut writer)?;
        let group = Arc::unwrap_or_clone(writer.close()?);
        // With no columns it has no rows, and no bytes.
        let rows @ 1.. = group.num_rows() as u64 else { return Ok(0) };
        let (empty, alone) = (self.footer(vec![], None)?, self.footer(vec![group], None)?);
        // The two first differ in their counts of rows.
        self.head_bytes = empty.iter().zip(&alone).take_while(|(a, b)| a == b).count();
        let tail_bytes = empty.len() - self.head_bytes - counts(0, 0).len();
        let description = &alone[self.head_bytes + counts(rows, 1).len()..alone.len() - tail_bytes];
        self.groups.push(Group { start, rows, description: description.into() });
        Ok(description.len() + 2 * size_of::<Group>())
    }

    pub(super) fn written_bytes(&self) -> u64 {
        self.sink.bytes_written() as u64
    }

    /// Where each row group starts, and its number of rows.
    pub fn row_groups(&self) -> impl Iterator<Item = (u64, u64)> {
        self.groups.iter().map(|group| (group.start, group.rows))
    }

    /// The destination, which has been given all row groups.
    pub fn flushed_sink(&mut self) -> io::Result<&mut W> {
        self.sink.flush()?;
        Ok(self.sink.inner_mut())
    }

    /// Writes the footer, with `more` among its keys.
    pub fn finish(mut self, more: Option<KeyValue>) -> Result<W> {
        let keys = self.properties.key_value_metadata().into_iter().flatten().cloned().chain(more);
        let empty = self.footer(vec![], Some(keys.collect()))?;
        let start = self.sink.bytes_written();
        let mut rest = &empty[..];
        if !self.groups.is_empty() {
            self.sink.write_all(&empty[..self.head_bytes])?;
            self.sink.write_all(&counts(self.groups.iter().map(|it| it.rows).sum(), self.groups.len()))?;
            self.groups.iter().try_for_each(|group| self.sink.write_all(&group.description))?;
            rest = &empty[self.head_bytes + counts(0, 0).len()..];
        }
        self.sink.write_all(rest)?;
        let length = i32::try_from(self.sink.bytes_written() - start).map_err(|_| too_large())?;
        self.sink.write_all(&length.to_le_bytes())?;
        self.sink.write_all(MAGIC)?;
        self.sink.flush()?;
        Ok(self.sink.into_inner()?)
    }

    /// The footer of a file with only these groups, without its trailer.
    fn footer(&self, groups: Vec<RowGroupMetaData>, keys: Option<Vec<KeyValue>>) -> Result<Vec<u8>> {
        let (version, author) = (self.properties.writer_version().as_num(), self.properties.created_by());
        let file = FileMetaData::new(version, 0, Some(author.into()), keys, self.schema.clone(), None);
        let mut footer = Vec::new();
        ParquetMetaDataWriter::new(&mut footer, &ParquetMetaData::new(file, groups)).finish()?;
        footer.truncate(footer.len() - TRAILER_BYTES);
        Ok(footer)
    }
}

/// The count of rows, and the start of the list of row groups.
fn counts(rows: u64, groups: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    zigzag(rows as i64, &mut bytes);
    bytes.extend([LIST_FIELD, ((groups.min(LONG_LIST) as u8) << 4) | OF_STRUCTS]);
    if groups >= LONG_LIST {
        varint(groups as u64, &mut bytes);
    }
    bytes
}

fn too_large() -> OutputError {
    OutputError::Encode("the rows are too many for one Parquet file; write a folder of files".into())
}
