//! What has been seen of a source: the guess that its columns are made from.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Column, Type};
use crate::values::{Kinds, Spelling};
use crate::{Layout, Place, ReadOptions, ValueType, names};

/// An object with more keys than this, few of them in each record, is a map and not a struct.
const MOST_SPARSE_KEYS: usize = 256;
/// The same for records themselves, and the most keys of any nested object.
const MOST_KEYS: usize = 4096;

/// The keys and kinds of value seen in records, or at one place within them. It only ever widens.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Shape {
    pub(super) seen: Kinds,
    pub(super) fields: Vec<(String, Shape)>,
    #[serde(skip)]
    pub(super) positions: HashMap<String, usize>,
    pub(super) item: Option<Box<Shape>>,
    pub(super) objects: u64,
    pub(super) members: u64,
    pub(super) numbers: u64,
    pub(super) texts: u64,
    pub(super) first_text: Option<(String, Place)>,
}

/// Why a column is text although it looks like something else.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Doubt {
    /// Most values are numbers, but this one is not.
    OddValue(String, Place),
    /// The values are amounts such as this one, with a currency or percent sign.
    Amount(String),
    /// Dates that do not show whether the day or the month comes first.
    DayOrMonth,
    /// Numbers that do not show whether `,` or `.` is the decimal mark.
    DecimalMark,
}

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
        self.fields.iter().zip(forced).map(column).collect()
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

    /// The names of the columns, in the order that they were first seen.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|(name, _)| name.as_str())
    }

    /// Whether the records have so many different keys that only some were noted.
    pub fn has_endless_keys(&self) -> bool {
        self.seen.has(Kinds::SHAPELESS)
    }

    /// Why the column at `path` is text, if that may be unexpected.
    pub fn doubt(&self, path: &[&str]) -> Option<Doubt> {
        if let Some((name, rest)) = path.split_first() {
            return self.fields.iter().find(|(field, _)| field == name)?.1.doubt(rest);
        }
        let is_otherwise_typed = !self.seen.has(Kinds::TEXT | Kinds::CODE);
        match &self.first_text {
            _ if is_otherwise_typed && self.seen.order_is_unknown() => Some(Doubt::DayOrMonth),
            _ if is_otherwise_typed && self.seen.marks_conflict() => Some(Doubt::DecimalMark),
            Some((value, place)) if self.texts < self.numbers && !self.seen.has(Kinds::CODE) => {
                Some(Doubt::OddValue(value.clone(), place.clone()))
            }
            Some((value, _)) if is_amount(value) => Some(Doubt::Amount(value.clone())),
            _ => None,
        }
    }

    /// Notes the columns that a file's header names.
    pub fn add_header(&mut self, layout: &Layout) {
        self.unite(&layout.names().iter().map(String::as_str).collect::<Vec<_>>());
    }

    /// Notes one value of a column that is not in the files, spelled as a CSV field.
    pub fn add_value(&mut self, column: &str, text: &str) {
        let position = self.position(column);
        self.fields[position].1.seen |= Spelling::default().read(text).0;
    }

    /// Adds what was seen elsewhere in the same source.
    pub fn merge(&mut self, other: Self) {
        self.seen |= other.seen;
        let positions = self.unite(&other.names().collect::<Vec<_>>());
        for (position, (_, shape)) in positions.into_iter().zip(other.fields) {
            self.fields[position].1.merge_nested(shape);
        }
    }

    fn merge_nested(&mut self, other: Self) {
        self.seen |= other.seen;
        self.objects += other.objects;
        self.members += other.members;
        self.numbers += other.numbers;
        self.texts += other.texts;
        self.first_text = self.first_text.take().or(other.first_text);
        for (name, shape) in other.fields {
            let position = self.position(&name);
            self.fields[position].1.merge_nested(shape);
        }
        if let Some(item) = other.item {
            self.item.get_or_insert_default().merge_nested(*item);
        }
        self.forget_map_keys();
    }

    /// Whether one guess reads all values as the other does.
    pub fn reads_like(&self, other: &Self) -> bool {
        let options = ReadOptions::default();
        self.columns(&options) == other.columns(&options)
    }

    /// The positions of columns, matched in any letter case and added if they are new.
    pub(super) fn unite(&mut self, names: &[&str]) -> Vec<usize> {
        let known = names::unite(names, &self.names().collect::<Vec<_>>());
        names.iter().zip(known).map(|(name, known)| known.unwrap_or_else(|| self.position(name))).collect()
    }

    /// The position of the field spelled exactly so, which is added if it is new.
    pub(super) fn position(&mut self, name: &str) -> usize {
        if let Some(&position) = self.positions.get(name) {
            return position;
        }
        self.positions.insert(name.to_owned(), self.fields.len());
        self.fields.push((name.to_owned(), Self::default()));
        self.fields.len() - 1
    }

    pub(super) fn is_sparse_beyond(&self, keys: usize) -> bool {
        self.fields.len() > keys && 4 * self.members < self.objects * self.fields.len() as u64
    }

    pub(super) fn has_too_many_keys(&self) -> bool {
        self.is_sparse_beyond(MOST_KEYS) || self.fields.len() > crate::limits::MAX_COLUMNS
    }

    pub(super) fn forget_map_keys(&mut self) {
        if self.is_sparse_beyond(MOST_SPARSE_KEYS)
            || self.fields.len() > MOST_KEYS
            || self.seen.has(Kinds::SHAPELESS)
        {
            *self = Self { seen: self.seen | Kinds::SHAPELESS, ..Self::default() };
        }
    }
}

fn is_amount(text: &str) -> bool {
    let number = text.replace(['$', '€', '£', '¥', '₹', '%'], "");
    number.len() < text.len() && Spelling::delimited(b';').read(number.trim()).0.has(Kinds::NUMBER)
}
