//! Evening out the batches of a Parquet scan, which a filter leaves too small and long values too large.

use std::collections::VecDeque;

use chunkmill_exec::compact;
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::common::Result;

/// Rows wait no longer than it takes to look at this many batches, since a `LIMIT` may need no more.
const MOST_BATCHES: usize = 32;

pub(super) struct Batcher {
    rows: usize,
    bytes: usize,
    small: Vec<RecordBatch>,
    small_rows: usize,
    small_bytes: usize,
    waited: usize,
    ready: VecDeque<RecordBatch>,
}

impl Batcher {
    /// Aims at batches of `rows`, or of `bytes` if that is fewer.
    pub fn new(rows: usize, bytes: usize) -> Self {
        Self {
            rows,
            bytes,
            small: Vec::new(),
            small_rows: 0,
            small_bytes: 0,
            waited: 0,
            ready: VecDeque::new(),
        }
    }

    /// Takes what a filter has left of a batch of `unfiltered` rows, if anything.
    pub fn push(&mut self, batch: Option<RecordBatch>, unfiltered: usize) -> Result<()> {
        if let Some(batch) = batch {
            let bytes = text_bytes(&batch);
            if 2 * batch.num_rows() > unfiltered || 2 * bytes > self.bytes {
                self.flush()?;
                return self.split(batch, bytes);
            }
            let batch = compact(&batch)?;
            self.small_rows += batch.num_rows();
            self.small_bytes += bytes + batch.columns().iter().map(|it| 16 * it.len()).sum::<usize>();
            self.small.push(batch);
        }
        self.waited += 1;
        let is_enough = 2 * self.small_rows >= self.rows.min(unfiltered) || self.small_bytes >= self.bytes;
        if is_enough || self.waited >= MOST_BATCHES { self.flush() } else { Ok(()) }
    }

    /// A dictionary's value is stored once, but whoever copies the rows has it as often as they do.
    fn split(&mut self, batch: RecordBatch, bytes: usize) -> Result<()> {
        let (rows, half) = (batch.num_rows(), batch.num_rows() / 2);
        if bytes <= 4 * self.bytes || rows == 1 {
            self.ready.push_back(batch);
            return Ok(());
        }
        [batch.slice(0, half), batch.slice(half, rows - half)].into_iter().try_for_each(|part| {
            let bytes = text_bytes(&part);
            self.split(part, bytes)
        })
    }

    pub fn flush(&mut self) -> Result<()> {
        if let Some(first) = self.small.first() {
            self.ready.push_back(concat_batches(first.schema_ref(), &self.small)?);
        }
        self.small.clear();
        (self.small_rows, self.small_bytes, self.waited) = (0, 0, 0);
        Ok(())
    }

    pub fn pop(&mut self) -> Result<Option<RecordBatch>> {
        Ok(self.ready.pop_front().as_ref().map(compact).transpose()?)
    }
}

fn text_bytes(batch: &RecordBatch) -> usize {
    let texts = batch.columns().iter().filter_map(|column| column.as_string_view_opt());
    texts.filter(|it| !it.data_buffers().is_empty()).map(|it| it.total_buffer_bytes_used()).sum()
}
