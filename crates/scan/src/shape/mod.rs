//! What has been seen of a source: the guess that its columns are made from.

pub(crate) mod tally;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use self::tally::Tally;
use crate::limits::MAX_COLUMNS;
use crate::names::fold;
use crate::values::{Kinds, Spelling};

/// An object with more keys than this, few of them in each record, is a map and not a struct.
const MOST_SPARSE_KEYS: usize = 256;
/// The same for records themselves, and the most keys of any nested object.
pub(crate) const MOST_KEYS: usize = 4096;

/// The keys and kinds of value seen in records, or at one place within them. It only ever widens.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Shape {
    pub(crate) seen: Kinds,
    pub(crate) fields: Vec<(String, Shape)>,
    #[serde(skip)]
    pub(crate) positions: HashMap<String, usize>,
    /// The first field of each name, in lower case.
    #[serde(skip)]
    folded: HashMap<String, usize>,
    pub(crate) item: Option<Box<Shape>>,
    pub(crate) objects: u64,
    pub(crate) members: u64,
    /// The manifests of stores of format 1 lack it.
    #[serde(default)]
    pub(crate) tally: Tally,
}

impl Shape {
    /// The names of the columns, in the order that they were first seen.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|(name, _)| name.as_str())
    }

    /// Whether the records have so many different keys that only some were noted.
    pub fn has_endless_keys(&self) -> bool {
        self.seen.has(Kinds::SHAPELESS)
    }

    /// Notes a column, unless it is known in some letter case.
    pub fn add_column(&mut self, name: &str) {
        self.unite(&[name]);
    }

    /// Notes one value of a column that is not in the files, spelled as a CSV field.
    pub fn add_value(&mut self, column: &str, text: &str) {
        let position = self.position(column);
        self.fields[position].1.seen |= Spelling::default().read(text).0;
    }

    /// Adds what was seen elsewhere in the same source.
    pub fn merge(&mut self, other: Self) {
        self.seen |= other.seen;
        self.merge_fields(other.fields);
    }

    fn merge_fields(&mut self, fields: Vec<(String, Self)>) {
        let positions = self.unite(&fields.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>());
        for (position, (_, shape)) in positions.into_iter().zip(fields) {
            self.fields[position].1.merge_nested(shape);
        }
    }

    fn merge_nested(&mut self, other: Self) {
        self.seen |= other.seen;
        self.objects += other.objects;
        self.members += other.members;
        self.tally.merge(other.tally);
        self.merge_fields(other.fields);
        if let Some(item) = other.item {
            self.item.get_or_insert_default().merge_nested(*item);
        }
        self.forget_map_keys();
    }

    /// The positions of the columns of one header or object, which are added if they are new.
    pub(crate) fn unite(&mut self, names: &[&str]) -> Vec<usize> {
        let exact: Vec<Option<usize>> = names.iter().map(|&name| self.positions.get(name).copied()).collect();
        let mut taken = exact.iter().flatten().copied().collect();
        let position =
            |(name, exact): (&&str, Option<usize>)| exact.unwrap_or_else(|| self.adopt(name, &mut taken));
        names.iter().zip(exact).map(position).collect()
    }

    /// The position for a new spelling: that of its name in another letter case, unless the same header or object
    /// has `taken` that one too.
    pub(crate) fn adopt(&mut self, name: &str, taken: &mut HashSet<usize>) -> usize {
        let namesake = self.folded.get(&fold(name)).copied().filter(|position| !taken.contains(position));
        let position = namesake.unwrap_or_else(|| self.position(name));
        taken.insert(position);
        position
    }

    /// The position of the field spelled exactly so, which is added if it is new.
    fn position(&mut self, name: &str) -> usize {
        if let Some(&position) = self.positions.get(name) {
            return position;
        }
        self.positions.insert(name.to_owned(), self.fields.len());
        self.folded.entry(fold(name)).or_insert(self.fields.len());
        self.fields.push((name.to_owned(), Self::default()));
        self.fields.len() - 1
    }

    fn is_sparse_beyond(&self, keys: usize) -> bool {
        self.fields.len() > keys && 4 * self.members < self.objects * self.fields.len() as u64
    }

    pub(crate) fn has_too_many_keys(&self) -> bool {
        self.is_sparse_beyond(MOST_KEYS) || self.fields.len() > MAX_COLUMNS
    }

    pub(crate) fn forget_map_keys(&mut self) {
        if self.is_sparse_beyond(MOST_SPARSE_KEYS)
            || self.fields.len() > MOST_KEYS
            || self.seen.has(Kinds::SHAPELESS)
        {
            *self = Self { seen: self.seen | Kinds::SHAPELESS, ..Self::default() };
        }
    }
}
