//! The sorted rows that a window may still need, by their numbers. Those that do not fit wait on disk.

use std::collections::VecDeque;
use std::ops::Range;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_datafusion_err};

use crate::batches::Piece;
use crate::spool::{Block, BlockWriter};
use crate::workspace::{Holding, Workspace};

/// So many batches count as in flight, whatever they weigh.
const IN_FLIGHT: usize = 2;

/// One batch of the tape.
#[derive(Clone)]
pub(super) struct Page {
    pub rows: Range<u64>,
    pub batch: RecordBatch,
}

impl Page {
    pub fn columns(&self, columns: &[usize]) -> Vec<ArrayRef> {
        columns.iter().map(|&column| self.batch.column(column).clone()).collect()
    }

    /// Where the row with this number is in the batch.
    #[inline(always)]
    pub fn place(&self, row: u64) -> usize {
        (row - self.rows.start) as usize
    }
}

enum Stored {
    Memory { batch: RecordBatch, bytes: usize },
    Disk(Block),
}

pub(super) struct Tape {
    schema: SchemaRef,
    pages: VecDeque<(Range<u64>, Stored)>,
    end: u64,
    memory: Holding,
    writer: BlockWriter,
}

impl Tape {
    pub fn new(schema: SchemaRef, space: &Workspace) -> Self {
        Self {
            writer: space.block_writer(&schema),
            schema,
            pages: VecDeque::new(),
            end: 0,
            memory: space.holding(),
        }
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// How many rows have come.
    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let rows = self.end..self.end + batch.num_rows() as u64;
        let stored = if self.pages.len() < IN_FLIGHT {
            Stored::Memory { batch, bytes: 0 }
        } else {
            let Piece { batch, bytes, .. } = Piece::owned(&batch)?;
            if self.memory.try_grow(bytes) {
                Stored::Memory { batch, bytes }
            } else {
                Stored::Disk(self.writer.write(&batch)?)
            }
        };
        self.end = rows.end;
        self.pages.push_back((rows, stored));
        Ok(())
    }

    pub fn forget_before(&mut self, row: u64) {
        while let Some((_, stored)) = self.pages.pop_front_if(|(rows, _)| rows.end <= row) {
            if let Stored::Memory { bytes, .. } = stored {
                self.memory.shrink(bytes);
            }
        }
    }

    fn find(&self, row: u64) -> Option<&(Range<u64>, Stored)> {
        self.pages
            .get(self.pages.partition_point(|(rows, _)| rows.end <= row))
            .filter(|(rows, _)| rows.start <= row)
    }

    /// Where the page with this row ends, if it has come.
    pub fn page_end(&self, row: u64) -> Option<u64> {
        self.find(row).map(|(rows, _)| rows.end)
    }

    pub fn page(&self, row: u64) -> Result<Page> {
        let (rows, stored) =
            self.find(row).ok_or_else(|| internal_datafusion_err!("a window has lost row {row}"))?;
        let batch = match stored {
            Stored::Memory { batch, .. } => batch.clone(),
            Stored::Disk(block) => block.read()?,
        };
        Ok(Page { rows: rows.clone(), batch })
    }

    pub fn no_page(&self) -> Page {
        Page { rows: 0..0, batch: RecordBatch::new_empty(self.schema.clone()) }
    }
}
