//! A result as an array, with the meaning of its rows and columns in files beside it.

use std::fs;
use std::io::Write;
use std::path::Path;

use parking_lot::Mutex;

use super::files::{Precision, write_whole};
use crate::npy::{self, NpyArray};
use crate::{Axis, Error, Output, Result, Rows, TaskInfo};

const PAIRS: &str = "pairs.npy";
const CHANNELS: &str = "channels.npy";
const AXIS: &str = "axis.npy";
const OUTER_AXIS: &str = "outer_axis.npy";
pub(super) const DESCRIBING_FILES: [&str; 4] = [PAIRS, CHANNELS, AXIS, OUTER_AXIS];

pub(super) fn describe(folder: &Path, task: &TaskInfo) -> Result<()> {
    let write_indices = |name: &str, shape: &[usize], indices: &[usize]| {
        write_whole(&folder.join(name), |out| {
            npy::write(out, "<i8", shape, indices, |i| (i as i64).to_le_bytes())
        })
    };
    match task.layout.rows {
        Rows::Pairs => {
            let indices: Vec<usize> = task.pairs().iter().flat_map(|&(a, b)| [a, b]).collect();
            write_indices(PAIRS, &[task.pairs().len(), 2], &indices)?;
        }
        Rows::Channels => write_indices(CHANNELS, &[task.channels.len()], &task.channels)?,
        Rows::Free => {}
    }
    for (name, axis) in [(AXIS, &task.layout.axis), (OUTER_AXIS, &task.layout.outer_axis)] {
        let Some(Axis { values, .. }) = axis else { continue };
        write_whole(&folder.join(name), |out| {
            npy::write(out, "<f8", &[values.len()], values, f64::to_le_bytes)
        })?;
    }
    Ok(())
}

pub(super) fn store(folder: &Path, path: &Path, output: &Output, precision: Precision) -> Result<()> {
    if let Some(names) = output.names() {
        record_names(&folder.join(AXIS), names)?;
    }
    let shape = output.dimensions();
    write_whole(path, |out| match precision {
        Precision::Float64 => npy::write(out, "<f8", shape, output.values(), f64::to_le_bytes),
        Precision::Float32 => {
            npy::write(out, "<f4", shape, output.values(), |value| (value as f32).to_le_bytes())
        }
    })
}

/// Names come with results, so the first to arrive sets them for all.
fn record_names(path: &Path, names: &[String]) -> Result<()> {
    static FIRST: Mutex<()> = Mutex::new(());
    let mut bytes = Vec::new();
    npy::write_names(&mut bytes, names).map_err(Error::io(path))?;
    let _alone = FIRST.lock();
    match fs::read(path) {
        Ok(recorded) if recorded == bytes => Ok(()),
        Ok(_) => Err(Error::results(path, format!("earlier results have other columns than {names:?}"))),
        Err(_) => write_whole(path, |out| out.write_all(&bytes)),
    }
}

/// One of `rows` rows, which is a multiple of `width` values.
pub(super) fn read_row(path: &Path, row: usize, rows: usize, width: usize) -> Result<Vec<f64>> {
    let mut array = fs::File::open(path).and_then(NpyArray::of).map_err(Error::io(path))?;
    let len = match array.shape[..] {
        [first, ref outer @ .., last]
            if !array.fortran_order && row < rows && (first, last) == (rows as u64, width as u64) =>
        {
            outer.iter().product::<u64>() as usize * width
        }
        _ => return Err(Error::results(path, "its shape is not the one that run.json describes")),
    };
    let mut values = Vec::with_capacity(len);
    array.read((row * len) as u64, len, &mut values).map_err(Error::io(path))?;
    Ok(values)
}
