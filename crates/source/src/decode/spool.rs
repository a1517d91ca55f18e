//! Saving a file's content to a temporary file, for a reader that must go back over it.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use chunkmill_scan::{self as scan, Input, RangeRead};

use super::Decoding;

/// Past the first gibibyte, content may be this many times its stored size. More would only fill the disk.
const MOST_INFLATION: u64 = 1000;
const UNQUESTIONED_BYTES: u64 = 1 << 30;

/// The decompressed content of `input`, under the same name. The file has no path, and goes with its last reader.
pub fn spool(input: &Input, decoding: Decoding) -> scan::Result<Input> {
    let (scratch, stored) = (&decoding.allowance.scratch, Arc::new(AtomicU64::new(0)));
    let mut content = scan::unpack(input, decoding.options, Some(stored.clone()))?;
    let mut copy = || {
        let (mut file, mut size, mut buffer) = (scratch.file()?, 0, vec![0; 256 << 10]);
        loop {
            decoding.watch.check().map_err(io::Error::other)?;
            let count = match content.read(&mut buffer) {
                Ok(0) => return Ok(Spooled { file, size }),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    continue;
                }
                outcome => outcome?,
            };
            size += count as u64;
            if size > UNQUESTIONED_BYTES + stored.load(Relaxed) * MOST_INFLATION {
                return Err(io::Error::other(format!("it inflates to over {MOST_INFLATION} times its size")));
            }
            file.write_all(&buffer[..count]).map_err(|cause| scratch.explain(cause))?;
        }
    };
    let spooled = copy().map_err(|cause| scan::Error::io(input.name(), cause))?;
    Ok(Input::ranged(input.name(), Arc::new(spooled)))
}

pub(crate) struct Spooled {
    pub file: File,
    pub size: u64,
}

impl RangeRead for Spooled {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, offset)
    }
}
