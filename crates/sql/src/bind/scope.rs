//! The names that a `FROM` clause brings into sight.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use chunkmill_functions::ColumnId;

use super::{Column, Relation, same_name};
use crate::error::fail;
use crate::plan::Plan;
use crate::{Result, SourceId};

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub table: Option<Rc<str>>,
    pub name: String,
    pub id: ColumnId,
    pub sight: Sight,
}

/// How a column can be reached. A name stands for the first of these that it fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sight {
    Plain,
    /// By its name, but not by `*`.
    Hidden,
    /// Only through its table, because `USING` has merged it with another.
    Merged,
}

#[derive(Debug, Default)]
pub(super) struct Scope {
    entries: Vec<Entry>,
    /// The sources that may have columns beyond their samples, each with its table.
    pub open: Vec<(Option<Rc<str>>, SourceId)>,
    /// Whether any table's name may stand before a column's.
    pub ignores_tables: bool,
    /// Positions by the name in lower case.
    index: OnceCell<HashMap<String, Vec<usize>>>,
}

/// The rows of a `FROM` clause, or of a part of one.
#[derive(Debug, Default)]
pub(super) struct Input {
    pub plan: Plan,
    pub scope: Scope,
}

impl Input {
    pub fn new(Relation { plan, mut columns, hidden, open }: Relation, table: Option<&str>) -> Self {
        make_names_unique(&mut columns);
        let table: Option<Rc<str>> = table.map(Rc::from);
        let entry = |Column { name, id }, sight| Entry { table: table.clone(), name, id, sight };
        let plain = columns.into_iter().map(|column| entry(column, Sight::Plain));
        let entries = plain.chain(hidden.into_iter().map(|column| entry(column, Sight::Hidden))).collect();
        let open = open.into_iter().map(|source| (table.clone(), source)).collect();
        Self { plan, scope: Scope { entries, open, ..Scope::default() } }
    }
}

impl Entry {
    pub fn is_of(&self, table: &str) -> bool {
        self.table.as_ref().is_some_and(|own| same_name(own, table))
    }

    pub fn column(&self) -> Column {
        Column { name: self.name.clone(), id: self.id }
    }

    fn full_name(&self) -> String {
        self.table.as_ref().map_or_else(|| self.name.clone(), |table| format!("{table}.{}", self.name))
    }
}

impl Scope {
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn entries_mut(&mut self) -> &mut Vec<Entry> {
        self.index.take();
        &mut self.entries
    }

    pub fn append(&mut self, other: Self) {
        self.entries_mut().extend(other.entries);
        self.open.extend(other.open);
    }

    /// The columns that `*` or `table.*` stands for.
    pub fn starred<'a>(&'a self, table: Option<&'a str>) -> impl Iterator<Item = &'a Entry> {
        self.entries.iter().filter(move |entry| match table {
            Some(table) => entry.is_of(table) && entry.sight != Sight::Hidden,
            None => entry.sight == Sight::Plain,
        })
    }

    /// The sources that a column of `table`, or of any table, could yet turn up in.
    pub fn open_sources<'a>(&'a self, table: Option<&'a str>) -> impl Iterator<Item = SourceId> {
        let is_meant = move |own: &Option<Rc<str>>| {
            table.is_none_or(|table| own.as_ref().is_some_and(|own| same_name(own, table)))
        };
        self.open.iter().filter(move |(own, _)| is_meant(own)).map(|(_, source)| *source)
    }

    /// The position of a column. Letter case counts only where it must.
    pub fn find(&self, table: Option<&str>, name: &str) -> Result<Option<usize>> {
        let index = self.index.get_or_init(|| {
            let mut index = HashMap::<_, Vec<_>>::new();
            for (position, entry) in self.entries.iter().enumerate() {
                index.entry(entry.name.to_lowercase()).or_default().push(position);
            }
            index
        });
        let fits = |entry: &Entry| match table {
            Some(table) => self.ignores_tables || entry.is_of(table),
            None => entry.sight != Sight::Merged,
        };
        let all = index.get(&name.to_lowercase()).into_iter().flatten().map(|&at| (at, &self.entries[at]));
        let mut found: Vec<_> = all.filter(|(_, entry)| fits(entry)).collect();
        if found.iter().any(|(_, entry)| entry.sight != Sight::Hidden) {
            found.retain(|(_, entry)| entry.sight != Sight::Hidden);
        }
        let is_of_one_table = found.iter().all(|(_, entry)| entry.table == found[0].1.table);
        if is_of_one_table && found.iter().any(|(_, entry)| entry.name == name) {
            found.retain(|(_, entry)| entry.name == name);
        }
        match found[..] {
            [] => Ok(None),
            [(position, _)] => Ok(Some(position)),
            [(_, first), (_, second), ..] if is_of_one_table && first.name != second.name => {
                fail!(Name, "{name} could be {} or {}; spell it as the file does", first.name, second.name)
            }
            [(_, first), (_, second), ..] if first.table != second.table && first.table.is_some() => {
                fail!(
                    Name,
                    "{name} is ambiguous: it could be {} or {}",
                    first.full_name(),
                    second.full_name()
                )
            }
            _ => fail!(Name, "{name} is ambiguous: more than one table has it; give each table an alias"),
        }
    }
}

/// The first column of a name keeps it, and later ones become `name_1` and so on.
pub(super) fn make_names_unique(columns: &mut [Column]) {
    let mut taken = HashSet::with_capacity(columns.len());
    let repeated: Vec<_> = columns.iter_mut().filter(|column| !taken.insert(column.name.clone())).collect();
    let mut copies = HashMap::new();
    for column in repeated {
        let copies = copies.entry(column.name.clone()).or_insert(0);
        let mut names = std::iter::repeat_with(|| {
            *copies += 1;
            format!("{}_{copies}", column.name)
        });
        column.name = names.find(|name| taken.insert(name.clone())).unwrap_or_default();
    }
}
