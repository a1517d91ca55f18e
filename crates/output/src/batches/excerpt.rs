//! The two ends of a long result, as a table for people.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::Result;
use super::table::{self, Table};

/// Keeps the first and the last rows that it is given, and counts those between them.
pub struct Excerpt {
    schema: SchemaRef,
    most: usize,
    /// A row to each batch.
    first: Vec<RecordBatch>,
    last: VecDeque<RecordBatch>,
    rows: u64,
}

impl Excerpt {
    /// An excerpt of at most `rows` rows.
    pub fn new(schema: SchemaRef, rows: usize) -> Self {
        Self { schema, most: rows, first: Vec::new(), last: VecDeque::new(), rows: 0 }
    }

    /// Takes the next rows.
    pub fn push(&mut self, batch: &RecordBatch) {
        let (rows, most_last) = (batch.num_rows(), self.most / 2);
        let taken = rows.min(self.most - most_last - self.first.len());
        self.first.extend((0..taken).map(|row| batch.slice(row, 1)));
        self.last.extend((taken.max(rows.saturating_sub(most_last))..rows).map(|row| batch.slice(row, 1)));
        self.last.drain(..self.last.len().saturating_sub(most_last));
        self.rows += rows as u64;
    }

    /// The table, fitted to `width` character cells, with the count of all the rows.
    pub fn draw(&self, width: Option<usize>) -> Result<String> {
        let (mut table, mut out) = (Table::new(&self.schema, width), Vec::new());
        let left_out = self.rows - (self.first.len() + self.last.len()) as u64;
        for (at, row) in self.first.iter().chain(&self.last).enumerate() {
            table.write_row(&table::cells(&self.schema, row)?, 0, &mut out)?;
            if at + 1 == self.first.len() && left_out > 0 {
                table.leave_out(left_out);
            }
        }
        table.finish(&mut out);
        Ok(String::from_utf8_lossy(&out).into_owned())
    }
}
