//! Keeps data from steering a terminal.

use std::borrow::Cow;
use std::fmt::Write;

/// `text` on one line, with control characters spelled out as in JSON (`\n`, `\u001b`).
pub fn printable(text: &str) -> Cow<'_, str> {
    escape_controls(text, &[])
}

/// Like [`printable`], but leaves the characters in `kept`.
pub(crate) fn escape_controls<'a>(text: &'a str, kept: &[char]) -> Cow<'a, str> {
    let unsafe_to_print = |character: char| {
        let reorders_text = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        (character.is_control() || reorders_text) && !kept.contains(&character)
    };
    if !text.contains(unsafe_to_print) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        match character {
            _ if !unsafe_to_print(character) => escaped.push(character),
            '\n' | '\r' | '\t' => escaped.extend(character.escape_default()),
            _ => write!(escaped, "\\u{:04x}", u32::from(character)).expect("writing to a String cannot fail"),
        }
    }
    Cow::Owned(escaped)
}
