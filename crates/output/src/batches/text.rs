//! Writes the text formats: rows to bytes, bytes to compressed pieces, and pieces to the sink in order.

use std::borrow::Cow;
use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::delimited::Delimited;
use super::json_lines::JsonLines;
use super::shared::{Sink, data_bytes, unique_names};
use super::table::{self, Table};
use super::terminal::escape_controls;
use super::turns::{Ticket, Turns};
use super::workers::Workers;
use super::{Cells, Compression, Format, OutputError, OutputOptions, Result, markdown};

/// A thread that has more text than this waits for its turn and appends it before going on.
const MAX_PIECE_BYTES: usize = 4 << 20;
/// Smaller pieces compress badly.
const MIN_COMPRESSED_PIECE_BYTES: usize = 256 << 10;
/// A smaller batch is not worth a thread's time, nor a compressed piece of its own.
const MIN_JOB_BYTES: usize = 32 << 10;

pub(crate) struct TextWriter {
    style: Style,
    pieces: Pieces,
    schema: SchemaRef,
    /// Text made on the caller's thread that is not yet with the sink.
    pending: Vec<u8>,
    has_begun: bool,
    has_rows: bool,
    workers: Workers,
    sink: Turns<Sink>,
}

enum Style {
    Rows(Arc<RowFormat>),
    /// A table's rows depend on each other, so it is drawn on the caller's thread.
    Table(Table),
}

enum RowFormat {
    Delimited(Delimited),
    Json(JsonLines),
    /// Each row starts with the comma and the line break that follow the one before it.
    JsonArray(JsonLines),
    Markdown,
    Lines,
}

/// How text becomes the bytes that are appended.
#[derive(Clone, Copy)]
struct Pieces {
    max_bytes: usize,
    compression: Option<Compression>,
    terminal: bool,
}

impl TextWriter {
    pub(crate) fn new(sink: Sink, schema: SchemaRef, options: &OutputOptions) -> Result<Self> {
        let columns = schema.fields().len();
        let style = match options.format {
            Format::Csv | Format::Tsv => {
                let usual = if options.format == Format::Csv { b',' } else { b'\t' };
                let delimited = Delimited::new(options.delimiter.unwrap_or(usual), options.escape_formulas);
                Style::Rows(RowFormat::Delimited(delimited).into())
            }
            Format::JsonLines => Style::Rows(RowFormat::Json(JsonLines::new(&unique_names(&schema))).into()),
            Format::JsonArray => {
                Style::Rows(RowFormat::JsonArray(JsonLines::new(&unique_names(&schema))).into())
            }
            Format::Markdown => Style::Rows(RowFormat::Markdown.into()),
            Format::Lines if columns == 1 => Style::Rows(RowFormat::Lines.into()),
            Format::Lines => return Err(OutputError::LinesNeedOneColumn(columns)),
            _ => Style::Table(Table::new(&schema, options.width)),
        };
        // Half for waiting batches, and half for each thread's text, whose buffer grows by doubling.
        let half = options.buffer_bytes / 2;
        let max_bytes = (half / options.threads / 2).min(MAX_PIECE_BYTES);
        Ok(Self {
            style,
            pieces: Pieces { max_bytes, compression: options.compression, terminal: options.terminal },
            schema,
            pending: Vec::new(),
            has_begun: !options.header,
            has_rows: false,
            workers: Workers::new(options.threads, 2 * options.threads, half),
            sink: Turns::new(sink),
        })
    }

    /// Writes the header, unless that is done. How it is quoted depends on the `first` rows.
    fn begin(&mut self, first: Option<&RecordBatch>) -> Result<()> {
        let (false, Style::Rows(format)) = (std::mem::replace(&mut self.has_begun, true), &self.style) else {
            return Ok(());
        };
        match &**format {
            RowFormat::Delimited(delimited) => {
                let first = first.map(|batch| cells(&self.schema, &batch.slice(0, 1))).transpose()?;
                delimited.write_header(&self.schema, first.as_deref(), &mut self.pending)?;
            }
            RowFormat::JsonArray(_) => self.pending.push(b'['),
            RowFormat::Markdown => markdown::write_header(&self.schema, &mut self.pending),
            RowFormat::Json(_) | RowFormat::Lines => {}
        }
        Ok(())
    }

    fn array(&self) -> Option<Arc<RowFormat>> {
        let Style::Rows(format) = &self.style else { return None };
        matches!(**format, RowFormat::JsonArray(_)).then(|| format.clone())
    }

