//! Reading batches of the columns that a query needs, and checking the guess on the way.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use super::builder::{Builder, Fields};
use super::cell::Cells;
use super::column::Column;
use super::context::Context;
use super::members::Members;
use crate::delimited::field;
use crate::index::Span;
use crate::{Block, Error, Format, Layout, Reader, Reject, Result, Shape, Surprise, names, same_name};

const BATCH_ROWS: usize = 6000;
/// A batch ends after this much text, so that it stays small and a `LIMIT` is soon met.
const BATCH_TEXT_BYTES: usize = 1 << 20;

/// What a scan reads.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Projection {
    /// The columns, in the order of the batches.
    pub columns: Vec<Column>,
    /// The names of all the source's columns, read or not.
    pub known: Vec<String>,
    /// Whether every column is wanted, so that one that is not known is a surprise.
    pub is_whole: bool,
    /// Names that the source is taken to lack. A column that has one, in any letter case, is a surprise.
    pub watched: Vec<String>,
    /// A name for one more column, which holds each record as it is written.
    pub raw: Option<String>,
}

impl Projection {
    /// The schema of the batches.
    pub fn schema(&self) -> SchemaRef {
        let raw = self.raw.iter().map(|name| Field::new(name, DataType::Utf8View, true));
        Arc::new(Schema::new(self.columns.iter().map(Column::field).chain(raw).collect::<Vec<_>>()))
    }
}

/// Reads one split after another as Arrow batches.
pub struct Scanner {
    reader: Reader,
    batch: Batch,
    batch_rows: usize,
    rejects: Vec<Reject>,
}

/// The rows gathered for the next batch.
struct Batch {
    projection: Arc<Projection>,
    schema: SchemaRef,
    members: Fields,
    raw: StringViewBuilder,
    rows: usize,
    /// For each column, its place among the fields of the current delimited file.
    fields: Vec<Option<usize>>,
    new_column: Option<String>,
}

impl Scanner {
    /// A scanner with no split yet.
    pub fn new(reader: Reader, mut projection: Arc<Projection>) -> Self {
        if reader.options.only_declared {
            let projection = Arc::make_mut(&mut projection);
            (projection.is_whole, projection.watched) = (false, Vec::new());
        }
        let Projection { columns, is_whole, known, watched, .. } = &*projection;
        let batch = Batch {
            schema: projection.schema(),
            members: Fields::new(columns, Members::new(columns, *is_whole, known, watched)),
            raw: StringViewBuilder::with_capacity(0),
            rows: 0,
            fields: Vec::new(),
            new_column: None,
            projection,
        };
        Self { reader, batch, batch_rows: BATCH_ROWS, rejects: Vec::new() }
    }

    /// Ends a batch with the block that brings it to `rows`.
    #[must_use]
    pub fn batch_rows(self, rows: usize) -> Self {
        Self { batch_rows: rows, ..self }
    }

    /// Turns to one of a file's [`split_ranges`](crate::split_ranges).
    pub fn start(&mut self, layout: Arc<Layout>, range: Range<u64>) -> Result<()> {
        let Projection { columns, known, is_whole, watched, .. } = &*self.batch.projection;
        let names: Vec<&str> = layout.names().iter().map(String::as_str).collect();
        let known: Vec<&str> = known.iter().map(String::as_str).collect();
        let positions = names::unite(&names, &known);
        let is_watched = |name| {
            watched.iter().any(|it| same_name(it, name)) && !known.iter().any(|it| same_name(it, name))
        };
        let new = names
            .iter()
            .zip(&positions)
            .find(|(name, position)| position.is_none() && (*is_whole || is_watched(name)));
        self.batch.new_column = new.map(|(name, _)| (*name).to_owned());
        let united =
            positions.iter().zip(0..).filter_map(|(position, field)| Some((known[(*position)?], field)));
        let united: foldhash::HashMap<&str, usize> = united.collect();
        self.batch.fields = columns.iter().map(|column| united.get(column.source()).copied()).collect();
        self.reader.start(layout, range)
    }

