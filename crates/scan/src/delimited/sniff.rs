//! Working out a file's dialect from its first rows.

use std::cmp::Reverse;

use super::dialect::{Comments, Dialect};
use super::footer::{Footer, before_last_lines};
use super::header::{Verdict, is_plain_name, is_second_header};
use super::table::{Hints, Row, Table, apparent_kinds, kinds_of};
use super::top::Top;
use super::{decimal, logs};
use crate::masks::next_line;
use crate::values::{Kinds, Mark};

/// In order of preference, since values hold commas far more often than tabs.
const DELIMITERS: [u8; 4] = *b"\t;|,";
const ROWS_WANTED: usize = 24;

pub(crate) enum Sniffed {
    /// Only empty rows.
    Blank,
    /// Lines of prose.
    Log,
    Table(Head),
}

/// How a table is written, and what precedes its rows.
pub(crate) struct Head {
    pub dialect: Dialect,
    /// As the header spells them, if there is one.
    pub names: Option<Vec<String>>,
    /// The header as it is written, which is no row where it comes again. Empty if it might be one.
    pub repeatable: Vec<u8>,
    /// Where the header or first row starts, if titles that nobody asked to skip stand above it.
    pub titles_end: Option<usize>,
    /// Where a row starts that seems to go on with the header.
    pub second_header: Option<usize>,
    pub data_start: usize,
    pub has_rows: bool,
    /// Unless the options say what is below the table.
    pub footer: Option<Footer>,
}

/// Sniffs `text`, the head of a file. `None` asks for more of it, which `is_whole` says there is not.
/// With `is_enough`, any complete row will do.
pub(crate) fn sniff(text: &[u8], is_whole: bool, is_enough: bool, hints: &Hints) -> Option<Sniffed> {
    let options = hints.options;
    let declared = declared_delimiter(text);
    let offset = if declared.is_some() { next_line(text, 0)? } else { 0 };
    let text = &text[offset..];
    let (table, top) = best_table(text, options.delimiter.or(declared), is_whole, hints);
    let header_rows = if top.names.is_some() { options.header_rows.unwrap_or(1) } else { 0 };
    let after_header = top.first_row + header_rows;
    let wanted = if is_enough { after_header.max(top.first_row + 1) } else { after_header + ROWS_WANTED };
    let is_all_preamble = !is_enough && table.rows.iter().all(|row| table.text[row.start] == b'#');
    if !is_whole && (table.rows.len() < wanted || is_all_preamble) {
        return None;
    }
    let first = table.rows.get(top.first_row).cloned();
    if first.is_none() && !table.has_bad_quotes {
        return Some(Sniffed::Blank);
    }
    if declared.is_none() && logs::is_log(&table, &top, hints) {
        return Some(Sniffed::Log);
    }

    let header = first.as_ref().filter(|_| top.names.is_some());
    let later = table.rows.get(after_header..).unwrap_or_default();
    let is_repeat = |row: &Row| header.is_some_and(|header| table.line(row).ends_with(table.line(header)));
    let data: Vec<&Row> = later.iter().filter(|row| !table.may_be_comment(row) && !is_repeat(row)).collect();
    let sampled = || data.iter().copied().take(ROWS_WANTED);
    let is_first_typed =
        || table.columns(sampled().filter(|row| table.text[row.start] != b'#').take(8), 1)[0].is_all_typed();
    let may_read_on = !is_whole && !is_enough && !table.is_full;
    let dialect = Dialect {
        padded: table.dialect.aligned
            || table.dialect.padded && (table.is_padded(header) || table.is_padded(sampled())),
        quotes_freely: first
            .iter()
            .chain(sampled())
            .any(|row| quotes_words(&table, row, Some(row.start) == header.map(|it| it.start))),
        ends_in_lf: first.as_ref().is_some_and(|row| table.text[row.end] == b'\n'),
        comments: match options.comment {
            Some(byte) => Comments::From(byte),
            None if data.iter().any(|row| table.text[row.start] == b'#') => Comments::None,
            None if table.rows.iter().any(|row| table.may_be_comment(row)) && is_first_typed() => {
                Comments::Spaced
            }
            None => Comments::Misfits,
        },
        mark: match options.decimal_mark() {
            Some(mark) => Mark::Only(mark),
            None => decimal::find(&table, &data, may_read_on)?,
        },
        width: top.width,
        columns: top.columns,
        ..table.dialect
    };
    let data_start = match header.and(table.rows[..after_header.min(table.rows.len())].last()) {
        Some(row) => next_line(text, row.end).unwrap_or(text.len()),
        None => first.as_ref().map_or(0, |row| row.start),
    };
    // In a list of words, the header's own word may be one.
    let repeatable = header.filter(|_| top.columns > 1 || top.verdict == Verdict::Header);
    let has_second_header = header.is_some()
        && options.header_rows.is_none()
        && later.first().is_some_and(|row| !table.may_be_comment(row) && !is_repeat(row))
        && is_second_header(&table, after_header, &options.nulls);
    // A row whose quote is never closed is not among the rows, and must be read to be reported.
    let has_rows = !later.is_empty() || !is_whole || table.has_bad_quotes;
    let is_all = is_whole && !table.is_full;
    Some(Sniffed::Table(Head {
        dialect,
        repeatable: repeatable.map_or(Vec::new(), |row| table.line(row).to_vec()),
        titles_end: first.as_ref().filter(|_| top.first_row > 0).map(|row| offset + row.start),
        second_header: later.first().filter(|_| has_second_header).map(|row| offset + row.start),
        data_start: offset + data_start,
        has_rows,
        footer: (options.footer.is_none() && top.columns > 1)
            .then(|| Footer::of(&table, &data, dialect.mark, is_all)),
        names: top.names,
    }))
}

