//! Opens a file of samples, by its first bytes.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use arrow_ipc::reader::FileReader;

use super::{hdf5, numpy, wav};
use crate::config::HDF5_MAGIC;
use crate::error::catch_panic;
use crate::{ArrowSource, BoxError, Error, FileOptions, Result, Source};

/// Opens an HDF5, `.npy`, `.npz`, WAV or Arrow file, or with a `dtype` one of raw samples.
pub fn open_file(path: impl AsRef<Path>, options: &FileOptions) -> Result<Box<dyn Source>> {
    let (path, name) = (path.as_ref(), path.as_ref().display().to_string());
    let file = File::open(path).map_err(Error::io(path))?;
    let opened = catch_panic(|| open(&name, path, file, options)).unwrap_or_else(|panic| Err(panic.into()));
    opened.map_err(|error| error.downcast().map_or_else(|error| Error::stream(&name, error), |own| *own))
}

fn open(name: &str, path: &Path, mut file: File, options: &FileOptions) -> Result<Box<dyn Source>, BoxError> {
    let mut start = Vec::new();
    (&file).take(8).read_to_end(&mut start)?;
    file.rewind()?;
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let refuse = |is_set: bool, key: &str, what: &str| match is_set {
        true => Err(format!("`{key}` does not apply to {what}")),
        false => Ok(()),
    };
    let one_array = |what| refuse(!options.dataset.is_empty(), "dataset", what);
    let fixed = |what| one_array(what).and(refuse(options.transpose, "transpose", what));
    let arrays = match (&options.dtype, &start[..]) {
        (Some(dtype), _) => {
            let has_header = [&b"\x93NUMPY"[..], HDF5_MAGIC].iter().any(|magic| start.starts_with(magic));
            refuse(has_header, "dtype", "a file that knows its own type")?;
            fixed("raw samples")?;
            numpy::raw(name, file, dtype, options)
        }
        (_, [b'P', b'K', ..]) => numpy::npz(name, file, options),
        (_, [b'R', b'I', b'F', b'F', ..]) => fixed("a WAV file").map(|()| wav::open(name, file))?,
        (_, [b'A', b'R', b'R', b'O', b'W', ..]) => {
            fixed("an Arrow file")?;
            let batches = FileReader::try_new(BufReader::new(file), None)?;
            return Ok(Box::new(ArrowSource::new(name, &batches.schema(), batches, &options.time_column)?));
        }
        (_, [0xff, 0xff, 0xff, 0xff, ..]) if extension != "raw" && extension != "pcm" => {
            fixed("an Arrow file")?;
            return Ok(Box::new(ArrowSource::from_ipc(name, file, &options.time_column)?));
        }
        _ => match extension.to_str() {
            Some("raw" | "pcm") => Err("raw samples need `dtype` and `channels`".into()),
            Some(kind @ ("npz" | "wav" | "arrow" | "arrows" | "feather")) => {
                Err(format!("it does not start as a .{kind} file does").into())
            }
            Some("npy") => one_array("an .npy file").map(|()| numpy::npy(name, file, options))?,
            _ => hdf5::open(name, path, options),
        },
    };
    Ok(Box::new(arrays?))
}