    pub(crate) fn write(&mut self, mut batch: RecordBatch) -> Result<()> {
        self.begin(Some(&batch))?;
        if !std::mem::replace(&mut self.has_rows, true)
            && let Some(array) = self.array()
        {
            let comma = self.pending.len();
            array.write_row(&cells(&self.schema, &batch.slice(0, 1))?, 0, &mut self.pending)?;
            self.pending.remove(comma);
            batch = batch.slice(1, batch.num_rows() - 1);
        }
        let bytes = data_bytes(&batch);
        if let Style::Rows(format) = &self.style
            && bytes >= MIN_JOB_BYTES
        {
            let (format, schema, pieces) = (Arc::clone(format), Arc::clone(&self.schema), self.pieces);
            let (before, ticket) = (std::mem::take(&mut self.pending), self.sink.ticket());
            let job = move |text: &mut Vec<u8>| {
                text.clear();
                text.extend_from_slice(&before);
                let columns = cells(&schema, &batch)?;
                for row in 0..batch.num_rows() {
                    if text.len() >= pieces.max_bytes {
                        let piece = pieces.encode(text)?;
                        ticket.with(|sink| Ok(sink.write_all(&piece)?))?;
                        text.clear();
                    }
                    format.write_row(&columns, row, text)?;
                }
                pieces.append(text, ticket)
            };
            return self.workers.submit(bytes, Box::new(job));
        }
        let columns = match self.style {
            Style::Rows(_) => cells(&self.schema, &batch)?,
            Style::Table(_) => table::cells(&self.schema, &batch)?,
        };
        for row in 0..batch.num_rows() {
            match &mut self.style {
                Style::Rows(format) => format.write_row(&columns, row, &mut self.pending)?,
                Style::Table(table) => table.write_row(&columns, row, &mut self.pending)?,
            }
            if self.pending.len() >= MIN_COMPRESSED_PIECE_BYTES.min(self.pieces.max_bytes) {
                self.submit_pending()?;
            }
        }
        if self.pieces.compression.is_none() && !self.pending.is_empty() {
            self.submit_pending()?;
        }
        Ok(())
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        self.begin(None)?;
        if let Style::Table(table) = &mut self.style {
            table.flush(&mut self.pending);
        }
        self.workers.drain()?;
        if !self.pending.is_empty() {
            self.pieces.append(&std::mem::take(&mut self.pending), self.sink.ticket())?;
        }
        Ok(())
    }

    /// Returns the number of bytes written in all.
    pub(crate) fn finish(mut self) -> Result<u64> {
        if let Style::Table(table) = &mut self.style {
            table.finish(&mut self.pending);
        }
        if self.array().is_some() {
            self.begin(None)?;
            self.pending.extend_from_slice(b"\n]\n");
        }
        self.flush()?;
        self.sink.ticket().last(|sink| {
            // An empty file is not valid gzip or zstd.
            if sink.bytes == 0 {
                sink.write_all(&self.pieces.encode(b"")?)?;
            }
            sink.flush()?;
            Ok(sink.bytes)
        })
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        let page = if let Style::Table(table) = &self.style { table.buffered_bytes() } else { 0 };
        page + self.pending.capacity() + self.workers.buffered_bytes()
    }

    fn submit_pending(&mut self) -> Result<()> {
        let (text, pieces, ticket) = (std::mem::take(&mut self.pending), self.pieces, self.sink.ticket());
        self.workers.submit(text.capacity(), Box::new(move |_| pieces.append(&text, ticket)))
    }
}

impl RowFormat {
    #[inline]
    fn write_row(&self, columns: &[Cells], row: usize, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Delimited(delimited) => delimited.write_row(columns, row, out),
            Self::Json(json) => json.write_row(columns, row, out),
            Self::JsonArray(json) => {
                out.extend_from_slice(b",\n");
                json.write_row(columns, row, out).map(|()| _ = out.pop())
            }
            Self::Markdown => markdown::write_row(columns, row, out),
            Self::Lines => columns[0].write_text(row, out).map(|()| out.push(b'\n')),
        }
    }
}

impl Pieces {
    fn encode<'a>(&self, text: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        Ok(match self.compression {
            Some(compression) => compression.compress(text)?.into(),
            None if self.terminal => escape_controls(&String::from_utf8_lossy(text), &['\n', '\t'])
                .into_owned()
                .into_bytes()
                .into(),
            None => text.into(),
        })
    }

    fn append(&self, text: &[u8], ticket: Ticket<Sink>) -> Result<()> {
        let piece = self.encode(text)?;
        ticket.last(|sink| Ok(sink.write_all(&piece).and_then(|()| sink.flush())?))
    }
}

fn cells(schema: &SchemaRef, batch: &RecordBatch) -> Result<Vec<Cells>> {
    schema.fields().iter().zip(batch.columns()).map(|(field, array)| Cells::new(field, array)).collect()
}
