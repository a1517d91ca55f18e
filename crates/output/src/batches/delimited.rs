//! CSV and TSV rows, quoted as in RFC 4180.

use arrow::datatypes::Schema;

use super::cells::Kind;
use super::header::passes_for_data;
use super::{Cells, Result, words};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(crate) struct Delimited {
    separator: u8,
    /// Whether the separator is none of those that text is always quoted for. It may then be within a number too.
    is_unusual: bool,
    escape_formulas: bool,
}

impl Delimited {
    pub(crate) fn new(separator: u8, escape_formulas: bool) -> Self {
        Self { separator, is_unusual: !b",;|\t".contains(&separator), escape_formulas }
    }

    /// `first` holds the first row, if there is one yet.
    pub(crate) fn write_header(
        &self,
        schema: &Schema,
        first: Option<&[Cells]>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let mut below = Vec::new();
        for (index, field) in schema.fields().iter().enumerate() {
            if index > 0 {
                out.push(self.separator);
            }
            below.clear();
            if let Some(columns) = first {
                columns[index].write_text(0, &mut below)?;
            }
            let name = field.name().as_bytes();
            match passes_for_data(field.name(), &below) {
                true => write_quoted(self.formula_guard(name), name, out),
                false => self.write_field(name, out),
            }
        }
        out.push(b'\n');
        Ok(())
    }

    #[inline]
    pub(crate) fn write_row(&self, columns: &[Cells], row: usize, out: &mut Vec<u8>) -> Result<()> {
        let row_start = out.len();
        for cells in columns {
            if !cells.is_null(row) {
                self.write_value(cells, row, out)?;
            }
            out.push(self.separator);
        }
        let mut line_end = &b"\n"[..];
        if out.len() - row_start <= columns.len() + 2 {
            line_end = mark_bare_row(columns, row_start, out);
        }
        if !columns.is_empty() {
            out.pop();
        }
        out.extend_from_slice(line_end);
        Ok(())
    }

    #[inline(always)]
    fn write_value(&self, cells: &Cells, row: usize, out: &mut Vec<u8>) -> Result<()> {
        if let Some(text) = cells.stored_text(row) {
            self.write_field(text, out);
            return Ok(());
        }
        let start = out.len();
        cells.write_present(row, out)?;
        if cells.kind() == Kind::Nested || self.is_unusual && out[start..].contains(&self.separator) {
            self.write_field(&out.split_off(start), out);
        }
        Ok(())
    }

    #[inline(always)]
    fn formula_guard(&self, text: &[u8]) -> Option<u8> {
        (self.escape_formulas && is_formula(text)).then_some(b'\'')
    }

    #[inline(always)]
    fn write_field(&self, text: &[u8], out: &mut Vec<u8>) {
        let prefix = self.formula_guard(text);
        if needs_quotes(text) || self.is_unusual && text.contains(&self.separator) {
            write_quoted(prefix, text, out);
        } else {
            out.extend(prefix);
            out.extend_from_slice(text);
        }
    }
}

/// Keeps a row with next to nothing in it from being lost or misread, and returns its line end.
///
/// Readers skip a row of bare separators, so a row of nulls is written `"",,`, as Python does. A row that has only
/// empty text, in its first field, must then differ from that in a way that other readers ignore.
fn mark_bare_row(columns: &[Cells], row_start: usize, out: &mut Vec<u8>) -> &'static [u8] {
    if out.len() - row_start == columns.len() {
        out.splice(row_start..row_start, *b"\"\"");
    } else if out[row_start..].starts_with(b"\"\"") {
        return b"\r\n";
    }
    b"\n"
}

/// Quotes tell empty text from null and keep outer spaces from being trimmed. Every common separator is
/// quoted, whichever is ours, so that a reader that guesses cannot be misled.
#[inline(always)]
fn needs_quotes(text: &[u8]) -> bool {
    let special = |word| b",;|\t\"\n\r".iter().fold(0, |found, &byte| found | words::equal(word, byte));
    matches!(text, [] | [b' ', ..] | [.., b' '])
        || text.starts_with(BYTE_ORDER_MARK)
        || words::any(text, special)
}

fn write_quoted(prefix: Option<u8>, text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    out.extend(prefix);
    let mut start = 0;
    for quote in memchr::memchr_iter(b'"', text) {
        // The next piece starts at this quote again, which doubles it.
        out.extend_from_slice(&text[start..=quote]);
        start = quote;
    }
    out.extend_from_slice(&text[start..]);
    out.push(b'"');
}

/// Whether a spreadsheet might run `text`. A signed number is only a number.
fn is_formula(text: &[u8]) -> bool {
    match text.trim_ascii_start() {
        _ if matches!(text, [b'\t' | b'\r', ..]) => true,
        [b'=' | b'@', ..] => true,
        [b'+' | b'-', rest @ ..] => !rest.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.'),
        // East Asian spreadsheets accept the full-width signs too.
        rest => ["＝", "＋", "－", "＠"].iter().any(|sign| rest.starts_with(sign.as_bytes())),
    }
}
