//! Arrow IPC files and streams.
//!
//! Arrow decodes the messages. They are fetched here, since its readers load every column of a batch, however large,
//! and take a stream that is cut between two batches for a whole one.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use chunkmill_scan::{Input, Stream, WHOLE_FILE};
use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt64Array, layout};
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::compute::take_arrays;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::arrow::ipc::convert::fb_to_schema;
use datafusion::arrow::ipc::reader::{read_dictionary, read_footer_length, read_record_batch};
use datafusion::arrow::ipc::{self, root_as_footer, root_as_message};

use super::{Allowance, Held};

const FILE_MAGIC: [u8; 4] = *b"ARRO";
/// Precedes the length of each message, except in streams from before Arrow 0.15.
const CONTINUATION: [u8; 4] = [0xff; 4];
/// A schema of 100,000 columns takes a fifth of this.
const MOST_HEADER_BYTES: usize = 64 << 20;
/// The alignment of the widest values.
const ALIGNMENT: u64 = 16;

trait Seekable: Read + Seek + Send {}
impl<T: Read + Seek + Send> Seekable for T {}

pub struct Reader {
    bytes: Bytes,
    schema: SchemaRef,
    /// The stored size of the largest batch, if there is a footer to tell.
    pub batch_bytes: u64,
}

enum Bytes {
    /// With the offsets of its dictionaries and of its batches.
    File {
        file: Box<dyn Seekable>,
        dictionaries: Vec<u64>,
        batches: Vec<u64>,
    },
    Stream {
        stream: Stream,
        position: u64,
        next_message: u64,
    },
}

fn unsound(cause: impl Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("not a sound Arrow file: {cause}"))
}

/// Arrow panics on some messages that pass its checks.
fn decoded<T, E: Display>(decode: impl FnOnce() -> Result<T, E>) -> io::Result<T> {
    catch_unwind(AssertUnwindSafe(decode)).map_err(|_| unsound("a message is malformed"))?.map_err(unsound)
}

fn schema(schema: Option<ipc::Schema>) -> io::Result<SchemaRef> {
    let schema = schema.ok_or_else(|| unsound("it has no schema"))?;
    let is_native = schema.endianness().equals_to_target_endianness();
    decoded(
        || if is_native { Ok(Arc::new(fb_to_schema(schema))) } else { Err("it has the other byte order") },
    )
}

impl Reader {
    /// `None` if this is the file format, whose dictionaries may follow the batches that use them.
    pub(super) fn of_stream(stream: Stream) -> io::Result<Option<Self>> {
        let mut bytes = Bytes::Stream { stream, position: 0, next_message: 0 };
        let first = bytes.word(0)?;
        if first == FILE_MAGIC {
            return Ok(None);
        }
        let (header, end) = bytes.header(first, 4)?;
        bytes.go_on_at(end);
        let schema = schema(root_as_message(&header).map_err(unsound)?.header_as_schema())?;
        Ok(Some(Self { bytes, schema, batch_bytes: 0 }))
    }

