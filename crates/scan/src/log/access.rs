//! The access logs of Apache, nginx and their like.
//!
//! ```text
//! 203.0.113.9 - ada [31/Jan/2024:13:55:36 +0100] "GET /a?b=1 HTTP/1.1" 200 2326 "https://example.com/" "curl/8.5"
//! ```

use super::{Cursor, Fields};
use crate::ValueType::{self, Integer, Text, TimestampUtc};

pub(super) const COLUMNS: [(&str, Option<ValueType>); 11] = [
    ("ip", Some(Text)),
    ("ident", Some(Text)),
    ("user", Some(Text)),
    ("time", Some(TimestampUtc)),
    ("method", Some(Text)),
    ("path", Some(Text)),
    ("protocol", Some(Text)),
    ("status", Some(Integer)),
    ("bytes", Some(Integer)),
    ("referer", Some(Text)),
    ("user_agent", Some(Text)),
];
/// How many of them the common format has.
pub(super) const COMMON: usize = 9;

#[inline]
pub(super) fn split(line: &[u8], is_combined: bool, fields: &mut Fields) -> Option<()> {
    let mut cursor = Cursor { line, at: 0 };
    let (ip, ident) = (cursor.word()?, cursor.word()?);
    // A user's name may have spaces.
    let user = cursor.until(b'[').filter(|user| line[user.clone()].ends_with(b" "))?;
    let time = cursor.until(b']')?;
    cursor.eat(b" \"")?;
    // Old servers did not escape the quotes in a request.
    let request = cursor.until_quote(|after| {
        matches!(after, [b' ', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b' ', ..] | [b' ', b'-', b' ', ..])
    })?;
    cursor.at += 1;
    let (status, bytes) = (cursor.word()?, cursor.word()?);

    // What is not a request, such as the handshake of another protocol, is all path.
    let (mut method, mut path, mut protocol) = (0..0, request.clone(), 0..0);
    let letters =
        line[request.clone()].iter().take_while(|&&byte| byte.is_ascii_uppercase() || byte == b'-').count();
    if letters > 0 && line[request.start + letters] == b' ' {
        (method, path.start) = (request.start..request.start + letters, request.start + letters + 1);
        if let Some(space) =
            line[path.clone()].iter().rposition(|&byte| byte == b' ').map(|at| path.start + at)
            && line[space + 1..].starts_with(b"HTTP/")
        {
            (protocol, path.end) = (space + 1..request.end, space);
        }
    }
    let common = [ip, ident, user.start..user.end - 1, time, method, path, protocol, status, bytes];
    fields.extend(common.map(|field| cursor.unless_dash(field)));
    if is_combined {
        let (mut referer, mut agent) = (0..0, 0..0);
        if cursor.eat(b"\"").is_some() {
            referer = cursor.until_quote(|after| after.starts_with(b" \""))?;
            cursor.at += 2;
            agent = cursor.until_quote(|after| matches!(after, [] | [b' ', ..]))?;
        }
        fields.extend([referer, agent].map(|field| cursor.unless_dash(field)));
    }
    Some(())
}
