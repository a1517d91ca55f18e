//! The values of one page, without its nulls, as Arrow arrays.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use chunkmill_scan::Texts;
use datafusion::arrow::array::{ArrayData, ArrayRef, make_array};
use datafusion::arrow::buffer::{Buffer, NullBuffer};
use datafusion::arrow::datatypes::DataType;
use datafusion::parquet::basic::{Encoding, Type as Physical};
use datafusion::parquet::schema::types::ColumnDescriptor;

use super::packed::{Deltas, cut_short};
use super::pages::WHAT;
use crate::decode::parquet::unsound;
use crate::decode::{Allowance, Held};

/// With fewer than one value in this many picked, each is checked for UTF-8 by itself.
const SPARSE: usize = 8;

/// How a column's values are stored, and what they become.
#[derive(Clone)]
pub(super) enum Layout {
    /// Little-endian, in 4 or 8 bytes. Floats pass as their bits.
    Number(usize, DataType),
    /// Big-endian, in up to 16 bytes.
    Decimal(usize, DataType),
    Text,
}

impl Layout {
    /// `None` for what is left to the `parquet` crate.
    pub fn of(column: &ColumnDescriptor, in_file: &DataType, in_table: &DataType) -> Option<Self> {
        use DataType::*;
        let to = match *in_file {
            Decimal32(digits, scale) | Decimal64(digits, scale) => Decimal128(digits, scale),
            ref other => other.clone(),
        };
        Some(match (column.physical_type(), &to) {
            (Physical::INT32, Int8 | Int16 | Int32 | UInt8 | UInt16 | UInt32 | Date32 | Time32(_))
            | (Physical::INT32, Decimal128(..))
            | (Physical::FLOAT, Float32) => Self::Number(4, to),
            (Physical::INT64, Int64 | UInt64 | Timestamp(..) | Time64(_) | Duration(_) | Decimal128(..))
            | (Physical::DOUBLE, Float64) => Self::Number(8, to),
            (Physical::FIXED_LEN_BYTE_ARRAY, Decimal128(..)) if (1..=16).contains(&column.type_length()) => {
                Self::Decimal(column.type_length() as usize, to)
            }
            (Physical::BYTE_ARRAY, _) if to.is_string() || to.is_binary() && in_table.is_string() => {
                Self::Text
            }
            _ => return None,
        })
    }

    pub fn takes(&self, encoding: Encoding) -> bool {
        !matches!(encoding, Encoding::DELTA_BYTE_ARRAY | Encoding::BYTE_STREAM_SPLIT)
    }
}

/// The values of a page that are yet to be read.
pub(super) enum Encoded {
    Plain(Bytes),
    Deltas(Box<Deltas>),
    /// All the lengths come before all the text.
    Lengths {
        lengths: std::vec::IntoIter<i64>,
        text: Bytes,
        _held: Held,
    },
}

impl Encoded {
    pub fn new(
        bytes: Bytes,
        encoding: Encoding,
        layout: &Layout,
        allowance: &Arc<Allowance>,
    ) -> io::Result<Self> {
        Ok(match (encoding, layout) {
            // A page of nulls may have nothing after its levels.
            _ if encoding == Encoding::PLAIN || bytes.is_empty() => Self::Plain(bytes),
            (Encoding::DELTA_BINARY_PACKED, Layout::Number(..)) => Self::Deltas(Deltas::new(bytes)?.into()),
            (Encoding::DELTA_LENGTH_BYTE_ARRAY, Layout::Text) => {
                let mut deltas = Deltas::new(bytes)?;
                let _held = allowance.count(WHAT, (deltas.count() as u64).saturating_mul(8))?;
                let lengths = deltas.read(deltas.count())?.into_iter();
                Self::Lengths { lengths, text: deltas.into_rest(), _held }
            }
            _ => return Err(unsound(format_args!("a page is in {encoding}, which its column is not"))),
        })
    }

