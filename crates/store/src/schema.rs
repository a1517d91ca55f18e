//! The schema that rows have in a store.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use chunkmill_output::portable::portable;
use chunkmill_output::{type_name, unique_names};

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

/// The columns of `old`, then those that only `new` has, at any depth. Chunks written with either can be
/// read with the result. The error says which column has two types.
pub fn extended(old: &Fields, new: &Fields, parent: &str) -> Result<Fields, String> {
    let kept = old.iter().map(|field| match new.find(field.name()) {
        None => Ok(field.clone()),
        Some((_, other)) => extended_field(field, other, &format!("{parent}{}", field.name())).map(Arc::new),
    });
    let added = new.iter().filter(|field| old.find(field.name()).is_none());
    kept.chain(added.cloned().map(Ok)).collect()
}

fn extended_field(old: &Field, new: &Field, name: &str) -> Result<Field, String> {
    let data_type = match (old.data_type(), new.data_type()) {
        (DataType::Null, _) => return Ok(new.clone()),
        (DataType::Struct(old), DataType::Struct(new)) => {
            DataType::Struct(extended(old, new, &format!("{name}."))?)
        }
        (DataType::List(old), DataType::List(new)) => DataType::List(extended_field(old, new, name)?.into()),
        (kind, DataType::Null) => kind.clone(),
        // Text and JSON text differ only in their metadata.
        (from, to) if from == to && old.extension_type_name() == new.extension_type_name() => from.clone(),
        (from, to) => {
            let (from, to) = match (type_name(old), type_name(new)) {
                (old, new) if old == new => (from.to_string(), to.to_string()),
                plain => plain,
            };
            return Err(format!("the column '{name}' would have to change from {from} to {to}"));
        }
    };
    Ok(old.clone().with_data_type(data_type))
}
