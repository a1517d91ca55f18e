//! Telling a file's format from its first bytes.

use crate::{Compression, Error, Input, Result};

/// What a file holds once it is decompressed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Content {
    /// Anything that is not recognised.
    Text,
    Parquet,
    Arrow,
    /// An archive, or an `.xlsx` workbook.
    Zip,
    /// The container of an `.xls` workbook, and of a newer one that has a password.
    Compound,
    /// Text that has lines, but no rows.
    Markup(&'static str),
    Foreign(&'static str),
}

/// The offset, the magic number and the name of formats that people may take for readable.
const FOREIGN: &[(usize, &[u8], &str)] = &[
    (0, b"PARE\x15", "an encrypted Parquet file"),
    (0, b"PARE\x1c", "an encrypted Parquet file"),
    (0, b"FEA1\0\0\0\0", "a Feather file of version 1"),
    (0, b"Obj\x01", "an Avro file"),
    (0, b"SQLite format 3\0", "an SQLite database"),
    (8, b"DUCK@\0", "a DuckDB database"),
    (4, b"Standard Jet DB\0", "an Access database"),
    (4, b"Standard ACE DB\0", "an Access database"),
    (0, b"PGDMP\x01", "a PostgreSQL archive"),
    (0, b"\x89HDF\r\n", "an HDF5 file"),
    (0, b"CDF\x01", "a NetCDF file"),
    (0, b"CDF\x02", "a NetCDF file"),
    (0, b"\x93NUMPY", "a NumPy array"),
    (0, b"\x80\x04\x95", "a Python pickle"),
    (0, b"\x80\x05\x95", "a Python pickle"),
    (0, b"MATLAB 5.0 MAT-file", "a MATLAB file"),
    (0, b"X\n\0\0\0", "an R data file"),
    (0, b"RDX2\nX\n\0", "an R data file"),
    (0, b"RDX3\nX\n\0", "an R data file"),
    (12, b"\xc2\xea\x81\x60\xb3\x14\x11\xcf", "a SAS data set"),
    (0, b"HEADER RECORD*******LIB", "a SAS transport file"),
    (0, b"$FL2@(#)", "an SPSS file"),
    (0, b"$FL3@(#)", "an SPSS file"),
    (0, b"<stata_dta>", "a Stata file"),
    (0, b"\0\0\x27\x0a", "a shapefile"),
    (0, b"%PDF-", "a PDF document"),
    (0, b"\x89PNG\r\n", "a PNG image"),
    (0, b"\xff\xd8\xff", "a JPEG image"),
    (257, b"ustar\0", "a tar archive"),
    (257, b"ustar  \0", "a tar archive"),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7z archive"),
    (0, b"Rar!\x1a\x07", "a RAR archive"),
    (0, b"\x1f\x9d", "a .Z file"),
    (0, b"\x5d\0\0", "an .lzma file"),
    (0, b"LZIP\x01", "an lzip file"),
    (0, b"\x89LZO\0", "an lzop file"),
    (0, b"\xff\x06\0\0sNaPpY", "a Snappy file"),
    (0, b"version https://git-lfs.github.com/spec/", "a Git LFS pointer"),
];

const MARKUP: &[(&[u8], &str)] =
    &[(b"<?xml", "an XML document"), (b"<!doctype html", "an HTML page"), (b"<html", "an HTML page")];

pub(super) fn compression(head: &[u8]) -> Option<Compression> {
    Some(match head {
        [0x1f, 0x8b, ..] => Compression::Gzip,
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Compression::Zstd,
        _ if is_skippable(head) => Compression::Zstd,
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Compression::Xz,
        // A block follows, or the end of an empty stream.
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', ..] | [b'B', b'Z', b'h', b'1'..=b'9', 0x17, 0x72, ..] => {
            Compression::Bzip2
        }
        [0x04, 0x22, 0x4d, 0x18, ..] => Compression::Lz4,
        _ if is_legacy_lz4(head) => Compression::Lz4,
        _ => return None,
    })
}

/// A frame of Zstandard or LZ4 that holds no content.
pub(super) fn is_skippable(head: &[u8]) -> bool {
    matches!(head, [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..])
}

pub(super) fn is_legacy_lz4(head: &[u8]) -> bool {
    head.starts_with(&[0x02, 0x21, 0x4c, 0x18])
}

impl Content {
    /// Names what the file is, unless it is text. Markup passes if only its lines are wanted.
    pub(crate) fn expect_text(self, input: &Input, as_lines: bool) -> Result<()> {
        let (found, advice) = match self {
            Self::Text => return Ok(()),
            Self::Markup(_) if as_lines => return Ok(()),
            Self::Parquet => ("a Parquet file", "it cannot be read as text, or together with text files"),
            Self::Arrow => ("an Arrow file", "it cannot be read as text, or together with text files"),
            Self::Zip => ("a zip archive or a workbook", "unpack it, or give it its usual extension"),
            Self::Compound => ("an Office document", "if it is a workbook, give it its usual extension"),
            Self::Markup(found) => (found, "it can be read only as lines"),
            Self::Foreign(found) => (found, "that format cannot be read"),
        };
        Err(Error::Format { file: input.name().to_owned(), found, advice })
    }

    pub(super) fn of(head: &[u8]) -> Self {
        match head {
            // The first page's header follows the magic, which sets it apart from a column named PAR1.
            [b'P', b'A', b'R', b'1', 0x15, ..] => return Self::Parquet,
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, 0, ..] | [0xff, 0xff, 0xff, 0xff, ..] => {
                return Self::Arrow;
            }
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] | [b'P', b'K', 7, 8, ..] => return Self::Zip,
            [0xd0, 0xcf, 0x11, 0xe0, 0xa1, 0xb1, 0x1a, 0xe1, ..] => return Self::Compound,
            // A column may be named ORC, but no text has a NUL so soon.
            [b'O', b'R', b'C', rest @ ..] if rest.contains(&0) => return Self::Foreign("an ORC file"),
            _ => {}
        }
        let has = |at: usize, magic: &[u8]| head.get(at..).is_some_and(|rest| rest.starts_with(magic));
        if let Some((.., name)) = FOREIGN.iter().find(|(at, magic, _)| has(*at, magic)) {
            return Self::Foreign(name);
        }
        let text = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start();
        let opens = |tag: &[u8]| text.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag));
        MARKUP.iter().find(|(tag, _)| opens(tag)).map_or(Self::Text, |(_, name)| Self::Markup(name))
    }
}
