//! A few groups whose values do not fit in memory, as for the median of a whole table.
//!
//! Partitioning cannot cut a group. So its values are sorted on disk, and the aggregate sees them in order.

use std::sync::Arc;

use chunkmill_functions::InOrder;
use datafusion::arrow::array::{
    Array, ArrayBuilder, ArrayRef, AsArray, BinaryViewBuilder, RecordBatch, UInt64Builder,
};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::groups::{Grouping, Groups};
use crate::batches::{Batches, MOST_ROWS, batch_of};
use crate::sort::Sorter;
use crate::spool::Spool;
use crate::weights::BATCH_BYTES;
use crate::workspace::{Holding, Workspace};

/// More than these are better partitioned again.
const MOST_GROUPS: usize = 1024;

/// The aggregates that hold values: for each group, one of each.
type Aggregates = Vec<Box<dyn InOrder>>;

/// The results of the groups in `states`, unless they are many.
pub(super) async fn in_order(
    grouping: &Grouping,
    states: &Spool,
    schema: SchemaRef,
    space: &Workspace,
) -> Result<Option<Batches>> {
    let (others, other_columns, held_columns) = grouping.without_held();
    let (mut groups, mut batches) = (Groups::new(Arc::new(others))?, states.read()?);
    while let Some(batch) = batches.try_next().await? {
        groups.add_states(&batch.project(&other_columns)?)?;
        if groups.len() > MOST_GROUPS {
            return Ok(None);
        }
    }
    let all = (0..groups.len()).flat_map(|_| grouping.held_in_order());
    let (mut aggregates, memory) = (all.collect::<Result<Aggregates>>()?, space.fixed_holding());
    if aggregates.iter().any(|aggregate| aggregate.takes_two_rounds()) {
        let mut entries = sort(states, &mut groups, &held_columns, &mut aggregates, true, space).await?;
        for (number, aggregate) in aggregates.iter_mut().enumerate().filter(|(_, it)| it.takes_two_rounds()) {
            entries.feed(number, &mut **aggregate, &memory, 0).await?;
        }
    }
    let entries = sort(states, &mut groups, &held_columns, &mut aggregates, false, space).await?;
    let (count, is_held) = (groups.len(), grouping.are_held());
    let results = Results {
        others: groups.take(true)?,
        is_held,
        aggregates: aggregates.into_iter().enumerate(),
        entries,
        memory,
        schema,
    };
    let rows = stream::try_unfold((results, 0..count), |(mut results, mut groups)| async move {
        let Some(group) = groups.next() else { return Ok(None) };
        Ok(Some((results.of(group).await?, (results, groups))))
    });
    Ok(Some(rows.boxed()))
}

/// Sorts the entries by their aggregate's number, their key, and their arrival.
async fn sort(
    states: &Spool,
    groups: &mut Groups,
    columns: &[usize],
    aggregates: &mut Aggregates,
    is_first_of_two: bool,
    space: &Workspace,
) -> Result<Entries> {
    let kinds = [DataType::UInt64, DataType::BinaryView, DataType::UInt64, DataType::BinaryView];
    let schema = Arc::new(Schema::new(kinds.map(|kind| Field::new("entry", kind, false)).to_vec()));
    let keys = (0..3).map(|column| (column, SortOptions::default())).collect();
    let mut sorter = Sorter::new(schema.clone(), keys, space.threads(), space);
    let (mut waiting, mut batches) = (Waiting::default(), states.read()?);
    while let Some(batch) = batches.try_next().await? {
        for (row, &group) in groups.numbers_of_states(&batch)?.iter().enumerate() {
            for (number, &column) in (group * columns.len()..).zip(columns) {
                if batch.column(column).is_null(row)
                    || is_first_of_two && !aggregates[number].takes_two_rounds()
                {
                    continue;
                }
                for [key, payload] in aggregates[number].split(batch.column(column), row)? {
                    if waiting.add(number, &key, &payload) {
                        sorter.add(&waiting.take(&schema)?).await?;
                    }
                }
            }
        }
    }
    if !waiting.numbers.is_empty() {
        sorter.add(&waiting.take(&schema)?).await?;
    }
    let sorted = sorter.finish(Vec::new(), schema.clone(), space.threads()).await?;
    Ok(Entries { sorted, batch: RecordBatch::new_empty(schema), row: 0 })
}

/// Entries that are not yet a batch.
#[derive(Default)]
struct Waiting {
    numbers: UInt64Builder,
    keys: BinaryViewBuilder,
    arrivals: UInt64Builder,
    payloads: BinaryViewBuilder,
    count: u64,
    bytes: usize,
}

impl Waiting {
    /// Says whether they now make one.
    fn add(&mut self, number: usize, key: &[u8], payload: &[u8]) -> bool {
        self.numbers.append_value(number as u64);
        self.keys.append_value(key);
        self.arrivals.append_value(self.count);
        self.payloads.append_value(payload);
        (self.count, self.bytes) = (self.count + 1, self.bytes + key.len() + payload.len());
        self.numbers.len() == MOST_ROWS || self.bytes >= BATCH_BYTES
    }

    fn take(&mut self, schema: &SchemaRef) -> Result<RecordBatch> {
        let rows = self.numbers.len();
        let builders: [&mut dyn ArrayBuilder; 4] =
            [&mut self.numbers, &mut self.keys, &mut self.arrivals, &mut self.payloads];
        self.bytes = 0;
        batch_of(schema, builders.map(ArrayBuilder::finish).to_vec(), rows)
    }
}

struct Entries {
    sorted: Batches,
    batch: RecordBatch,
    row: usize,
}

impl Entries {
    /// The result of the aggregate with this number. `memory` has room for it, beside what is `held`.
    async fn feed(
        &mut self,
        number: usize,
        aggregate: &mut dyn InOrder,
        memory: &Holding,
        held: usize,
    ) -> Result<ArrayRef> {
        loop {
            let numbers = &self.batch.column(0).as_primitive::<UInt64Type>().values()[self.row..];
            let end = self.row + numbers.partition_point(|&own| own == number as u64);
            let (keys, payloads) =
                (self.batch.column(1).as_binary_view(), self.batch.column(3).as_binary_view());
            (self.row..end).try_for_each(|row| aggregate.add(keys.value(row), payloads.value(row)))?;
            memory.require(held + aggregate.size())?;
            self.row = end;
            if end < self.batch.num_rows() {
                return aggregate.finish();
            }
            let Some(next) = self.sorted.try_next().await? else {
                self.sorted = stream::empty().boxed();
                return aggregate.finish();
            };
            (self.batch, self.row) = (next, 0);
        }
    }
}

struct Results {
    /// The keys, and the results of the aggregates that hold no values.
    others: Vec<ArrayRef>,
    /// For each column of the output.
    is_held: Vec<bool>,
    aggregates: std::iter::Enumerate<std::vec::IntoIter<Box<dyn InOrder>>>,
    entries: Entries,
    memory: Holding,
    schema: SchemaRef,
}

impl Results {
    async fn of(&mut self, group: usize) -> Result<RecordBatch> {
        let (mut columns, mut others, mut held) = (Vec::new(), self.others.iter(), 0);
        for &is_held in &self.is_held {
            if !is_held {
                columns.extend(others.next().map(|column| column.slice(group, 1)));
            } else if let Some((number, mut aggregate)) = self.aggregates.next() {
                let result = self.entries.feed(number, &mut *aggregate, &self.memory, held).await?;
                held += result.get_buffer_memory_size();
                columns.push(result);
            }
        }
        batch_of(&self.schema, columns, 1)
    }
}
