//! Arrow batches as rows of values for templates.

use std::sync::Arc;

use super::column::{InputColumn, is_json_literal};
use crate::effects::Value;
use crate::table::Result;
use crate::table::arrow::array::RecordBatch;
use crate::table::output::Cells;

/// A row of the input.
#[derive(Clone)]
pub(super) struct Row {
    /// Where the output copies it from, with its types intact.
    pub(super) batch: Arc<RecordBatch>,
    pub(super) index: usize,
    pub(super) values: Vec<Value>,
}

impl AsRef<[Value]> for Row {
    fn as_ref(&self) -> &[Value] {
        &self.values
    }
}

/// The rows of `batches`, made as they are asked for.
pub(super) fn of_batches(
    batches: impl Iterator<Item = Result<RecordBatch>>,
    columns: Vec<InputColumn>,
) -> impl Iterator<Item = Result<Row>> {
    batches.flat_map(move |batch| {
        let (rows, error) = match batch.and_then(|batch| of_batch(batch, &columns)) {
            Ok(rows) => (Some(rows), None),
            Err(error) => (None, Some(Err(error))),
        };
        rows.into_iter().flatten().chain(error)
    })
}

fn of_batch(
    batch: RecordBatch,
    columns: &[InputColumn],
) -> Result<impl Iterator<Item = Result<Row>> + use<>> {
    let columns = columns.iter().zip(batch.columns());
    let columns =
        columns.map(|(column, array)| Ok((Cells::new(&column.field, array)?, column.spells_literals())));
    let columns: Vec<_> = columns.collect::<Result<_>>()?;
    let (batch, mut json) = (Arc::new(batch), Vec::new());
    Ok((0..batch.num_rows()).map(move |index| {
        let values = columns.iter().map(|(cells, spells_literals)| {
            json.clear();
            cells.write_json(index, &mut json)?;
            Ok(match Value::from_json(&String::from_utf8_lossy(&json)) {
                Value::Text(text) if *spells_literals && is_json_literal(&text) => Value::Json(text),
                value => value,
            })
        });
        Ok(Row { values: values.collect::<Result<_>>()?, batch: Arc::clone(&batch), index })
    }))
}
