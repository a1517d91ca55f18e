//! Numbering the distinct keys of a grouping.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use super::columns::Columns;
use super::grid::Grid;
use super::integers::Integers;
use super::slots::Slots;
use super::table::{Table, Views};
use super::texts::LongTexts;
use crate::{Error, Operator};

/// Ours for text and for values of a fixed width, and DataFusion's for the rest.
pub(crate) struct Keys(Kind, Grid);

enum Kind {
    Text(Table<u128>, LongTexts),
    Integers(Integers),
    /// Any number of columns, also none.
    Columns(Columns),
    Other(Box<dyn GroupValues>),
}

impl Keys {
    pub fn new(schema: &SchemaRef) -> Result<Self> {
        let integers = match schema.fields().iter().map(|field| field.data_type()).collect::<Vec<_>>()[..] {
            [DataType::Utf8View] => return Ok(Self::text()),
            [only] => Integers::new(only).map(Kind::Integers),
            _ => None,
        };
        let kind = match integers.or_else(|| Columns::new(schema).map(Kind::Columns)) {
            Some(kind) => kind,
            None => Kind::Other(new_group_values(schema.clone(), &GroupOrdering::None)?),
        };
        Ok(Self(kind, Grid::default()))
    }

    pub fn text() -> Self {
        Self(Kind::Text(Table::default(), LongTexts::default()), Grid::default())
    }

    /// Replaces `groups` by the number of each row's key.
    pub fn intern(&mut self, columns: &[ArrayRef], rows: usize, groups: &mut Vec<usize>) -> Result<()> {
        if self.len() + rows >= Slots::MOST_GROUPS {
            return Err(Error::OutOfMemory(Operator::Aggregate).into());
        }
        let Self(kind, grid) = self;
        match kind {
            Kind::Text(table, long) => grid.intern(columns, rows, groups, |columns, _, groups| {
                let texts = columns[0].as_string_view();
                table.intern(texts.views(), texts.nulls(), &mut Views { texts, long }, groups);
                Ok(())
            })?,
            Kind::Integers(table) => table.intern(&columns[0], groups),
            Kind::Columns(table) => {
                grid.intern(columns, rows, groups, |columns, rows, groups| {
                    table.intern(columns, rows, groups)
                })?;
            }
            Kind::Other(values) => values.intern(columns, groups)?,
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        match &self.0 {
            Kind::Text(table, _) => table.keys.len(),
            Kind::Integers(table) => table.len(),
            Kind::Columns(table) => table.len(),
            Kind::Other(values) => values.len(),
        }
    }

    pub fn bytes(&self) -> usize {
        self.1.bytes()
            + match &self.0 {
                Kind::Text(table, long) => table.bytes() + long.bytes(),
                Kind::Integers(table) => table.bytes(),
                Kind::Columns(table) => table.bytes(),
                Kind::Other(values) => values.size(),
            }
    }

    /// The keys, by their numbers.
    pub fn finish(self) -> Result<Vec<ArrayRef>> {
        Ok(match self.0 {
            Kind::Text(table, long) => {
                let (views, nulls) = table.finish();
                vec![Arc::new(long.finish(views, nulls))]
            }
            Kind::Integers(table) => vec![table.finish()?],
            Kind::Columns(table) => table.finish()?,
            Kind::Other(mut values) => values.emit(EmitTo::All)?,
        })
    }
}
