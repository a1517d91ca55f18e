//! JSON strings and JSON Lines rows.

use super::{Cells, Result, words};

/// Appends `text` in quotes, escaped.
#[inline]
pub(super) fn string(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    if words::any(text, |word| {
        words::below(word, b' ') | words::equal(word, b'"') | words::equal(word, b'\\')
    }) {
        escape(text, out);
    } else {
        out.extend_from_slice(text);
    }
    out.push(b'"');
}

fn escape(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = text.iter().position(|&byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        out.extend_from_slice(&text[..at]);
        match text[at] {
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            byte @ (b'"' | b'\\') => out.extend_from_slice(&[b'\\', byte]),
            byte => out.extend_from_slice(format!("\\u{byte:04x}").as_bytes()),
        }
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
}

/// Appends text that is JSON already. Line breaks can only be white space there, and must not end our line.
pub(super) fn embed(json: &[u8], out: &mut Vec<u8>) {
    out.extend(json.iter().map(|&byte| if byte < b' ' { b' ' } else { byte }));
}

/// `"name":`
pub(super) fn key(name: &str) -> Vec<u8> {
    let mut key = Vec::new();
    string(name.as_bytes(), &mut key);
    key.push(b':');
    key
}

/// Writes rows as objects.
pub(super) struct JsonLines {
    /// Each column's key, after a comma unless it is the first.
    keys: Vec<Vec<u8>>,
}

impl JsonLines {
    pub(super) fn new(names: &[String]) -> Self {
        let mut keys: Vec<_> = names.iter().map(|name| key(name)).collect();
        keys.iter_mut().skip(1).for_each(|key| key.insert(0, b','));
        Self { keys }
    }

    #[inline]
    pub(super) fn write_row(&self, columns: &[Cells], row: usize, out: &mut Vec<u8>) -> Result<()> {
        out.push(b'{');
        for (key, cells) in self.keys.iter().zip(columns) {
            out.extend_from_slice(key);
            cells.write_json(row, out)?;
        }
        out.extend_from_slice(b"}\n");
        Ok(())
    }
}
