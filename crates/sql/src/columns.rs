//! Columns that a flag or an argument names, outside any SQL.

use chunkmill_scan::same_name;
use datafusion::common::{Column, DFSchema, Result, SchemaError, plan_err, schema_err};

/// The position of the column `name`: as it is spelled, or else in any letter case where that is unambiguous.
pub fn find(schema: &DFSchema, name: &str) -> Result<Option<usize>> {
    let matching = |is_same: fn(&str, &str) -> bool| -> Vec<usize> {
        (0..schema.fields().len()).filter(|&at| is_same(schema.field(at).name(), name)).collect()
    };
    match (&matching(|a, b| a == b)[..], &matching(same_name)[..]) {
        (&[only], _) | ([], &[only]) => Ok(Some(only)),
        (_, []) => Ok(None),
        _ => plan_err!("several columns are called {name}"),
    }
}

/// Like [`find`], with the error that makes a query look further, and suggest the nearest name.
pub fn position(schema: &DFSchema, name: &str) -> Result<usize> {
    match find(schema, name)? {
        Some(position) => Ok(position),
        None => {
            let field = Box::new(Column::from_name(name));
            schema_err!(SchemaError::FieldNotFound { field, valid_fields: schema.columns() })
        }
    }
}

/// The column at `position`, for an expression.
pub fn at(schema: &DFSchema, position: usize) -> Column {
    schema.qualified_field(position).into()
}
