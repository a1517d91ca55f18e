//! Finding each record, and checking that its quotes and brackets balance.

use super::tokens::FindTokens;
use crate::brackets::Ending;
use crate::error::Flaw;
use crate::index::{Index, Span};
use crate::{Fault, Kernel};

/// What surrounds the records, and how far into it reading has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Framing {
    /// No record spans lines.
    Lines,
    /// Records may span lines, and an array of them may begin.
    Document,
    /// Inside a document's array.
    Array,
}

impl Framing {
    /// Sniffs the head of a file, which starts with something other than space.
    ///
    /// A first line that leaves its record open is either broken or the start of a document. It is the start of one
    /// if the next line can go on with it, unless that also starts a record of a file that `is_named_lines`.
    pub fn of(head: &[u8], is_named_lines: bool) -> Self {
        if head.starts_with(b"[") {
            return Self::Document;
        }
        let Some(end) = memchr::memchr(b'\n', head) else {
            return if is_named_lines { Self::Lines } else { Self::Document };
        };
        let (first, rest) = (head[..end].trim_ascii_end(), head[end..].trim_ascii_start());
        let Some(innermost) = left_open(first) else { return Self::Lines };
        let takes_object = !is_named_lines && (innermost == b'[' || first.ends_with(b":"));
        if takes_object || !rest.starts_with(b"{") { Self::Document } else { Self::Lines }
    }
}

/// The innermost bracket that is open at the end of `line`, unless a string is open too.
fn left_open(line: &[u8]) -> Option<u8> {
    let (mut open, mut in_string, mut bytes) = (Vec::new(), false, line.iter());
    while let Some(&byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b'{' | b'[' if !in_string => open.push(byte),
            b'}' | b']' if !in_string => _ = open.pop(),
            _ => {}
        }
    }
    open.pop().filter(|_| !in_string)
}

/// Indexes the complete records of `text`, which ends with a line break if it `is_last`.
pub(crate) fn index(text: &[u8], framing: &mut Framing, kernel: Kernel, is_last: bool, index: &mut Index) {
    let by_line = *framing == Framing::Lines;
    let lines =
        kernel.run(FindTokens { text, by_line, tokens: &mut index.marks, brackets: &mut index.brackets });
    let json = |cause: &str| Fault::Json(cause.to_owned());
    let cut_short = "the record is cut short, or a quote or bracket is missing";
    let mut consumed = 0;
    loop {
        let start = text.len() - text[consumed..].trim_ascii_start().len();
        consumed = start;
        let fault = match (text.get(start), *framing) {
            (None, Framing::Array) if is_last => json("the array is never closed; the file may be cut short"),
            (None, _) => break,
            (Some(b'{'), _) => match index.brackets.pair(text, start) {
                Ending::Closed { token, position } => {
                    consumed = position + 1;
                    index.records.push(Span::new(start, consumed, token));
                    continue;
                }
                Ending::Broken(position) => match text[position] {
                    b'\n' => json(cut_short),
                    b'{' | b'[' => Fault::TooDeep,
                    _ => json("the brackets do not match"),
                },
                Ending::Open if is_last => json(cut_short),
                Ending::Open => break,
            },
            (Some(&byte @ b','), _)
            | (Some(&byte @ b'['), Framing::Document)
            | (Some(&byte @ b']'), Framing::Array) => {
                *framing = match byte {
                    b'[' => Framing::Array,
                    b']' => Framing::Document,
                    _ => *framing,
                };
                consumed += 1;
                continue;
            }
            _ => json("a record must be an object in { }"),
        };
        // Only lines give a place to go on from. The reader stops at a document's first flaw.
        let end = match memchr::memchr(b'\n', &text[start..]) {
            Some(length) => start + length,
            None if by_line && fault != Fault::TooDeep => break,
            None => text.len(),
        };
        index.flaws.push(Flaw { start: start.min(text.len() - 1), end, fault });
        consumed = end;
        if !by_line {
            break;
        }
    }
    index.consumed = consumed;
    index.lines = lines - memchr::memchr_iter(b'\n', &text[consumed..]).count() as u64;
}
