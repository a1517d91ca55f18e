//! Noting the keys and kinds of value in a block.

use super::cell::{Cell, Cells};
use crate::delimited::field;
use crate::index::Span;
use crate::json::string::unquote;
use crate::limits::MAX_COLUMNS;
use crate::shape::MOST_KEYS;
use crate::values::Kinds;
use crate::{Block, Format, Place, Shape, same_name};

/// Values nested deeper than this stay JSON text, since every later stage recurses into structs.
const DEEPEST_STRUCT: usize = 24;

impl Shape {
    /// Widens the guess to fit a block: in all columns, or in those `named`, in any letter case.
    ///
    /// Values that are not valid JSON are passed over, for the scan to report.
    pub fn observe(&mut self, block: &Block, named: Option<&[String]>) {
        self.observe_after(block, named, 0);
    }

    pub(super) fn observe_after(&mut self, block: &Block, named: Option<&[String]>, lines_before: u64) {
        let place = |position| block.layout().place(lines_before + block.lines_until(position));
        let mut observer =
            Observer { cells: Cells::of(block), scratch: String::new(), record_start: 0, place: &place };
        let is_named = |name: &str| named.is_none_or(|named| named.iter().any(|each| same_name(each, name)));
        let rows = &block.index.records;
        if block.layout().format() == Some(Format::Json) {
            return rows.iter().for_each(|&row| observer.record(self, row, &is_named, named.is_some()));
        }
        if block.layout().has_keys() {
            return rows.iter().for_each(|&row| observer.pairs(self, block, row, &is_named));
        }
        if rows.is_empty() {
            return;
        }
        let names: Vec<&str> = block.layout().names().iter().map(String::as_str).collect();
        for (column, position) in self.unite(&names).into_iter().enumerate() {
            for &row in rows.iter().take(if is_named(names[column]) { usize::MAX } else { 0 }) {
                observer.record_start = row.start as usize;
                let span = match block.layout().log {
                    Some(_) => block.index.fields[row.mark as usize + column],
                    None => field::locate_or_empty(block.index.marks.as_slice(), row, column),
                };
                observer.value(&mut self.fields[position].1, span, 0);
            }
        }
    }
}

struct Observer<'a> {
    cells: Cells<'a>,
    scratch: String,
    record_start: usize,
    place: &'a dyn Fn(usize) -> Place,
}

/// The members of one object: those whose keys a shape has, by position, and the others.
#[derive(Default)]
struct Found {
    known: Vec<(usize, Span)>,
    new: Vec<(String, Span)>,
}

impl Observer<'_> {
    /// Gives up on new keys once there are over `most_new`.
    fn members(
        &mut self,
        shape: &Shape,
        object: Span,
        is_named: &dyn Fn(&str) -> bool,
        most_new: usize,
    ) -> Found {
        let (mut found, text) = (Found::default(), self.cells.text);
        _ = self.cells.tokens.members(object, |key, value| {
            let Some(name) = unquote(&text[key.range()], &mut self.scratch).filter(|name| is_named(name))
            else {
                return;
            };
            match shape.positions.get(name) {
                Some(&position) => found.known.push((position, value)),
                None if found.new.len() > most_new => {}
                None => found.new.push((name.to_owned(), value)),
            }
        });
        found
    }

    fn note_members(&mut self, shape: &mut Shape, Found { mut known, new }: Found, depth: usize) {
        if !new.is_empty() {
            let mut taken = known.iter().map(|&(position, _)| position).collect();
            known.extend(new.iter().map(|(name, value)| (shape.adopt(name, &mut taken), *value)));
        }
        shape.objects += 1;
        shape.members += known.len() as u64;
        for (position, value) in known {
            self.value(&mut shape.fields[position].1, value, depth + 1);
        }
    }

    fn record(
        &mut self,
        shape: &mut Shape,
        record: Span,
        is_named: &dyn Fn(&str) -> bool,
        is_asked_for: bool,
    ) {
        self.record_start = record.start as usize;
        let mut found = self.members(shape, record, is_named, MAX_COLUMNS);
        shape.seen |= Kinds::SHAPELESS.when(found.new.len() > MAX_COLUMNS);
        if shape.has_endless_keys() && !is_asked_for {
            // A few are kept, since a query needs some column to plan with.
            found.new.truncate(MOST_KEYS.saturating_sub(shape.fields.len()));
        }
        self.note_members(shape, found, 0);
        shape.seen |= Kinds::SHAPELESS.when(shape.has_too_many_keys());
    }

    /// A line of logfmt.
    fn pairs(&mut self, shape: &mut Shape, block: &Block, line: Span, is_named: &dyn Fn(&str) -> bool) {
        self.record_start = line.start as usize;
        for (key, value) in super::log::pairs(block, line) {
            let name = &block.text[key.range()];
            if shape.fields.len() >= MOST_KEYS && !shape.positions.contains_key(name) {
                shape.seen |= Kinds::SHAPELESS;
            } else if is_named(name) {
                let position = shape.unite(&[name])[0];
                self.value(&mut shape.fields[position].1, value, 0);
            }
        }
    }

    fn value(&mut self, shape: &mut Shape, span: Span, depth: usize) {
        let cells = self.cells;
        let may_be_word = cells.dialect.is_some()
            || cells.tokens.text[span.start as usize] == b'"' && shape.seen.has(Kinds::STRING);
        if may_be_word && shape.tally.is_plainly_text() {
            return;
        }
        let cell = cells.cell(span, &mut self.scratch);
        if let Cell::Field(text) | Cell::String(text) = cell
            && may_be_word
            && shape.tally.add_known_word(text)
        {
            return;
        }
        let Some((kinds, _)) = cell.read(&cells.spelling(Kinds::NONE)) else { return };
        shape.seen |= kinds;
        match cell {
            Cell::Null => {}
            Cell::Field(text) | Cell::String(text) | Cell::Literal(text) => {
                shape.tally.add(kinds, text, || (self.place)(self.record_start));
            }
            Cell::Object | Cell::Array if depth >= DEEPEST_STRUCT || shape.seen.has(Kinds::SHAPELESS) => {
                shape.seen |= Kinds::SHAPELESS;
            }
            Cell::Object => {
                let found = self.members(shape, span, &|_| true, MOST_KEYS);
                self.note_members(shape, found, depth);
                shape.forget_map_keys();
            }
            Cell::Array => {
                let item = shape.item.get_or_insert_default();
                _ = cells.tokens.items(span, |value| self.value(item, value, depth + 1));
            }
        }
    }
}
