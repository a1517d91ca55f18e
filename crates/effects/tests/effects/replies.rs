//! A reply is kept exactly, or its row fails.

use std::io::Read;

use chunkmill_effects::{Command, Outcome};
use flate2::Compression;
use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};

use crate::server::{Server, reply};
use crate::{each, outcome, request};

const TEXT: &str = r#"{"drink": "café", "cups": [1, 2, 3, 4, 5, 6, 7, 8, 9]}"#;

fn served(bytes: Vec<u8>) -> Outcome {
    outcome(each(request(&Server::new(move |_| bytes.clone()), "/")))
}

fn with_header(header: &str, body: impl AsRef<[u8]>) -> Outcome {
    served(reply(200, &[header], body))
}

fn packed(mut encoder: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    encoder.read_to_end(&mut bytes).unwrap();
    bytes
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    packed(GzEncoder::new(plain, Compression::fast()))
}

fn codings(plain: &[u8]) -> Vec<(&'static str, Vec<u8>)> {
    let br = packed(brotli::CompressorReader::new(plain, 4096, 1, 20));
    vec![
        ("gzip", gzip(plain)),
        ("GZIP", gzip(plain)),
        ("x-gzip", gzip(plain)),
        ("deflate", packed(ZlibEncoder::new(plain, Compression::fast()))),
        ("deflate", packed(DeflateEncoder::new(plain, Compression::fast()))),
        ("zstd", zstd::encode_all(plain, 1).unwrap()),
        ("br, identity, gzip", gzip(&br)),
        ("br\r\nContent-Encoding: gzip", gzip(&br)),
        ("br", br),
    ]
}

#[track_caller]
fn assert_fails(done: Outcome, reason: &str) {
    assert!(
        done.output.is_none() && done.error.as_ref().is_some_and(|error| error.contains(reason)),
        "{done:?}"
    );
}

#[test]
fn every_content_encoding_is_undone() {
    for (coding, body) in codings(TEXT.as_bytes()) {
        let done = with_header(&format!("Content-Encoding: {coding}"), body);
        assert_eq!((done.error, done.output.as_deref()), (None, Some(TEXT)), "{coding}");
    }
    let body = gzip(TEXT.as_bytes());
    let head = format!("HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n{:x}\r\n", body.len());
    assert_eq!(served([head.as_bytes(), &body, b"\r\n0\r\n\r\n"].concat()).output.as_deref(), Some(TEXT));
}

#[test]
fn an_encoding_that_is_unknown_cut_short_or_too_large_fails_the_row() {
    assert_fails(with_header("Content-Encoding: compress", "abc"), "'compress'");
    for (coding, body) in codings(TEXT.as_bytes()) {
        assert_fails(
            with_header(&format!("Content-Encoding: {coding}"), &body[..body.len() - 3]),
            "not sound",
        );
    }
    for (coding, body) in codings(&[b'a'; 100_000]) {
        let server = Server::new(move |_| reply(200, &[&format!("Content-Encoding: {coding}")], &body));
        assert_fails(outcome(each(request(&server, "/")).max_reply_bytes(99_999)), "larger than");
    }
}

#[test]
fn a_reply_without_a_body_needs_no_decoding() {
    for (method, head) in [
        ("HEAD", "200 OK\r\nContent-Length: 50"),
        ("GET", "204 No Content"),
        ("GET", "200 OK\r\nContent-Length: 0"),
    ] {
        let server =
            Server::new(move |_| format!("HTTP/1.1 {head}\r\nContent-Encoding: gzip\r\n\r\n").into());
        let done = outcome(each(request(&server, "/").method(method)));
        assert_eq!((done.error, done.output.as_deref(), done.attempts), (None, Some(""), 1), "{head}");
    }
}

#[test]
fn a_declared_charset_is_decoded() {
    let cases: [(_, &[u8], _); 7] = [
        ("text/plain; charset=ISO-8859-1", b"caf\xe9", "café"),
        ("application/json;v=2; Charset=\"latin1\"", b"caf\xe9", "café"),
        ("text/html; charset=Shift_JIS", b"\x93\xfa\x96\x7b", "日本"),
        ("text/plain; charset=utf-16", b"\xfe\xff\0c\0\xe9", "cé"),
        ("text/plain; charset=utf-16le", b"c\0a\0", "ca"),
        ("text/plain; charset=us-ascii", "café".as_bytes(), "café"),
        ("text/plain; charset=utf8mb4", "café\u{fffd}".as_bytes(), "café\u{fffd}"),
    ];
    for (content_type, body, text) in cases {
        let done = with_header(&format!("Content-Type: {content_type}"), body);
        assert_eq!((done.error, done.output.as_deref()), (None, Some(text)), "{content_type}");
    }
}

#[test]
fn bytes_that_are_not_text_fail_the_row_and_are_not_asked_for_again() {
    let cases: [(_, &[u8], _); 6] = [
        ("image/png", b"\x89PNG", "not UTF-8"),
        ("image/png; charset=ISO-8859-1", b"\x89PNG", "not UTF-8"),
        ("text/plain", b"caf\xe9", "at byte 3"),
        ("text/plain; charset=utf-8", b"caf\xe9", "not UTF-8"),
        ("text/plain; charset=shift_jis", b"x\x81", "not shift_jis"),
        ("text/plain; charset=utf-32", b"a\0\0\0", "unknown charset"),
    ];
    for (content_type, body, reason) in cases {
        let done = with_header(&format!("Content-Type: {content_type}"), body);
        assert_eq!((done.status, done.attempts), (Some(200), 1));
        assert_fails(done, reason);
    }
    assert_fails(served(reply(404, &[], b"\xff")), "HTTP 404");

    let program = |script| outcome(each(Command::new(["sh", "-c", script])).retries(2));
    let done = program(r"printf 'caf\351'");
    assert_eq!((done.status, done.attempts), (Some(0), 1));
    assert_fails(done, "not UTF-8");
    assert_fails(program(r"printf 'caf\351'; exit 3"), "exit code 3");
}

#[test]
fn a_head_may_have_folded_lines_and_hundreds_of_fields() {
    let many: String = (0..300).map(|number| format!("X-{number}: a\r\n")).collect();
    for before in ["", "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"] {
        for fields in [&many, "", "X-Long: a,\r\n\tb,\r\n c\r\n"] {
            let head = format!("{fields}Content-Type: text/plain;\r\n charset=latin1");
            let done = served([before.as_bytes(), &reply(200, &[&head], b"caf\xe9")].concat());
            assert_eq!((done.error, done.output.as_deref()), (None, Some("café")));
        }
    }
    for count in 126..=129 {
        let fields: Vec<_> = many.lines().take(count).collect();
        assert_eq!(served(reply(200, &fields, "a")).output.as_deref(), Some("a"), "{count}");
    }
    assert!(!with_header(&format!("X: {}", "a".repeat(70_000)), "").is_ok());
    assert!(!served(b"SSH-2.0-other\r\n".to_vec()).is_ok());
}
