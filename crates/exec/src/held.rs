//! Rows that stay in the batches in which they came, and are copied out in any order.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryViewArray, ByteView, RecordBatch, StringViewArray, make_array,
};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use datafusion::arrow::compute::interleave;
use datafusion::arrow::datatypes::{ArrowNativeType, DataType, SchemaRef};
use datafusion::common::Result;

use crate::batches::{MOST_ROWS, Piece, ROW_BITS, batch_of};
use crate::compact::compact_array;
use crate::lanes::{INLINE_BYTES, values_as};
use crate::weights::{Weights, fitting};

/// The number of a batch above the number of a row in it.
pub(crate) type Position = u32;

/// So that a position plus one still fits.
pub(crate) const MOST_BATCHES: usize = (1 << (Position::BITS - ROW_BITS)) - 1;

#[inline(always)]
pub(crate) fn position(batch: usize, row: usize) -> Position {
    (batch << ROW_BITS | row) as Position
}

/// The batch and the row.
#[inline(always)]
pub(crate) fn locate(position: Position) -> (usize, usize) {
    (position as usize >> ROW_BITS, position as usize & (MOST_ROWS - 1))
}

pub(crate) struct Held {
    pub batches: Vec<RecordBatch>,
    weights: Vec<Weights>,
    heaviest: usize,
    columns: Vec<Column>,
}

/// One column of all batches. Arrow's `interleave` would look at the type of each batch anew in every call.
struct Column {
    data_type: DataType,
    values: Values,
    /// Empty if no batch has a null.
    nulls: Vec<Option<NullBuffer>>,
}

enum Values {
    Bytes1(Vec<ScalarBuffer<u8>>),
    Bytes2(Vec<ScalarBuffer<u16>>),
    Bytes4(Vec<ScalarBuffer<u32>>),
    Bytes8(Vec<ScalarBuffer<u64>>),
    Decimals(Vec<ScalarBuffer<i128>>),
    Views(Vec<ScalarBuffer<u128>>, Vec<BinaryViewArray>),
    Other(Vec<ArrayRef>),
}

impl Held {
    /// There must be no more than [`MOST_BATCHES`].
    pub fn new(schema: &SchemaRef, pieces: Vec<Piece>) -> Self {
        let (batches, weights): (Vec<_>, Vec<_>) =
            pieces.into_iter().map(|it| (it.batch, it.weights)).unzip();
        let columns = schema.fields().iter().enumerate().map(|(column, field)| {
            Column::new(field.data_type(), batches.iter().map(|batch| batch.column(column).clone()).collect())
        });
        let heaviest = weights.iter().map(Weights::heaviest).max().unwrap_or(0);
        Self { columns: columns.collect(), heaviest, weights, batches }
    }

    pub fn heaviest(&self) -> usize {
        self.heaviest
    }

    #[inline]
    pub fn weight(&self, position: Position) -> usize {
        let (batch, row) = locate(position);
        self.weights[batch].get(row)
    }

    /// Cuts `positions` into runs of at most so many rows, and about so many bytes.
    pub fn runs<'a>(
        &'a self,
        mut positions: &'a [Position],
        rows: usize,
        bytes: usize,
    ) -> impl Iterator<Item = &'a [Position]> {
        std::iter::from_fn(move || {
            let count =
                fitting(rows.min(positions.len()), self.heaviest, bytes, |at| self.weight(positions[at]));
            positions.split_off(..count).filter(|run| !run.is_empty())
        })
    }

    /// The first columns, as many as `schema` has.
    pub fn gather(&self, schema: &SchemaRef, positions: &[Position]) -> Result<RecordBatch> {
        let columns = (0..schema.fields().len()).map(|column| self.gather_column(column, positions));
        batch_of(schema, columns.collect::<Result<_>>()?, positions.len())
    }

    /// The result shares no memory with the batches.
    pub fn gather_column(&self, column: usize, positions: &[Position]) -> Result<ArrayRef> {
        self.columns[column].gather(positions)
    }
}

fn picked<T: ArrowNativeType>(batches: &[ScalarBuffer<T>], positions: &[Position]) -> Vec<T> {
    positions.iter().map(|&position| locate(position)).map(|(batch, row)| batches[batch][row]).collect()
}

impl Column {
    fn new(data_type: &DataType, arrays: Vec<ArrayRef>) -> Self {
        fn all<T: ArrowNativeType>(arrays: &[ArrayRef]) -> Vec<ScalarBuffer<T>> {
            arrays.iter().map(|array| values_as(array)).collect()
        }
        let has_nulls = arrays.iter().any(|array| array.null_count() > 0);
        let nulls = arrays.iter().filter(|_| has_nulls).map(|array| array.nulls().cloned()).collect();
        let values = match (data_type, data_type.primitive_width()) {
            (DataType::Utf8View, _) => {
                let texts = arrays.iter().map(|array| array.as_string_view().clone().to_binary_view());
                Values::Views(all(&arrays), texts.collect())
            }
            (DataType::BinaryView, _) => Values::Views(
                all(&arrays),
                arrays.iter().map(|array| array.as_binary_view().clone()).collect(),
            ),
            (DataType::Decimal128(..), _) => Values::Decimals(all(&arrays)),
            (DataType::Interval(_), _) => Values::Other(arrays),
            (_, Some(1)) => Values::Bytes1(all(&arrays)),
            (_, Some(2)) => Values::Bytes2(all(&arrays)),
            (_, Some(4)) => Values::Bytes4(all(&arrays)),
            (_, Some(8)) => Values::Bytes8(all(&arrays)),
            _ => Values::Other(arrays),
        };
        Self { data_type: data_type.clone(), values, nulls }
    }