/// Whether a row quotes a word that does not need it. A header has reason to quote a name that might pass for data.
fn quotes_words(table: &Table, row: &Row, is_header: bool) -> bool {
    let is_word = |word: &[u8]| word.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    table.written(row).any(|field| {
        matches!(field, [b'"', word @ .., b'"'] | [b'\'', word @ .., b'\'']
            if !word.is_empty() && is_word(word) && (!is_header || is_plain_name(word)))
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

fn best_table<'a>(text: &'a [u8], given: Option<u8>, is_whole: bool, hints: &Hints) -> (Table<'a>, Top) {
    let read = |delimiter, aligned| read_table(text, delimiter, aligned, is_whole, hints);
    let with_top = |table: Table<'a>| {
        let top = Top::find(&table, hints);
        (table, top)
    };
    let is_regular =
        |(table, top): &(Table, Top)| top.width > 1 && top.misfits(table) == 0 && !table.has_bad_quotes;
    let aligned = || Some(with_top(read(b' ', true))).filter(is_regular);
    if let Some(delimiter) = given {
        return (delimiter == b' ')
            .then(aligned)
            .flatten()
            .unwrap_or_else(|| with_top(read(delimiter, false)));
    }
    let present = DELIMITERS.into_iter().filter(|&byte| memchr::memchr(byte, text).is_some());
    let tables = present.map(|delimiter| read(delimiter, false));
    let tables =
        tables.filter(|table| table.usual_width > 1 || table.rows.first().is_some_and(|row| row.width() > 1));
    choose(tables.map(with_top).filter(|(_, top)| top.width > 1).collect(), hints)
        .or_else(|| {
            memchr::memchr(b' ', text)?;
            aligned().filter(|(table, top)| has_aligned_numbers(table, top, hints))
        })
        .unwrap_or_else(|| with_top(read(if hints.is_named_tabbed { b'\t' } else { b',' }, false)))
}

fn read_table<'a>(text: &'a [u8], delimiter: u8, aligned: bool, is_whole: bool, hints: &Hints) -> Table<'a> {
    let options = hints.options;
    let footer_lines = options.footer.filter(|_| is_whole).unwrap_or(0);
    let text = &text[..before_last_lines(text, footer_lines, delimiter)];
    let read = |dialect| Table::read(text, dialect, hints.kernel, is_whole);
    let is_tab = delimiter == b'\t';
    // Database dumps escape instead of quoting.
    let quoting = options.quoting.unwrap_or(!(is_tab && (options.backslash_escapes || hints.literal_quotes)));
    let dialect = Dialect {
        delimiter,
        aligned,
        quoting,
        quote: options.quote.unwrap_or(b'"'),
        backslash_escapes: options.backslash_escapes,
        // In CSV a backslash is there for the quotes, unless the file escapes its delimiter too.
        escapes_unquoted: options.backslash_escapes && !(quoting && matches!(delimiter, b',' | b';')),
        padded: aligned || delimiter != b' ',
        null_padding: options.null_padding,
        comments: options.comment.map_or(Comments::None, Comments::From),
        ..Dialect::PLAIN
    };
    let table = read(dialect);
    let is_even = |table: &Table| {
        let rows = table.rows.iter().skip_while(|row| row.width() < table.usual_width);
        rows.filter(|row| !table.may_be_comment(row)).all(|row| table.fits(row, table.usual_width))
    };
    let may_sniff_quotes = quoting && options.quoting.is_none() && options.quote.is_none();
    let starts_quoted =
        |row: &Row| table.written(row).any(|field| field.trim_ascii_start().starts_with(b"'"));
    let other = if may_sniff_quotes && is_tab && table.has_bad_quotes {
        Some(read(Dialect { quoting: false, ..dialect })).filter(is_even)
    } else if may_sniff_quotes && table.rows.first().is_some_and(starts_quoted) {
        Some(read(Dialect { quote: b'\'', ..dialect })).filter(is_all_quoted)
    } else if options.backslash_escapes
        && !dialect.escapes_unquoted
        && table.rows.iter().any(|row| row.width() != table.rows[0].width())
    {
        Some(read(Dialect { escapes_unquoted: true, ..dialect })).filter(is_even)
    } else {
        None
    };
    other.unwrap_or(table)
}

