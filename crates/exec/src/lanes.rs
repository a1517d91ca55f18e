//! Normalised keys: the values of any type as words or bytes, which sort, hash and compare without looking at the type.

use std::cmp::Ordering;
use std::hash::BuildHasher;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, RecordBatch};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{ArrowNativeType, DataType};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExpr;

const SIGN: u64 = 1 << 63;
/// Text up to this length is inside its view.
pub(crate) const INLINE_BYTES: u32 = 12;

/// The keys of some rows. A key has one lane or more, and the same lanes in every batch.
#[derive(Clone)]
pub(crate) struct Lanes {
    pub all: Vec<Lane>,
    pub rows: usize,
    /// What they hold beyond the columns that they were made of.
    pub bytes: usize,
}

#[derive(Clone)]
pub(crate) struct Lane {
    pub values: Values,
    /// `None` if there are none. The value of a null row is arbitrary.
    pub nulls: Option<NullBuffer>,
    pub options: SortOptions,
}

#[derive(Clone)]
pub(crate) enum Values {
    /// With the bits to flip, so that a column of 64-bit integers needs no copy.
    Words(ScalarBuffer<u64>, u64),
    Bytes(BinaryViewArray),
}

/// The values of an array of fixed width, as any type of that width.
pub(crate) fn values_as<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// The integer that an ascending lane of a signed type has as `word`.
pub(crate) fn signed(word: u64) -> i64 {
    (word ^ SIGN).cast_signed()
}

/// There is one zero, and one NaN, which is the greatest.
fn float_word(float: f64) -> u64 {
    let bits = if float.is_nan() { f64::NAN } else { float + 0.0 }.to_bits();
    if bits & SIGN == 0 { bits | SIGN } else { !bits }
}

