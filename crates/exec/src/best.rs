//! Dropping the rows that cannot be among the first few of their key.
//!
//! Rows gather until they are twice as many as are wanted, and are then sorted and pruned. The last row that a key
//! keeps gives a cut-off, by which most later rows are dropped at a glance. When memory is short, the rows go on as they
//! are: whatever follows sorts them anyway.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, UInt32Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, DynamicFilterPhysicalExpr, is_null, lit};
use futures::{StreamExt, TryStreamExt, stream};

use crate::batches::{Batches, MOST_ROWS, Piece, batch_of, copy_rows};
use crate::group::Keys;
use crate::held::{Held, MOST_BATCHES, Position, locate, position};
use crate::lanes::{Lane, Lanes};
use crate::sort::{ENTRY_BYTES, sorted};
use crate::weights::BATCH_BYTES;
use crate::workspace::{Holding, Workspace};

/// What is counted towards the limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Counting {
    Rows,
    /// Rows, and those that tie with the last are kept too.
    RowsAndTies,
    /// Different values.
    Values,
}

/// Which rows are wanted. Keys and order are columns of the rows.
#[derive(Clone)]
pub(crate) struct Wanted {
    pub keys: Vec<usize>,
    pub order: Vec<(usize, SortOptions)>,
    pub limit: usize,
    pub counting: Counting,
    /// Where to tell the scans of the cut-off, if there are no keys.
    pub filter: Option<Arc<DynamicFilterPhysicalExpr>>,
}

impl Wanted {
    /// Whether the cut-offs follow every row.
    fn is_followed(&self) -> bool {
        const MOST_FOLLOWED: usize = 8;
        (1..=if matches!(self.counting, Counting::Values) { 1 } else { MOST_FOLLOWED }).contains(&self.limit)
    }
}

struct Best {
    wanted: Wanted,
    schema: SchemaRef,
    /// The same, and then the number of each row's key.
    numbered: SchemaRef,
    key_schema: SchemaRef,
    keys: Option<Keys>,
    numbers: Vec<usize>,
    /// For each key, so many words of the first lane, of which the last is the greatest that can still be wanted.
    cutoffs: Vec<u64>,
    /// The limit if it is small. The words are then the least so far, and the cut-offs need not wait for a pruning.
    words_per_key: usize,
    pieces: Vec<Piece>,
    rows: usize,
    bytes: usize,
    /// How many rows the last pruning left.
    survivors: usize,
    memory: Holding,
    space: Workspace,
}

/// `input` must be [regular](crate::batches::regular).
pub(crate) fn best(input: Batches, schema: SchemaRef, wanted: Wanted, space: &Workspace) -> Result<Batches> {
    let number = FieldRef::new(Field::new("key", DataType::UInt32, false));
    let mut best = Best {
        numbered: Arc::new(Schema::new([&schema.fields()[..], &[number]].concat())),
        key_schema: Arc::new(schema.project(&wanted.keys)?),
        words_per_key: if wanted.is_followed() { wanted.limit } else { 1 },
        schema,
        wanted,
        keys: None,
        numbers: Vec::new(),
        cutoffs: Vec::new(),
        pieces: Vec::new(),
        rows: 0,
        bytes: 0,
        survivors: 0,
        memory: space.holding(),
        space: space.clone(),
    };
    let released = input.map_ok(Some).chain(stream::iter([Ok(None)])).map(move |batch| {
        let clock = best.space.clock();
        let _timer = clock.timer();
        match batch? {
            Some(batch) => best.add(&batch),
            None => best.finish(),
        }
    });
    Ok(released.try_flatten().boxed())
}

/// Never falls as the rows go on in their order.
#[inline(always)]
fn glance(lane: &Lane, row: usize) -> u64 {
    match (lane.is_null(row), lane.options.nulls_first) {
        (false, _) => lane.word(row),
        (true, true) => 0,
        (true, false) => u64::MAX,
    }
}

impl Best {
    fn number(&mut self, batch: &RecordBatch) -> Result<usize> {
        if self.wanted.keys.is_empty() {
            self.numbers.resize(batch.num_rows(), 0);
            return Ok(1);
        }
        let keys = match &mut self.keys {
            Some(keys) => keys,
            None => self.keys.insert(Keys::new(&self.key_schema)?),
        };
        keys.intern(batch.project(&self.wanted.keys)?.columns(), batch.num_rows(), &mut self.numbers)?;
        Ok(keys.len())
    }

