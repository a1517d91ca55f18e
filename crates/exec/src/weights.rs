//! How many bytes the rows of a batch take, so that batches can be sized in bytes.

use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, OffsetSizeTrait, RecordBatch};
use datafusion::arrow::datatypes::DataType;

/// What a batch should weigh at most. One row may be heavier.
pub(crate) const BATCH_BYTES: usize = 1 << 20;
/// Values up to this size count as their mean.
const SMALL_BYTES: usize = 256;

#[derive(Clone, Debug)]
pub(crate) enum Weights {
    Even(usize),
    Each(Vec<usize>),
}

impl Weights {
    pub fn of(batch: &RecordBatch) -> Self {
        Self::of_columns(batch.columns())
    }

    fn of_columns(columns: &[ArrayRef]) -> Self {
        columns.iter().map(|column| Self::of_array(column)).fold(Self::Even(0), Self::plus)
    }

    fn of_array(array: &dyn Array) -> Self {
        let of_views = |views: &[u128], has_buffers: bool| match has_buffers {
            true => Self::uneven(views.iter().map(|&view| size_of::<u128>() + view as u32 as usize)),
            false => Self::Even(size_of::<u128>()),
        };
        match array.data_type() {
            DataType::Utf8View => {
                let texts = array.as_string_view();
                of_views(texts.views(), !texts.data_buffers().is_empty())
            }
            DataType::BinaryView => {
                let blobs = array.as_binary_view();
                of_views(blobs.views(), !blobs.data_buffers().is_empty())
            }
            DataType::Utf8 => Self::of_runs(array.as_string::<i32>().offsets(), None),
            DataType::LargeUtf8 => Self::of_runs(array.as_string::<i64>().offsets(), None),
            DataType::Binary => Self::of_runs(array.as_binary::<i32>().offsets(), None),
            DataType::LargeBinary => Self::of_runs(array.as_binary::<i64>().offsets(), None),
            DataType::List(_) => {
                Self::of_runs(array.as_list::<i32>().offsets(), Some(array.as_list::<i32>().values()))
            }
            DataType::LargeList(_) => {
                Self::of_runs(array.as_list::<i64>().offsets(), Some(array.as_list::<i64>().values()))
            }
            DataType::Map(..) => Self::of_runs(array.as_map().offsets(), Some(array.as_map().entries())),
            DataType::Struct(_) => Self::of_columns(array.as_struct().columns()),
            other => Self::Even(other.primitive_width().unwrap_or_else(|| {
                array.to_data().get_slice_memory_size().unwrap_or(0).div_ceil(array.len().max(1))
            })),
        }
    }

    /// Rows that are runs of `items`, or else of bytes.
    fn of_runs<O: OffsetSizeTrait>(offsets: &[O], items: Option<&dyn Array>) -> Self {
        let (first, end) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
        let items = items.map_or(Self::Even(1), |items| Self::of_array(&items.slice(first, end - first)));
        let run = |ends: &[O]| items.total(ends[0].as_usize() - first..ends[1].as_usize() - first);
        Self::uneven(offsets.windows(2).map(|ends| size_of::<O>() + run(ends)))
    }

    fn uneven(sizes: impl ExactSizeIterator<Item = usize> + Clone) -> Self {
        let (most, total) = sizes.clone().fold((0, 0), |(most, total), size| (size.max(most), total + size));
        let mean = total.div_ceil(sizes.len().max(1));
        if most <= SMALL_BYTES.max(2 * mean) { Self::Even(mean) } else { Self::Each(sizes.collect()) }
    }

    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Even(own), Self::Even(other)) => Self::Even(own + other),
            (Self::Each(mut each), other) | (other, Self::Each(mut each)) => {
                each.iter_mut().enumerate().for_each(|(row, bytes)| *bytes += other.get(row));
                Self::Each(each)
            }
        }
    }

    #[inline]
    pub fn get(&self, row: usize) -> usize {
        match self {
            Self::Even(bytes) => *bytes,
            Self::Each(each) => each[row],
        }
    }

    pub fn total(&self, rows: Range<usize>) -> usize {
        match self {
            Self::Even(bytes) => bytes * rows.len(),
            Self::Each(each) => each[rows].iter().sum(),
        }
    }

    pub fn heaviest(&self) -> usize {
        match self {
            Self::Even(bytes) => *bytes,
            Self::Each(each) => each.iter().copied().max().unwrap_or(0),
        }
    }

    /// Cuts `rows` rows into runs of at most `most_rows`, and of about a batch's bytes.
    pub fn runs(self, rows: usize, most_rows: usize) -> impl Iterator<Item = Range<usize>> {
        let (mut first, heaviest) = (0, self.heaviest());
        std::iter::from_fn(move || {
            let most = most_rows.min(rows - first);
            let start = first;
            first += fitting(most, heaviest, BATCH_BYTES, |row| self.get(start + row));
            (start < rows).then_some(start..first)
        })
    }
}

/// How many of the first `rows` fit in `bytes`, and at least one. None weighs more than `heaviest`.
pub(crate) fn fitting(rows: usize, heaviest: usize, bytes: usize, weight: impl Fn(usize) -> usize) -> usize {
    if rows.saturating_mul(heaviest) <= bytes {
        return rows;
    }
    let mut total = 0;
    let is_past = |&row: &usize| {
        total += weight(row);
        total > bytes
    };
    (0..rows).find(is_past).map_or(rows, |row| row.max(1))
}
