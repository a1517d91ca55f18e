//! NumPy's array files: `npyz` handles the header, and the numbers are converted in bulk.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow_array::ArrowPrimitiveType;
use arrow_array::types::Float16Type;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr, WriteOptions, WriterBuilder};

/// NumPy writes 128 bytes for any array of numbers.
const MAX_HEADER_BYTES: u64 = 4096;

/// Values converted at a time, to stay in the cache.
const BLOCK: usize = 16 * 1024;

type Half = <Float16Type as ArrowPrimitiveType>::Native;
type Decode = fn(&[u8], &mut Vec<f64>);

/// An array of real numbers, read in any order.
#[derive(Debug)]
pub(crate) struct NpyArray {
    pub shape: Vec<u64>,
    pub fortran_order: bool,
    file: Arc<File>,
    data_start: u64,
    item_size: usize,
    decode: Decode,
    bytes: Vec<u8>,
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}

impl NpyArray {
    /// The array of an `.npy` file.
    pub fn of(file: File) -> io::Result<Self> {
        let whole = 0..file.metadata()?.len();
        Self::within(Arc::new(file), whole)
    }

    /// The array of an `.npy` file that is part of another. One of another type than numbers is `Unsupported`.
    pub fn within(file: Arc<File>, part: Range<u64>) -> io::Result<Self> {
        let mut start = vec![0; (part.end - part.start).min(MAX_HEADER_BYTES) as usize];
        file.read_exact_at(&mut start, part.start)?;
        let mut rest = start.as_slice();
        let header = NpyHeader::from_reader(&mut rest)
            .map_err(|error| invalid(format!("not an .npy file of numbers: {error}")))?;
        let decoder = if let DType::Plain(plain) = header.dtype() { decoder(&plain) } else { None };
        let (decode, item_size) = decoder.ok_or_else(|| {
            let advice = "save integers or real floats of up to 64 bits";
            io::Error::new(
                io::ErrorKind::Unsupported,
                format!("its type is {}; {advice}", header.dtype().descr()),
            )
        })?;
        let data_start = part.start + (start.len() - rest.len()) as u64;
        let (stored, shape) = (part.end - data_start, header.shape().to_vec());
        let needed = shape.iter().fold(item_size as u64, |bytes, &extent| bytes.saturating_mul(extent));
        if stored < needed {
            return Err(invalid(format!(
                "the file is cut short: shape {shape:?} needs {needed} bytes, not {stored}"
            )));
        }
        let fortran_order = header.order() == Order::Fortran;
        Ok(Self { shape, fortran_order, file, data_start, item_size, decode, bytes: Vec::new() })
    }

    /// All of a file after `data_start`, as rows of `columns` numbers. `dtype` is NumPy's name or code for them.
    pub fn raw(file: File, dtype: &str, data_start: u64, columns: u64) -> io::Result<Self> {
        let code = [("int", 'i'), ("uint", 'u'), ("float", 'f')].into_iter().find_map(|(name, letter)| {
            let bits = dtype.strip_prefix(name)?.parse::<u32>().ok().filter(|bits| bits % 8 == 0)?;
            Some(format!("<{letter}{}", bits / 8))
        });
        let decoder = code.as_deref().unwrap_or(dtype).parse().ok().and_then(|code| decoder(&code));
        let (decode, item_size) = decoder.ok_or_else(|| {
            invalid(format!("`{dtype}` is not a dtype such as int16, uint8, float32 or, for big-endian, >i2"))
        })?;
        let (size, row) = (file.metadata()?.len(), columns.saturating_mul(item_size as u64));
        let bytes = size.checked_sub(data_start).filter(|bytes| bytes % row == 0).ok_or_else(|| {
            invalid(format!("its {size} bytes are not a header of {data_start} and whole frames of {row}"))
        })?;
        let (shape, file) = (vec![bytes / row, columns], Arc::new(file));
        Ok(Self { shape, fortran_order: false, file, data_start, item_size, decode, bytes: Vec::new() })
    }

    /// Appends `count` values, from position `start` in the file's order.
    pub fn read(&mut self, start: u64, count: usize, values: &mut Vec<f64>) -> io::Result<()> {
        for done in (0..count).step_by(BLOCK) {
            self.bytes.resize(BLOCK.min(count - done) * self.item_size, 0);
            let offset = self.data_start + (start + done as u64) * self.item_size as u64;
            self.file.read_exact_at(&mut self.bytes, offset)?;
            (self.decode)(&self.bytes, values);
        }
        Ok(())
    }
}

fn decoder(dtype: &TypeStr) -> Option<(Decode, usize)> {
    macro_rules! decode {
        ($type:ty) => {
            decode!($type, |value| value as f64)
        };
        ($type:ty, $widen:expr) => {
            if dtype.endianness() == Endianness::Big {
                |bytes, out| {
                    out.extend(
                        bytes.as_chunks().0.iter().map(|&item| <$type>::from_be_bytes(item)).map($widen),
                    )
                }
            } else {
                |bytes, out| {
                    out.extend(
                        bytes.as_chunks().0.iter().map(|&item| <$type>::from_le_bytes(item)).map($widen),
                    )
                }
            }
        };
    }
    let size = dtype.num_bytes()?;
    let decode: Decode = match (dtype.type_char(), size) {
        (TypeChar::Bool | TypeChar::Uint, 1) => decode!(u8),
        (TypeChar::Uint, 2) => decode!(u16),
        (TypeChar::Uint, 4) => decode!(u32),
        (TypeChar::Uint, 8) => decode!(u64),
        (TypeChar::Int, 1) => decode!(i8),
        (TypeChar::Int, 2) => decode!(i16),
        (TypeChar::Int, 4) => decode!(i32),
        (TypeChar::Int, 8) => decode!(i64),
        (TypeChar::Float, 2) => decode!(Half, Half::to_f64),
        (TypeChar::Float, 4) => decode!(f32),
        (TypeChar::Float, 8) => decode!(f64, |value| value),
        _ => return None,
    };
    Some((decode, size))
}

/// Writes an array of the NumPy type `dtype`, whose items `encode` makes.
pub(crate) fn write<T: Copy, const SIZE: usize>(
    out: &mut impl Write,
    dtype: &str,
    shape: &[usize],
    values: &[T],
    encode: impl Fn(T) -> [u8; SIZE],
) -> io::Result<()> {
    let dtype = DType::Plain(dtype.parse().map_err(io::Error::other)?);
    let shape: Vec<u64> = shape.iter().map(|&extent| extent as u64).collect();
    out.write_all(
        &WriteOptions::new_header_only().dtype(dtype).shape(&shape).writer(Vec::new()).write_header_only()?,
    )?;
    let mut items = Vec::new();
    for block in values.chunks(BLOCK) {
        items.clear();
        items.extend(block.iter().map(|&value| encode(value)));
        out.write_all(items.as_flattened())?;
    }
    Ok(())
}

/// Writes a one-dimensional array of text.
pub(crate) fn write_names(out: &mut impl Write, names: &[String]) -> io::Result<()> {
    let width = names.iter().map(|name| name.chars().count()).fold(1, usize::max);
    let padded = names.iter().flat_map(|name| name.chars().chain(std::iter::repeat('\0')).take(width));
    let code_points: Vec<u32> = padded.map(u32::from).collect();
    write(out, &format!("<U{width}"), &[names.len()], &code_points, u32::to_le_bytes)
}
