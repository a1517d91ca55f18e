//! Dealing the members of JSON objects to their columns.

use foldhash::{HashMap, HashSet};

use super::Column;
use super::builder::{Builder, Context};
use crate::index::Span;
use crate::json::keys::KeyCache;
use crate::json::string::unquote;
use crate::json::walk::Malformed;
use crate::names::fold;

#[derive(Debug, Clone, Copy, Default)]
enum Slot {
    Exact(u32),
    /// The same as a column but for letter case or outer spaces.
    Folded(u32),
    #[default]
    Unwanted,
    New,
    Invalid,
}

/// The builders of a struct's fields, or of a record's columns.
pub(super) struct Members {
    pub builders: Vec<Builder>,
    /// For each builder, its value in each object.
    spans: Vec<Vec<Span>>,
    cache: KeyCache<Slot>,
    names: Names,
}

struct Names {
    exact: HashMap<String, u32>,
    folded: HashMap<String, u32>,
    unwanted: HashSet<String>,
    is_whole: bool,
}

impl Names {
    #[cold]
    fn slot(&self, written: &str) -> Slot {
        let mut scratch = String::new();
        let Some(name) = unquote(written, &mut scratch) else { return Slot::Invalid };
        match self.exact.get(name) {
            Some(&slot) => Slot::Exact(slot),
            None if self.unwanted.contains(name) => Slot::Unwanted,
            None => match self.folded.get(&fold(name)) {
                Some(&slot) => Slot::Folded(slot),
                None if self.is_whole => Slot::New,
                None => Slot::Unwanted,
            },
        }
    }
}

impl Members {
    /// `known` holds all of a source's column names. Only these are matched in any letter case.
    pub fn new(columns: &[Column], is_whole: bool, known: Option<&[String]>) -> Self {
        let numbered = || columns.iter().map(Column::name).zip(0..columns.len() as u32);
        let names = Names {
            exact: numbered().map(|(name, slot)| (name.to_owned(), slot)).collect(),
            folded: numbered()
                .rev()
                .filter(|_| known.is_some())
                .map(|(name, slot)| (fold(name), slot))
                .collect(),
            unwanted: known.unwrap_or_default().iter().cloned().collect(),
            is_whole,
        };
        let builders = columns.iter().map(Builder::new).collect();
        Self { builders, spans: vec![Vec::new(); columns.len()], cache: KeyCache::default(), names }
    }

    /// Appends a row for each of `objects`. An empty span gives a row of nulls.
    pub fn append(&mut self, objects: &[Span], context: &mut Context) {
        for spans in &mut self.spans {
            spans.clear();
            spans.resize(objects.len(), Span::default());
        }
        let (text, tokens) = (context.cells.text, context.cells.tokens);
        for (row, &object) in objects.iter().enumerate().filter(|(_, object)| object.start < object.end) {
            let (mut has_folded, mut has_repeat) = (false, None);
            self.cache.start_object();
            let walked = tokens.members(object, |key, value| {
                let slot = match self.cache.meaning(tokens.text, key, || self.names.slot(&text[key.range()]))
                {
                    Slot::Unwanted => return,
                    Slot::Exact(slot) => slot,
                    Slot::Folded(slot) => {
                        has_folded = true;
                        slot
                    }
                    Slot::New => return context.new_key(key),
                    Slot::Invalid => return context.malformed(key.start as usize),
                };
                if std::mem::replace(&mut self.spans[slot as usize][row], value).end != 0 {
                    has_repeat = Some(key);
                }
            });
            if let Err(Malformed(position)) = walked {
                context.malformed(position);
            }
            // Of a repeated key the last one counts. Two spellings in one record are two columns.
            if let (true, Some(key)) = (has_folded, has_repeat) {
                context.new_key(key);
            }
        }
        for (builder, spans) in self.builders.iter_mut().zip(&self.spans) {
            builder.append(spans.iter().copied(), context);
        }
    }
}
