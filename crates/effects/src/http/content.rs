//! Turns a reply's body into text, exactly or not at all: undoes its content codings, and decodes its charset.
//!
//! ureq passes on any coding but a lower-case `gzip` as if it were the text.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Encoding, UTF_8};
use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use ureq::http::HeaderMap;
use ureq::http::header::{CONTENT_ENCODING, CONTENT_TYPE, TRANSFER_ENCODING};

use crate::outcome::{Failure, Retry, too_large, utf8};

const MAX_CODINGS: usize = 5;
/// Of these, servers send the last two by mistake, with a plain body.
const NO_CODING: [&str; 5] = ["", "identity", "chunked", "none", "utf-8"];
/// Some servers add a charset to every type, images too. It counts only for types with one of these in the name.
const TEXT_TYPES: [&str; 8] = ["text/", "json", "+xml", "/xml", "script", "yaml", "csv", "urlencoded"];

/// Reads to the end, or returns `None` after more than `limit` bytes.
pub(super) fn read_at_most(reader: impl Read, limit: usize) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    let count = reader.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    Ok((count <= limit).then_some(bytes))
}

/// `if_damaged` is for compressed data that may have been cut short on its way.
pub(super) fn text(
    mut body: Vec<u8>,
    headers: &HeaderMap,
    limit: usize,
    if_damaged: Retry,
) -> Result<String, Failure> {
    // The reply to a HEAD names the coding that a body would have had.
    if body.is_empty() {
        return Ok(String::new());
    }
    for coding in codings(headers)? {
        let damaged =
            |cause| Failure::new(format!("the reply is not sound {coding} data: {cause}"), if_damaged);
        let unpacked = read_at_most(unpack(&body[..], &coding)?, limit).map_err(damaged)?;
        body = unpacked.ok_or_else(|| too_large(limit))?;
    }
    match charset(headers) {
        Some(label) => decode(body, &label),
        None => utf8(body),
    }
}

/// The body's bytes as they come, without their content codings.
pub(super) fn bytes<'a>(body: impl Read + 'a, headers: &HeaderMap) -> Result<Box<dyn Read + 'a>, Failure> {
    let body: Box<dyn Read> = Box::new(body);
    codings(headers)?.iter().try_fold(body, |packed, coding| unpack(BufReader::new(packed), coding))
}

/// In the order in which they are undone.
fn codings(headers: &HeaderMap) -> Result<Vec<String>, Failure> {
    let listed = [CONTENT_ENCODING, TRANSFER_ENCODING].into_iter().flat_map(|name| headers.get_all(name));
    let listed: Vec<_> =
        listed.map(|list| String::from_utf8_lossy(list.as_bytes()).to_ascii_lowercase()).collect();
    let codings = listed.iter().flat_map(|list| list.split(',')).map(str::trim);
    let codings: Vec<_> =
        codings.filter(|coding| !NO_CODING.contains(coding)).rev().map(String::from).collect();
    if codings.len() > MAX_CODINGS {
        return Err(Failure::permanent(format!("the reply has more than {MAX_CODINGS} content encodings")));
    }
    Ok(codings)
}

fn unpack<'a>(mut packed: impl BufRead + 'a, coding: &str) -> Result<Box<dyn Read + 'a>, Failure> {
    // The standard says zlib, and some servers leave out its header.
    let is_zlib = coding == "deflate" && has_zlib_header(packed.fill_buf()?);
    Ok(match coding {
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(packed)),
        "deflate" if is_zlib => Box::new(ZlibDecoder::new(packed)),
        "deflate" => Box::new(DeflateDecoder::new(packed)),
        "br" => Box::new(brotli::Decompressor::new(packed, 4096)),
        "zstd" => Box::new(zstd::Decoder::with_buffer(packed)?),
        _ => {
            return Err(Failure::permanent(format!("the reply has the unknown content encoding '{coding}'")));
        }
    })
}

fn has_zlib_header(data: &[u8]) -> bool {
    matches!(*data, [method, flags, ..] if method & 0x0f == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31))
}

fn charset(headers: &HeaderMap) -> Option<String> {
    let content_type = String::from_utf8_lossy(headers.get(CONTENT_TYPE)?.as_bytes()).to_ascii_lowercase();
    let mut parts = content_type.split(';');
    parts.next().filter(|media_type| TEXT_TYPES.iter().any(|text| media_type.contains(text)))?;
    let (_, label) =
        parts.filter_map(|part| part.split_once('=')).find(|(name, _)| name.trim() == "charset")?;
    Some(label.trim_matches([' ', '"', '\'']).to_owned())
}

fn decode(body: Vec<u8>, label: &str) -> Result<String, Failure> {
    let encoding = match Encoding::for_label(label.as_bytes()) {
        // The web reads ASCII as windows-1252, which would garble UTF-8 that is declared so.
        Some(encoding) if encoding == UTF_8 || label.ends_with("ascii") => return utf8(body),
        Some(encoding) => encoding,
        // Most unknown names are misspellings of UTF-8. UTF-32 could pass for that, but for its NULs.
        None => {
            let text = String::from_utf8(body).ok().filter(|text| !text.contains('\0'));
            return text
                .ok_or_else(|| Failure::permanent(format!("the reply has the unknown charset '{label}'")));
        }
    };
    let (encoding, mark) = Encoding::for_bom(&body).unwrap_or((encoding, 0));
    let text = encoding.decode_without_bom_handling_and_without_replacement(&body[mark..]);
    text.map(String::from)
        .ok_or_else(|| Failure::permanent(format!("the reply is not {label} text, as it says it is")))
}
