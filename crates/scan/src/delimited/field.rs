//! From a field as it is written to its value.

use super::dialect::Dialect;
use crate::index::Span;

/// Where field `column` of `row` is written.
#[inline(always)]
pub(crate) fn locate(ends: &[u32], row: Span, column: usize) -> Span {
    let mark = row.mark as usize + column;
    let start = if column == 0 { row.start } else { ends[mark - 1] + 1 };
    Span { start, end: ends[mark], mark: 0 }
}

/// The same in a file whose rows may be short. Their missing fields all end where the last one does.
#[inline]
pub(crate) fn locate_or_empty(ends: &[u32], row: Span, column: usize) -> Span {
    let span = locate(ends, row, column);
    Span { start: span.start.min(span.end), ..span }
}

impl Dialect {
    /// The value of a field without outer spaces, for judging a row.
    pub(super) fn trimmed(self, written: &[u8]) -> String {
        self.value(&String::from_utf8_lossy(written), &mut String::new()).trim().to_owned()
    }

    /// Whether `written` is its own value, which most fields are.
    #[inline(always)]
    pub(crate) fn is_verbatim(self, written: &str) -> bool {
        !((written.as_bytes().first() == Some(&self.quote)) | self.padded | self.backslash_escapes)
    }

    /// The text of a field, without padding, quotes or escapes. It is put in `scratch` if need be.
    #[inline]
    pub(crate) fn value<'a>(self, written: &'a str, scratch: &'a mut String) -> &'a str {
        self.unescaped(written, scratch).unwrap_or(scratch)
    }

    /// The text of a field if that is a part of `written`. Otherwise it is in `scratch`.
    #[inline]
    pub(crate) fn unescaped<'a>(self, written: &'a str, scratch: &mut String) -> Option<&'a str> {
        let written = if self.padded { written.trim_matches(' ') } else { written };
        let quoted = written.strip_prefix(char::from(self.quote)).filter(|_| self.quoting);
        let quoted = quoted.and_then(|rest| rest.trim_end_matches(' ').strip_suffix(char::from(self.quote)));
        let mut rest = quoted.unwrap_or(written);
        let has_escapes = if quoted.is_some() { self.backslash_escapes } else { self.escapes_unquoted };
        let find = |text: &str| match (quoted.is_some(), has_escapes) {
            (false, false) => None,
            (true, false) => memchr::memchr(self.quote, text.as_bytes()),
            (false, true) => memchr::memchr(b'\\', text.as_bytes()),
            (true, true) => memchr::memchr2(self.quote, b'\\', text.as_bytes()),
        };
        let Some(mut at) = find(rest) else { return Some(rest) };
        scratch.clear();
        loop {
            scratch.push_str(&rest[..at]);
            let mut after = rest[at + 1..].chars();
            scratch.push(match after.next().unwrap_or('\\') {
                't' => '\t',
                'n' => '\n',
                'r' => '\r',
                'b' => '\u{8}',
                'f' => '\u{c}',
                'v' => '\u{b}',
                '0' => '\0',
                other => other,
            });
            rest = after.as_str();
            match find(rest) {
                Some(next) => at = next,
                None => break,
            }
        }
        scratch.push_str(rest);
        None
    }
}
