//! Finding where a table begins, below comments and titles.

use super::header::{Verdict, judge};
use super::table::{Hints, Row, Table};
use crate::names::same_name;

const MOST_TITLES: usize = 50;
const ROWS_MEASURED: usize = 8;

/// How a table begins.
pub(super) struct Top {
    /// The header or, without one, the first row of data.
    pub first_row: usize,
    pub verdict: Verdict,
    pub names: Option<Vec<String>>,
    pub width: usize,
    pub columns: usize,
}

impl Top {
    pub fn find(table: &Table, hints: &Hints) -> Self {
        let first_row = if hints.options.skip.is_some() { 0 } else { after_titles(table, hints) };
        let verdict = judge(table, first_row);
        let top = |names, width, columns| Self { first_row, verdict, names, width, columns };
        let Some(first) = table.rows.get(first_row) else { return top(None, 1, 1) };
        let usual_width = table.usual_width;
        let least_width =
            if table.dialect.null_padding { usual_width.max(first.width()) } else { first.width() };
        let header = hints.options.header.or(hints.options.header_rows.map(|_| true));
        if !header.unwrap_or_else(|| verdict != Verdict::Data || shares_known_name(table, first, hints)) {
            return top(None, least_width, least_width);
        }
        // Delimiters may trail the header, the rows or both. They make no columns.
        let mut names = table.values(first);
        let mut data = table.below(first_row);
        let named = table.filled_width(first).max(1);
        if (named < first.width() || named < usual_width)
            && data.clone().all(|row| table.filled_width(row) <= named)
        {
            let is_uniform = data.all(|row| table.fits(row, usual_width)) && usual_width >= named;
            names.truncate(named);
            return top(Some(names), if is_uniform { usual_width } else { first.width() }, named);
        }
        if has_row_names(table, first_row) {
            names.insert(0, String::new());
        }
        let width = least_width.max(names.len());
        names.resize(width, String::new());
        top(Some(names), width, width)
    }

    /// How many rows below the first do not fit.
    pub fn misfits(&self, table: &Table) -> usize {
        table.below(self.first_row).filter(|row| !table.fits(row, self.width)).count()
    }
}

/// R leaves its column of row names out of the header.
fn has_row_names(table: &Table, index: usize) -> bool {
    let header = &table.rows[index];
    if table.dialect.null_padding || !table.below(index).all(|row| row.width() == header.width() + 1) {
        return false;
    }
    let mut labels: Vec<&[u8]> = table.below(index).filter_map(|row| table.written(row).next()).collect();
    labels.sort_unstable();
    let is_quoted = |field: &[u8]| field.trim_ascii_start().starts_with(b"\"");
    // Between commas, one field too many is as likely a decimal comma, unless R's quotes are there too.
    let is_plausible = table.written(header).chain(labels.iter().copied()).all(is_quoted)
        || table.dialect.delimiter != b',' && header.width() > 1 && labels.len() > 1;
    is_plausible && !labels.is_empty() && labels.windows(2).all(|pair| pair[0] != pair[1])
}

/// The first row that is no comment. A header may itself start with `#`.
fn after_comments(table: &Table) -> usize {
    let count = table.rows.iter().take_while(|row| table.may_be_comment(row)).count();
    if let Some(last) = count.checked_sub(1).filter(|&last| table.rows[last].width() == table.usual_width) {
        let has_commas_of_prose =
            table.is_padded([&table.rows[last]]) && !table.is_padded(table.rows.get(count));
        let is_header = judge(table, last) != Verdict::Data && judge(table, count) != Verdict::Header;
        if is_header && !has_commas_of_prose && !table.dialect.aligned {
            return last;
        }
    }
    let is_hashed = table.rows.get(count).is_some_and(|row| table.text[row.start] == b'#');
    count
        + usize::from(
            is_hashed && judge(table, count + 1) == Verdict::Header && judge(table, count) == Verdict::Text,
        )
}

/// Rows are titles only if a header follows them, so that a ragged first row is never dropped.
fn after_titles(table: &Table, hints: &Hints) -> usize {
    let (width, comments) = (table.usual_width, after_comments(table));
    let body = table.rows.iter().rev().filter(|row| row.width() == width).take(ROWS_MEASURED);
    let filled = body.map(|row| table.filled_width(row)).max().unwrap_or(width);
    let mut all_plain_titles = true;
    for (index, row) in table.rows.iter().enumerate().skip(comments).take(MOST_TITLES) {
        let row_filled = table.filled_width(row);
        let is_full = row_filled >= filled && (row.width() == width || row_filled == filled);
        if shares_known_name(table, row, hints)
            && (is_full || row_filled > 1 || index == comments && width == 1)
        {
            return index;
        }
        if !is_full {
            all_plain_titles &= row_filled <= 1 || table.text[row.start] == b'#';
            // A header need not name its last columns, as long as it is as wide as they are.
            let is_header = row.width() + 1 >= width && 2 * row_filled > filled && index > comments;
            if is_header && has_row_names(table, index) {
                return index;
            }
            continue;
        }
        if index == comments {
            // A title can hold as many delimiters as the table. A blank line gives it away.
            let next = table.rows.get(index + 1).filter(|next| next.after_blank && next.width() == width);
            return index + usize::from(next.is_some() && judge(table, index + 1) == Verdict::Header);
        }
        let fits = table.rows[index..].iter().filter(|row| table.fits(row, width)).count();
        let is_header = match judge(table, index) {
            Verdict::Header => true,
            Verdict::Text => {
                all_plain_titles
                    && 10 * fits >= 9 * (table.rows.len() - index)
                    && !is_one_column(table, &table.rows[comments..=index])
            }
            Verdict::Data => false,
        };
        return if is_header { index } else { comments };
    }
    comments.min(table.rows.len().saturating_sub(1))
}

/// Whether `rows`, which might be titles and a header of text, are rather one column whose values hold lists.
fn is_one_column(table: &Table, rows: &[Row]) -> bool {
    let is_word = !table.line(&rows[0]).contains(&b' ');
    let may_be_list = match table.dialect.delimiter {
        b'|' => true,
        b';' => is_word,
        b',' => is_word && table.is_padded(rows.last()),
        _ => false,
    };
    may_be_list && rows[0].width() == 1 && !rows[1..].iter().any(|row| row.after_blank)
}

fn shares_known_name(table: &Table, row: &Row, hints: &Hints) -> bool {
    let is_known =
        |value: &String| !value.is_empty() && hints.known_names.iter().any(|name| same_name(name, value));
    !hints.known_names.is_empty() && table.values(row).iter().take(256).any(is_known)
}
