//! Parsing a block's records a column at a time, and only those that are picked.

use std::sync::Arc;

use arrow_array::{ArrayRef, NullArray, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};

use super::builder::Builder;
use super::cell::Cells;
use super::context::Context;
use super::log;
use super::members::Members;
use super::projection::Projection;
use crate::delimited::field;
use crate::index::Span;
use crate::values::Mark;
use crate::{Block, Error, Fault, Format, Layout, Result, Shape, Surprise, Texts, names, same_name};

/// What a scan that sifts rows does with a column.
#[derive(Clone, Copy, Debug)]
pub struct Role {
    /// Whether the batches have it.
    pub is_kept: bool,
    /// Whether it is checked against the guess in every row, picked or not.
    pub is_checked: bool,
}

/// The rows gathered for the next batch.
pub(super) struct Batch {
    projection: Arc<Projection>,
    schema: SchemaRef,
    roles: Vec<Role>,
    members: Members,
    builders: Vec<Builder>,
    raw: Texts,
    pub rows: usize,
    /// For the columns that have been looked at on their own.
    probes: foldhash::HashMap<usize, Builder>,
    /// For each column, its place among the fields of the current delimited file.
    fields: Vec<Option<usize>>,
    /// The columns of which every row of the current file must be parsed.
    checked: Vec<usize>,
    new_column: Option<String>,
}

impl Batch {
    pub fn new(projection: Arc<Projection>) -> Self {
        let Projection { columns, is_whole, known, watched, .. } = &*projection;
        let schema = projection.schema();
        Self {
            roles: vec![Role { is_kept: true, is_checked: false }; schema.fields().len()],
            schema,
            members: Members::new(columns, *is_whole, known, watched),
            builders: columns.iter().map(Builder::new).collect(),
            raw: Texts::default(),
            rows: 0,
            probes: Default::default(),
            fields: Vec::new(),
            checked: Vec::new(),
            new_column: None,
            projection,
        }
    }

    pub fn assign(&mut self, roles: Vec<Role>) {
        let fields = self.schema.fields().iter().zip(&roles).map(|(field, role)| match role.is_kept {
            true => field.clone(),
            false => Field::new(field.name(), DataType::Null, true).into(),
        });
        (self.schema, self.roles) = (Arc::new(Schema::new(fields.collect::<Fields>())), roles);
    }

    /// Matches the columns with those of the next file.
    pub fn start(&mut self, layout: &Layout) {
        let Projection { columns, known, is_whole, watched, .. } = &*self.projection;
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
        self.new_column = new.map(|(name, _)| (*name).to_owned());
        let united =
            positions.iter().zip(0..).filter_map(|(position, field)| Some((known[(*position)?], field)));
        let united: foldhash::HashMap<&str, usize> = united.collect();
        self.fields = columns.iter().map(|column| united.get(column.source()).copied()).collect();

        let is_mark_sure = layout.dialect().is_none_or(|dialect| matches!(dialect.mark, Mark::Only(_)));
        let is_checked = |&at: &usize| self.roles[at].is_checked || !columns[at].is_settled(is_mark_sure);
        self.checked = (0..columns.len()).filter(is_checked).collect();
    }

    pub fn finish(&mut self) -> RecordBatch {
        let rows = std::mem::take(&mut self.rows);
        let arrays =
            self.roles.iter().enumerate().map(|(column, role)| match self.builders.get_mut(column) {
                _ if !role.is_kept => Arc::new(NullArray::new(rows)) as ArrayRef,
                Some(builder) => builder.finish(),
                None => Arc::new(std::mem::take(&mut self.raw).finish()),
            });
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays.collect(), &options)
            .expect("each builder makes its column's type, with a row for each record")
    }
}

/// The records of one block, none of whose values is parsed until it is asked for.
pub struct Rows<'a> {
    batch: &'a mut Batch,
    block: &'a Block<'a>,
    records: &'a [Span],
    context: Context<'a>,
    keeps_going: bool,
    /// Those of the batch's checked columns that are still to be parsed whole.
    unchecked: Vec<bool>,
    /// For a log with keys, the values of each column.
    dealt: Vec<Vec<Span>>,
}

impl<'a> Rows<'a> {
    pub(super) fn new(
        batch: &'a mut Batch,
        block: &'a Block<'a>,
        records: &'a [Span],
        keeps_going: bool,
    ) -> Result<Self> {
        let mut context = Context::new(Cells::of(block));
        let Projection { columns, is_whole, watched, .. } = &*batch.projection;
        let mut dealt = Vec::new();
        if let Some(log) = &block.layout().log {
            if log.has_keys() {
                dealt = log::deal(block, records, &batch.projection, &mut context);
            }
        } else if block.layout().format() == Some(Format::Json) {
            if *is_whole || !columns.is_empty() || !watched.is_empty() {
                batch.members.deal(records, &mut context);
            }
        } else if let (Some(name), Some(first)) = (&batch.new_column, records.first()) {
            context.surprise = Some((first.start as usize, format!("the column {name} is new"), None));
        }
        let unchecked = vec![true; batch.checked.len()];
        let mut rows = Self { batch, block, records, context, keeps_going, unchecked, dealt };
        rows.report_surprise()?;
        Ok(rows)
    }

    /// The number of records.
    pub fn count(&self) -> usize {
        self.records.len()
    }

    /// Whether every row of a column will be parsed in any case, so that asking for them all costs nothing more.
    pub fn is_checked(&self, column: usize) -> bool {
        self.batch.checked.binary_search(&column).is_ok()
    }

