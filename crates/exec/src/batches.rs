//! Bringing batches to a size that operators can hold and count.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array};
use datafusion::arrow::compute::{concat_batches, take};
use datafusion::arrow::datatypes::{FieldRef, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};

use crate::compact::compact;
use crate::weights::Weights;

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// A row's number in its batch takes this many bits of a position.
pub(crate) const ROW_BITS: u32 = 13;
pub(crate) const MOST_ROWS: usize = 1 << ROW_BITS;
/// A batch with fewer rows and fewer bytes than these costs more to handle than to copy.
const FEW_ROWS: usize = 1024;
const FEW_BYTES: usize = 128 << 10;
/// The structs that describe one array.
const COLUMN_BYTES: usize = 320;

pub(crate) fn batch_of(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

/// A copy that shares nothing with the rows left out.
pub(crate) fn copy_rows(batch: &RecordBatch, rows: &UInt32Array) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(|column| take(column, rows, None));
    Ok(compact(&batch_of(batch.schema_ref(), columns.collect::<Result<_, _>>()?, rows.len())?)?)
}

/// A batch of at most [`MOST_ROWS`], with what it weighs.
#[derive(Clone)]
pub(crate) struct Piece {
    pub batch: RecordBatch,
    pub weights: Weights,
    pub bytes: usize,
}

impl Piece {
    /// For rows whose memory is counted elsewhere.
    pub fn borrowed(batch: RecordBatch) -> Self {
        let weights = Weights::of(&batch);
        Self {
            bytes: weights.total(0..batch.num_rows()) + batch.num_columns() * COLUMN_BYTES,
            weights,
            batch,
        }
    }

    /// For rows that will be held. They are copied if they would keep much else alive.
    pub fn owned(batch: &RecordBatch) -> Result<Self> {
        let Self { mut batch, weights, bytes } = Self::borrowed(compact(batch)?);
        if get_record_batch_memory_size(&batch) > bytes + bytes / 2 {
            batch = copy_rows(&batch, &UInt32Array::from_iter_values(0..batch.num_rows() as u32))?;
        }
        let beside = batch.num_columns() * COLUMN_BYTES
            + if let Weights::Each(each) = &weights { size_of_val(&each[..]) } else { 0 };
        Ok(Self { bytes: get_record_batch_memory_size(&batch) + beside, weights, batch })
    }
}

/// The same rows in batches that are not empty, have at most [`MOST_ROWS`], and are seldom tiny.
pub(crate) fn regular(input: impl Stream<Item = Result<RecordBatch>> + Send + 'static) -> Batches {
    let (mut small, mut rows, mut bytes) = (Vec::<RecordBatch>::new(), 0, 0);
    let ready = input.map_ok(Some).chain(stream::iter([Ok(None)])).map(move |next| {
        let (mut large, next) = (Vec::new(), next?);
        match &next {
            Some(batch) if batch.num_rows() == 0 => return Ok(large),
            Some(batch) if batch.num_rows() >= FEW_ROWS => {
                let starts = (0..batch.num_rows()).step_by(MOST_ROWS);
                large.extend(starts.map(|start| batch.slice(start, MOST_ROWS.min(batch.num_rows() - start))));
            }
            Some(batch) => match Piece::borrowed(batch.clone()).bytes {
                FEW_BYTES.. => large.push(batch.clone()),
                light => {
                    small.push(Piece::owned(batch)?.batch);
                    (rows, bytes) = (rows + batch.num_rows(), bytes + light);
                }
            },
            None => {}
        }
        let is_due = next.is_none() || !large.is_empty() || rows >= 4 * FEW_ROWS || bytes >= 4 * FEW_BYTES;
        if is_due && let Some(first) = small.first() {
            large.insert(0, concat_batches(first.schema_ref(), &small)?);
            (small, rows, bytes) = (Vec::new(), 0, 0);
        }
        Result::<_>::Ok(large)
    });
    ready.map_ok(|batches| stream::iter(batches).map(Ok)).try_flatten().boxed()
}

/// Columns that are computed once and then travel with the rows, so that a volatile key keeps its value.
#[derive(Debug)]
pub(crate) struct Extension {
    input: SchemaRef,
    exprs: Vec<Arc<dyn PhysicalExpr>>,
    schema: SchemaRef,
}

impl Extension {
    pub fn new(input: SchemaRef) -> Self {
        Self { schema: input.clone(), input, exprs: Vec::new() }
    }

    /// Where the values of `expr` will be.
    pub fn column(&mut self, expr: &Arc<dyn PhysicalExpr>) -> Result<usize> {
        if let Some(column) = expr.downcast_ref::<Column>() {
            return Ok(column.index());
        }
        let known = self.exprs.iter().position(|known| known == expr);
        let place = known.unwrap_or(self.exprs.len());
        if known.is_none() {
            let field = FieldRef::new(expr.return_field(&self.input)?.as_ref().clone().with_nullable(true));
            self.schema = Arc::new(Schema::new([&self.schema.fields()[..], &[field]].concat()));
            self.exprs.push(expr.clone());
        }
        Ok(self.input.fields().len() + place)
    }

    pub fn input(&self) -> &SchemaRef {
        &self.input
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let added = self.exprs.iter().map(|expr| expr.evaluate(batch)?.into_array_of_size(batch.num_rows()));
        let columns = batch.columns().iter().cloned().map(Ok).chain(added);
        batch_of(&self.schema, columns.collect::<Result<_>>()?, batch.num_rows())
    }
}