    /// Gives the rows that it has no room for.
    fn add(&mut self, batch: &RecordBatch) -> Result<Batches> {
        let count = self.number(batch)?;
        let each = self.words_per_key;
        self.cutoffs.resize(count * each, u64::MAX);
        let first = Lanes::in_columns(self.wanted.order.get(..1).unwrap_or_default(), batch)?;
        let (mut rows, mut count) = (Vec::from_iter(0..batch.num_rows() as u32), batch.num_rows());
        if let Some(lane) = first.all.first() {
            count = 0;
            for (row, &number) in self.numbers.iter().enumerate() {
                rows[count] = row as u32;
                count += usize::from(glance(lane, row) <= self.cutoffs[(number + 1) * each - 1]);
            }
            for at in 0..if self.wanted.is_followed() { std::mem::take(&mut count) } else { 0 } {
                let (row, mut word) = (rows[at], glance(lane, rows[at] as usize));
                let least = &mut self.cutoffs[self.numbers[row as usize] * each..][..each];
                rows[count] = row;
                count += usize::from(word <= least[each - 1]);
                least.iter_mut().for_each(|known| (*known, word) = (word.min(*known), word.max(*known)));
            }
        }
        rows.truncate(count);
        let rows = UInt32Array::from(rows);
        if !rows.is_empty() {
            let numbers: ArrayRef =
                Arc::new(rows.unary::<_, UInt32Type>(|row| self.numbers[row as usize] as u32));
            let kept = if rows.len() == batch.num_rows() { batch.clone() } else { copy_rows(batch, &rows)? };
            self.hold(&batch_of(&self.numbered, [kept.columns(), &[numbers]].concat(), rows.len())?)?;
        }
        // Cut-offs that are up to date let few rows through, so those may gather for longer while there is room.
        // But a scan hears of a better bound only from a pruning.
        let excess = match self.wanted.is_followed() && self.fits() {
            true if self.wanted.filter.is_some() && !rows.is_empty() => 1,
            true => 4,
            false => 2,
        };
        if self.rows >= self.most_wanted().saturating_mul(excess) {
            self.prune()?;
        }
        if self.fits() { Ok(stream::empty().boxed()) } else { self.release() }
    }

    /// About how many rows a pruning would leave, at most.
    fn most_wanted(&self) -> usize {
        (self.cutoffs.len() / self.words_per_key).saturating_mul(self.wanted.limit).max(self.survivors)
    }

    fn hold(&mut self, batch: &RecordBatch) -> Result<()> {
        let piece = Piece::owned(batch)?;
        let lanes = 8 * (1 + self.wanted.order.len());
        self.rows += batch.num_rows();
        self.bytes += piece.bytes + batch.num_rows() * (lanes + ENTRY_BYTES);
        self.pieces.push(piece);
        Ok(())
    }

    fn fits(&self) -> bool {
        let keys = self.keys.as_ref().map_or(0, Keys::bytes) + self.cutoffs.capacity() * size_of::<u64>();
        self.memory.try_resize(self.bytes + keys) && self.pieces.len() < MOST_BATCHES - 1
    }

    fn prune(&mut self) -> Result<()> {
        let mut kept = self.winners()?;
        // In the order of their arrival, which settles ties. So each old batch can be freed as its rows are copied.
        kept.sort_unstable();
        (self.rows, self.bytes, self.survivors) = (0, 0, kept.len());
        let (mut pieces, mut taken, mut rest) = (std::mem::take(&mut self.pieces).into_iter(), 0, &kept[..]);
        while !rest.is_empty() {
            let end = locate(rest[rest.len().min(MOST_ROWS / 2) - 1]).0 + 1;
            let (own, later) = rest.split_at(rest.partition_point(|&it| locate(it).0 < end));
            let held = Held::new(&self.numbered, pieces.by_ref().take(end - taken).collect());
            let own: Vec<_> = own.iter().map(|it| it - position(taken, 0)).collect();
            for run in held.runs(&own, MOST_ROWS, BATCH_BYTES) {
                self.hold(&held.gather(&self.numbered, run)?)?;
            }
            (taken, rest) = (end, later);
        }
        Ok(())
    }

