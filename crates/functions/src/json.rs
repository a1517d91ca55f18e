//! Walking JSON text without building a tree, so that numbers keep their digits.
//!
//! A value of the type `JSON` is valid, since it was checked when it was read or cast. On other text, these functions
//! stop early.

use std::borrow::Cow;

use serde::de::IgnoredAny;

pub(crate) fn is_valid(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// The length of the string with which `text` starts, with its quotes.
fn string_length(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', text.get(at..)?)?;
        if text[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// The first value in `text`, and what follows it and its comma or colon.
fn first_value(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_ascii_start();
    let (bytes, mut at, mut depth) = (text.as_bytes(), 0, 0_usize);
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => at += string_length(&bytes[at..])? - 1,
            b'[' | b'{' => depth += 1,
            b']' | b'}' | b',' | b':' if depth == 0 => break,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    let (value, rest) = text.split_at(at);
    (at > 0).then(|| (value.trim_ascii_end(), rest.strip_prefix([',', ':']).unwrap_or(rest)))
}

fn values(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let value;
        (value, rest) = first_value(rest)?;
        Some(value)
    })
}

/// The items of an array.
pub(crate) fn items(json: &str) -> Option<impl Iterator<Item = &str>> {
    json.trim_ascii_start().strip_prefix('[').map(values)
}

/// The keys and values of an object.
pub(crate) fn members(json: &str) -> Option<impl Iterator<Item = (Cow<'_, str>, &str)>> {
    let mut parts = values(json.trim_ascii_start().strip_prefix('{')?);
    Some(std::iter::from_fn(move || Some((string(parts.next()?)?, parts.next()?))))
}

fn string(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if !inner.contains('\\') {
        return Some(inner.into());
    }
    // Half of a surrogate pair is valid JSON but no character, and so stays an escape.
    Some(serde_json::from_str::<String>(json).map_or(inner.into(), Cow::Owned))
}

/// A string's own text, and any other value as JSON. Null has none.
pub(crate) fn unquoted(json: &str) -> Option<Cow<'_, str>> {
    let json = json.trim_ascii();
    (json != "null").then(|| string(json).unwrap_or_else(|| compact(json)))
}

/// Without the white space between tokens.
pub(crate) fn compact(json: &str) -> Cow<'_, str> {
    if !json.bytes().any(|byte| byte <= b' ') {
        return json.into();
    }
    let (mut compact, mut rest) = (String::with_capacity(json.len()), json);
    while !rest.is_empty() {
        let (bare, quoted) = rest.split_at(rest.find('"').unwrap_or(rest.len()));
        let string;
        (string, rest) = quoted.split_at(string_length(quoted.as_bytes()).unwrap_or(quoted.len()));
        compact.extend(bare.split_ascii_whitespace().chain([string]));
    }
    compact.into()
}

/// `text` as a JSON string.
pub(crate) fn quoted(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default()
}
