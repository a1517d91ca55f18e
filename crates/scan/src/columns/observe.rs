//! Noting the keys and kinds of value in a block.

use super::Shape;
use super::cell::{Cell, Cells};
use crate::delimited::field;
use crate::index::Span;
use crate::json::string::unquote;
use crate::values::Kinds;
use crate::{Block, Format, Place, same_name};

/// Values nested deeper than this stay JSON text, since every later stage recurses into structs.
const DEEPEST_STRUCT: usize = 24;
/// After this many more texts than numbers, a column is plainly text and needs no more reading.
const PLAINLY_TEXT: u64 = 100;

impl Shape {
    /// Widens the guess to fit a block: in all columns, or in those `named`, in any letter case.
    ///
    /// Values that are not valid JSON are passed over, for the scan to report.
    pub fn observe(&mut self, block: &Block, named: Option<&[String]>) {
        self.observe_after(block, named, 0);
    }

    pub(super) fn observe_after(&mut self, block: &Block, named: Option<&[String]>, lines_before: u64) {
        let place = |position| block.layout().place(lines_before + block.lines_until(position));
        let mut observer = Observer { cells: Cells::of(block), scratch: String::new(), place: &place };
        let is_named = |name: &str| named.is_none_or(|named| named.iter().any(|each| same_name(each, name)));
        let rows = &block.index.records;
        if block.layout().format() == Some(Format::Json) {
            return rows.iter().for_each(|&row| observer.record(self, row, &is_named, named.is_some()));
        }
        if rows.is_empty() {
            return;
        }
        let names: Vec<&str> = block.layout().names().iter().map(String::as_str).collect();
        for (column, position) in self.unite(&names).into_iter().enumerate() {
            if is_named(names[column]) {
                let spans = rows.iter().map(|&row| field::locate(block.index.marks.as_slice(), row, column));
                spans.for_each(|span| observer.value(&mut self.fields[position].1, span, 0));
            }
        }
    }
}

struct Observer<'a> {
    cells: Cells<'a>,
    scratch: String,
    place: &'a dyn Fn(usize) -> Place,
}

impl Observer<'_> {
    fn record(
        &mut self,
        shape: &mut Shape,
        record: Span,
        is_named: &dyn Fn(&str) -> bool,
        is_asked_for: bool,
    ) {
        let (mut known, mut new) = (Vec::new(), Vec::new());
        let (text, scratch) = (self.cells.text, &mut self.scratch);
        _ = self.cells.tokens.members(record, |key, value| {
            let Some(name) = unquote(&text[key.range()], scratch).filter(|name| is_named(name)) else {
                return;
            };
            match shape.positions.get(name) {
                Some(&position) => known.push((position, value)),
                None if shape.has_endless_keys() && !is_asked_for => {}
                None => new.push((name.to_owned(), value)),
            }
        });
        if !new.is_empty() {
            // A key in another letter case is a known column, unless this record has that one too.
            let present: Vec<String> =
                known.iter().map(|&(position, _)| shape.fields[position].0.clone()).collect();
            let names: Vec<&str> =
                new.iter().map(|(name, _)| name).chain(&present).map(String::as_str).collect();
            known.extend(shape.unite(&names).into_iter().zip(new.iter().map(|&(_, value)| value)));
        }
        shape.objects += 1;
        shape.members += known.len() as u64;
        shape.seen |= Kinds::SHAPELESS.when(shape.has_too_many_keys());
        for (position, value) in known {
            self.value(&mut shape.fields[position].1, value, 1);
        }
    }

    fn value(&mut self, shape: &mut Shape, span: Span, depth: usize) {
        let cells = self.cells;
        if shape.texts > shape.numbers + PLAINLY_TEXT {
            let is_string = cells.tokens.text[span.start as usize] == b'"' && shape.seen.has(Kinds::STRING);
            if cells.dialect.is_some() || is_string {
                return;
            }
        }
        let cell = cells.cell(span, &mut self.scratch);
        let Some((kinds, _)) = cells.read(&cell, Kinds::NONE) else { return };
        shape.seen |= kinds;
        shape.numbers += u64::from(kinds.has(Kinds::NUMBER));
        shape.texts += u64::from(kinds.has(Kinds::TEXT));
        match cell {
            Cell::Field(text) if kinds.has(Kinds::TEXT) && shape.first_text.is_none() => {
                let value = text[..text.floor_char_boundary(60)].trim().to_owned();
                shape.first_text = Some((value, (self.place)(span.start as usize)));
            }
            Cell::Object | Cell::Array if depth >= DEEPEST_STRUCT || shape.seen.has(Kinds::SHAPELESS) => {
                shape.seen |= Kinds::SHAPELESS;
            }
            Cell::Object => {
                shape.objects += 1;
                _ = cells.tokens.members(span, |key, value| {
                    if let Some(name) = unquote(&cells.text[key.range()], &mut self.scratch) {
                        let position = shape.position(name);
                        shape.members += 1;
                        self.value(&mut shape.fields[position].1, value, depth + 1);
                    }
                });
                shape.forget_map_keys();
            }
            Cell::Array => {
                let item = shape.item.get_or_insert_default();
                _ = cells.tokens.items(span, |value| self.value(item, value, depth + 1));
            }
            _ => {}
        }
    }
}
