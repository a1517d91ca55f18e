//! Dealing the members of JSON objects to their columns.

use foldhash::{HashMap, HashSet};

use super::column::Column;
use super::context::Context;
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

/// Finds the values of a struct's fields, or of a record's columns.
pub(super) struct Members {
    /// For each key that is wanted, its value in each object.
    spans: Vec<Vec<Span>>,
    /// For each column, the position of its key. A column and its twin share one.
    slots: Vec<u32>,
    cache: KeyCache<Slot>,
    names: Names,
}

struct Names {
    exact: HashMap<String, u32>,
    folded: HashMap<String, u32>,
    unwanted: HashSet<String>,
    watched: HashSet<String>,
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
                None if self.is_whole || self.watched.contains(&fold(name)) => Slot::New,
                None => Slot::Unwanted,
            },
        }
    }
}

impl Members {
    /// A key spelled exactly as one of `known` is that column, and not another in another letter case.
    /// One that is not known is a surprise if the object `is_whole`, or if it is `watched`.
    pub fn new(columns: &[Column], is_whole: bool, known: &[String], watched: &[String]) -> Self {
        let (mut exact, mut folded) = (HashMap::<String, u32>::default(), HashMap::default());
        let slot_of = |column: &Column| {
            let next = exact.len() as u32;
            let slot = *exact.entry(column.source().to_owned()).or_insert(next);
            folded.entry(fold(column.source())).or_insert(slot);
            slot
        };
        let slots = columns.iter().map(slot_of).collect();
        let spans = vec![Vec::new(); exact.len()];
        let mut watched: HashSet<String> = watched.iter().map(|name| fold(name)).collect();
        known.iter().for_each(|name| _ = watched.remove(&fold(name)));
        let names = Names { exact, folded, unwanted: known.iter().cloned().collect(), watched, is_whole };
        Self { spans, slots, cache: KeyCache::default(), names }
    }

    /// A column's value in each of the objects that were last dealt.
    pub fn values(&self, column: usize) -> &[Span] {
        &self.spans[self.slots[column] as usize]
    }

    /// Finds the [values](Self::values) of `objects`. An empty span has no members.
    pub fn deal(&mut self, objects: &[Span], context: &mut Context) {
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
                    Slot::Invalid => return context.invalid(key),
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
    }
}