    pub(super) fn of_file(input: &Input) -> io::Result<Self> {
        let (file, size) =
            (Box::new(input.bytes(WHOLE_FILE).map_err(io::Error::other)?), input.size().unwrap_or(0));
        let mut bytes = Bytes::File { file, dictionaries: Vec::new(), batches: Vec::new() };
        let mut tail = [0; 10];
        let end = size.saturating_sub(tail.len() as u64);
        bytes.fill(end, &mut tail)?;
        let length = read_footer_length(tail).ok().filter(|&length| length <= MOST_HEADER_BYTES);
        let mut footer = vec![0; length.ok_or_else(|| unsound("it has no footer, and may be cut short"))?];
        bytes.fill(end.saturating_sub(footer.len() as u64), &mut footer)?;
        let footer = root_as_footer(&footer).map_err(unsound)?;
        if let Bytes::File { dictionaries, batches, .. } = &mut bytes {
            dictionaries
                .extend(footer.dictionaries().iter().flatten().rev().map(|block| block.offset() as u64));
            batches.extend(footer.recordBatches().iter().flatten().rev().map(|block| block.offset() as u64));
        }
        let batch_bytes =
            footer.recordBatches().iter().flatten().map(|block| block.bodyLength() as u64).max();
        Ok(Self { bytes, schema: schema(footer.schema())?, batch_bytes: batch_bytes.unwrap_or(0) })
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub fn read(
        mut self,
        columns: Vec<usize>,
        range: Range<u64>,
        rows: usize,
        allowance: &Arc<Allowance>,
    ) -> impl Iterator<Item = io::Result<RecordBatch>> + use<> {
        if let Bytes::File { batches, .. } = &mut self.bytes {
            batches.retain(|offset| range.contains(offset));
        }
        let allowance = allowance.clone();
        let mut decoder =
            Decoder { reader: self, columns, allowance, dictionaries: HashMap::new(), held: HashMap::new() };
        let mut current: Option<(RecordBatch, Held, usize)> = None;
        let mut next = move || loop {
            match &mut current {
                Some((batch, _, done)) if *done < batch.num_rows() => {
                    let start = std::mem::replace(done, batch.num_rows().min(*done + rows));
                    return copy_rows(batch, start..*done).map(Some);
                }
                // The last batch is let go before the next is read.
                Some(_) => current = None,
                None => match decoder.next_batch()? {
                    Some((batch, held)) => current = Some((batch, held, 0)),
                    None => return Ok(None),
                },
            }
        };
        std::iter::from_fn(move || next().transpose())
    }
}

/// A slice would keep its whole message in memory, and count as that much in every sort.
fn copy_rows(batch: &RecordBatch, rows: Range<usize>) -> io::Result<RecordBatch> {
    let count = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    let rows = UInt64Array::from_iter_values(rows.start as u64..rows.end as u64);
    let columns = take_arrays(batch.columns(), &rows, None).map_err(unsound)?;
    RecordBatch::try_new_with_options(batch.schema(), columns, &count).map_err(unsound)
}

impl Bytes {
    /// Reads from `offset` until `buffer` is full or the bytes end. A stream only goes forward.
    fn read(&mut self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::File { file, .. } => {
                file.seek(SeekFrom::Start(offset))?;
                read_fully(file, buffer)
            }
            Self::Stream { stream, position, .. } => {
                let mut gap =
                    offset.checked_sub(*position).ok_or_else(|| unsound("its buffers are out of order"))?;
                let mut passed = vec![0; gap.min(64 << 10) as usize];
                while let length @ 1.. = gap.min(passed.len() as u64) as usize {
                    if read_fully(stream, &mut passed[..length])? < length {
                        return Err(unsound("it is cut short"));
                    }
                    gap -= length as u64;
                }
                let count = read_fully(stream, buffer)?;
                *position = offset + count as u64;
                Ok(count)
            }
        }
    }

    fn fill(&mut self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let is_full = self.read(offset, buffer)? == buffer.len();
        if is_full { Ok(()) } else { Err(unsound("it is cut short, or its writer was not closed")) }
    }

    fn word(&mut self, offset: u64) -> io::Result<[u8; 4]> {
        let mut word = [0; 4];
        self.fill(offset, &mut word).map(|()| word)
    }

    /// The header of the message whose `first` word ends at `offset`, and where it ends. That of an end marker is empty.
    fn header(&mut self, first: [u8; 4], offset: u64) -> io::Result<(Vec<u8>, u64)> {
        let (length, start) =
            if first == CONTINUATION { (self.word(offset)?, offset + 4) } else { (first, offset) };
        let length = u32::from_le_bytes(length) as usize;
        if length > MOST_HEADER_BYTES {
            return Err(unsound("a message is malformed"));
        }
        let mut header = vec![0; length];
        self.fill(start, &mut header).map(|()| (header, start + length as u64))
    }

    fn go_on_at(&mut self, offset: u64) {
        if let Self::Stream { next_message, .. } = self {
            *next_message = offset;
        }
    }

    /// The next header, and where its body starts.
    fn next_header(&mut self) -> io::Result<Option<(Vec<u8>, u64)>> {
        let offset = match self {
            Self::File { dictionaries, batches, .. } => dictionaries.pop().or_else(|| batches.pop()),
            Self::Stream { next_message, .. } => Some(*next_message),
        };
        let Some(offset) = offset else { return Ok(None) };
        let mut first = self.word(offset)?;
        let (header, end) = self.header(first, offset + 4)?;
        if !header.is_empty() || matches!(self, Self::File { .. }) {
            return Ok(Some((header, end)));
        }
        // Another stream may have been joined to this one.
        if self.read(end, &mut first)? == 0 { Ok(None) } else { self.header(first, end + 4).map(Some) }
    }
}