    fn gather(&self, positions: &[Position]) -> Result<ArrayRef> {
        let values = match &self.values {
            Values::Bytes1(batches) => Buffer::from_vec(picked(batches, positions)),
            Values::Bytes2(batches) => Buffer::from_vec(picked(batches, positions)),
            Values::Bytes4(batches) => Buffer::from_vec(picked(batches, positions)),
            Values::Bytes8(batches) => Buffer::from_vec(picked(batches, positions)),
            Values::Decimals(batches) => Buffer::from_vec(picked(batches, positions)),
            Values::Views(views, batches) => {
                return Ok(self.texts(picked(views, positions), batches, positions));
            }
            Values::Other(batches) => return interleaved(batches, positions),
        };
        let data =
            ArrayData::builder(self.data_type.clone()).len(positions.len()).nulls(self.nulls(positions));
        Ok(make_array(data.add_buffer(values).build()?))
    }

    fn nulls(&self, positions: &[Position]) -> Option<NullBuffer> {
        let is_valid = |at: usize| {
            let (batch, row) = locate(positions[at]);
            self.nulls[batch].as_ref().is_none_or(|nulls| nulls.is_valid(row))
        };
        (!self.nulls.is_empty()).then(|| BooleanBuffer::collect_bool(positions.len(), is_valid).into())
    }

    /// Points `views`, which are those at `positions`, at a copy of their text.
    fn texts(&self, mut views: Vec<u128>, batches: &[BinaryViewArray], positions: &[Position]) -> ArrayRef {
        let nulls = self.nulls(positions);
        for row in nulls.iter().flat_map(|nulls| (0..nulls.len()).filter(|&row| nulls.is_null(row))) {
            views[row] = 0;
        }
        let long = views.iter().zip(positions).filter(|(view, _)| **view as u32 > INLINE_BYTES);
        let long = long.map(|(&view, &position)| {
            let ByteView { length, buffer_index, offset, .. } = view.into();
            let buffer = &batches[locate(position).0].data_buffers()[buffer_index as usize];
            &buffer[offset as usize..][..length as usize]
        });
        let long: Vec<&[u8]> = long.collect();
        // Nothing waits for these reads, so their cache misses overlap.
        let (mut bytes, touched) =
            long.iter().fold((0, 0), |(bytes, all), text| (bytes + text.len(), all ^ text[0]));
        std::hint::black_box(touched);
        let mut buffers: Vec<Vec<u8>> = Vec::new();
        for (view, text) in views.iter_mut().filter(|view| **view as u32 > INLINE_BYTES).zip(long) {
            if buffers.last().is_none_or(|buffer| buffer.len() + text.len() > i32::MAX as usize) {
                buffers.push(Vec::with_capacity(bytes.min(i32::MAX as usize)));
            }
            let last = buffers.len() - 1;
            let moved =
                ByteView::from(*view).with_buffer_index(last as u32).with_offset(buffers[last].len() as u32);
            *view = moved.into();
            buffers[last].extend_from_slice(text);
            bytes -= text.len();
        }
        let buffers: Vec<_> = buffers.into_iter().map(Buffer::from_vec).collect();
        #[allow(unsafe_code)]
        // SAFETY: each view is empty, or one of a valid array of this type. If it is long, it points at a whole copy of
        // its text in `buffers`.
        unsafe {
            match self.data_type {
                DataType::Utf8View => Arc::new(StringViewArray::new_unchecked(views.into(), buffers, nulls)),
                _ => Arc::new(BinaryViewArray::new_unchecked(views.into(), buffers, nulls)),
            }
        }
    }
}

/// Works for any type. It hands Arrow only the batches that are used.
fn interleaved(batches: &[ArrayRef], positions: &[Position]) -> Result<ArrayRef> {
    let (mut used, mut numbers) = (Vec::<&dyn Array>::new(), vec![usize::MAX; batches.len()]);
    let rows = positions.iter().map(|&position| {
        let (batch, row) = locate(position);
        if numbers[batch] == usize::MAX {
            numbers[batch] = used.len();
            used.push(&batches[batch]);
        }
        (numbers[batch], row)
    });
    let rows: Vec<_> = rows.collect();
    Ok(compact_array(&interleave(&used, &rows)?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gathered_text_is_valid_and_what_arrow_gathers() {
        let batch = |seed: usize| -> ArrayRef {
            let texts =
                (0..50).map(|row| (!(row + seed).is_multiple_of(7)).then(|| "é".repeat(row * seed % 19)));
            Arc::new(StringViewArray::from_iter(texts).slice(3, 40))
        };
        let batches: Vec<_> = (1..5).map(batch).collect();
        let positions: Vec<_> = (0..300).map(|at| position(at * 5 % 4, at * 11 % 40)).collect();
        let gathered = Column::new(&DataType::Utf8View, batches.clone()).gather(&positions).unwrap();
        gathered.to_data().validate_full().unwrap();
        assert_eq!(&gathered, &interleaved(&batches, &positions).unwrap());
    }
}
