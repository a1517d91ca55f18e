//! From the fields of a log's lines to columns.

use foldhash::HashMap;

use super::builder::Builder;
use super::cell::Cells;
use super::column::{Column, Type};
use super::context::Context;
use super::projection::Projection;
use crate::index::Span;
use crate::json::walk::Tokens;
use crate::log::Log;
use crate::{Block, names, same_name};

/// The keys and values of a line of logfmt.
pub(super) fn pairs<'a>(block: &Block<'a>, line: Span) -> impl Iterator<Item = (Span, Span)> + use<'a> {
    let fields = block.index.fields[line.mark as usize..].as_chunks().0.iter();
    fields.map(|&[key, value]| (key, value)).take_while(|(key, _)| key.start < key.end)
}

/// Appends the `values` of one column.
pub(super) fn append(
    log: &Log,
    values: &[Span],
    column: &Column,
    builder: &mut Builder,
    context: &mut Context,
) {
    match log.rewrites(matches!(column.kind(), Type::Timestamp { .. })) {
        true => append_rewritten(log, values, builder, context),
        false => builder.append(values.iter().copied(), context),
    }
}

/// The values of each column, found by their keys.
pub(super) fn deal(
    block: &Block,
    lines: &[Span],
    projection: &Projection,
    context: &mut Context,
) -> Vec<Vec<Span>> {
    let Projection { columns, known, is_whole, watched, .. } = projection;
    let known: Vec<&str> = known.iter().map(String::as_str).collect();
    let mut dealt = vec![vec![Span::default(); lines.len()]; columns.len()];
    let mut places = HashMap::<&str, Vec<usize>>::default();
    for (row, &line) in lines.iter().enumerate() {
        for (key, value) in pairs(block, line) {
            let name = &block.text[key.range()];
            let places = places.entry(name).or_insert_with(|| {
                let own = names::unite(&[name], &known)[0].map(|position| known[position]);
                if own.is_none() && (*is_whole || watched.iter().any(|it| same_name(it, name))) {
                    context.new_key(key);
                }
                let is_it = |column: &Column| Some(column.source()) == own;
                (0..columns.len()).filter(|&at| is_it(&columns[at])).collect()
            });
            places.iter().for_each(|&at| dealt[at][row] = value);
        }
    }
    dealt
}

/// Reads the values from a text of their own, and reports what does not fit at its place in the block.
fn append_rewritten(log: &Log, spans: &[Span], builder: &mut Builder, context: &mut Context) {
    let (cells, mut text, mut own) = (context.cells, String::new(), Vec::with_capacity(spans.len()));
    for span in spans {
        let start = text.len();
        text.push_str(&log.value(cells.text, span.range()));
        own.push(Span::new(start, text.len(), 0));
        text.push('\n');
    }
    let tokens = Tokens { text: text.as_bytes(), ..cells.tokens };
    let mut aside = Context::new(Cells { text: &text, tokens, ..cells });
    builder.append(own.iter().copied(), &mut aside);
    let in_block =
        |position: usize| spans[own.partition_point(|span| (span.end as usize) < position)].start as usize;
    context.faults.extend(aside.faults.into_iter().map(|(position, fault)| (in_block(position), fault)));
    let surprise = aside.surprise.map(|(position, what, column)| (in_block(position), what, column));
    context.surprise = context.surprise.take().or(surprise);
}
