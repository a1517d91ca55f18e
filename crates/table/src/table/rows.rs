//! From serde rows to a table, and back.

use std::sync::Arc;

use chunkmill_sql::Output;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::DFSchema;
use datafusion::datasource::MemTable;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, cast};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_arrow::schema::{SchemaLike, TracingOptions};

use super::Table;
use crate::{Error, ErrorKind, Query, Result, Session};

/// Rows are made into batches of this many, so that threads can share them.
const BATCH_ROWS: usize = 8192;

fn tracing() -> TracingOptions {
    let plain = TracingOptions::default().strings_as_large_utf8(false).sequence_as_large_list(false);
    plain.allow_null_fields(true).enums_without_data_as_strings(true)
}

fn misfit(cause: serde_arrow::Error) -> Error {
    Error::query(ErrorKind::Type, format!("the rows and their Rust type do not fit: {cause}"))
}

pub(super) fn deserialize<Row: DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<Row>> {
    serde_arrow::from_record_batch(batch).map_err(misfit)
}

impl Table {
    /// A table in memory, with a column for each field of `Row`.
    pub fn from_rows<'de, Row: Serialize + Deserialize<'de>>(
        session: &Session,
        rows: &[Row],
    ) -> Result<Self> {
        // A type that parses its own text, as a date does, shows its columns only through its values.
        let fields = Vec::<FieldRef>::from_type::<Row>(tracing());
        let fields = fields.or_else(|_| Vec::from_samples(rows, tracing())).map_err(misfit)?;
        let batch = |rows: &[Row]| serde_arrow::to_record_batch(&fields, &rows).map_err(misfit);
        let batches = rows.chunks(BATCH_ROWS).map(batch).collect::<Result<_>>()?;
        Self::provided(session, Arc::new(MemTable::try_new(batch(&[])?.schema(), vec![batches])?))
    }

    /// The rows, one at a time. Dropping the iterator stops the reading.
    ///
    /// The fields of a struct pick their columns by name, and only those are read. A column that may hold nulls
    /// needs an `Option`, and a date or timestamp reads as a `String` or as a type of `chrono`.
    pub fn rows<Row: DeserializeOwned>(&self) -> impl Iterator<Item = Result<Row>> + use<Row> {
        self.fitted::<Row>().batches().flat_map(|batch| match batch.and_then(|batch| deserialize(&batch)) {
            Ok(rows) => rows.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })
    }

    /// The query, narrowed to the fields of `Row` if its type tells them.
    pub(super) fn fitted<Row: DeserializeOwned>(&self) -> Query {
        let fields = Vec::<FieldRef>::from_type::<Row>(tracing()).unwrap_or_default();
        // The members of a tuple are called 0, 1 and so on, and take the columns in order.
        if fields.first().is_none_or(|field| field.name() == "0") {
            return self.query.clone();
        }
        let names = fields.iter().map(|field| field.name().clone()).collect();
        self.query.clone().giving(Output::Columns(names)).then(move |rows| {
            let columns =
                fields.iter().enumerate().map(|(position, field)| column_for(rows.schema(), position, field));
            let columns: Vec<_> = columns.collect();
            LogicalPlanBuilder::from(rows).project(columns)?.build()
        })
    }
}

/// A file of prices may hold only whole numbers, and one of postcodes only digits.
fn column_for(schema: &DFSchema, position: usize, field: &FieldRef) -> Expr {
    let (column, wanted) = (Expr::from(schema.qualified_field(position)), field.data_type());
    let converts = match schema.field(position).data_type() {
        DataType::Decimal128(_, 0) if wanted.is_integer() => true,
        found if found.is_numeric() => wanted.is_floating() || wanted.is_string(),
        DataType::Null | DataType::Boolean => wanted.is_string(),
        _ => false,
    };
    if converts { cast(column, wanted.clone()) } else { column }.alias(field.name())
}
