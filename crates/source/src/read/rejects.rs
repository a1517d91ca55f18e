//! The records that one attempt left out, kept on disk until it is known to be the last.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Seek, Write};
use std::path::PathBuf;

use chunkmill_exec::Scratch;
use chunkmill_output::OutputError;
use chunkmill_scan::{Input, Reject};
use parking_lot::Mutex;

#[derive(Debug)]
pub struct Rejects {
    spool: Mutex<BufWriter<File>>,
    /// For each file its number, and how many passes it has had.
    files: Mutex<HashMap<PathBuf, (usize, usize)>>,
}

/// One scan's way through one file. A self-join makes two, and either may stop early.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Pass {
    file: usize,
    number: usize,
}

impl Rejects {
    pub fn new(scratch: &Scratch) -> io::Result<Self> {
        Ok(Self { spool: Mutex::new(BufWriter::new(scratch.file()?)), files: Mutex::default() })
    }

    pub fn begin_pass(&self, input: &Input) -> Pass {
        let real_path = input.local_path().and_then(|path| path.canonicalize().ok());
        let mut files = self.files.lock();
        let next = files.len();
        let (file, passes) =
            files.entry(real_path.unwrap_or_else(|| input.name().into())).or_insert((next, 0));
        *passes += 1;
        Pass { file: *file, number: *passes }
    }

    pub fn add(&self, pass: Pass, rejects: &[Reject]) -> io::Result<()> {
        let mut spool = self.spool.lock();
        rejects.iter().try_for_each(|reject| Ok(serde_json::to_writer(&mut *spool, &(pass, reject))?))
    }

    /// Hands on each record once. A line belongs to the first pass that reported it.
    pub fn replay<E: From<OutputError>>(&self, handler: impl Fn(Reject) -> Result<(), E>) -> Result<(), E> {
        let passes: HashMap<usize, usize> = self.files.lock().values().copied().collect();
        let (mut spool, mut owners) = (self.spool.lock(), HashMap::new());
        spool.flush().and_then(|()| spool.rewind()).map_err(OutputError::from)?;
        for entry in serde_json::Deserializer::from_reader(BufReader::new(spool.get_ref())).into_iter() {
            let (Pass { file, number }, reject): (_, Reject) =
                entry.map_err(|cause| OutputError::from(io::Error::from(cause)))?;
            if passes[&file] == 1 || *owners.entry((file, reject.place.line)).or_insert(number) == number {
                handler(reject)?;
            }
        }
        Ok(())
    }
}
