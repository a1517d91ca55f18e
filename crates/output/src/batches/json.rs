//! JSON strings and keys.

use super::words;

/// Appends `text` in quotes, escaped.
#[inline]
pub(crate) fn string(text: &[u8], out: &mut Vec<u8>) {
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
pub(crate) fn embed(json: &[u8], out: &mut Vec<u8>) {
    out.extend(json.iter().map(|&byte| if byte < b' ' { b' ' } else { byte }));
}

/// `"name":`
pub(crate) fn key(name: &str) -> Vec<u8> {
    let mut key = Vec::new();
    string(name.as_bytes(), &mut key);
    key.push(b':');
    key
}
