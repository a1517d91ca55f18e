//! One thread's pass of probe rows over a table.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, RecordBatch, UInt32Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::{JoinSide, Result};
use datafusion::physical_plan::joins::utils::ColumnIndex;
use futures::TryStreamExt;

use super::search::{Pairs, Search};
use super::spec::{BUILD, PROBE, Spec};
use super::table::Table;
use crate::batches::{Batches, batch_of};
use crate::lanes::Lanes;
use crate::turns::take_turns;
use crate::weights::{BATCH_BYTES, Weights, fitting};
use crate::workspace::Workspace;

/// Where the build rows take several tables, which rows of each probe batch have matched in those so far.
pub(super) type Marks = VecDeque<BooleanBuffer>;

pub(super) struct Pass {
    spec: Arc<Spec>,
    table: Arc<Table>,
    space: Workspace,
    input: Option<Batches>,
    probe: Option<Probe>,
    earlier: Marks,
    /// `None` in the last pass, which gives the probe rows that go alone.
    later: Option<Marks>,
    /// The table's batches whose rows have yet to be given alone.
    leftovers: Range<usize>,
}

struct Probe {
    rows: RecordBatch,
    weights: Weights,
    search: Search,
    /// Those that were found, and were too heavy for one batch.
    waiting: Pairs,
    /// Empty unless probe rows are given alone.
    matched: Vec<bool>,
}

impl Pass {
    pub fn new(spec: Arc<Spec>, table: Arc<Table>, input: Batches, space: Workspace) -> Self {
        Self {
            spec,
            table,
            space,
            input: Some(input),
            probe: None,
            earlier: Marks::new(),
            later: None,
            leftovers: 0..0,
        }
    }

    /// For one of several tables, which all see the same batches.
    pub fn after(self, earlier: Marks, is_last: bool) -> Self {
        Self { earlier, later: (!is_last).then(Marks::new), ..self }
    }

    pub fn into_marks(self) -> Option<Marks> {
        self.later
    }

    /// The batches may be empty.
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        // This is where a search that finds nothing can be stopped.
        take_turns().await;
        let clock = self.space.clock();
        while self.probe.is_none()
            && let Some(input) = &mut self.input
        {
            match input.try_next().await? {
                Some(rows) if rows.num_rows() == 0 => {}
                Some(rows) => self.probe = Some((clock.timer(), self.start(rows)?).1),
                None => {
                    self.input = None;
                    if self.table.leave() && self.spec.alone(BUILD).is_some() {
                        self.leftovers = 0..self.table.held.batches.len();
                    }
                }
            }
        }
        let (_timer, spec, table) = (clock.timer(), &*self.spec, &*self.table);
        let Some(probe) = &mut self.probe else {
            let alone = |batch| spec.output_alone(BUILD, &table.held.batches[batch], table.marks(batch));
            return self.leftovers.next().map(alone).transpose();
        };
        if let Some(pairs) = probe.next_pairs(spec, table, self.space.batch_rows()) {
            return probe.join(spec, table, pairs).map(Some);
        }
        let (matched, rows) = (BooleanBuffer::from(&probe.matched[..]), probe.rows.clone());
        self.probe = None;
        match &mut self.later {
            None if spec.alone(PROBE).is_some() => return spec.output_alone(PROBE, &rows, matched).map(Some),
            None => {}
            Some(later) => later.push_back(matched),
        }
        Ok(Some(RecordBatch::new_empty(spec.schema.clone())))
    }

    fn start(&mut self, rows: RecordBatch) -> Result<Probe> {
        let keys = Lanes::evaluate(&self.spec.keys[PROBE], &rows)?;
        let matched = match self.earlier.pop_front() {
            Some(marks) => marks.iter().collect(),
            None => vec![false; self.spec.alone(PROBE).map_or(0, |_| rows.num_rows())],
        };
        let search = Search::new(&self.spec, &self.table, &rows, keys);
        Ok(Probe { weights: Weights::of(&rows), rows, search, waiting: Pairs::default(), matched })
    }
}

impl Probe {
    /// No more than make one batch, in rows and in bytes.
    fn next_pairs(&mut self, spec: &Spec, table: &Table, most: usize) -> Option<Pairs> {
        let mut pairs = match self.waiting.rows.is_empty() {
            true => self.search.next(spec, table, &self.matched, most)?,
            false => std::mem::take(&mut self.waiting),
        };
        if spec.gives_pairs() || spec.filter.is_some() {
            let weight = |at: usize| {
                self.weights.get(pairs.rows[at] as usize) + table.held.weight(pairs.positions[at])
            };
            let heaviest = self.weights.heaviest() + table.held.heaviest();
            let count = fitting(pairs.rows.len(), heaviest, 2 * BATCH_BYTES, weight);
            self.waiting =
                Pairs { rows: pairs.rows.split_off(count), positions: pairs.positions.split_off(count) };
        }
        Some(pairs)
    }

    fn join(&mut self, spec: &Spec, table: &Table, mut pairs: Pairs) -> Result<RecordBatch> {
        if let Some(filter) = spec.filter.as_ref().filter(|_| !pairs.rows.is_empty()) {
            let operands = self.paired(table, &pairs, filter.column_indices(), filter.schema())?;
            let holds = filter.expression().evaluate(&operands)?.into_array_of_size(operands.num_rows())?;
            let holds = as_boolean_array(&holds)?;
            let holds =
                holds.nulls().map_or_else(|| holds.values().clone(), |it| it.inner() & holds.values());
            pairs.retain(|at, _, _| holds.value(at));
        }
        if spec.alone(PROBE).is_some() {
            pairs.rows.iter().for_each(|&row| self.matched[row as usize] = true);
        }
        if spec.alone(BUILD).is_some() {
            pairs.positions.iter().for_each(|&position| table.mark(position));
        }
        match spec.gives_pairs() && !pairs.rows.is_empty() {
            true => self.paired(table, &pairs, &spec.columns, &spec.schema),
            false => Ok(RecordBatch::new_empty(spec.schema.clone())),
        }
    }

    fn paired(
        &self,
        table: &Table,
        pairs: &Pairs,
        columns: &[ColumnIndex],
        schema: &SchemaRef,
    ) -> Result<RecordBatch> {
        let (first, count) = (pairs.rows[0], pairs.rows.len());
        // Where each row has one match, as in a look-up, the probe's columns need no copy.
        let is_run = pairs.rows.iter().zip(first..).all(|(&row, expected)| row == expected);
        let rows = (!is_run).then(|| UInt32Array::from(pairs.rows.clone()));
        let columns = columns.iter().map(|column| match (column.side, &rows) {
            (JoinSide::Left, _) => table.held.gather_column(column.index, &pairs.positions),
            (_, Some(rows)) => Ok(take(self.rows.column(column.index), rows, None)?),
            (_, None) => Ok(self.rows.column(column.index).slice(first as usize, count)),
        });
        batch_of(schema, columns.collect::<Result<_>>()?, count)
    }
}
