//! Working out a file's dialect from its first rows.

use std::cmp::Reverse;

use super::header::{self, Top};
use super::rows::{is_blank, skip_breaks};
use super::separators::FindSeparators;
use super::{Dialect, decimal};
use crate::masks::{Positions, is_break, next_line};
use crate::values::{Kinds, Mark, Spelling};
use crate::{Kernel, ReadOptions};

/// In order of preference, since values hold commas far more often than tabs.
const DELIMITERS: [u8; 4] = *b"\t;|,";
const ROWS_WANTED: usize = 24;
/// Rows are cheap to count but not to read, and a preamble of comments can be long.
const ROWS_COUNTED: usize = 1000;

pub(crate) struct Sniffed {
    pub dialect: Dialect,
    /// As the header spells them, if there is one.
    pub names: Option<Vec<String>>,
    /// Where the header or first row starts, if titles that nobody asked to skip stand above it.
    pub titles_end: Option<usize>,
    pub data_start: usize,
    /// Whether the file holds only empty rows.
    pub is_blank: bool,
    pub has_rows: bool,
}

/// What is known before a file is looked at.
pub(crate) struct Hints<'a> {
    pub options: &'a ReadOptions,
    pub kernel: Kernel,
    /// The delimiter that the file's name suggests.
    pub suggested: Option<u8>,
    /// The header of the source that the file belongs to.
    pub known_names: &'a [String],
    pub literal_quotes: bool,
}

/// One reading of the head of a file.
pub(super) struct Table<'a> {
    pub text: &'a [u8],
    pub dialect: Dialect,
    pub rows: Vec<Row>,
    ends: Positions,
    has_bad_quotes: bool,
}

#[derive(Clone)]
pub(super) struct Row {
    pub start: usize,
    pub end: usize,
    /// Whether a blank row stands right above.
    pub after_blank: bool,
    fields: std::ops::Range<usize>,
}

impl Row {
    pub fn width(&self) -> usize {
        self.fields.len()
    }
}

impl<'a> Table<'a> {
    fn read(text: &'a [u8], dialect: Dialect, kernel: Kernel, is_whole: bool) -> Self {
        let mut ends = Positions::default();
        let found = kernel.run(FindSeparators { text, dialect, starts_in_quotes: false, ends: &mut ends });
        let (mut rows, mut first, mut previous_end, mut after_blank) = (Vec::new(), 0, 0, false);
        for (last, &end) in
            ends.as_slice().iter().enumerate().filter(|&(_, &end)| is_break(text[end as usize]))
        {
            let (start, end) = (skip_breaks(text, previous_end), end as usize);
            after_blank |= next_line(text, previous_end).is_some_and(|next| next < start);
            let fields = std::mem::replace(&mut first, last + 1)..last + 1;
            previous_end = end;
            if is_blank(&text[start..end], dialect.delimiter) {
                after_blank = true;
            } else if rows.len() < ROWS_COUNTED {
                rows.push(Row { start, end, after_blank: std::mem::take(&mut after_blank), fields });
            }
        }
        let is_unclosed = is_whole && skip_breaks(text, previous_end) < text.len();
        Self { text, dialect, rows, ends, has_bad_quotes: is_unclosed || !found.bad_closers.is_empty() }
    }

    /// The fields of a row as they are written.
    pub fn written(&self, row: &Row) -> impl Iterator<Item = &'a [u8]> {
        let mut start = row.start;
        let ends = self.ends.as_slice()[row.fields.clone()].iter();
        ends.map(move |&end| &self.text[std::mem::replace(&mut start, end as usize + 1)..end as usize])
    }

    pub fn values(&self, row: &Row) -> Vec<String> {
        let mut scratch = String::new();
        let value =
            |field| self.dialect.value(&String::from_utf8_lossy(field), &mut scratch).trim().to_owned();
        self.written(row).map(value).collect()
    }

    pub fn kinds(&self, row: &Row) -> Vec<Kinds> {
        let spelling = Spelling::with_mark(Mark::Unknown);
        self.values(row).iter().map(|value| spelling.read(value).0).collect()
    }

    /// The width of most rows, and how many have it.
    pub fn usual_width(&self) -> (usize, usize) {
        let rows = self.rows.iter().filter(|row| self.text[row.start] != b'#');
        let mut widths: Vec<usize> = rows.map(Row::width).collect();
        widths.sort_unstable();
        let runs = widths.chunk_by(|a, b| a == b).map(|run| (run.len(), run[0]));
        runs.max().map_or((self.rows.first().map_or(1, Row::width), 0), |(count, width)| (width, count))
    }

    /// Whether a space follows each delimiter of these rows, leaving aside empty and quoted fields.
    fn is_padded<'r>(&self, rows: impl IntoIterator<Item = &'r Row>) -> bool {
        let later_fields = rows.into_iter().flat_map(|row| self.written(row).skip(1));
        let mut firsts = later_fields.filter_map(<[u8]>::first).filter(|&&first| first != b'"').peekable();
        firsts.peek().is_some() && firsts.all(|&first| first == b' ')
    }

    /// How many of the first rows' values are numbers, dates or booleans, in hundredths.
    fn typed_share(&self) -> usize {
        let kinds: Vec<Kinds> = self.rows.iter().take(6).flat_map(|row| self.kinds(row)).collect();
        100 * kinds.iter().filter(|kinds| kinds.is_typed()).count() / kinds.len().max(1)
    }
}

