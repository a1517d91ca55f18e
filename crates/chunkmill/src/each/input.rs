//! The rows of the source, read so that no call is ever made for a row that a restart would take back.

use std::io::Read;
use std::sync::Arc;

use super::column::InputColumn;
use super::error::Result;
use super::rows::{self, Row};
use super::{nul, spool};
use crate::effects::{Calls, Each};
use crate::table::arrow::array::RecordBatch;
use crate::table::arrow::datatypes::{DataType, Field, Schema};
use crate::table::{self, Query, Spool};

/// The rows to make calls for.
///
/// Templates get each value as CSV output spells it. To get the fields of a text file as the file spells them,
/// set `spelled` in the session's [`ReadOptions`](crate::scan::ReadOptions).
pub struct Input {
    pub(super) columns: Vec<InputColumn>,
    total_rows: Option<u64>,
    batches: Box<dyn Iterator<Item = table::Result<RecordBatch>> + Send>,
    spool: Option<Spool>,
}

impl Input {
    /// Runs the whole query to a temporary file first, so that a bad row fails the run before any call.
    pub fn spool(query: &Query) -> Result<Self> {
        let spool = spool::of_query(query)?;
        Ok(Self {
            columns: spool.schema().fields().iter().map(|field| InputColumn::new(field)).collect(),
            total_rows: Some(spool.rows()),
            batches: Box::new(spool::read(&spool)?),
            spool: Some(spool),
        })
    }

    /// Takes rows as they come, as from a pipe. A change of columns after the first row is then an error.
    pub fn stream(query: &Query) -> Result<Self> {
        let mut batches = query.batches();
        let first = batches.next().transpose()?;
        let fields = first.iter().flat_map(|batch| batch.schema_ref().fields());
        let columns = fields.map(|field| InputColumn::new(field)).collect();
        let total_rows = first.iter().all(|batch| batch.num_rows() == 0).then_some(0);
        Ok(Self {
            columns,
            total_rows,
            batches: Box::new(first.map(Ok).into_iter().chain(batches)),
            spool: None,
        })
    }

    /// Takes values that each end in NUL as they come, as the one column `raw`. `name` is for errors.
    pub fn nul_separated(name: impl Into<String>, input: impl Read + Send + 'static) -> Self {
        let field = Field::new("raw", DataType::Utf8, true);
        let columns = vec![InputColumn::new(&field)];
        let batches = Box::new(nul::batches(name.into(), input, Arc::new(Schema::new(vec![field]))));
        Self { columns, total_rows: None, batches, spool: None }
    }

    /// The columns' names, for [`Each::new`].
    pub fn columns(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.field.name().clone()).collect()
    }

    /// How many rows there are. That is unknown for a stream that has any.
    pub fn total_rows(&self) -> Option<u64> {
        self.total_rows
    }

    /// Whether there are neither rows nor columns, as in an empty file. Templates are then not checked.
    pub fn is_blank(&self) -> bool {
        self.columns.is_empty() && self.total_rows == Some(0)
    }

    /// Describes the calls for the first `count` rows, as [`Each::dry_run`] does.
    pub fn dry_run(self, each: Each, count: usize) -> Result<Vec<Result<String, String>>> {
        if self.is_blank() {
            return Ok(Vec::new());
        }
        let rows: table::Result<Vec<_>> = rows::of_batches(self.batches, self.columns).take(count).collect();
        Ok(each.dry_run(rows?)?)
    }

    pub(super) fn is_spooled(&self) -> bool {
        self.spool.is_some()
    }

    /// Finds the columns of text that can have a type, which takes a look at every value.
    pub(super) fn find_types(&mut self) -> Result<()> {
        let Some(spool) = &self.spool else { return Ok(()) };
        self.columns.iter_mut().for_each(InputColumn::propose_type);
        for batch in spool::read(spool)? {
            self.columns.iter_mut().zip(batch?.columns()).for_each(|(column, values)| column.check(values));
        }
        Ok(())
    }

    pub(super) fn call(self, each: Each) -> Result<Calls<Row>> {
        let spelled = self.columns.iter().filter(|column| column.guess.is_some());
        let mut each = each.verbatim(spelled.map(|column| column.field.name()));
        if let Some(spool) = &self.spool {
            each = each.preview(rows::of_batches(spool::read(spool)?, self.columns.clone()));
        }
        Ok(each.try_run_many(rows::of_batches(self.batches, self.columns))?)
    }
}
