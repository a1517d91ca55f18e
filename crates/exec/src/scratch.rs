//! Spill files that have no name, so that the system removes them however the process ends.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SpillFile, SpillWriter, TaskContext, TempFileFactory};
use futures::{Stream, stream};
use parking_lot::Mutex;

use crate::Error;

const READ_BYTES: u64 = 128 << 10;

/// The folder for temporary files.
#[derive(Clone, Debug)]
pub struct Scratch(pub PathBuf);

impl Scratch {
    /// That of a query's session, or else the system's.
    pub(crate) fn of(context: &TaskContext) -> Self {
        let own = context.session_config().get_extension::<Self>();
        own.map_or_else(|| Self(std::env::temp_dir()), Arc::unwrap_or_clone)
    }

    pub fn file(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.0).map_err(|cause| self.explain(cause))
    }

    pub fn explain(&self, cause: io::Error) -> io::Error {
        io::Error::new(cause.kind(), Error::Scratch { folder: self.0.clone(), cause: Arc::new(cause) })
    }
}

impl TempFileFactory for Scratch {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(Spill { file: Arc::new(Mutex::new(self.file()?)), scratch: self.clone() }))
    }
}

/// One handle serves the writer and all readers, so each seeks before it acts.
#[derive(Clone)]
struct Spill {
    file: Arc<Mutex<File>>,
    scratch: Scratch,
}

impl Spill {
    fn read(&self, offset: u64) -> io::Result<Bytes> {
        let (mut file, mut bytes) = (self.file.lock(), Vec::with_capacity(READ_BYTES as usize));
        file.seek(SeekFrom::Start(offset))?;
        (&*file).take(READ_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }
}

impl SpillFile for Spill {
    fn size(&self) -> Option<u64> {
        self.file.lock().metadata().ok().map(|metadata| metadata.len())
    }

    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        let (spill, mut offset) = (self.clone(), 0);
        Ok(Box::pin(stream::iter(std::iter::from_fn(move || match spill.read(offset) {
            Ok(bytes) if bytes.is_empty() => None,
            Ok(bytes) => {
                offset += bytes.len() as u64;
                Some(Ok(bytes))
            }
            Err(cause) => Some(Err(DataFusionError::IoError(spill.scratch.explain(cause)))),
        }))))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(self.clone()))
    }
}

impl Write for Spill {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut file = self.file.lock();
        file.seek(SeekFrom::End(0))
            .and_then(|_| file.write(bytes))
            .map_err(|cause| self.scratch.explain(cause))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for Spill {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