/// Sniffs `text`, the head of a file. `None` asks for more of it, which `is_whole` says there is not.
/// With `is_enough`, any complete row will do.
pub(crate) fn sniff(text: &[u8], is_whole: bool, is_enough: bool, hints: &Hints) -> Option<Sniffed> {
    let options = hints.options;
    let declared = declared_delimiter(text);
    let offset = if declared.is_some() { next_line(text, 0)? } else { 0 };
    let text = &text[offset..];
    let given = options.delimiter.or(declared);
    let candidates = match given {
        Some(delimiter) => vec![delimiter],
        None => DELIMITERS.into_iter().filter(|&byte| memchr::memchr(byte, text).is_some()).collect(),
    };
    let read = |delimiter| read_table(text, delimiter, is_whole, hints);
    let mut tables: Vec<(Table, Top)> = Vec::new();
    for table in candidates.into_iter().map(read) {
        if given.is_some()
            || table.usual_width().0 > 1
            || table.rows.first().is_some_and(|row| row.width() > 1)
        {
            let top = header::find(&table, hints);
            tables.extend((given.is_some() || top.width > 1).then_some((table, top)));
        }
    }
    let (table, top) = choose(tables, hints.suggested).unwrap_or_else(|| {
        let table = read(hints.suggested.unwrap_or(b','));
        let top = header::find(&table, hints);
        (table, top)
    });
    if !is_whole && table.rows.len() < top.first_row + if is_enough { 1 } else { ROWS_WANTED } {
        return None;
    }

    let first = table.rows.get(top.first_row);
    let data = &table.rows[(top.first_row + usize::from(top.names.is_some())).min(table.rows.len())..];
    let sampled = || data.iter().take(ROWS_WANTED);
    let header = first.filter(|_| top.names.is_some());
    let padded = table.dialect.padded && (table.is_padded(header) || table.is_padded(sampled()));
    let quotes_freely = first.into_iter().chain(sampled()).flat_map(|row| table.written(row)).any(|field| {
        matches!(field, [b'"', word @ .., b'"'] if !word.is_empty() && word.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_'))
    });
    let may_read_on = !is_whole && !is_enough && table.rows.len() < ROWS_COUNTED;
    let mark = match options.decimal_mark() {
        Some(mark) => Mark::Only(mark),
        None => decimal::find(&table, data, may_read_on)?,
    };
    let dialect =
        Dialect { padded, quotes_freely, mark, width: top.width, columns: top.columns, ..table.dialect };
    let data_start = match first {
        Some(row) if top.names.is_some() => next_line(text, row.end).unwrap_or(text.len()),
        Some(row) => row.start,
        None => 0,
    };
    let titles_end = first.filter(|_| top.first_row > 0).map(|row| offset + row.start);
    // A row whose quote is never closed is not among `data`, and must be read to be reported.
    let has_rows = !data.is_empty() || !is_whole || table.has_bad_quotes;
    let is_blank = first.is_none() && !table.has_bad_quotes;
    Some(Sniffed {
        dialect,
        names: top.names,
        titles_end,
        data_start: offset + data_start,
        is_blank,
        has_rows,
    })
}

/// Spreadsheets name their delimiter in a first line such as `sep=;`.
fn declared_delimiter(text: &[u8]) -> Option<u8> {
    let line = &text[..crate::masks::line_end(text, 0)?];
    let line = line.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(line);
    let (keyword, [delimiter]) = line.split_at_checked(4)? else { return None };
    (keyword.eq_ignore_ascii_case(b"sep=") && delimiter.is_ascii() && *delimiter != b'"')
        .then_some(*delimiter)
}

fn read_table<'a>(text: &'a [u8], delimiter: u8, is_whole: bool, hints: &Hints) -> Table<'a> {
    let options = hints.options;
    let is_tab = delimiter == b'\t';
    // Database dumps escape instead of quoting.
    let quoting = options.quoting.unwrap_or(!(is_tab && (options.backslash_escapes || hints.literal_quotes)));
    let dialect = Dialect {
        delimiter,
        quoting,
        backslash_escapes: options.backslash_escapes,
        padded: delimiter != b' ',
        quotes_freely: false,
        mark: Mark::Unknown,
        width: 1,
        columns: 1,
    };
    let table = Table::read(text, dialect, hints.kernel, is_whole);
    if is_tab && table.has_bad_quotes && options.quoting.is_none() {
        let literal = Table::read(text, Dialect { quoting: false, ..dialect }, hints.kernel, is_whole);
        let (width, _) = literal.usual_width();
        if literal.rows.iter().skip_while(|row| row.width() < width).all(|row| row.width() == width) {
            return literal;
        }
    }
    table
}

/// The best delimiter accounts for the most rows, then makes the most typed values.
fn choose<'a>(mut tables: Vec<(Table<'a>, Top)>, suggested: Option<u8>) -> Option<(Table<'a>, Top)> {
    let misfits = |(table, top): &(Table, Top)| {
        let ragged = table.rows.iter().skip(top.first_row + 1).filter(|row| row.width() != top.width).count();
        (table.has_bad_quotes, 2 * ragged + top.first_row.min(1))
    };
    let fewest = tables.iter().map(misfits).min()?;
    tables.retain(|table| misfits(table) == fewest);
    if tables.len() == 1 {
        return tables.pop();
    }
    tables.into_iter().min_by_key(|(table, top)| {
        let by_name = suggested == Some(b'\t') && table.dialect.delimiter == b'\t';
        (Reverse(by_name), Reverse(top.names.is_some()), Reverse(table.typed_share()))
    })
}