/// Whether all text of the first rows is in the table's quotes.
fn is_all_quoted(table: &Table) -> bool {
    let is_sound = |field: &[u8]| match field.trim_ascii() {
        [first, .., last] if *first == table.dialect.quote => first == last,
        bare => !kinds_of(&String::from_utf8_lossy(bare)).has(Kinds::TEXT),
    };
    !table.has_bad_quotes
        && !table.rows.is_empty()
        && table.rows.iter().take(ROWS_WANTED).all(|row| table.written(row).all(is_sound))
}

/// The best delimiter accounts for the most rows, then finds a header over typed values, then the most such values.
fn choose<'a>(mut tables: Vec<(Table<'a>, Top)>, hints: &Hints) -> Option<(Table<'a>, Top)> {
    let misfits =
        |(table, top): &(Table, Top)| (table.has_bad_quotes, 2 * top.misfits(table) + top.first_row.min(1));
    let fewest = tables.iter().map(misfits).min()?;
    tables.retain(|table| misfits(table) == fewest);
    if tables.len() == 1 {
        return tables.pop();
    }
    tables.into_iter().min_by_key(|(table, top)| {
        let by_name = hints.is_named_tabbed && table.dialect.delimiter == b'\t';
        let kinds = table.rows.iter().skip(top.first_row).take(6).flat_map(|row| table.kinds(row));
        // A decimal comma makes two numbers of one, so it counts twice.
        let weight = |kinds: Kinds| {
            usize::from(kinds.is_typed())
                + usize::from(kinds.has(Kinds::COMMA | Kinds::EITHER_MARK) && table.dialect.delimiter != b',')
        };
        let typed: usize = kinds.map(weight).sum();
        Reverse((by_name, top.verdict == Verdict::Header, typed, top.names.is_some()))
    })
}

/// Whether words that line up are a table, and not one column of names, dates or amounts that have spaces.
fn has_aligned_numbers(table: &Table, top: &Top, hints: &Hints) -> bool {
    let data = || table.rows.iter().skip(top.first_row + usize::from(top.names.is_some())).take(ROWS_WANTED);
    let is_one_value = |row: &Row| apparent_kinds(String::from_utf8_lossy(table.line(row)).trim()).is_typed();
    let columns = table.columns(data().filter(|row| !table.may_be_comment(row)), top.width);
    let numbers = columns.iter().filter(|kinds| kinds.is_all_typed() && kinds.has(Kinds::NUMBER)).count();
    // A name that says otherwise, or no header, asks for more evidence.
    let is_plausible = top.verdict == Verdict::Header && !hints.is_delimited
        || 2 * numbers > top.width
        || !hints.is_delimited && !hints.is_named_log && 2 * numbers == top.width;
    numbers > 0 && is_plausible && !data().all(is_one_value)
}
