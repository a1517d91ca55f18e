//! One way of reading the head of a file, for the sniffer to judge.

use std::ops::Range;

use super::comments::cut_trailing;
use super::dialect::{Comments, Dialect};
use super::rows::{is_blank, skip_breaks};
use super::separators::find_ends;
use crate::masks::{Positions, is_break, next_line};
use crate::values::likeness::{Likeness, resemblance};
use crate::values::{Kinds, Mark, Spelling};
use crate::{Kernel, ReadOptions};

/// Rows are cheap to count but not to read. Those that start with `#` are extra, since a preamble can be long.
const ROWS_COUNTED: usize = 1000;

/// What is known before a file is looked at.
pub(crate) struct Hints<'a> {
    pub options: &'a ReadOptions,
    pub kernel: Kernel,
    /// Whether the file's name says that it is tab-separated.
    pub is_named_tabbed: bool,
    pub is_named_log: bool,
    /// Whether its name or an option says that it is delimited.
    pub is_delimited: bool,
    /// The header of the source that the file belongs to.
    pub known_names: &'a [String],
    pub literal_quotes: bool,
}

pub(super) struct Table<'a> {
    pub text: &'a [u8],
    pub dialect: Dialect,
    pub rows: Vec<Row>,
    /// The width of most rows or, where rows may be short, of the longest.
    pub usual_width: usize,
    pub has_bad_quotes: bool,
    /// Whether there are as many rows as are ever counted.
    pub is_full: bool,
    ends: Positions,
}

#[derive(Clone)]
pub(super) struct Row {
    pub start: usize,
    pub end: usize,
    /// Whether a blank row stands right above.
    pub after_blank: bool,
    fields: Range<usize>,
}

impl Row {
    pub fn width(&self) -> usize {
        self.fields.len()
    }
}

impl<'a> Table<'a> {
    pub fn read(text: &'a [u8], dialect: Dialect, kernel: Kernel, is_whole: bool) -> Self {
        let mut ends = Positions::default();
        let mut found = find_ends(text, dialect, kernel, false, &mut ends);
        let (mut rows, mut first, mut previous_end, mut after_blank) = (Vec::new(), 0, 0, false);
        let mut counted = 0;
        for last in 0..ends.as_slice().len() {
            let end = ends.as_slice()[last] as usize;
            if !is_break(text[end]) {
                continue;
            }
            let start = skip_breaks(text, previous_end);
            after_blank |= next_line(text, previous_end).is_some_and(|next| next < start);
            let first = std::mem::replace(&mut first, last + 1);
            previous_end = end;
            if is_blank(&text[start..end], dialect.delimiter) {
                after_blank = true;
            } else if counted < ROWS_COUNTED && !dialect.comments.cover(&text[start..], true) {
                let width = cut_trailing(text, start, &mut ends.as_mut_slice()[first..=last], dialect);
                let (after_blank, fields) = (std::mem::take(&mut after_blank), first..first + width);
                counted += usize::from(text[start] != b'#');
                rows.push(Row { start, end, after_blank, fields });
            }
        }
        found.odd_quotes.bad_closers.retain(|&at| dialect.comments != Comments::From(text[at]));
        let is_unclosed = is_whole && skip_breaks(text, previous_end) < text.len();
        let has_bad_quotes = is_unclosed || !found.odd_quotes.bad_closers.is_empty();
        let mut widths: Vec<usize> =
            rows.iter().filter(|row| text[row.start] != b'#').map(Row::width).collect();
        widths.sort_unstable();
        let runs = widths
            .chunk_by(|a, b| a == b)
            .map(|run| (if dialect.null_padding { 0 } else { run.len() }, run[0]));
        let usual_width = runs.max().map(|(_, width)| width).or(rows.last().map(Row::width)).unwrap_or(1);
        Self { text, dialect, rows, usual_width, has_bad_quotes, is_full: counted == ROWS_COUNTED, ends }
    }

    pub fn line(&self, row: &Row) -> &'a [u8] {
        &self.text[row.start..row.end]
    }

    /// The fields of a row as they are written.
    pub fn written(&self, row: &Row) -> impl Iterator<Item = &'a [u8]> {
        let mut start = row.start;
        let ends = self.ends.as_slice()[row.fields.clone()].iter();
        ends.map(move |&end| &self.text[std::mem::replace(&mut start, end as usize + 1)..end as usize])
    }

    pub fn values(&self, row: &Row) -> Vec<String> {
        self.written(row).map(|field| self.dialect.trimmed(field)).collect()
    }

    pub fn kinds(&self, row: &Row) -> Vec<Kinds> {
        self.values(row).iter().map(|value| apparent_kinds(value)).collect()
    }

    /// The number of fields up to the last that is not empty.
    pub fn filled_width(&self, row: &Row) -> usize {
        let filled =
            self.written(row).enumerate().filter(|(_, field)| !matches!(field.trim_ascii(), b"" | b"\"\""));
        filled.last().map_or(0, |(index, _)| index + 1)
    }

    pub fn fits(&self, row: &Row, width: usize) -> bool {
        row.width() == width || self.dialect.null_padding && row.width() < width
    }

    pub fn may_be_comment(&self, row: &Row) -> bool {
        self.dialect.comments == Comments::None
            && Comments::Spaced.cover(self.line(row), row.width() == self.usual_width)
    }

    /// The rows below one, without repeats of it and what may be comments.
    pub fn below(&self, index: usize) -> impl Iterator<Item = &Row> + Clone {
        let is_repeat = move |row: &Row| {
            let line = self.line(row);
            line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line) == self.line(&self.rows[index])
        };
        self.rows.iter().skip(index + 1).filter(move |row| !self.may_be_comment(row) && !is_repeat(row))
    }

    /// The kinds in each of the first `width` columns of `rows`.
    pub fn columns<'r>(&self, rows: impl IntoIterator<Item = &'r Row>, width: usize) -> Vec<Kinds> {
        let mut columns = vec![Kinds::NONE; width];
        for row in rows.into_iter().filter(|row| self.fits(row, self.usual_width)) {
            columns.iter_mut().zip(self.kinds(row)).for_each(|(seen, kinds)| *seen |= kinds);
        }
        columns
    }

    /// Whether a space follows each delimiter of these rows, leaving aside empty and quoted fields.
    pub fn is_padded<'r>(&self, rows: impl IntoIterator<Item = &'r Row>) -> bool {
        let later_fields = rows.into_iter().flat_map(|row| self.written(row).skip(1));
        let mut firsts =
            later_fields.filter_map(<[u8]>::first).filter(|&&first| first != self.dialect.quote).peekable();
        firsts.peek().is_some() && firsts.all(|&first| first == b' ')
    }
}

/// What a value may be, with either decimal mark.
pub(super) fn kinds_of(value: &str) -> Kinds {
    Spelling::with_mark(Mark::Unknown).read(value).0
}

/// The same as a person sees it. What only resembles a number, date or time is that, and a [`Kinds::STRING`].
pub(super) fn apparent_kinds(value: &str) -> Kinds {
    let kinds = kinds_of(value);
    match kinds.has(Kinds::TEXT).then(|| resemblance(value)).flatten() {
        None => kinds,
        Some((Likeness::Numbers, _)) => Kinds::FLOAT | Kinds::STRING,
        Some((Likeness::Dates, _)) => Kinds::DATE | Kinds::STRING,
        Some((Likeness::Times, _)) => Kinds::CLOCK | Kinds::STRING,
    }
}
