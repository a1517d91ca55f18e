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

/// The columns of `old` and `new` together, at any depth. Chunks written with either can be read with the result.
///
/// A type may widen only if the wider one holds every possible value, and not in the `index`, whose ranges are kept as
/// text. The error says which column has two types.
pub fn extended(old: &Schema, new: &Schema, index: &[String]) -> Result<SchemaRef, String> {
    let [old, new] =
        [old, new].map(|it| it.fields().iter().map(|field| lattice::canonical(field)).collect::<Fields>());
    let united =
        lattice::unite(&[&old, &new], &mut |Mixed { path, fields, candidates, .. }| match &candidates[..] {
            [wider] if wider == fields[0].data_type() && !wider.is_string() => Ok(wider.clone()),
            [wider] if !wider.is_string() && *wider != DataType::BinaryView && !index.contains(&path[0]) => {
                Ok(wider.clone())
            }
            _ => {
                let (from, to) = match (type_name(fields[0]), type_name(fields[1])) {
                    (old, new) if old == new => {
                        (fields[0].data_type().to_string(), fields[1].data_type().to_string())
                    }
                    plain => plain,
                };
                Err(format!("the column '{}' would have to change from {from} to {to}", path.join(".")))
            }
        });
    stored(&Schema::new(united?)).map_err(|error| error.to_string())
}
