//! CSV and TSV rows, quoted as in RFC 4180.

use super::cells::Kind;
use super::{Cells, Result, words};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(crate) struct Delimited {
    pub(crate) separator: u8,
    pub(crate) escape_formulas: bool,
}

impl Delimited {
    pub(crate) fn write_header<'a>(&self, names: impl Iterator<Item = &'a str>, out: &mut Vec<u8>) {
        for (index, name) in names.enumerate() {
            if index > 0 {
                out.push(self.separator);
            }
            self.write_field(name.as_bytes(), out);
        }
        out.push(b'\n');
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
        if out.len() - row_start == columns.len() {
            // Readers skip a row of bare separators. Outside a text column, `""` still reads as null.
            let at = row_start + columns.iter().position(|cells| cells.kind() != Kind::Text).unwrap_or(0);
            out.splice(at..at, *b"\"\"");
        }
        if !columns.is_empty() {
            out.pop();
        }
        out.push(b'\n');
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
        if cells.kind() == Kind::Nested {
            self.write_field(&out.split_off(start), out);
        }
        Ok(())
    }

    #[inline(always)]
    fn write_field(&self, text: &[u8], out: &mut Vec<u8>) {
        let prefix = (self.escape_formulas && is_formula(text)).then_some(b'\'');
        if needs_quotes(text) {
            write_quoted(prefix, text, out);
        } else {
            out.extend(prefix);
            out.extend_from_slice(text);
        }
    }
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
