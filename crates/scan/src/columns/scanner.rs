//! Reading batches of the columns that a query needs, and checking the guess on the way.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;

use super::batch::{Batch, Role, Rows};
use super::projection::Projection;
use crate::{Error, Layout, Reader, Reject, Result};

const BATCH_ROWS: usize = 6000;
/// A batch ends after this much text, so that it stays small and a `LIMIT` is soon met.
const BATCH_TEXT_BYTES: usize = 1 << 20;

/// Reads one split after another as Arrow batches.
pub struct Scanner {
    reader: Reader,
    batch: Batch,
    batch_rows: usize,
    rejects: Vec<Reject>,
}

impl Scanner {
    /// A scanner with no split yet.
    pub fn new(reader: Reader, mut projection: Arc<Projection>) -> Self {
        if reader.options.only_declared {
            let projection = Arc::make_mut(&mut projection);
            (projection.is_whole, projection.watched) = (false, Vec::new());
        }
        Self { reader, batch: Batch::new(projection), batch_rows: BATCH_ROWS, rejects: Vec::new() }
    }

    /// Gives each column of the projection its part in a scan that [sifts](Self::next_sifted) rows.
    /// One that is not kept has the type `Null` in the batches.
    #[must_use]
    pub fn with_roles(mut self, roles: Vec<Role>) -> Self {
        self.batch.assign(roles);
        self
    }

    /// Ends a batch with the block that brings it to `rows`.
    #[must_use]
    pub fn batch_rows(self, rows: usize) -> Self {
        Self { batch_rows: rows, ..self }
    }

    /// Turns to one of a file's [`split_ranges`](crate::split_ranges).
    pub fn start(&mut self, layout: Arc<Layout>, range: Range<u64>) -> Result<()> {
        self.batch.start(&layout);
        self.reader.start(layout, range)
    }

    /// The next rows, or `None` at the end of the split. A pipe that has paused may give no rows.
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        self.next_sifted(|_| Ok(None))
    }

    /// The same, but of each block only the rows that `sift` picks are parsed. It gives `None` for all of them.
    ///
    /// A reader that keeps going must have them all, since a value that `sift` reads fails the scan if it is bad.
    pub fn next_sifted<E: From<Error>>(
        &mut self,
        mut sift: impl FnMut(&mut Rows) -> Result<Option<Vec<u32>>, E>,
    ) -> Result<Option<RecordBatch>, E> {
        let keeps_going = self.reader.keeps_going;
        let mut text_bytes = 0;
        while let Some(block) = self.reader.next_block()? {
            let mut rows = Rows::new(&mut self.batch, &block, &block.index.records, keeps_going)?;
            let picks = sift(&mut rows)?;
            let faults = rows.keep(picks.as_deref())?;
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
                Rows::new(&mut self.batch, &block, &sound, keeps_going)?.keep(None)?;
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
