//! From what has been seen of a source to its columns.

use super::column::{Column, Type};
use crate::values::Kinds;
use crate::{Layout, ReadOptions, Shape, ValueType, names};

impl Shape {
    /// The columns that hold all that was seen, with the types that `options` force.
    pub fn columns(&self, options: &ReadOptions) -> Vec<Column> {
        let names: Vec<&str> = self.names().collect();
        let typed: Vec<&str> = options.types.iter().map(|(name, _)| name.as_str()).collect();
        let forced = names::unite(&names, &typed);
        let column = |((name, shape), forced): (&(String, Self), Option<usize>)| {
            let column = shape.column(name);
            match forced {
                Some(position) => column.forced(options.types[position].1),
                None if options.spelled => column.spelled(),
                None if !options.all_text => column,
                None if shape.seen.has(Kinds::OBJECT | Kinds::ARRAY) => column.forced(ValueType::Json),
                None => column.forced(ValueType::Text),
            }
        };
        if !options.only_declared {
            return self.fields.iter().zip(forced).map(column).collect();
        }
        let declared: Vec<&str> = options.declared.iter().map(String::as_str).collect();
        let positions = names::unite(&declared, &names).into_iter().flatten();
        positions.map(|position| column((&self.fields[position], forced[position]))).collect()
    }

    fn column(&self, name: &str) -> Column {
        let mut column = Column::guessed(name, self.seen);
        match (&mut column.kind, &self.item) {
            // Arrow and Parquet have no struct without fields.
            (Type::Struct { .. }, _) if self.fields.is_empty() => {
                return Column::guessed(name, Kinds::SHAPELESS);
            }
            (Type::Struct { fields, .. }, _) => {
                *fields = self.fields.iter().map(|(name, shape)| shape.column(name)).collect()
            }
            (Type::List(column), Some(item)) => **column = item.column("item"),
            _ => {}
        }
        column
    }

    /// Notes the columns that a file's header names.
    pub fn add_header(&mut self, layout: &Layout) {
        self.unite(&layout.names().iter().map(String::as_str).collect::<Vec<_>>());
    }

    /// Whether one guess reads all values as the other does.
    pub fn reads_like(&self, other: &Self) -> bool {
        let options = ReadOptions::default();
        self.columns(&options) == other.columns(&options)
    }
}
