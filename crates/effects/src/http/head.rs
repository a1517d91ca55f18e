//! Finds a reply's head among the bytes received, and rewrites one that is legal but that ureq would refuse:
//! with folded lines, or with more fields than it has room for.

use std::ops::Range;

pub(super) const MAX_HEAD_BYTES: usize = 64 << 10;
/// ureq's limit.
const MAX_FIELDS: usize = 128;
/// The fields that are read, which are the last to be left out. The most needed come first.
const NEEDED: [&str; 9] = [
    "content-length",
    "transfer-encoding",
    "connection",
    "content-encoding",
    "content-type",
    "location",
    "retry-after",
    "link",
    "set-cookie",
];

pub(super) enum Head {
    Incomplete,
    /// Whole heads with a status of 1xx, and nothing after them.
    Interim,
    Final(Range<usize>),
    /// Not HTTP, or too long. ureq says which.
    Invalid,
}

pub(super) fn find(input: &[u8]) -> Head {
    let (mut start, mut end) = (0, 0);
    for line in lines(input) {
        if start == end && !line.iter().zip(b"HTTP/").all(|(found, wanted)| found == wanted) {
            return Head::Invalid;
        }
        end += line.len();
        if matches!(line, b"\r\n" | b"\n") {
            let status = input[start..end].split(|&byte| byte == b' ').nth(1).unwrap_or_default();
            if !status.starts_with(b"1") || status.starts_with(b"101") {
                return Head::Final(start..end);
            }
            start = end;
        }
    }
    match input.len() {
        MAX_HEAD_BYTES.. => Head::Invalid,
        length if length == start => Head::Interim,
        _ => Head::Incomplete,
    }
}

/// A head that ureq accepts, and that is no longer; or `None` if `head` is one.
pub(super) fn repair(head: &[u8]) -> Option<Vec<u8>> {
    let is_folded = |line: &[u8]| matches!(line, [b' ' | b'\t', ..]);
    if !lines(head).enumerate().any(|(number, line)| is_folded(line) || number > MAX_FIELDS + 1) {
        return None;
    }
    let mut lines = lines(head);
    let (status_line, blank_line) = (lines.next()?, lines.next_back()?);
    let mut fields: Vec<Vec<u8>> = Vec::new();
    for line in lines {
        match fields.last_mut().filter(|_| is_folded(line)) {
            Some(field) => {
                field.truncate(field.trim_ascii_end().len());
                field.extend_from_slice(line);
            }
            None => fields.push(line.to_vec()),
        }
    }
    fields.sort_by_key(|field| {
        let name = field.split(|&byte| byte == b':').next().unwrap_or_default();
        NEEDED.iter().position(|needed| name.eq_ignore_ascii_case(needed.as_bytes())).unwrap_or(NEEDED.len())
    });
    fields.truncate(MAX_FIELDS);
    Some([status_line, &fields.concat(), blank_line].concat())
}

fn lines(bytes: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n')
}
