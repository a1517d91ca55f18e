//! From a JSON string as it is written to its text.

/// The text of `written`, or `None` if that is not one valid string. It is put in `scratch` if need be.
#[inline]
pub(crate) fn unquote<'a>(written: &'a str, scratch: &'a mut String) -> Option<&'a str> {
    let inner = written.strip_prefix('"')?.strip_suffix('"')?;
    match special(inner) {
        None => Some(inner),
        Some(_) => unescape(inner, scratch),
    }
}

/// Whether `written` is a string that fails only for a `\u` escape that is half of a pair.
pub(crate) fn has_lone_surrogate(written: &str) -> bool {
    let mended = written.replace("\\ud", "\\u0").replace("\\uD", "\\u0");
    mended != written && unquote(&mended, &mut String::new()).is_some()
}

#[inline(always)]
fn special(text: &str) -> Option<usize> {
    memchr::memchr2(b'\\', b'"', text.as_bytes())
}

fn unescape<'a>(mut rest: &str, out: &'a mut String) -> Option<&'a str> {
    out.clear();
    while let Some(at) = special(rest) {
        out.push_str(&rest[..at]);
        let (escape, after) = rest[at..].strip_prefix('\\')?.split_at_checked(1)?;
        rest = after;
        out.push(match escape {
            "\"" => '"',
            "\\" => '\\',
            "/" => '/',
            "b" => '\u{8}',
            "f" => '\u{c}',
            "n" => '\n',
            "r" => '\r',
            "t" => '\t',
            "u" => {
                let first = code_unit(&mut rest)?;
                let mut second = None;
                if (0xd800..0xdc00).contains(&first) {
                    rest = rest.strip_prefix("\\u")?;
                    second = Some(code_unit(&mut rest)?);
                }
                char::decode_utf16(std::iter::once(first).chain(second)).next()?.ok()?
            }
            _ => return None,
        });
    }
    out.push_str(rest);
    Some(out)
}

fn code_unit(rest: &mut &str) -> Option<u16> {
    let (digits, after) = rest.split_at_checked(4)?;
    *rest = after;
    digits.chars().try_fold(0, |unit, digit| Some(unit << 4 | digit.to_digit(16)? as u16))
}
