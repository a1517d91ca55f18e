//! A table in GitHub's Markdown, in which text stays text.

use arrow::datatypes::Schema;

use super::cells::Kind;
use super::{Cells, Result};

pub(crate) fn write_header(schema: &Schema, out: &mut Vec<u8>) {
    for field in schema.fields() {
        out.extend_from_slice(b"| ");
        write_escaped(field.name().as_bytes(), out);
        out.push(b' ');
    }
    out.extend_from_slice(b"|\n");
    for field in schema.fields() {
        out.extend_from_slice(if field.data_type().is_numeric() { b"|--:" } else { b"|---" });
    }
    out.extend_from_slice(b"|\n");
}

pub(crate) fn write_row(columns: &[Cells], row: usize, out: &mut Vec<u8>) -> Result<()> {
    for cells in columns {
        out.extend_from_slice(b"| ");
        let start = out.len();
        cells.write_text(row, out)?;
        if matches!(cells.kind(), Kind::Text | Kind::Nested) {
            write_escaped(&out.split_off(start), out);
        }
        out.push(b' ');
    }
    out.extend_from_slice(b"|\n");
    Ok(())
}

fn write_escaped(text: &[u8], out: &mut Vec<u8>) {
    let is_letter = |at: usize| text.get(at).is_some_and(u8::is_ascii_alphanumeric);
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            b'\r' if text.get(at + 1) == Some(&b'\n') => {}
            b'\r' | b'\n' => out.extend_from_slice(b"<br>"),
            // Within a word it means nothing.
            b'_' if at > 0 && is_letter(at - 1) && is_letter(at + 1) => out.push(byte),
            b'\\' | b'|' | b'`' | b'*' | b'_' | b'~' | b'[' | b']' | b'<' | b'>' | b'&' | b'$' => {
                out.extend_from_slice(&[b'\\', byte]);
            }
            _ => out.push(byte),
        }
    }
}
