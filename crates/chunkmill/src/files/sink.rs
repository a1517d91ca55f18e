//! Writing a flow to a folder of JSON Lines files.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem;
use std::path::{Path, PathBuf};

use chunkmill_output::Compression;
use chunkmill_output::publish::{self, StagedFolder};
use serde::Serialize;

use crate::flow::{Borrows, Error, Flow, Pool, Result, Task};

const DEFAULT_SHARD_BYTES: u64 = 128 << 20;
/// How much text is compressed at a time, as a gzip member or a zstd frame of its own.
const PIECE_BYTES: usize = 1 << 20;

/// Writes items as JSON Lines, in shards named `part-000000.jsonl`, `part-000001.jsonl` and so on.
///
/// The folder appears whole or not at all: it is written under a hidden name, synced, and renamed at the end.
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
    compression: Option<Compression>,
}

impl JsonLinesSink {
    /// A sink for `folder`, which must be new or empty.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), shard_bytes: DEFAULT_SHARD_BYTES, compression: None }
    }

    /// Ends a shard with the line that brings it to `bytes` before compression, by default 128 MiB.
    pub fn shard_size(mut self, bytes: u64) -> Self {
        self.shard_bytes = bytes.max(1);
        self
    }

    /// Compresses the shards with gzip, on every core.
    pub fn gzip(self) -> Self {
        Self { compression: Some(Compression::Gzip), ..self }
    }

    /// Compresses the shards with zstd, on every core.
    pub fn zstd(self) -> Self {
        Self { compression: Some(Compression::Zstd), ..self }
    }

    /// Runs the flow, whose workers serialize the items, and returns the shards' paths.
    /// A flow with no items gives one empty shard. JSON has no NaN or infinity, so they become `null`.
    pub fn write<'a, T: Serialize + Send + 'a>(self, items: Flow<T, Borrows<'a>>) -> Result<Vec<PathBuf>> {
        let in_folder = |error: io::Error| Error::failed(error).at(self.folder.display());
        check_vacant(&self.folder).map_err(in_folder)?;
        let staged = StagedFolder::create(&self.folder).map_err(in_folder)?;
        let mut shards = Shards::new(&self, staged.path())?;
        let texts = items.map_batch(|batch| vec![to_lines(&batch)]).stop_on_error();
        texts.with_items(|mut texts| (&mut texts).try_for_each(|lines| shards.push(&lines?)))?;
        let count = shards.finish()?;
        staged.commit().map_err(in_folder)?;
        Ok((0..count).map(|shard| self.folder.join(self.file_name(shard))).collect())
    }

    fn file_name(&self, shard: usize) -> String {
        match self.compression {
            Some(compression) => format!("part-{shard:06}.jsonl.{}", compression.extension()),
            None => format!("part-{shard:06}.jsonl"),
        }
    }
}

fn check_vacant(folder: &Path) -> io::Result<()> {
    match fs::read_dir(folder).map(|mut entries| entries.next()) {
        Ok(Some(_)) => {
            Err(io::Error::new(io::ErrorKind::DirectoryNotEmpty, "the folder is not empty; name a new one"))
        }
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => Ok(()),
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

/// Cuts lines into shards, and shards into pieces that are compressed side by side and written in order.
struct Shards<'a> {
    sink: &'a JsonLinesSink,
    staged: PathBuf,
    pool: Pool,
    piece: Vec<u8>,
    shard: usize,
    shard_bytes: u64,
    encoding: VecDeque<(usize, Task<io::Result<Vec<u8>>>)>,
    /// The shard that is being written.
    open: Option<(usize, File)>,
}

impl<'a> Shards<'a> {
    fn new(sink: &'a JsonLinesSink, staged: PathBuf) -> Result<Self> {
        let pool = match sink.compression {
            None => Pool::serial(),
            Some(_) => Pool::builder().name("compress").build()?,
        };
        let encoding = VecDeque::new();
        Ok(Self { sink, staged, pool, piece: Vec::new(), shard: 0, shard_bytes: 0, encoding, open: None })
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
        let (compression, piece) = (self.sink.compression, mem::take(&mut self.piece));
        let encode = move || match compression {
            Some(compression) => compression.compress(&piece),
            None => Ok(piece),
        };
        self.encoding.push_back((self.shard, self.pool.submit(encode)?));
        self.write_all_but(self.pool.threads())
    }

    fn write_all_but(&mut self, newest: usize) -> Result<()> {
        while self.encoding.len() > newest
            && let Some((shard, task)) = self.encoding.pop_front()
        {
            if self.open.as_ref().is_some_and(|(open, _)| *open != shard) {
                self.close()?;
            }
            task.wait()?
                .and_then(|bytes| self.append(shard, &bytes))
                .map_err(|error| self.failed(shard, error))?;
        }
        Ok(())
    }

    fn append(&mut self, shard: usize, bytes: &[u8]) -> io::Result<()> {
        let (_, file) = match &mut self.open {
            Some(open) => open,
            none => none.insert((shard, File::create_new(self.staged.join(self.sink.file_name(shard)))?)),
        };
        file.write_all(bytes)
    }

    fn close(&mut self) -> Result<()> {
        let Some((shard, file)) = self.open.take() else { return Ok(()) };
        publish::sync(&file).map_err(|error| self.failed(shard, error))
    }

    fn failed(&self, shard: usize, error: io::Error) -> Error {
        Error::failed(error).at(self.sink.folder.join(self.sink.file_name(shard)).display())
    }

    /// Returns the number of shards.
    fn finish(mut self) -> Result<usize> {
        self.end_piece()?;
        self.write_all_but(0)?;
        self.close()?;
        Ok(self.shard + 1)
    }
}