impl Lanes {
    pub fn new<'a>(keys: impl IntoIterator<Item = (&'a ArrayRef, SortOptions)>, rows: usize) -> Result<Self> {
        let mut lanes = Self { all: Vec::new(), rows, bytes: 0 };
        keys.into_iter().try_for_each(|(column, options)| lanes.push(column, options))?;
        Ok(lanes)
    }

    /// For keys whose order does not matter.
    pub fn of(columns: &[ArrayRef], rows: usize) -> Result<Self> {
        Self::new(columns.iter().map(|column| (column, SortOptions::default())), rows)
    }

    pub fn evaluate(keys: &[Arc<dyn PhysicalExpr>], batch: &RecordBatch) -> Result<Self> {
        let columns = keys.iter().map(|key| key.evaluate(batch)?.into_array_of_size(batch.num_rows()));
        Self::of(&columns.collect::<Result<Vec<_>>>()?, batch.num_rows())
    }

    pub fn in_columns(keys: &[(usize, SortOptions)], batch: &RecordBatch) -> Result<Self> {
        Self::new(keys.iter().map(|&(column, options)| (batch.column(column), options)), batch.num_rows())
    }

    fn push(&mut self, column: &ArrayRef, mut options: SortOptions) -> Result<()> {
        use DataType::*;
        fn mapped<T: ArrowNativeType>(column: &dyn Array, word: impl Fn(T) -> u64) -> ScalarBuffer<u64> {
            values_as::<T>(column).iter().map(|&value| word(value)).collect()
        }
        let nulls = column.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let order = if options.descending { u64::MAX } else { 0 };
        let mut copied = |words: ScalarBuffer<u64>, flip: u64| {
            self.bytes += size_of_val(&words[..]);
            Values::Words(words, flip ^ order)
        };
        let values = match column.data_type() {
            Int64 | Timestamp(..) | Duration(_) | Time64(_) | Date64 => {
                vec![Values::Words(values_as(column), SIGN ^ order)]
            }
            UInt64 => vec![Values::Words(values_as(column), order)],
            Int32 | Date32 | Time32(_) => vec![copied(mapped(column, |it: i32| it as u64), SIGN)],
            Int16 => vec![copied(mapped(column, |it: i16| it as u64), SIGN)],
            Int8 => vec![copied(mapped(column, |it: i8| it as u64), SIGN)],
            UInt32 => vec![copied(mapped::<u32>(column, u64::from), 0)],
            UInt16 => vec![copied(mapped::<u16>(column, u64::from), 0)],
            UInt8 => vec![copied(mapped::<u8>(column, u64::from), 0)],
            Float64 => vec![copied(mapped(column, float_word), 0)],
            Float32 => vec![copied(mapped(column, |it: f32| float_word(it.into())), 0)],
            Boolean => vec![copied(column.as_boolean().values().iter().map(u64::from).collect(), 0)],
            Null => vec![copied(vec![0; column.len()].into(), 0)],
            Decimal128(..=18, _) => vec![copied(mapped(column, |it: i128| it as u64), SIGN)],
            // The first lane settles nearly all values. The others are zero but for those that it cuts off.
            Decimal128(..) => {
                let cut = |it: i128| it.clamp(i64::MIN.into(), i64::MAX.into());
                vec![
                    copied(mapped(column, |it| cut(it) as u64), SIGN),
                    copied(mapped(column, |it| ((it - cut(it)) >> 64) as u64), SIGN),
                    copied(mapped(column, |it| (it - cut(it)) as u64), 0),
                ]
            }
            Utf8View => vec![Values::Bytes(column.as_string_view().clone().to_binary_view())],
            BinaryView => vec![Values::Bytes(column.as_binary_view().clone())],
            other => {
                let converter = RowConverter::new(vec![SortField::new_with_options(other.clone(), options)])?;
                let rows = converter.convert_columns(std::slice::from_ref(column))?;
                let bytes = BinaryViewArray::from(&rows.try_into_binary()?);
                self.bytes += bytes.get_buffer_memory_size();
                options.descending = false;
                vec![Values::Bytes(bytes)]
            }
        };
        self.all.extend(values.into_iter().map(|values| Lane { values, nulls: nulls.clone(), options }));
        Ok(())
    }

    pub fn slice(&self, first: usize, rows: usize) -> Self {
        let sliced = |lane: &Lane| Lane {
            values: match &lane.values {
                Values::Words(words, flip) => Values::Words(words.slice(first, rows), *flip),
                Values::Bytes(bytes) => Values::Bytes(bytes.slice(first, rows)),
            },
            nulls: lane.nulls.as_ref().map(|nulls| nulls.slice(first, rows)),
            options: lane.options,
        };
        Self { all: self.all.iter().map(sliced).collect(), rows, bytes: 0 }
    }

    /// Which rows have no null key, or `None` for all.
    pub fn complete(&self) -> Option<NullBuffer> {
        self.all.iter().fold(None, |all, lane| NullBuffer::union(all.as_ref(), lane.nulls.as_ref()))
    }

    pub fn hashes(&self, state: &impl BuildHasher) -> Vec<u64> {
        let mut hashes = vec![0; self.rows];
        self.all.iter().for_each(|lane| lane.mix(state, &mut hashes));
        hashes
    }

    /// Compares by the lanes from `first` on.
    #[inline]
    pub fn compare(&self, row: usize, other: &Self, other_row: usize, first: usize) -> Ordering {
        let mut orders = self.all[first..].iter().zip(&other.all[first..]);
        let decisive =
            |(own, other): (&Lane, &Lane)| Some(own.compare(row, other, other_row)).filter(|it| it.is_ne());
        orders.find_map(decisive).unwrap_or(Ordering::Equal)
    }

    /// Null equals null.
    #[inline]
    pub fn equals(&self, row: usize, other: &Self, other_row: usize) -> bool {
        self.all.iter().zip(&other.all).all(|(own, other)| own.equals(row, other, other_row))
    }

    /// Which rows differ from the one before. The first is compared with the last of `before`, and is new without it.
    pub fn changes(&self, before: Option<&Self>) -> BooleanBuffer {
        let is_new = before.is_none_or(|before| !self.equals(0, before, before.rows - 1));
        let first = BooleanBuffer::collect_bool(self.rows, |row| row == 0 && is_new);
        self.all.iter().fold(first, |changes, lane| {
            let own = match (&lane.values, &lane.nulls) {
                (Values::Words(words, _), None) => {
                    let words = &words[..self.rows];
                    BooleanBuffer::collect_bool(self.rows, |row| words[row] != words[row.max(1) - 1])
                }
                _ => BooleanBuffer::collect_bool(self.rows, |row| !lane.equals(row, lane, row.max(1) - 1)),
            };
            &changes | &own
        })
    }
}

