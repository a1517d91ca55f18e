//! A stream whose beginning can be read several times: to sniff, to sample and to scan.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::RangeRead;

const KEPT_BYTES: u64 = 8 << 20;

pub(crate) struct Pipe(Mutex<State>);

struct State {
    stream: Box<dyn Read + Send>,
    /// All that was read, until that is more than `KEPT_BYTES`.
    kept: Vec<u8>,
    position: u64,
}

impl Pipe {
    pub fn new(stream: Box<dyn Read + Send>) -> Self {
        Self(Mutex::new(State { stream, kept: Vec::new(), position: 0 }))
    }

    pub fn can_rewind(&self) -> bool {
        self.state().position <= KEPT_BYTES
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl RangeRead for Pipe {
    fn size(&self) -> u64 {
        u64::MAX
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let state = &mut *self.state();
        if offset < state.kept.len() as u64 {
            return state.kept.read_at(offset, buffer);
        }
        if offset != state.position {
            return Err(io::Error::other("a pipe can be read only once; save it to a file first"));
        }
        let count = state.stream.read(buffer)?;
        state.position += count as u64;
        if state.position <= KEPT_BYTES {
            state.kept.extend_from_slice(&buffer[..count]);
        } else {
            state.kept = Vec::new();
        }
        Ok(count)
    }
}

/// Opened at its first read, since opening waits for a writer, who may be busy with an earlier pipe.
pub(crate) struct NamedPipe {
    pub path: PathBuf,
    pub file: Option<File>,
}

impl Read for NamedPipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.file {
            Some(file) => file.read(buffer),
            None => self.file.insert(File::open(&self.path)?).read(buffer),
        }
    }
}