    /// The next rows, or `None` at the end of the split. A pipe that has paused may give no rows.
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let keeps_going = self.reader.keeps_going;
        let mut text_bytes = 0;
        while let Some(block) = self.reader.next_block()? {
            let mut faults = self.batch.append(&block, &block.index.records)?;
            faults.sort_by_key(|&(position, _)| position);
            if let Some((position, fault)) = faults.first().filter(|_| !keeps_going) {
                let before = block.split.lines_before(block.options)?;
                return Err(block.layout().broken(before + block.lines_until(*position), fault.clone()));
            }
            if !faults.is_empty() {
                // When going on past faults, a batch is one block, so it can be built again without them.
                self.batch.finish();
                let (mut sound, mut faults) = (Vec::new(), faults.into_iter().peekable());
                let (mut counted, mut lines) = (0, block.lines_until(0));
                for &record in &block.index.records {
                    let within = std::iter::from_fn(|| {
                        faults.next_if(|(position, _)| *position < record.end as usize)
                    });
                    let Some((_, fault)) = within.reduce(|first, _| first) else {
                        sound.push(record);
                        continue;
                    };
                    let start = record.start as usize;
                    lines += block.split.syntax.count_lines(&block.text.as_bytes()[counted..start]);
                    counted = start;
                    let record = block.text[record.range()].to_owned();
                    self.rejects.push(Reject { place: block.layout().place(lines), fault, record });
                }
                self.batch.append(&block, &sound)?;
            }
            text_bytes += block.text.len();
            if keeps_going
                || block.is_idle
                || self.batch.rows >= self.batch_rows
                || text_bytes >= BATCH_TEXT_BYTES
            {
                return Ok(Some(self.batch.finish()));
            }
        }
        Ok((self.batch.rows > 0).then(|| self.batch.finish()))
    }

    /// The records left out since the last call, in the order of their lines.
    pub fn take_rejects(&mut self) -> Vec<Reject> {
        let mut rejects = self.reader.take_rejects();
        rejects.append(&mut self.rejects);
        rejects.sort_by_key(|reject| reject.place.line);
        rejects
    }
}

impl Batch {
    /// Appends `records` of `block`, and returns what is wrong with their values.
    fn append(&mut self, block: &Block, records: &[Span]) -> Result<Vec<(usize, crate::Fault)>> {
        let mut context = Context::new(Cells::of(block));
        if block.layout().format() == Some(Format::Json) {
            let Projection { columns, is_whole, watched, .. } = &*self.projection;
            if *is_whole || !columns.is_empty() || !watched.is_empty() {
                self.members.append(records, &mut context);
            }
        } else if let Some(log) = &block.layout().log {
            let columns = (&*self.projection, &self.fields[..]);
            super::log::append((log, block), records, columns, &mut self.members.builders, &mut context);
        } else {
            let ends = block.index.marks.as_slice();
            for (builder, field) in self.members.builders.iter_mut().zip(&self.fields) {
                append_field(builder, *field, ends, records, &mut context);
            }
            if let (Some(name), Some(first)) = (&self.new_column, records.first()) {
                context.surprise = Some((first.start as usize, format!("the column {name} is new"), None));
            }
        }
        if let Some((position, what, column)) = context.surprise {
            let before = block.split.lines_before(block.options)?;
            let sources = self.projection.columns.iter().map(|column| column.source().to_owned());
            let named: Vec<String> = sources.chain(self.projection.watched.iter().cloned()).collect();
            let mut shape = Shape::default();
            shape.observe_after(block, (!self.projection.is_whole).then_some(&named), before);
            let place = block.layout().place(before + block.lines_until(position));
            return Err(Error::Surprise(Box::new(Surprise { place, shape, what, column })));
        }
        if self.projection.raw.is_some() {
            records.iter().for_each(|record| self.raw.append_value(&block.text[record.range()]));
        }
        self.rows += records.len();
        Ok(context.faults)
    }

    fn finish(&mut self) -> RecordBatch {
        let mut arrays: Vec<ArrayRef> = self.members.builders.iter_mut().map(Builder::finish).collect();
        if self.projection.raw.is_some() {
            arrays.push(Arc::new(
                std::mem::replace(&mut self.raw, StringViewBuilder::with_capacity(self.rows)).finish(),
            ));
        }
        let options = RecordBatchOptions::new().with_row_count(Some(std::mem::take(&mut self.rows)));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)
            .expect("each builder makes its column's type, with a row for each record")
    }
}

fn append_field(
    builder: &mut Builder,
    field: Option<usize>,
    ends: &[u32],
    rows: &[Span],
    context: &mut Context,
) {
    match field {
        Some(field) if context.cells.dialect.is_some_and(|dialect| dialect.null_padding) => {
            let spans: Vec<Span> = rows.iter().map(|&row| field::locate_or_empty(ends, row, field)).collect();
            builder.append(spans.iter().copied(), context)
        }
        Some(field) => builder.append(rows.iter().map(|&row| field::locate(ends, row, field)), context),
        None => builder.append(vec![Span::default(); rows.len()].iter().copied(), context),
    }
}
