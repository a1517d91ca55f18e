//! Samples that lie packed in a file: `.npy`, the members of an `.npz`, and raw ones.

use std::fs::File;
use std::io::{self, Seek};
use std::sync::Arc;

use glob::Pattern;
use zip::{CompressionMethod, ZipArchive};

use super::arrays::{Array, Arrays, Named, deinterleave, extent, listed};
use crate::npy::NpyArray;
use crate::{BoxError, FileOptions, Metadata};

struct Packed {
    array: NpyArray,
    channels: usize,
    samples: u64,
    /// Whether the file holds one sample of every channel, then the next.
    interleaved: bool,
    frames: Vec<f64>,
}

impl Array for Packed {
    fn read(&mut self, start: u64, len: usize, values: &mut Vec<f64>) -> Result<(), BoxError> {
        if self.interleaved {
            self.frames.clear();
            self.array.read(start * self.channels as u64, len * self.channels, &mut self.frames)?;
            deinterleave(&self.frames, self.channels, values);
            return Ok(());
        }
        let mut starts = (0..self.channels as u64).map(|channel| channel * self.samples + start);
        Ok(starts.try_for_each(|start| self.array.read(start, len, values))?)
    }
}

fn named(path: &str, array: NpyArray, transpose: bool) -> Result<Named, BoxError> {
    let shape = array.shape.clone();
    if shape.is_empty() || (shape.len() > 2 && array.fortran_order) {
        return Err(format!("its shape is {shape:?}, not [channels, samples]").into());
    }
    let ((channels, samples), interleaved) = (extent(&shape, transpose), array.fortran_order != transpose);
    let packed = Packed { array, channels: channels as usize, samples, interleaved, frames: Vec::new() };
    Ok(Named { path: path.to_owned(), shape, array: Box::new(packed) })
}

pub(super) fn npy(name: &str, file: File, options: &FileOptions) -> Result<Arrays, BoxError> {
    Arrays::new(name, vec![named("", NpyArray::of(file)?, options.transpose)?], options)
}

/// Frames of one sample for each channel, as a digitiser writes them.
pub(super) fn raw(name: &str, file: File, dtype: &str, options: &FileOptions) -> Result<Arrays, BoxError> {
    let channels = options.channels.ok_or("raw samples need `channels`, their number in each frame")?;
    let array = NpyArray::raw(file, dtype, options.header_bytes, channels.get() as u64)?;
    Arrays::new(name, vec![named("", array, true)?], &FileOptions { transpose: true, ..options.clone() })
}

/// Members of one value become metadata. Compressed ones are inflated into a temporary file, since each chunk
/// needs a piece of every channel.
pub(super) fn npz(name: &str, file: File, options: &FileOptions) -> Result<Arrays, BoxError> {
    /// More than a header and one number.
    const SCALAR_BYTES: u64 = 512;
    let (file, inflated) = (Arc::new(file), Arc::new(tempfile::tempfile()?));
    let mut archive = ZipArchive::new(&*file)?;
    let members = archive.file_names().map(|name| Ok(name?.into_owned()));
    let members = members.collect::<Result<Vec<String>, BoxError>>()?;
    let members: Vec<&str> = members.iter().filter_map(|name| name.strip_suffix(".npy")).collect();
    let mut open = |member: &str, most_bytes: u64| -> Result<Option<NpyArray>, BoxError> {
        let mut entry = archive.by_name(&format!("{member}.npy"))?;
        let (file, start) = match entry.data_start() {
            _ if entry.size() > most_bytes => return Ok(None),
            Some(start) if entry.compression() == CompressionMethod::Stored => (&file, start),
            _ => {
                let start = (&*inflated).seek(io::SeekFrom::End(0))?;
                io::copy(&mut entry, &mut &*inflated)?;
                (&inflated, start)
            }
        };
        Ok(NpyArray::within(file.clone(), start..start.saturating_add(entry.size())).map(Some)?)
    };

    let mut metadata = Metadata::new();
    for member in &members {
        if let Ok(Some(mut scalar)) = open(member, SCALAR_BYTES)
            && scalar.shape.iter().all(|&extent| extent == 1)
        {
            let mut value = Vec::new();
            scalar.read(0, 1, &mut value)?;
            metadata.insert((*member).to_owned(), crate::metadata::number(value[0]));
        }
    }
    let mut arrays = Vec::new();
    for wanted in &options.dataset {
        let (pattern, before) = (Pattern::new(wanted)?, arrays.len());
        arrays.extend(members.iter().filter(|member| *member == wanted || pattern.matches(member)));
        if arrays.len() == before {
            let known = listed(members.iter().map(ToString::to_string));
            return Err(format!("it has no array `{wanted}`, but has {known}").into());
        }
    }
    if options.dataset.is_empty() {
        arrays.extend(members.iter().filter(|member| !metadata.contains_key(**member)));
    }
    let (mut opened, mut ignored) = (Vec::new(), Vec::new());
    for member in arrays {
        match open(member, u64::MAX) {
            Ok(array) => {
                opened.extend(array.map(|array| named(member, array, options.transpose)).transpose()?)
            }
            // Labels and notes may lie beside the signal.
            Err(error) if options.dataset.is_empty() && is_of_another_type(&error) => {
                ignored.push(member.to_string())
            }
            Err(error) => return Err(format!("{member}: {error}").into()),
        }
    }
    let mut arrays = Arrays::new(name, opened, options)?;
    (arrays.metadata, arrays.ignored) = (metadata, ignored);
    Ok(arrays)
}

fn is_of_another_type(error: &BoxError) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::Unsupported)
}
