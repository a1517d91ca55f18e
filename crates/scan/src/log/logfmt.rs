//! Lines of pairs, such as `level=info took=0.25 msg="saved \"a\""`.

use std::ops::Range;

use super::{Cursor, Fields};

/// Adds each key and its value, without the quotes, and then an empty key.
pub(super) fn split(line: &[u8], fields: &mut Fields) -> Option<()> {
    let mut cursor = Cursor { line: line.trim_ascii_end(), at: 0 };
    while !cursor.rest().is_empty() {
        cursor.at = cursor.line.len() - cursor.rest().trim_ascii_start().len();
        let key = cursor.until(b'=').filter(|key| !key.is_empty())?;
        if line[key.clone()].iter().any(|&byte| byte <= b' ' || byte == b'"') {
            return None;
        }
        let value = match cursor.eat(b"\"") {
            Some(()) => cursor.until_quote(|after| after.first().is_none_or(u8::is_ascii_whitespace))?,
            None => cursor.word().unwrap_or_default(),
        };
        fields.extend([key, value]);
    }
    fields.push(0..0);
    Some(())
}

/// The value at `range`, if it is quoted and has escapes. They are JSON's, and any others stay as they are written.
pub(super) fn unescaped(text: &str, range: Range<usize>) -> Option<String> {
    let has_escapes = text[..range.start].ends_with('"') && text[range.clone()].contains('\\');
    has_escapes.then(|| serde_json::from_str(&text[range.start - 1..range.end + 1]).ok())?
}
