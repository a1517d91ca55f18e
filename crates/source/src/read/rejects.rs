//! The records that one attempt left out, kept on disk until it is known to be the last.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Seek, Write};
use std::sync::{Mutex, PoisonError};

use chunkmill_exec::Scratch;
use chunkmill_output::OutputError;
use chunkmill_scan::Reject;

#[derive(Debug)]
pub struct Rejects {
    spool: Mutex<BufWriter<File>>,
    claimed: Mutex<HashSet<(usize, String)>>,
}

impl Rejects {
    pub fn new(scratch: &Scratch) -> io::Result<Self> {
        Ok(Self { spool: Mutex::new(BufWriter::new(scratch.file()?)), claimed: Mutex::default() })
    }

    /// Whether the caller is the first to read this file of a source. A self-join reads each twice.
    pub fn claim(&self, source: usize, file: &str) -> bool {
        self.claimed.lock().unwrap_or_else(PoisonError::into_inner).insert((source, file.to_owned()))
    }

    pub fn add(&self, rejects: &[Reject]) -> io::Result<()> {
        let mut spool = self.spool.lock().unwrap_or_else(PoisonError::into_inner);
        rejects.iter().try_for_each(|reject| Ok(serde_json::to_writer(&mut *spool, reject)?))
    }

    pub fn replay<E: From<OutputError>>(&self, handler: impl Fn(Reject) -> Result<(), E>) -> Result<(), E> {
        let mut spool = self.spool.lock().unwrap_or_else(PoisonError::into_inner);
        spool.flush().and_then(|()| spool.rewind()).map_err(OutputError::from)?;
        for reject in serde_json::Deserializer::from_reader(BufReader::new(spool.get_ref())).into_iter() {
            handler(reject.map_err(|cause| OutputError::from(io::Error::from(cause)))?)?;
        }
        Ok(())
    }
}
