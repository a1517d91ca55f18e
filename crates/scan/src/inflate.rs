//! Inflating a whole gzip file at once, which is nearly twice as fast as streaming it.

use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use crate::Input;

const HAS_EXTRA_FIELD: u8 = 4;

/// Room for one gzip file and its text, reused from file to file.
#[derive(Debug, Default, Clone)]
pub(crate) struct Inflater(Arc<Mutex<Room>>);

#[derive(Debug, Default)]
struct Room {
    stored: Vec<u8>,
    text: Vec<u8>,
}

impl Inflater {
    /// The file's text, if the file is one sound member and both fit in `allowance` bytes.
    ///
    /// Anything else is left to the streaming decoder, which also knows how to report damage.
    pub fn inflate(&self, input: &Input, allowance: usize, progress: Option<&AtomicU64>) -> Option<Inflated> {
        let size = usize::try_from(input.size()?).ok().filter(|size| (18..allowance).contains(size))?;
        let mut trailer = [0; 8];
        input.stored(size as u64 - 8..u64::MAX, None).ok()?.read_exact(&mut trailer).ok()?;
        let (checksum, length) = (u32::from_le_bytes(*trailer.first_chunk()?), *trailer.last_chunk()?);
        let length = u32::from_le_bytes(length) as usize;
        // Text is longer than its archive, so a smaller length is that of one member among many.
        if length < size || size + length > allowance {
            return None;
        }
        let room = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (stored, text) = (sized(&mut room.stored, size), sized(&mut room.text, length));
        input.stored(0..u64::MAX, None).ok()?.read_exact(stored).ok()?;
        // libdeflate stops after the first member and does not say where. That member is the whole
        // file if its trailer is the file's last eight bytes, and those occur nowhere earlier.
        // One member of BGZF, which has an extra field, is a file that was cut short.
        let is_whole = stored[3] & HAS_EXTRA_FIELD == 0
            && memchr::memmem::find(stored, &trailer) == Some(size - 8)
            && libdeflater::Decompressor::new().gzip_decompress(stored, text).ok()? == length
            && libdeflater::crc32(text) == checksum;
        if !is_whole {
            return None;
        }
        progress.inspect(|progress| _ = progress.fetch_add(size as u64, Ordering::Relaxed));
        Some(Inflated { room: self.clone(), position: 0, length })
    }
}

fn sized(buffer: &mut Vec<u8>, length: usize) -> &mut [u8] {
    if buffer.len() < length {
        // Freed first so that the two never add up, and roomy so that the next file fits too.
        *buffer = Vec::new();
        *buffer = vec![0; length + length / 16];
    }
    &mut buffer[..length]
}

pub(crate) struct Inflated {
    room: Inflater,
    position: usize,
    length: usize,
}

impl Read for Inflated {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = self.room.0.lock().unwrap_or_else(PoisonError::into_inner);
        let count = (&room.text[self.position..self.length]).read(buffer)?;
        self.position += count;
        Ok(count)
    }
}