    /// One of the projection's columns, in the rows of `picks` or else in all.
    pub fn column(&mut self, column: usize, picks: Option<&[u32]>) -> Result<ArrayRef> {
        let records = picks.map(|picks| picked(self.records, picks));
        let records = records.as_deref().unwrap_or(self.records);
        let Batch { projection, probes, members, fields, checked, .. } = &mut *self.batch;
        let Some(kind) = projection.columns.get(column) else {
            let mut raw = Texts::with_capacity(records.len(), 0);
            records.iter().for_each(|record| raw.push(&self.block.text[record.range()]));
            return Ok(Arc::new(raw.finish()));
        };
        if let (None, Ok(at)) = (picks, checked.binary_search(&column)) {
            self.unchecked[at] = false;
        }
        let builder = probes.entry(column).or_insert_with(|| Builder::new(kind));
        let places =
            Places { block: self.block, records, picks, projection, members, fields, dealt: &self.dealt };
        places.append(column, builder, &mut self.context);
        let values = builder.finish();
        self.report_surprise()?;
        self.report_fault()?;
        Ok(values)
    }

    /// Adds the rows of `picks`, or all, to the batch. When going on past faults, it gives those of their values.
    pub(super) fn keep(mut self, picks: Option<&[u32]>) -> Result<Vec<(usize, Fault)>> {
        for at in 0..self.unchecked.len() {
            let column = self.batch.checked[at];
            if self.unchecked[at] && (picks.is_some() || !self.batch.roles[column].is_kept) {
                self.column(column, None)?;
            }
        }
        let records = picks.map(|picks| picked(self.records, picks));
        let records = records.as_deref().unwrap_or(self.records);
        let Batch { projection, roles, members, builders, raw, rows, fields, .. } = &mut *self.batch;
        let places =
            Places { block: self.block, records, picks, projection, members, fields, dealt: &self.dealt };
        for (column, _) in roles.iter().enumerate().filter(|(_, role)| role.is_kept && !records.is_empty()) {
            match builders.get_mut(column) {
                Some(builder) => places.append(column, builder, &mut self.context),
                None => records.iter().for_each(|record| raw.push(&self.block.text[record.range()])),
            }
        }
        *rows += records.len();
        self.report_surprise()?;
        self.report_fault()?;
        Ok(self.context.faults)
    }

    fn report_surprise(&mut self) -> Result<()> {
        let Some((position, what, column)) = self.context.surprise.take() else { return Ok(()) };
        let (block, projection) = (self.block, &self.batch.projection);
        let before = block.split.lines_before(block.options)?;
        let sources = projection.columns.iter().map(|column| column.source().to_owned());
        let named: Vec<String> = sources.chain(projection.watched.iter().cloned()).collect();
        let mut shape = Shape::default();
        shape.observe_after(block, (!projection.is_whole).then_some(&named), before);
        let place = block.layout().place(before + block.lines_until(position));
        Err(Error::Surprise(Box::new(Surprise { place, shape, what, column })))
    }

    fn report_fault(&mut self) -> Result<()> {
        self.context.faults.sort_by_key(|&(position, _)| position);
        let Some((position, fault)) = self.context.faults.first().filter(|_| !self.keeps_going) else {
            return Ok(());
        };
        let before = self.block.split.lines_before(self.block.options)?;
        Err(self.block.layout().broken(before + self.block.lines_until(*position), fault.clone()))
    }
}

fn picked(spans: &[Span], picks: &[u32]) -> Vec<Span> {
    picks.iter().map(|&row| spans[row as usize]).collect()
}

/// Where the values of some of a block's records are.
struct Places<'a> {
    block: &'a Block<'a>,
    /// Those that were picked.
    records: &'a [Span],
    picks: Option<&'a [u32]>,
    projection: &'a Projection,
    members: &'a Members,
    fields: &'a [Option<usize>],
    dealt: &'a [Vec<Span>],
}

impl Places<'_> {
    fn append(&self, column: usize, builder: &mut Builder, context: &mut Context) {
        let (ends, rows) = (self.block.index.marks.as_slice(), self.records);
        context.skips_rows = self.picks.is_some();
        if let Some(own) = &self.block.layout().log {
            let field = |line: &Span, at: usize| self.block.index.fields[line.mark as usize + at];
            let values = match (self.dealt.get(column), self.picks) {
                (Some(values), Some(picks)) => picked(values, picks),
                (Some(values), None) => values.clone(),
                _ => rows
                    .iter()
                    .map(|line| self.fields[column].map_or(Span::default(), |at| field(line, at)))
                    .collect(),
            };
            return log::append(own, &values, &self.projection.columns[column], builder, context);
        }
        if self.block.layout().format() == Some(Format::Json) {
            let values = self.members.values(column);
            let picked = self.picks.map(|picks| picked(values, picks));
            return builder.append(picked.as_deref().unwrap_or(values).iter().copied(), context);
        }
        match self.fields[column] {
            Some(field) if context.cells.dialect.is_some_and(|dialect| dialect.null_padding) => {
                let spans: Vec<Span> =
                    rows.iter().map(|&row| field::locate_or_empty(ends, row, field)).collect();
                builder.append(spans.iter().copied(), context)
            }
            Some(field) => builder.append(rows.iter().map(|&row| field::locate(ends, row, field)), context),
            None => builder.append(vec![Span::default(); rows.len()].iter().copied(), context),
        }
    }
}