impl Lane {
    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// A word that never falls as the values go on in their order. For text it is only the first bytes.
    #[inline(always)]
    pub fn word(&self, row: usize) -> u64 {
        match &self.values {
            Values::Words(words, flip) => words[row] ^ flip,
            Values::Bytes(bytes) => {
                let (text, mut first) = (bytes.value(row), [0; 8]);
                first[..text.len().min(8)].copy_from_slice(&text[..text.len().min(8)]);
                u64::from_be_bytes(first) ^ if self.options.descending { u64::MAX } else { 0 }
            }
        }
    }

    /// The words as they are stored, and the bits to flip. `None` for text.
    pub fn words(&self) -> Option<(&[u64], u64)> {
        match &self.values {
            Values::Words(words, flip) => Some((words, *flip)),
            Values::Bytes(_) => None,
        }
    }

    /// Empty for a null, and for words.
    #[inline(always)]
    pub fn text(&self, row: usize) -> &[u8] {
        match &self.values {
            Values::Bytes(bytes) if !self.is_null(row) => bytes.value(row),
            _ => &[],
        }
    }

    #[inline]
    fn compare(&self, row: usize, other: &Self, other_row: usize) -> Ordering {
        match (self.is_null(row), other.is_null(other_row), &self.values) {
            (false, false, Values::Words(..)) => self.word(row).cmp(&other.word(other_row)),
            (false, false, _) if self.options.descending => other.text(other_row).cmp(self.text(row)),
            (false, false, _) => self.text(row).cmp(other.text(other_row)),
            (own, other, _) if self.options.nulls_first => other.cmp(&own),
            (own, other, _) => own.cmp(&other),
        }
    }

    #[inline(always)]
    fn equals(&self, row: usize, other: &Self, other_row: usize) -> bool {
        match (self.is_null(row), other.is_null(other_row), &self.values, &other.values) {
            (false, false, Values::Words(own, _), Values::Words(other, _)) => own[row] == other[other_row],
            (false, false, Values::Bytes(own), Values::Bytes(other)) => {
                let (view, other_view) = (own.views()[row], other.views()[other_row]);
                // The low half of a view is the length and the first four bytes.
                match view as u32 <= INLINE_BYTES {
                    true => view == other_view,
                    false => view as u64 == other_view as u64 && own.value(row) == other.value(other_row),
                }
            }
            (own, other, ..) => own && other,
        }
    }

    fn mix(&self, state: &impl BuildHasher, hashes: &mut [u64]) {
        #[inline(always)]
        fn each(nulls: Option<&NullBuffer>, hashes: &mut [u64], mixed: impl Fn(u64, usize) -> u64) {
            match nulls {
                None => hashes.iter_mut().enumerate().for_each(|(row, hash)| *hash = mixed(*hash, row)),
                Some(nulls) => nulls.valid_indices().for_each(|row| hashes[row] = mixed(hashes[row], row)),
            }
        }
        let nulls = self.nulls.as_ref();
        match &self.values {
            Values::Words(words, _) => {
                let words = &words[..hashes.len()];
                each(nulls, hashes, |hash, row| state.hash_one((hash, words[row])));
            }
            Values::Bytes(bytes) => {
                let views = &bytes.views()[..hashes.len()];
                each(nulls, hashes, |hash, row| match views[row] {
                    view if view as u32 <= INLINE_BYTES => state.hash_one((hash, view)),
                    _ => state.hash_one((hash, bytes.value(row))),
                });
            }
        }
    }
}

/// The least and greatest word of a lane over many batches. `None` for text, and if all are null.
pub(crate) fn span(batches: &[Lanes], lane: usize) -> Option<(u64, u64)> {
    let widened = |(least, most): (u64, u64), word: u64| (least.min(word), most.max(word));
    let mut span = (u64::MAX, 0);
    for Lane { values, nulls, .. } in batches.iter().map(|keys| &keys.all[lane]) {
        let Values::Words(words, flip) = values else { return None };
        span = match nulls {
            None => words.iter().map(|word| word ^ flip).fold(span, widened),
            Some(nulls) => nulls.valid_indices().map(|row| words[row] ^ flip).fold(span, widened),
        };
    }
    (span.0 <= span.1).then_some(span)
}
