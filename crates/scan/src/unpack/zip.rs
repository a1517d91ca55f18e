//! The members of a zip archive, each as a file.
//!
//! The directory is read once. A member is then a range of the archive, which any thread or worker can inflate.

use std::io::{self, BufReader, Read};

use deflate64::Deflate64Decoder;
use flate2::CrcReader;
use flate2::read::DeflateDecoder;
use zip::result::{ZipError, ZipResult};
use zip::{CompressionMethod, ZipArchive};

use super::frames::{Frames, damage};
use crate::input::Stored;
use crate::list::is_hidden;
use crate::part::{Member, Method, PartKind};
use crate::{Error, Input, Part, ReadOptions, Result, Stream};

/// Parts that make a zip file a document of its own.
const DOCUMENTS: [(&str, &str); 4] = [
    ("xl/workbook.bin", "a binary Excel workbook (.xlsb)"),
    ("word/document.xml", "a Word document"),
    ("ppt/presentation.xml", "a PowerPoint presentation"),
    ("META-INF/manifest.xml", "an OpenDocument file"),
];

pub(super) enum Archive {
    Workbook,
    /// Sorted by name, without the hidden ones.
    Files(Vec<Input>),
}

pub(super) fn members(input: &Input) -> Result<Archive> {
    let failed = |error: ZipError| match error {
        ZipError::Io(cause) => Error::io(input.name(), cause),
        other => {
            Error::io(input.name(), damage(&format!("the zip archive is cut short or damaged: {other}")))
        }
    };
    let mut archive = ZipArchive::new(BufReader::new(input.stored(0..u64::MAX, None)?)).map_err(failed)?;
    let has = |name: &str| archive.index_for_name(name).is_some();
    if let Some((_, found)) = DOCUMENTS.iter().find(|(part, _)| has(part)) {
        return Err(Error::Format {
            file: input.name().to_owned(),
            found,
            advice: "save it as CSV or .xlsx",
        });
    }
    if has("[Content_Types].xml") {
        return Ok(Archive::Workbook);
    }
    // Members that share their bytes are how a small archive inflates without end.
    if archive.has_duplicate_names() || archive.has_overlapping_files().map_err(failed)? {
        return Err(Error::io(
            input.name(),
            damage("members of the zip archive share a name or their bytes"),
        ));
    }
    let mut files = Vec::new();
    for index in 0..archive.len() {
        let Some((path, member)) = entry(&mut archive, index).map_err(failed)? else { continue };
        let file = format!("{}/{path}", input.name());
        match member {
            Ok(member) => files.push(Input::within(file, input.clone(), Part(PartKind::Member(member)))),
            Err(found) => return Err(Error::Format { file, found, advice: "unpack the archive" }),
        }
    }
    files.sort_by(|a, b| a.name().split('/').cmp(b.name().split('/')));
    Ok(Archive::Files(files))
}

/// The path of a member that is a visible file, and its place or what keeps it from being read.
fn entry(
    archive: &mut ZipArchive<BufReader<Stored>>,
    index: usize,
) -> ZipResult<Option<(String, Result<Member, &'static str>)>> {
    let file = archive.by_index_raw(index)?;
    let name = file.name()?;
    let steps: Vec<&str> = name.split(['/', '\\']).filter(|step| !matches!(*step, "" | "." | "..")).collect();
    if !file.is_file() || steps.iter().any(is_hidden) {
        return Ok(None);
    }
    let framed = [CompressionMethod::BZIP2, CompressionMethod::XZ, CompressionMethod::ZSTD];
    let method = match file.compression() {
        _ if file.encrypted() => Err("encrypted"),
        CompressionMethod::Stored => Ok(Method::Stored),
        CompressionMethod::Deflated => Ok(Method::Deflate),
        CompressionMethod::Deflate64 => Ok(Method::Deflate64),
        method if framed.contains(&method) => Ok(Method::Framed),
        _ => Err("compressed by a rare method"),
    };
    let start = file.data_start().ok_or(ZipError::FileNotFound)?;
    let range = start..start.saturating_add(file.compressed_size());
    let member = method.map(|method| Member { range, size: file.size(), crc: file.crc32(), method });
    Ok(Some((steps.join("/"), member)))
}

impl Member {
    pub(super) fn open(&self, stored: Stored, options: &ReadOptions) -> Stream {
        let content: Stream = match self.method {
            Method::Stored => Box::new(stored),
            Method::Deflate => Box::new(DeflateDecoder::new(stored)),
            Method::Deflate64 => Box::new(Deflate64Decoder::new(stored)),
            Method::Framed => Box::new(Frames::new(Box::new(stored), options.decoder_bytes)),
        };
        Box::new(Checked { content: CrcReader::new(content), left: self.size, crc: self.crc })
    }
}

/// Holds a member to the size and checksum that the directory gives.
struct Checked {
    content: CrcReader<Stream>,
    left: u64,
    crc: u32,
}

impl Read for Checked {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.content.read(into)?;
        let is_end = count == 0 && !into.is_empty();
        match self.left.checked_sub(count as u64) {
            Some(left) if !is_end || left == 0 && self.content.crc().sum() == self.crc => self.left = left,
            _ => return Err(damage("the member does not match its size and checksum")),
        }
        Ok(count)
    }
}
