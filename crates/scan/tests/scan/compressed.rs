//! Compressed files, and files of formats that are not read.

use std::io::{self, Read, Write};
use std::sync::Arc;

use chunkmill_scan::{
    Compression, Error, Fault, Format, Input, Layout, Precedent, ReadOptions, Reader, WHOLE_FILE,
};

type Pack = fn(&[u8]) -> Vec<u8>;

const CODECS: [(Compression, Pack); 5] = [
    (Compression::Gzip, gzip),
    (Compression::Zstd, |text| zstd::encode_all(text, 1).unwrap()),
    (Compression::Bzip2, |text| all(bzip2::read::BzEncoder::new(text, bzip2::Compression::fast()))),
    (Compression::Xz, |text| all(liblzma::read::XzEncoder::new(text, 1))),
    (Compression::Lz4, |text| {
        let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
        encoder.write_all(text).unwrap();
        encoder.finish().unwrap()
    }),
];

pub fn gzip(text: &[u8]) -> Vec<u8> {
    all(flate2::read::GzEncoder::new(text, flate2::Compression::fast()))
}

fn all(mut stream: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    bytes
}

pub fn file(name: &str, bytes: &[u8]) -> Input {
    Input::ranged(name, Arc::new(bytes.to_vec()))
}

pub fn records(input: &Input, options: &ReadOptions) -> Result<Vec<String>, Error> {
    let layout = Arc::new(Layout::sniff(input, options, Precedent::default())?);
    let (mut reader, mut records) =
        (Reader::new(Arc::new(options.clone())).inflate_within(1 << 20), Vec::new());
    reader.start(layout, WHOLE_FILE)?;
    while let Some(block) = reader.next_block()? {
        records.extend((0..block.len()).map(|row| block.record(row).to_owned()));
    }
    Ok(records)
}

fn read(bytes: &[u8]) -> Result<Vec<String>, Error> {
    records(&file("t", bytes), &ReadOptions::default())
}

fn is_damage(outcome: Result<Vec<String>, Error>) -> bool {
    matches!(outcome, Err(Error::Broken { fault: Fault::Compression(_), .. }))
}

/// Pauses before every few bytes.
struct Halting(io::Cursor<Vec<u8>>, bool);

impl Read for Halting {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.1 = !self.1;
        if self.1 { Err(io::ErrorKind::WouldBlock.into()) } else { (&mut self.0).take(3).read(into) }
    }
}

#[test]
fn joined_streams_are_all_read_from_a_file_or_a_pipe_that_pauses() {
    for (compression, pack) in CODECS {
        let joined = [pack(b"n,m\n1,a\n"), pack(b""), pack(b"2,b\n3,"), pack(b"c\n")].concat();
        let (input, options) = (file("t", &joined), ReadOptions::default());
        assert_eq!(Layout::sniff(&input, &options, Precedent::default()).unwrap().compression(), compression);
        for input in [input, Input::pipe("t", Halting(io::Cursor::new(joined), false))] {
            assert_eq!(records(&input, &options).unwrap(), ["1,a", "2,b", "3,c"], "{compression:?}");
        }
    }
}

#[test]
fn a_file_that_is_cut_anywhere_within_a_stream_is_damaged() {
    for (compression, pack) in CODECS {
        let (first, second) = (pack(b"n,m\n1,a\n"), pack(b"2,b\n3,c\n"));
        for kept in 1..second.len() {
            assert!(is_damage(read(&[&first, &second[..kept]].concat())), "{compression:?} cut at {kept}");
        }
    }
}

#[test]
fn zeros_may_follow_the_end_but_nothing_else() {
    for (compression, pack) in CODECS {
        let packed = pack(b"n,m\n1,a\n");
        assert_eq!(read(&[&packed, &[0; 100_000][..]].concat()).unwrap(), ["1,a"]);
        assert!(is_damage(read(&[&packed, &b"2,b\n"[..]].concat())));
        let gap = read(&[&packed, &[0; 8][..], &pack(b"2,b\n")].concat());
        assert!(if compression == Compression::Xz { gap.unwrap().len() == 2 } else { is_damage(gap) });
    }
}