    /// The rows that are wanted so far. They also give the cut-offs.
    fn winners(&mut self) -> Result<Vec<Position>> {
        let number_column = self.schema.fields().len();
        let order = [&[(number_column, SortOptions::default())], &self.wanted.order[..]].concat();
        let lanes = self.pieces.iter().map(|piece| Lanes::in_columns(&order, &piece.batch));
        let lanes = lanes.collect::<Result<Vec<_>>>()?;
        let numbers =
            self.pieces.iter().map(|piece| piece.batch.column(number_column).as_primitive::<UInt32Type>());
        let numbers: Vec<_> = numbers.map(UInt32Array::values).collect();
        let number = |position: &Position| numbers[locate(*position).0][locate(*position).1] as usize;
        let tie = |first: &Position, second: &Position| {
            let ((batch, row), (other_batch, other_row)) = (locate(*first), locate(*second));
            lanes[batch].equals(row, &lanes[other_batch], other_row)
        };
        let (mut kept, mut last) = (Vec::new(), None);
        for rows in sorted(lanes.clone()).chunk_by(|first, second| number(first) == number(second)) {
            let limit = self.wanted.limit;
            let count = match self.wanted.counting {
                _ if rows.len() < limit => None,
                Counting::Rows => Some(limit),
                Counting::RowsAndTies => {
                    Some(limit - 1 + rows[limit - 1..].chunk_by(tie).next().map_or(0, <[_]>::len))
                }
                Counting::Values => rows
                    .chunk_by(tie)
                    .scan(0, |end, ties| Some(*end + ties.len()).inspect(|it| *end = *it))
                    .nth(limit - 1),
            };
            kept.extend(&rows[..count.unwrap_or(rows.len())]);
            if let Some(count) = count.filter(|_| !self.wanted.order.is_empty()) {
                let (batch, row) = *last.insert(locate(rows[count - 1]));
                self.cutoffs[(number(&rows[0]) + 1) * self.words_per_key - 1] =
                    glance(&lanes[batch].all[1], row);
            }
        }
        if let (Some(filter), Some((batch, row))) = (&self.wanted.filter, last) {
            let (column, options) = self.wanted.order[0];
            tell(
                filter,
                ScalarValue::try_from_array(self.pieces[batch].batch.column(column), row)?.compacted(),
                options,
            )?;
        }
        Ok(kept)
    }

    fn finish(&mut self) -> Result<Batches> {
        if self.rows - self.rows / 4 > self.most_wanted() {
            self.prune()?;
        }
        self.release()
    }

    fn release(&mut self) -> Result<Batches> {
        let memory = std::mem::replace(&mut self.memory, self.space.holding());
        (self.rows, self.bytes, self.survivors) = (0, 0, 0);
        if self.keys.take().is_some() {
            self.cutoffs = Vec::new();
        }
        let schema = self.schema.clone();
        let released =
            std::mem::take(&mut self.pieces).into_iter().map(move |Piece { batch, bytes, .. }| {
                memory.shrink(bytes.min(memory.bytes()));
                batch_of(&schema, batch.columns()[..schema.fields().len()].to_vec(), batch.num_rows())
            });
        Ok(stream::iter(released).boxed())
    }
}

/// Lets only rows through that come no later than `cutoff`.
fn tell(filter: &DynamicFilterPhysicalExpr, cutoff: ScalarValue, options: SortOptions) -> Result<()> {
    let key = filter.children()[0].clone();
    let operator = if options.descending { Operator::GtEq } else { Operator::LtEq };
    let (is_last, early) = (cutoff.is_null(), Arc::new(BinaryExpr::new(key.clone(), operator, lit(cutoff))));
    match (is_last, options.nulls_first) {
        (false, false) => filter.update(early),
        (false, true) => filter.update(Arc::new(BinaryExpr::new(is_null(key)?, Operator::Or, early))),
        (true, true) => filter.update(is_null(key)?),
        (true, false) => Ok(()),
    }
}
