//! Keys that are no paths.
//!
//! `object_store` takes the folder marker `a/` for the file `a`, and fails a whole listing on one key with `//`, `..` or
//! a control character in it. So such parts of a key are marked in the reply, before it is parsed.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

/// A noncharacter, which no real key has.
const MARK: &str = "\u{fdd0}";

pub fn mend_listing(xml: &[u8]) -> Vec<u8> {
    static KEY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("(?-u)(<Key>)([^<]+)(<)|(<Prefix>)([^<]+)(/<)").expect("it is valid"));
    static CONTROL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)[\x00-\x1f\x7f]|&#(x0*(1?[0-9a-f]|7f)|0*([12]?[0-9]|3[01]|127));")
            .expect("it is valid")
    });
    let segment = |segment: &[u8]| match segment {
        b"" | b"." | b".." => [segment, MARK.as_bytes()].concat(),
        _ => CONTROL.replace_all(segment, MARK.as_bytes()).into_owned(),
    };
    let mended = KEY.replace_all(xml, |found: &Captures| {
        let (_, [open, key, close]) = found.extract();
        let segments: Vec<_> = key.split(|&byte| byte == b'/').map(segment).collect();
        [open, &segments.join(&b'/'), close].concat()
    });
    mended.into_owned()
}

/// Whether a listed key stands for a folder, as the S3 console and Hadoop write them.
pub fn is_folder_marker(key: &str) -> bool {
    key.rsplit('/').next() == Some(MARK) || key.ends_with("_$folder$")
}

/// Roughly how a listed key that cannot be asked for is spelled.
pub fn unreadable(key: &str) -> Option<String> {
    key.contains(MARK).then(|| key.replace(MARK, ""))
}