/// Waits through the pauses of a pipe.
fn read_fully(reader: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match reader.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

struct Decoder {
    reader: Reader,
    columns: Vec<usize>,
    allowance: Arc<Allowance>,
    dictionaries: HashMap<i64, ArrayRef>,
    /// The memory of each dictionary.
    held: HashMap<i64, Vec<Held>>,
}

impl Decoder {
    fn next_batch(&mut self) -> io::Result<Option<(RecordBatch, Held)>> {
        while let Some((mut header, start)) = self.reader.bytes.next_header()? {
            let (body, held) = self.read_body(&mut header, start)?;
            let message = root_as_message(&header).map_err(unsound)?;
            let (version, schema) = (message.version(), self.reader.schema());
            if let Some(batch) = message.header_as_record_batch() {
                let (dictionaries, columns) = (&self.dictionaries, Some(&self.columns[..]));
                let batch =
                    decoded(|| read_record_batch(&body, batch, schema, dictionaries, columns, &version))?;
                return Ok(Some((batch, held)));
            } else if let Some(dictionary) = message.header_as_dictionary_batch() {
                decoded(|| read_dictionary(&body, dictionary, &schema, &mut self.dictionaries, &version))?;
                let all = self.held.entry(dictionary.id()).or_default();
                all.truncate(if dictionary.isDelta() { all.len() } else { 0 });
                all.push(held);
            } else if self::schema(message.header_as_schema())?.fields() != schema.fields() {
                return Err(unsound("a stream with other columns follows the first"));
            }
        }
        Ok(None)
    }

    /// Reads the buffers that the wanted columns have in the body at `start`, and points `header` at where they now are.
    fn read_body(&mut self, header: &mut [u8], start: u64) -> io::Result<(Buffer, Held)> {
        const WHAT: &str = "a record batch";
        let message = root_as_message(header).map_err(unsound)?;
        let length = u64::try_from(message.bodyLength()).map_err(unsound)?;
        self.reader.bytes.go_on_at(start + length);
        let batch = message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data());
        let Some((batch, buffers)) = batch.and_then(|batch| Some((batch, batch.buffers()?))) else {
            return Ok((Buffer::default(), self.allowance.hold(WHAT, 0)?));
        };
        let mut places: Vec<(u64, u64)> =
            buffers.iter().map(|it| (it.offset() as u64, it.length() as u64)).collect();
        // Older messages lay unions out differently, so all of their buffers are read.
        if message.header_as_record_batch().is_some() && message.version() >= ipc::MetadataVersion::V5 {
            let (mut variadic, mut rest) =
                (batch.variadicBufferCounts().into_iter().flatten(), places.iter_mut());
            for (column, field) in self.reader.schema.fields().iter().enumerate() {
                let is_wanted = self.columns.binary_search(&column).is_ok();
                for place in rest.by_ref().take(count_buffers(field.data_type(), &mut variadic)) {
                    *place = if is_wanted { *place } else { (0, 0) };
                }
            }
        }
        if places.iter().any(|&(offset, size)| offset.saturating_add(size) > length) {
            return Err(unsound("a buffer lies outside its message"));
        }
        let stored =
            places.iter().map(|(_, size)| size.next_multiple_of(ALIGNMENT)).fold(0, u64::saturating_add);
        let (held, is_compressed) = (self.allowance.hold(WHAT, stored)?, batch.compression().is_some());
        let (mut body, mut filled, mut inflated) = (vec![0; stored as usize], 0, 0u64);
        let table = buffers.bytes().as_ptr().addr() - header.as_ptr().addr();
        for ((offset, size), entry) in places.into_iter().zip(header[table..].as_chunks_mut().0) {
            let buffer = &mut body[filled..filled + size as usize];
            if size > 0 {
                self.reader.bytes.fill(start + offset, buffer)?;
            }
            // A compressed buffer starts with the length of its content, or with -1 if that follows as it is.
            let content =
                buffer.first_chunk().filter(|_| is_compressed).map(|&bytes| i64::from_le_bytes(bytes));
            inflated = inflated.saturating_add(content.unwrap_or(0).max(0) as u64);
            *entry = ipc::Buffer::new(filled as i64, size as i64).0;
            filled += size.next_multiple_of(ALIGNMENT) as usize;
        }
        drop(held);
        Ok((Buffer::from_vec(body), self.allowance.hold(WHAT, stored.saturating_add(inflated))?))
    }
}

fn count_buffers(data_type: &DataType, variadic: &mut impl Iterator<Item = i64>) -> usize {
    let own = layout(data_type);
    let more = if own.variadic { variadic.next().unwrap_or(0) as u32 as usize } else { 0 };
    let mut count = |member: &DataType| count_buffers(member, variadic);
    let members = match data_type {
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::Map(item, _) => count(item.data_type()),
        DataType::Struct(members) => members.iter().map(|member| count(member.data_type())).sum(),
        DataType::Union(members, _) => members.iter().map(|(_, member)| count(member.data_type())).sum(),
        DataType::RunEndEncoded(ends, values) => count(ends.data_type()) + count(values.data_type()),
        _ => 0,
    };
    usize::from(own.can_contain_null_mask) + own.buffers.len() + more + members
}
