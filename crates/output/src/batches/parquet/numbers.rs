//! Pages of integers, floats, dates, times and short decimals.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{ArrowNativeType, DataType};
use foldhash::HashMap;
use parquet::basic::{Encoding, Type as Physical};
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::dictionary::Dictionary;
use super::packing;

pub(super) struct Numbers {
    physical: Physical,
    codes: HashMap<i64, u32>,
    /// The least and the greatest, floats by their [`rank`].
    ends: Option<(i64, i64)>,
}

impl Numbers {
    /// `None` for a type that is not ours to encode.
    pub fn new(data_type: &DataType, physical: Physical) -> Option<Self> {
        let is_signed = !matches!(data_type, DataType::UInt32 | DataType::UInt64);
        let is_word =
            matches!(physical, Physical::INT32 | Physical::INT64 | Physical::FLOAT | Physical::DOUBLE);
        let is_ours = data_type.is_primitive() && is_signed && is_word && *data_type != DataType::Date64;
        let is_ours = is_ours && !matches!(data_type, DataType::Decimal256(..));
        is_ours.then(|| Self { physical, codes: HashMap::default(), ends: None })
    }

    fn is_float(&self) -> bool {
        matches!(self.physical, Physical::FLOAT | Physical::DOUBLE)
    }

    fn width(&self) -> usize {
        if matches!(self.physical, Physical::INT32 | Physical::FLOAT) { 4 } else { 8 }
    }

    pub fn held_bytes(&self) -> usize {
        self.codes.capacity() * 20
    }

    pub fn encode(
        &mut self,
        arrays: &[ArrayRef],
        dictionary: &mut Dictionary,
        out: &mut Vec<u8>,
    ) -> Encoding {
        let mut values = Vec::with_capacity(arrays.iter().map(|array| array.len()).sum());
        arrays.iter().for_each(|array| gather(array, &mut values));
        let (ends, width) = (self.ends_of(&values), self.width());
        self.ends = self.ends.into_iter().chain(ends).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        // Readers disagree about differences that overflow.
        let span = ends.filter(|_| !self.is_float()).map(|(least, most)| most.abs_diff(least));
        let span = span.filter(|span| span >> (width * 8 - 2) == 0);
        let without_dictionary = |out: &mut Vec<u8>| match span {
            Some(_) => {
                packing::deltas(&values, out);
                Encoding::DELTA_BINARY_PACKED
            }
            None => {
                plain(&values, width, out);
                Encoding::PLAIN
            }
        };
        let rival_bytes = || {
            let mut rival = Vec::new();
            without_dictionary(&mut rival);
            rival.len()
        };
        // Integers that lie close together are looked up by their place, and hashed only once a page.
        let near = span.filter(|span| *span < values.len() as u64 && !dictionary.is_closed);
        let (mut near, least) =
            (vec![u32::MAX; near.map_or(0, |span| span as usize + 1)], ends.unwrap_or_default().0);
        let codes = &mut self.codes;
        let code_of = |value: i64, dictionary: &mut Dictionary| {
            let place = near.get_mut(value.wrapping_sub(least) as usize);
            if let Some(code) = place.as_deref().filter(|code| **code != u32::MAX) {
                return Some(*code);
            }
            let code = codes.get(&value).copied().or_else(|| {
                let code = dictionary.add([&value.to_le_bytes()[..width], &[]])?;
                codes.insert(value, code);
                Some(code)
            })?;
            place.into_iter().for_each(|place| *place = code);
            Some(code)
        };
        if dictionary.encode(values.iter().copied(), code_of, rival_bytes, out) {
            return Encoding::RLE_DICTIONARY;
        }
        self.codes = HashMap::default();
        without_dictionary(out)
    }

    /// A NaN is neither the least nor the greatest, as the format says.
    fn ends_of(&self, values: &[i64]) -> Option<(i64, i64)> {
        fn of_floats(floats: impl Iterator<Item = f64>) -> (i64, i64) {
            let pick = |(least, most): (f64, f64), it: f64| {
                (if it < least { it } else { least }, if it > most { it } else { most })
            };
            let (least, most) = floats.fold((f64::INFINITY, f64::NEG_INFINITY), pick);
            (rank(least.to_bits() as i64), rank(most.to_bits() as i64))
        }
        let (least, most) = match self.physical {
            Physical::FLOAT => of_floats(values.iter().map(|&bits| f32::from_bits(bits as u32).into())),
            Physical::DOUBLE => of_floats(values.iter().map(|&bits| f64::from_bits(bits as u64))),
            _ => values.iter().fold((i64::MAX, i64::MIN), |(least, most), &it| (least.min(it), most.max(it))),
        };
        (least <= most).then_some((least, most))
    }

    pub fn statistics(&self, nulls: u64) -> Statistics {
        fn of<T>(ends: Option<(T, T)>, nulls: u64) -> ValueStatistics<T> {
            let (least, most) = ends.unzip();
            ValueStatistics::new(least, most, None, Some(nulls), false)
                .with_backwards_compatible_min_max(true)
        }
        // A zero at either end stands for both zeros.
        let float = |end: i64, zero: f64| {
            Some(f64::from_bits(rank(end) as u64)).filter(|it| *it != 0.0).unwrap_or(zero)
        };
        let floats = self.ends.map(|(least, most)| (float(least, -0.0), float(most, 0.0)));
        match self.physical {
            Physical::INT32 => Statistics::Int32(of(self.ends.map(|it| (it.0 as i32, it.1 as i32)), nulls)),
            Physical::FLOAT => Statistics::Float(of(floats.map(|it| (it.0 as f32, it.1 as f32)), nulls)),
            Physical::DOUBLE => Statistics::Double(of(floats, nulls)),
            _ => Statistics::Int64(of(self.ends, nulls)),
        }
    }
}

/// Turns the bits of a double into an integer of the same order, and back.
fn rank(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// Appends the values that are not null: integers as they are, and floats as their bits.
fn gather(array: &ArrayRef, values: &mut Vec<i64>) {
    fn each<T: ArrowNativeType>(array: &ArrayRef, widen: impl Fn(T) -> i64, values: &mut Vec<i64>) {
        let data = array.to_data();
        let all = &data.buffer::<T>(0)[..array.len()];
        match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            None => values.extend(all.iter().map(|&value| widen(value))),
            Some(nulls) => values.extend(nulls.valid_indices().map(|row| widen(all[row]))),
        }
    }
    match (array.data_type(), array.data_type().primitive_width()) {
        (DataType::UInt8, _) => each::<u8>(array, i64::from, values),
        (DataType::UInt16, _) => each::<u16>(array, i64::from, values),
        (_, Some(1)) => each::<i8>(array, i64::from, values),
        (_, Some(2)) => each::<i16>(array, i64::from, values),
        (_, Some(4)) => each::<i32>(array, i64::from, values),
        (_, Some(8)) => each::<i64>(array, i64::from, values),
        _ => each::<i128>(array, |decimal| decimal as i64, values),
    }
}

fn plain(values: &[i64], width: usize, out: &mut Vec<u8>) {
    match width {
        4 => out.extend(values.iter().flat_map(|&value| (value as i32).to_le_bytes())),
        _ => out.extend(values.iter().flat_map(|value| value.to_le_bytes())),
    }
}