    /// Goes on by `count` values, and gives those of `picks` among them, or all, but for the rows that are `nulls`.
    pub fn read(
        &mut self,
        layout: &Layout,
        count: usize,
        picks: Option<&[u32]>,
        nulls: Option<NullBuffer>,
    ) -> io::Result<ArrayRef> {
        let next = |bytes: &mut Bytes, width: usize| {
            if count * width > bytes.len() { Err(cut_short()) } else { Ok(bytes.split_to(count * width)) }
        };
        let (values, to) = match (self, layout) {
            (Self::Plain(bytes), Layout::Number(4, to)) => {
                (numbers(next(bytes, 4)?.as_chunks().0, picks, to, |it| i32::from_le_bytes(it).into()), to)
            }
            (Self::Plain(bytes), Layout::Number(_, to)) => {
                (numbers(next(bytes, 8)?.as_chunks().0, picks, to, i64::from_le_bytes), to)
            }
            (Self::Plain(bytes), &Layout::Decimal(width, ref to)) => {
                let bytes = next(bytes, width)?;
                let value = |row: usize| big_endian(&bytes[row * width..], width);
                let values: Vec<i128> = match picks {
                    Some(picks) => picks.iter().map(|&row| value(row as usize)).collect(),
                    None => (0..count).map(value).collect(),
                };
                (Buffer::from_vec(values), to)
            }
            (Self::Deltas(deltas), Layout::Number(4, to)) => {
                (numbers(&deltas.read(count)?, picks, to, |it| (it as i32).into()), to)
            }
            (Self::Deltas(deltas), Layout::Number(_, to) | Layout::Decimal(_, to)) => {
                (numbers(&deltas.read(count)?, picks, to, |it| it), to)
            }
            (Self::Plain(bytes), Layout::Text) => {
                let (page, mut end) = (&bytes[..], 0);
                // Past the end of the page, a length is 0 and its range is refused with the last.
                let range = |_| {
                    let length = page.get(end..).and_then(<[u8]>::first_chunk).unwrap_or(&[0; 4]);
                    let start = end + 4;
                    end = start + u32::from_le_bytes(*length) as usize;
                    start..end
                };
                let ranges: Vec<_> = (0..count.min(page.len() + 1)).map(range).collect();
                return texts(bytes, &ranges, picks, nulls.as_ref());
            }
            (Self::Lengths { lengths, text, .. }, _) if count <= lengths.len() => {
                let mut end = 0;
                let range = |length: i64| {
                    let start = end;
                    end += length as u32 as usize;
                    start..end
                };
                return texts(
                    text,
                    &lengths.take(count).map(range).collect::<Vec<_>>(),
                    picks,
                    nulls.as_ref(),
                );
            }
            _ => return Err(cut_short()),
        };
        let data = ArrayData::builder(to.clone()).len(picks.map_or(count, <[u32]>::len)).nulls(nulls);
        data.add_buffer(values).build().map(make_array).map_err(unsound)
    }
}

#[inline]
fn big_endian(bytes: &[u8], width: usize) -> i128 {
    let mut word = [0; 16];
    match bytes.first_chunk() {
        Some(whole) => word = *whole,
        None => word[..width].copy_from_slice(&bytes[..width]),
    }
    i128::from_be_bytes(word) >> (128 - 8 * width)
}

/// The values of `picks`, or all, each through `convert`.
#[inline(always)]
pub(super) fn gather<S: Copy, T>(values: &[S], picks: Option<&[u32]>, convert: impl Fn(S) -> T) -> Vec<T> {
    match picks {
        Some(picks) => picks.iter().map(|&row| convert(values[row as usize])).collect(),
        None => values.iter().map(|&value| convert(value)).collect(),
    }
}

fn numbers<S: Copy>(values: &[S], picks: Option<&[u32]>, to: &DataType, read: impl Fn(S) -> i64) -> Buffer {
    match to.primitive_width() {
        Some(1) => Buffer::from_vec(gather(values, picks, |it| read(it) as i8)),
        Some(2) => Buffer::from_vec(gather(values, picks, |it| read(it) as i16)),
        Some(4) => Buffer::from_vec(gather(values, picks, |it| read(it) as i32)),
        Some(8) => Buffer::from_vec(gather(values, picks, read)),
        _ => Buffer::from_vec(gather(values, picks, |it| i128::from(read(it)))),
    }
}

/// The text at those of `ranges` that are picked. They ascend, and `page` goes on after the last.
fn texts(
    page: &mut Bytes,
    ranges: &[Range<usize>],
    picks: Option<&[u32]>,
    nulls: Option<&NullBuffer>,
) -> io::Result<ArrayRef> {
    let bytes = page.get(..ranges.last().map_or(0, |last| last.end)).ok_or_else(cut_short)?;
    let is_null = |row: usize| nulls.is_some_and(|nulls| nulls.is_null(row));
    let range = |(row, &pick): (usize, &u32)| if is_null(row) { 0..0 } else { ranges[pick as usize].clone() };
    let picked: Option<Vec<_>> = picks.map(|picks| picks.iter().enumerate().map(range).collect());
    let wanted = picked.as_deref().unwrap_or(ranges);
    let long = wanted.iter().map(|range| if range.len() > 12 { range.len() } else { 0 }).sum();
    let mut texts = Texts::with_capacity(wanted.len(), long);
    // The lengths between short values are ASCII, so most pages can be checked in one go.
    let whole =
        (wanted.len() * SPARSE >= ranges.len()).then(|| simdutf8::basic::from_utf8(bytes).ok()).flatten();
    for (row, range) in wanted.iter().enumerate() {
        match whole {
            _ if is_null(row) => texts.push_null(),
            Some(text) if text.get(range.clone()).is_some() => texts.push_within(text, range.clone()),
            _ => texts.push(
                simdutf8::basic::from_utf8(&bytes[range.clone()])
                    .map_err(|_| unsound("its text is not UTF-8"))?,
            ),
        }
    }
    page.advance(bytes.len());
    Ok(Arc::new(texts.finish()))
}
