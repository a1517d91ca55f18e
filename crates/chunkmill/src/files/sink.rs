//! Writing a flow to a folder of JSON Lines files.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem;
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;
use serde::Serialize;

use crate::flow::{Error, Flow, Pool, Result, Task};

const DEFAULT_SHARD_BYTES: u64 = 128 << 20;
/// How much text is compressed at a time, as a gzip member or a zstd frame of its own.
const PIECE_BYTES: usize = 1 << 20;

/// Writes items as JSON Lines, in shards named `part-000000.jsonl`, `part-000001.jsonl` and so on.
///
/// The folder appears whole or not at all: it is written under a hidden name and renamed at the end.
/// The shards of an [`ordered`](Flow::ordered) flow are in order, and the same for any number of workers.
///
/// ```
/// use chunkmill::files::{self, JsonLinesSink};
/// use chunkmill::flow::Flow;
/// # let parent = tempfile::tempdir()?;
/// # let folder = parent.path().join("squares");
///
/// let squares = Flow::new(0..1000).map(|n| serde_json::json!({ "n": n, "square": n * n }));
/// let shards = JsonLinesSink::new(&folder).gzip().write(squares)?;
/// assert_eq!(shards, [folder.join("part-000000.jsonl.gz")]);
/// assert_eq!(files::json(&folder).map(|_| ()).count()?, 1000);
/// # Ok::<(), chunkmill::flow::BoxError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a sink does nothing until write is called"]
pub struct JsonLinesSink {
    folder: PathBuf,
    shard_bytes: u64,
    codec: Codec,
}

#[derive(Clone, Copy, Debug)]
enum Codec {
    Plain,
    Gzip,
    Zstd,
}

impl JsonLinesSink {
    /// A sink for `folder`, which must be new or empty.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), shard_bytes: DEFAULT_SHARD_BYTES, codec: Codec::Plain }
    }

    /// Ends a shard with the line that brings it to `bytes` before compression, by default 128 MiB.
    pub fn shard_size(mut self, bytes: u64) -> Self {
        self.shard_bytes = bytes.max(1);
        self
    }

    /// Compresses the shards with gzip, on every core.
    pub fn gzip(self) -> Self {
        Self { codec: Codec::Gzip, ..self }
    }

    /// Compresses the shards with zstd, on every core.
    pub fn zstd(self) -> Self {
        Self { codec: Codec::Zstd, ..self }
    }

    /// Runs the flow, whose workers serialize the items, and returns the shards' paths.
    /// A flow with no items gives one empty shard. JSON has no NaN or infinity, so they become `null`.
    pub fn write<T: Serialize + Send + 'static>(self, items: Flow<T>) -> Result<Vec<PathBuf>> {
        let in_folder = |error: io::Error| Error::failed(error).at(self.folder.display());
        let target = vacant(&self.folder).map_err(in_folder)?;
        let draft = tempfile::Builder::new()
            .prefix(".chunkmill-")
            .suffix(".partial")
            .tempdir_in(target.parent().unwrap_or(&target))
            .map_err(in_folder)?;
        let mut shards = Shards::new(&self, draft.path())?;
        for lines in items.map_batch(|batch| vec![to_lines(&batch)]).stop_on_error() {
            shards.push(&lines?)?;
        }
        let count = shards.finish()?;
        fs::rename(draft.path(), target).map_err(in_folder)?;
        let _renamed = draft.keep();
        Ok((0..count).map(|shard| self.folder.join(self.codec.file_name(shard))).collect())
    }
}

/// The real path of a folder that is new or empty. Its parents are created.
fn vacant(folder: &Path) -> io::Result<PathBuf> {
    match fs::read_dir(folder).map(|mut entries| entries.next()) {
        Ok(None) => fs::canonicalize(folder),
        Ok(Some(_)) => {
            Err(io::Error::new(io::ErrorKind::DirectoryNotEmpty, "the folder is not empty; name a new one"))
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let folder = std::path::absolute(folder)?;
            folder.parent().map_or(Ok(()), fs::create_dir_all)?;
            Ok(folder)
        }
        Err(error) => Err(error),
    }
}