#[test]
fn skippable_frames_are_passed_over() {
    let skippable = [0x50, 0x2a, 0x4d, 0x18, 3, 0, 0, 0, 1, 2, 3];
    for (_, pack) in [CODECS[1], CODECS[4]] {
        let joined = [&skippable[..], &pack(b"n,m\n1,a\n"), &skippable, &pack(b"2,b\n"), &skippable].concat();
        assert_eq!(read(&joined).unwrap(), ["1,a", "2,b"]);
        assert!(is_damage(read(&joined[..joined.len() - 1])));
    }
}

#[test]
fn bgzf_needs_its_last_empty_block() {
    let block = |text: &[u8]| {
        let header = flate2::GzBuilder::new().extra(*b"BC\x02\0\0\0");
        all(header.read(text, flate2::Compression::fast()))
    };
    let (rows, end) = (block("1,2\n".repeat(500).as_bytes()), block(b""));
    assert_eq!(read(&[&rows[..], &rows, &end].concat()).unwrap().len(), 1000);
    assert!(is_damage(read(&rows)) && is_damage(read(&rows.repeat(2))));
}

#[test]
fn a_long_window_is_read_if_what_fills_it_fits() {
    let text = "1234567,abcdefg\n".repeat(1 << 16);
    let mut zstd = zstd::Encoder::new(Vec::new(), 1).unwrap();
    zstd.window_log(28).unwrap();
    zstd.write_all(text.as_bytes()).unwrap();
    let xz = all(liblzma::read::XzEncoder::new(text.as_bytes(), 2));
    for (packed, window) in [(zstd.finish().unwrap(), 1 << 28), (xz, 2 << 20)] {
        let (input, mut options) = (file("t", &[gzip(b"n,m\n"), packed].concat()), ReadOptions::default());
        options.decoder_bytes = text.len();
        assert_eq!(records(&input, &options).unwrap().len(), 1 << 16);
        options.decoder_bytes -= 1;
        let refusal = records(&input, &options);
        assert!(matches!(refusal, Err(Error::Memory { bytes, .. }) if bytes == window), "{refusal:?}");
    }
}

#[test]
fn layers_are_unpacked_up_to_a_limit() {
    let thrice = gzip(&CODECS[1].1(&gzip("1,2\n".repeat(500).as_bytes())));
    assert_eq!(read(&thrice).unwrap().len(), 500);
    assert!(read(&gzip(&thrice)).unwrap_err().to_string().contains("more than 3 times"));
}

#[test]
fn an_endless_record_is_refused_in_any_codec() {
    let mut options = ReadOptions::default();
    options.max_record_bytes = 1 << 12;
    for (_, pack) in CODECS {
        let refusal = records(&file("t", &pack(&[b'x'; 1 << 16])), &options);
        assert!(matches!(refusal, Err(Error::Broken { fault: Fault::RecordTooLong { .. }, .. })));
    }
}

#[test]
fn other_formats_are_named_even_when_compressed() {
    let tar = [&b"a.csv"[..], &[0; 252], b"ustar\x0000", &[0; 247]].concat();
    let samples: [(&[u8], &str); 5] = [
        (b"SQLite format 3\0\x10\0", "an SQLite database"),
        (b"%PDF-1.7\n%\xe2\xe3", "a PDF document"),
        (b"\n<!DOCTYPE html>\n<title>404</title>\n", "an HTML page"),
        (b"ORC\x11\0\0\x0a", "an ORC file"),
        (&tar, "a tar archive"),
    ];
    for (bytes, name) in samples {
        for bytes in [bytes.to_vec(), gzip(bytes)] {
            assert!(matches!(read(&bytes), Err(Error::Format { found, .. }) if found == name), "{name}");
        }
    }
    assert_eq!(read(b"ORC,PAR1\n1,2\n").unwrap(), ["1,2"]);
    let mut options = ReadOptions::default();
    options.format = Some(Format::Lines);
    assert_eq!(records(&file("t", b"<?xml?>\n<a/>\n"), &options).unwrap().len(), 2);
}
