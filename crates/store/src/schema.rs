//! The schema that rows have in a store.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use chunkmill_output::portable::portable;
use chunkmill_output::{type_name, unique_names};
use chunkmill_scan::lattice::{self, Mixed};

use super::StoreError;

/// The schema under which rows of `schema` are kept: unique names, and types that other programs read.
pub fn stored(schema: &Schema) -> Result<SchemaRef, StoreError> {
    let is_alien = |field: &&Field| matches!(field.data_type(), DataType::Union(..));
    if let Some(field) = schema.flattened_fields().into_iter().find(is_alien) {
        return Err(StoreError::MixedTypes { column: field.name().clone() });
    }
    if schema.fields().is_empty() {
        return Err(StoreError::NoColumns);
    }
    let fields = schema.fields().iter().zip(unique_names(schema)).map(|(field, name)| {
        Field::new(name, portable(field.data_type()), true).with_metadata(field.metadata().clone())
    });
    Ok(Arc::new(Schema::new(fields.collect::<Fields>())))
}

/// The columns of a store and of its new rows together.
pub struct Extended {
    pub schema: SchemaRef,
    /// For the old chunks and for the new, whether they must be written again: a type of theirs has become one that
    /// may not hold every value, which only converting them shows.
    pub is_stale: [bool; 2],
    /// What has become of each such column.
    pub changes: Vec<String>,
}

/// Unites `old` and `new`, at any depth. The error says which column has two types that no third one holds.
pub fn extended(old: &Schema, new: &Schema, index: &[String]) -> Result<Extended, String> {
    let [old, new] =
        [old, new].map(|it| it.fields().iter().map(|field| lattice::canonical(field)).collect::<Fields>());
    let (mut is_stale, mut changes) = ([false; 2], Vec::new());
    let united = lattice::unite(&[&old, &new], &mut |Mixed { path, fields, candidates, .. }| {
        let has_text = fields.iter().any(|field| field.data_type().is_string());
        let is_key = index.contains(&path[0]);
        // Text has another order than what it spells, and JSON another meaning.
        let is_fit = |wider: &&DataType| match wider {
            DataType::BinaryView => false,
            DataType::Utf8View => !is_key && fields.iter().all(|it| it.extension_type_name().is_none()),
            _ => true,
        };
        let column = path.join(".");
        let Some(wider) = if has_text { candidates.last() } else { candidates.first() }.filter(is_fit) else {
            let (from, to) = match (type_name(fields[0]), type_name(fields[1])) {
                (old, new) if old == new => {
                    (fields[0].data_type().to_string(), fields[1].data_type().to_string())
                }
                plain => plain,
            };
            return Err(format!("the column '{column}' would have to change from {from} to {to}"));
        };
        // The ranges of a key are kept as text, which is read in the key's type.
        let is_sure = candidates.len() == 1 && !wider.is_string() && !is_key;
        for (is_stale, field) in is_stale.iter_mut().zip(fields) {
            *is_stale |= !is_sure && field.data_type() != wider;
        }
        if !is_sure && fields[0].data_type() != wider {
            let (from, to) = (type_name(fields[0]), type_name(&Field::new("", wider.clone(), true)));
            changes.push(format!("the column '{column}' has widened from {from} to {to}"));
        }
        Ok(wider.clone())
    });
    let schema = stored(&Schema::new(united?)).map_err(|error| error.to_string())?;
    Ok(Extended { schema, is_stale, changes })
}
