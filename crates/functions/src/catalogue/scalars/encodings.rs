//! Text and bytes in other notations, and their digests.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::{Digest, Md5};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};

use super::scalar;
use crate::arrays::checked_size;
use crate::error::{error, excerpt};
use crate::input::{Blob, Int, Optional, Text, Unscaled};
use crate::signature::{fallible, kernel};
use crate::{Function, Result};

const RESERVED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// A function that gives text for the bytes of text or of a blob.
macro_rules! of_bytes {
    ($name:literal, $help:literal, $function:expr $(, $others:expr)*) => {
        scalar(
            $help,
            concat!($name, "('abc')"),
            &[
                kernel(concat!($name, "(text) -> text"), |a| a.map(Text, |text| $function(text.as_bytes()))),
                kernel(concat!($name, "(blob) -> text"), |a| a.map(Blob, $function)),
                $($others),*
            ],
        )
    };
}

pub(super) static FUNCTIONS: &[Function] = &[
    of_bytes!("md5", "The MD5 digest.", |bytes| hex::encode(Md5::digest(bytes))),
    of_bytes!("sha1", "The SHA-1 digest.", |bytes| hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, bytes))),
    of_bytes!("sha256", "The SHA-256 digest.", |bytes| hex::encode(digest(&SHA256, bytes))),
    of_bytes!("base64", "The bytes in Base64.", |bytes| BASE64_STANDARD.encode(bytes)).also(&["to_base64"]),
    scalar(
        "The bytes that Base64 spells.",
        "decode(from_base64('YWJj'))",
        &[fallible("from_base64(text) -> blob", |a| {
            a.try_map(Text, |text| {
                BASE64_STANDARD.decode(text).map_err(|_| error!(Value, "{} is not Base64", excerpt(text)))
            })
        })],
    ),
    of_bytes!(
        "hex",
        "The bytes, or an integer, in hexadecimal.",
        hex::encode_upper,
        kernel("hex(integer) -> text", |a| a.map(Int, |integer| format!("{integer:X}"))),
        kernel("hex(hugeint) -> text", |a| a.map(Unscaled, |integer| format!("{integer:X}")))
    )
    .also(&["to_hex"]),
    of_bytes!(
        "bin",
        "The bytes, or an integer, in binary.",
        |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:08b}")).collect::<String>(),
        kernel("bin(integer) -> text", |a| a.map(Int, |integer| format!("{integer:b}"))),
        kernel("bin(hugeint) -> text", |a| a.map(Unscaled, |integer| format!("{integer:b}")))
    )
    .also(&["to_binary"]),
    scalar(
        "The bytes that hexadecimal digits spell.",
        "decode(unhex('616263'))",
        &[fallible("unhex(text) -> blob", |a| a.try_map(Text, |text| from_digits(text, 16, 2)))],
    )
    .also(&["from_hex"]),
    scalar(
        "The bytes that binary digits spell.",
        "decode(unbin('1100001'))",
        &[fallible("unbin(text) -> blob", |a| a.try_map(Text, |text| from_digits(text, 2, 8)))],
    )
    .also(&["from_binary"]),
    scalar(
        "An integer in a base from 2 to 36, padded with zeros to a length.",
        "to_base(255, 16, 4)",
        &[fallible("to_base(integer, integer, integer?) -> text", |a| {
            a.try_map((Int, Int, Optional(Int)), |(number, base, length)| {
                if number < 0 || !(2..=36).contains(&base) {
                    return Err(error!(Value, "to_base takes a number from 0 and a base from 2 to 36"));
                }
                let rests =
                    std::iter::successors(Some(number), |rest| Some(rest / base).filter(|rest| *rest > 0));
                let mut digits: Vec<char> =
                    rests.filter_map(|rest| char::from_digit((rest % base) as u32, 36)).collect();
                digits.resize(digits.len().max(checked_size("to_base", length.unwrap_or(0).into())?), '0');
                Ok(digits.iter().rev().map(char::to_ascii_uppercase).collect::<String>())
            })
        })],
    ),
    scalar(
        "The bytes of text, in UTF-8.",
        "encode('é')::VARCHAR",
        &[kernel("encode(text) -> blob", |a| a.map(Text, |text| text.as_bytes().to_vec()))],
    ),
    scalar(
        "The text that UTF-8 bytes spell.",
        "decode('\\xC3\\xA9'::BLOB)",
        &[fallible("decode(blob) -> text", |a| {
            a.try_map(Blob, |bytes| {
                str::from_utf8(bytes)
                    .map_err(|_| error!(Value, "decode met bytes that are not UTF-8; hex shows any"))
            })
        })],
    ),
    scalar(
        "With percent escapes, as one part of a URL.",
        "url_encode('a b/c')",
        &[kernel("url_encode(text) -> text", |a| {
            a.print(Text, |text, out| out.extend(utf8_percent_encode(text, RESERVED_IN_URLS)))
        })],
    ),
    scalar(
        "Without percent escapes.",
        "url_decode('a%20b%2Fc')",
        &[fallible("url_decode(text) -> text", |a| {
            a.try_map(Text, |text| {
                let decoded = percent_decode_str(text).decode_utf8();
                decoded.map_err(|_| error!(Value, "the escapes in {} are not UTF-8", excerpt(text)))
            })
        })],
    ),
];

/// Reads `width` digits to a byte. The first byte may have fewer.
fn from_digits(text: &str, base: u32, width: usize) -> Result<Vec<u8>> {
    let byte = |digits: &[u8]| {
        digits.iter().try_fold(0, |byte, &digit| Some(byte * base + char::from(digit).to_digit(base)?))
    };
    let bytes: Option<_> =
        text.as_bytes().rchunks(width).rev().map(|digits| Some(byte(digits)? as u8)).collect();
    bytes.ok_or_else(|| error!(Value, "{} is not digits in base {base}", excerpt(text)))
}
