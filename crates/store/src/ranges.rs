//! Reading a file or an object by ranges, at the version that was listed.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use chunkmill_scan::{self as scan, Input, RangeRead};

use super::s3;

pub struct Ranges {
    input: Input,
    /// An object is not opened. Its ranges are asked for side by side.
    opened: Option<Arc<dyn RangeRead>>,
}

impl Ranges {
    pub fn open(input: &Input) -> io::Result<Self> {
        let is_object = s3::Location::of(input.name()).is_some() && input.is_remote();
        let opened =
            (!is_object).then(|| input.random_access()).transpose().map_err(|error| match error {
                scan::Error::Io { cause, .. } => io::Error::new(cause.kind(), cause.to_string()),
                other => io::Error::other(other),
            })?;
        Ok(Self { input: input.clone(), opened })
    }

    pub fn size(&self) -> u64 {
        self.input.size().unwrap_or(0)
    }

    /// Whether each read takes long, however short it is.
    pub fn is_remote(&self) -> bool {
        self.opened.is_none()
    }

    pub fn read(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        if ranges.iter().any(|range| range.start > range.end || range.end > self.size()) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "its footer points outside the file"));
        }
        let Some(opened) = &self.opened else {
            let (input, ranges) = (self.input.clone(), ranges.to_vec());
            let requests = async move {
                let location = s3::Location::of(input.name()).ok_or(io::ErrorKind::InvalidFilename)?;
                s3::get_ranges(location, input.version(), &ranges).await
            };
            return s3::Pending::start(requests)?.wait()?;
        };
        let read = |range: &Range<u64>| {
            let (mut bytes, mut filled) = (vec![0; (range.end - range.start) as usize], 0);
            while filled < bytes.len() {
                match opened.read_at(range.start + filled as u64, &mut bytes[filled..]) {
                    Ok(0) => return Err(scan::changed_while_read()),
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    count => filled += count?,
                }
            }
            Ok(bytes.into())
        };
        ranges.iter().map(read).collect()
    }
}