fn to_lines(items: &[impl Serialize]) -> serde_json::Result<Vec<u8>> {
    let mut text = Vec::new();
    for item in items {
        let start = text.len();
        serde_json::to_writer(&mut text, item)?;
        // A `RawValue` is copied with its line breaks, which in JSON can only be spacing.
        text[start..].iter_mut().for_each(|byte| *byte = if *byte == b'\n' { b' ' } else { *byte });
        text.push(b'\n');
    }
    Ok(text)
}

impl Codec {
    fn file_name(self, shard: usize) -> String {
        let suffix = match self {
            Self::Plain => "",
            Self::Gzip => ".gz",
            Self::Zstd => ".zst",
        };
        format!("part-{shard:06}.jsonl{suffix}")
    }

    fn encode(self, text: Vec<u8>) -> io::Result<Vec<u8>> {
        match self {
            Self::Plain => Ok(text),
            Self::Gzip => {
                let mut member = GzEncoder::new(Vec::new(), flate2::Compression::default());
                member.write_all(&text)?;
                member.finish()
            }
            Self::Zstd => zstd::bulk::compress(&text, zstd::DEFAULT_COMPRESSION_LEVEL),
        }
    }
}

/// Cuts lines into shards, and shards into pieces that are compressed side by side and written in order.
struct Shards<'a> {
    sink: &'a JsonLinesSink,
    draft: &'a Path,
    pool: Pool,
    piece: Vec<u8>,
    shard: usize,
    shard_bytes: u64,
    encoding: VecDeque<(usize, Task<io::Result<Vec<u8>>>)>,
}

impl<'a> Shards<'a> {
    fn new(sink: &'a JsonLinesSink, draft: &'a Path) -> Result<Self> {
        let pool = match sink.codec {
            Codec::Plain => Pool::serial(),
            Codec::Gzip | Codec::Zstd => Pool::builder().name("compress").build()?,
        };
        Ok(Self { sink, draft, pool, piece: Vec::new(), shard: 0, shard_bytes: 0, encoding: VecDeque::new() })
    }

    fn push(&mut self, mut lines: &[u8]) -> Result<()> {
        while !lines.is_empty() {
            // A piece ends only when more text comes, so the last one is empty only if all are.
            let shard_is_full = self.shard_bytes >= self.sink.shard_bytes;
            if shard_is_full || self.piece.len() >= PIECE_BYTES {
                self.end_piece()?;
            }
            if shard_is_full {
                (self.shard, self.shard_bytes) = (self.shard + 1, 0);
            }
            let room =
                (self.sink.shard_bytes - self.shard_bytes).min((PIECE_BYTES - self.piece.len()) as u64);
            let last = lines.len().min(room as usize) - 1;
            let length = last + lines[last..].iter().take_while(|&&byte| byte != b'\n').count() + 1;
            let (taken, rest) = lines.split_at(length);
            self.piece.extend_from_slice(taken);
            self.shard_bytes += length as u64;
            lines = rest;
        }
        Ok(())
    }

    fn end_piece(&mut self) -> Result<()> {
        let (codec, piece) = (self.sink.codec, mem::take(&mut self.piece));
        self.encoding.push_back((self.shard, self.pool.submit(move || codec.encode(piece))?));
        self.write_all_but(self.pool.threads())
    }

    fn write_all_but(&mut self, newest: usize) -> Result<()> {
        for (shard, task) in self.encoding.drain(..self.encoding.len().saturating_sub(newest)) {
            let name = self.sink.codec.file_name(shard);
            let append = |bytes: Vec<u8>| {
                File::options().create(true).append(true).open(self.draft.join(&name))?.write_all(&bytes)
            };
            let written = task.wait()?.and_then(append);
            written.map_err(|error| Error::failed(error).at(self.sink.folder.join(name).display()))?;
        }
        Ok(())
    }

    /// Returns the number of shards.
    fn finish(mut self) -> Result<usize> {
        self.end_piece()?;
        self.write_all_but(0)?;
        Ok(self.shard + 1)
    }
}
