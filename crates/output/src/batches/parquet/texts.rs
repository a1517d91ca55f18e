//! Pages of text and of bytes.

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use foldhash::HashMap;
use parquet::basic::Encoding;
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::super::Result;
use super::dictionary::Dictionary;
use super::packing;

/// A view holds this many bytes itself, padded with zeros.
const INLINE_BYTES: u32 = 12;
/// The least and the greatest value are cut to this length, since a footer holds them for every row group.
const BOUND_BYTES: usize = 64;

#[derive(Default)]
pub(super) struct Texts {
    short_codes: HashMap<u128, u32>,
    long_codes: HashMap<Box<[u8]>, u32>,
    ends: Option<Ends>,
}

/// The beginnings of the least and the greatest value, a byte longer than a bound, to show that they were cut.
struct Ends {
    least: Vec<u8>,
    most: Vec<u8>,
    /// Their [`prefix`]es. A value whose own lies between them needs no closer look.
    prefixes: (u32, u32),
}

impl Texts {
    pub fn held_bytes(&self) -> usize {
        (self.short_codes.capacity() + 2 * self.long_codes.capacity()) * 36
    }

    pub fn encode(
        &mut self,
        arrays: &[ArrayRef],
        dictionary: &mut Dictionary,
        out: &mut Vec<u8>,
    ) -> Result<Encoding> {
        let arrays = arrays.iter().map(present).collect::<Result<Vec<_>>>()?;
        let rows =
            arrays.iter().flat_map(|array| array.views().iter().enumerate().map(move |it| (array, it)));
        let Self { short_codes, long_codes, ends } = self;
        let code_of = |(array, (row, view)): (&BinaryViewArray, (usize, &u128)),
                       dictionary: &mut Dictionary| {
            let is_short = *view as u32 <= INLINE_BYTES;
            let known = if is_short { short_codes.get(view) } else { long_codes.get(array.value(row)) };
            known.copied().or_else(|| {
                let value = array.value(row);
                let code = dictionary.add([&(*view as u32).to_le_bytes(), value])?;
                _ = if is_short {
                    short_codes.insert(*view, code)
                } else {
                    long_codes.insert(value.into(), code)
                };
                widen(ends, *view, value);
                Some(code)
            })
        };
        if dictionary.encode(rows, code_of, || usize::MAX, out) {
            return Ok(Encoding::RLE_DICTIONARY);
        }
        (*short_codes, *long_codes) = Default::default();
        let mut lengths = Vec::with_capacity(arrays.iter().map(Array::len).sum());
        arrays
            .iter()
            .for_each(|array| lengths.extend(array.views().iter().map(|&view| i64::from(view as u32))));
        packing::deltas(&lengths, out);
        out.reserve(lengths.iter().sum::<i64>() as usize);
        for array in &arrays {
            for (value, view) in array.bytes_iter().zip(array.views()) {
                out.extend_from_slice(value);
                widen(ends, *view, value);
            }
        }
        Ok(Encoding::DELTA_LENGTH_BYTE_ARRAY)
    }

    pub fn statistics(&self, nulls: u64) -> Statistics {
        let ends =
            self.ends.as_ref().and_then(|ends| Some((lower_bound(&ends.least), upper_bound(&ends.most)?)));
        let (least, most) = ends.map(|(least, most)| (ByteArray::from(least), ByteArray::from(most))).unzip();
        let [is_least, is_most] = match &self.ends {
            Some(ends) if least.is_some() => [&ends.least, &ends.most].map(|end| end.len() <= BOUND_BYTES),
            _ => [false; 2],
        };
        let statistics = ValueStatistics::new(least, most, None, Some(nulls), false);
        Statistics::ByteArray(statistics.with_min_is_exact(is_least).with_max_is_exact(is_most))
    }
}

/// Views of the values that are not null.
fn present(array: &ArrayRef) -> Result<BinaryViewArray> {
    let views = match array.data_type() {
        DataType::Binary => cast(array, &DataType::BinaryView)?.as_binary_view().clone(),
        DataType::Utf8View => array.as_string_view().clone().to_binary_view(),
        _ => cast(array, &DataType::Utf8View)?.as_string_view().clone().to_binary_view(),
    };
    Ok(match views.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => {
            arrow::compute::filter(&views, &nulls.inner().clone().into())?.as_binary_view().clone()
        }
        None => views,
    })
}

/// The first four bytes of a view's value, as a number of the same order.
fn prefix(view: u128) -> u32 {
    ((view >> 32) as u32).swap_bytes()
}

#[inline]
fn widen(ends: &mut Option<Ends>, view: u128, value: &[u8]) {
    let prefix = prefix(view);
    if ends.as_ref().is_some_and(|ends| ends.prefixes.0 < prefix && prefix < ends.prefixes.1) {
        return;
    }
    let value = &value[..value.len().min(BOUND_BYTES + 1)];
    let ends = ends.get_or_insert_with(|| Ends {
        least: value.into(),
        most: value.into(),
        prefixes: (prefix, prefix),
    });
    if value > &ends.most[..] {
        value.clone_into(&mut ends.most);
        ends.prefixes.1 = prefix;
    } else if value < &ends.least[..] {
        value.clone_into(&mut ends.least);
        ends.prefixes.0 = prefix;
    }
}

/// It is cut between characters, since readers take the bounds of text for text.
fn lower_bound(least: &[u8]) -> Vec<u8> {
    let is_boundary = |at: &usize| least.get(*at).is_none_or(|byte| byte & 0xc0 != 0x80);
    least[..(0..=least.len().min(BOUND_BYTES)).rfind(is_boundary).unwrap_or(0)].to_vec()
}

/// A long value is cut after a character that is then made the next one. `None` if it has no such character.
fn upper_bound(most: &[u8]) -> Option<Vec<u8>> {
    if most.len() <= BOUND_BYTES {
        return Some(most.to_vec());
    }
    let text = most[..BOUND_BYTES].utf8_chunks().next()?.valid();
    let (at, next) =
        text.char_indices().rev().find_map(|(at, it)| Some((at, char::from_u32(it as u32 + 1)?)))?;
    Some(format!("{}{next}", &text[..at]).into_bytes())
}
