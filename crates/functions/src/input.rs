//! A kernel's operands, and the loop over their rows that most kernels are.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryArray, BinaryBuilder, BooleanArray, Datum, LargeStringArray,
    StringViewArray, StringViewBuilder, make_array, new_null_array,
};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{
    ArrowNativeType, DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType,
};
use datafusion::logical_expr::ColumnarValue;

use crate::Result;
use crate::arrays::{self, MAX_BATCH_BYTES};
use crate::error::error;
use crate::types::{TEXT, item_type};

/// The operands of one call on one batch.
pub(crate) struct Input<'a> {
    pub operands: Vec<Operand>,
    pub rows: usize,
    /// The type that the kernel must give.
    pub result: &'a DataType,
}

/// A column, or a constant as an array of one row.
#[derive(Clone)]
pub(crate) struct Operand {
    pub array: ArrayRef,
    pub is_constant: bool,
}

impl Operand {
    /// Where the value of a row is in the array.
    #[inline(always)]
    pub fn at(&self, row: usize) -> usize {
        if self.is_constant { 0 } else { row }
    }
}

impl Datum for Operand {
    fn get(&self) -> (&dyn Array, bool) {
        (&self.array, self.is_constant)
    }
}

impl<'r> Input<'r> {
    pub fn new(operands: &[ColumnarValue], rows: usize, result: &'r DataType) -> Result<Self> {
        let operands = operands.iter().map(|operand| match operand {
            ColumnarValue::Array(array) => Ok(Operand { array: Arc::clone(array), is_constant: false }),
            ColumnarValue::Scalar(value) => Ok(Operand { array: value.to_array()?, is_constant: true }),
        });
        Ok(Self { operands: operands.collect::<Result<_>>()?, rows, result })
    }

    /// The input of a kernel that is run on one array by another.
    pub fn of(array: &ArrayRef, result: &'r DataType) -> Self {
        Self {
            operands: vec![Operand { array: Arc::clone(array), is_constant: false }],
            rows: array.len(),
            result,
        }
    }

    /// The same operands, for a step whose result has another type.
    pub fn giving<'s>(&self, result: &'s DataType) -> Input<'s> {
        Input { operands: self.operands.clone(), rows: self.rows, result }
    }

    /// An operand as it is stored: one row long if it is a constant.
    pub fn stored(&self, place: usize) -> &ArrayRef {
        &self.operands[place].array
    }

    /// An operand's text, if it is one constant that is not null.
    pub fn constant_text(&self, place: usize) -> Option<&str> {
        let operand = self.operands.get(place).filter(|operand| operand.is_constant)?;
        operand.array.as_string_view_opt()?.iter().next()?
    }

    /// An operand with a value for every row.
    pub fn array(&self, place: usize) -> Result<ArrayRef> {
        let operand = &self.operands[place];
        if !operand.is_constant || self.rows == 1 {
            return Ok(Arc::clone(&operand.array));
        }
        arrays::gather(&operand.array, &vec![0; self.rows])
    }

    /// All the operands, with a value for every row.
    pub fn arrays(&self) -> Result<Vec<ArrayRef>> {
        (0..self.operands.len()).map(|place| self.array(place)).collect()
    }

    /// The rows on which none of these operands is null.
    pub fn valid(&self, places: impl IntoIterator<Item = usize>) -> Option<NullBuffer> {
        places.into_iter().fold(None, |valid, place| self.and_valid(valid, place))
    }

    fn and_valid(&self, valid: Option<NullBuffer>, place: usize) -> Option<NullBuffer> {
        let Some(operand) = self.operands.get(place) else { return valid };
        match operand.array.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
            None => valid,
            Some(_) if operand.is_constant => Some(NullBuffer::new_null(self.rows)),
            nulls => NullBuffer::union(valid.as_ref(), nulls.as_ref()),
        }
    }

    /// Computes each row's value from its operands, which are read as `shape` says. A null operand gives null.
    #[inline]
    pub fn map<'a, S: Shape<'a>, R: Output>(
        &'a self,
        shape: S,
        mut compute: impl FnMut(S::Item) -> R,
    ) -> Result<ArrayRef> {
        self.try_map(shape, |item| Ok(compute(item)))
    }

    /// Like [`Self::map`], for a computation that can fail.
    #[inline]
    pub fn try_map<'a, S: Shape<'a>, R: Output>(
        &'a self,
        shape: S,
        mut compute: impl FnMut(S::Item) -> Result<R>,
    ) -> Result<ArrayRef> {
        let mut builder = R::Builder::with_capacity(self.rows);
        let mut valid = None;
        let column = shape.open(self, 0, &mut valid);
        for row in 0..self.rows {
            match &valid {
                Some(valid) if valid.is_null(row) => builder.push_null(),
                _ => compute(S::get(&column, row))?.push_to(&mut builder)?,
            }
        }
        builder.finish(self.result)
    }

    /// Like [`Self::map`], for text that is written into an empty buffer.
    #[inline]
    pub fn print<'a, S: Shape<'a>>(
        &'a self,
        shape: S,
        mut write: impl FnMut(S::Item, &mut String),
    ) -> Result<ArrayRef> {
        self.try_print(shape, |item, out| {
            write(item, out);
            Ok(())
        })
    }

    /// Like [`Self::try_map`], for text that is written into an empty buffer.
    #[inline]
    pub fn try_print<'a, S: Shape<'a>>(
        &'a self,
        shape: S,
        mut write: impl FnMut(S::Item, &mut String) -> Result<()>,
    ) -> Result<ArrayRef> {
        let (mut builder, mut text) = (Texts::with_capacity(self.rows), String::new());
        let mut valid = None;
        let column = shape.open(self, 0, &mut valid);
        for row in 0..self.rows {
            if valid.as_ref().is_some_and(|valid| valid.is_null(row)) {
                builder.push_null();
                continue;
            }
            text.clear();
            write(S::get(&column, row), &mut text)?;
            text.as_str().push_to(&mut builder)?;
        }
        builder.finish(self.result)
    }
}

impl Input<'_> {
    /// For each row, the one of `items` whose place `choose` gives.
    pub fn pick<'a, S: Shape<'a>>(
        &'a self,
        items: &ArrayRef,
        shape: S,
        mut choose: impl FnMut(S::Item) -> Option<usize>,
    ) -> Result<ArrayRef> {
        let (mut valid, mut places) = (None, Vec::with_capacity(self.rows));
        let column = shape.open(self, 0, &mut valid);
        for row in 0..self.rows {
            let is_valid = valid.as_ref().is_none_or(|valid| valid.is_valid(row));
            places.push(is_valid.then(|| choose(S::get(&column, row))).flatten().unwrap_or(arrays::NOWHERE));
        }
        arrays::gather(items, &places)
    }

    /// For each row, a list of those of `items` whose places `choose` appends.
    pub fn pick_lists<'a, S: Shape<'a>>(
        &'a self,
        items: &ArrayRef,
        shape: S,
        mut choose: impl FnMut(S::Item, &mut Vec<usize>) -> Result<()>,
    ) -> Result<ArrayRef> {
        let (mut valid, mut places, mut lengths) = (None, Vec::new(), Vec::with_capacity(self.rows));
        let column = shape.open(self, 0, &mut valid);
        for row in 0..self.rows {
            let before = places.len();
            if valid.as_ref().is_none_or(|valid| valid.is_valid(row)) {
                choose(S::get(&column, row), &mut places)?;
                arrays::check_batch_items(places.len())?;
            }
            lengths.push(places.len() - before);
        }
        arrays::lists(arrays::gather(items, &places)?, &lengths, valid)
    }
}

/// How operands are read: one marker such as [`Text`], or a tuple of them for several.
pub(crate) trait Shape<'a> {
    type Item;
    type Column;
    /// Prepares the operand at `place`, and takes the rows on which it is null out of `valid`.
    fn open(self, input: &'a Input, place: usize, valid: &mut Option<NullBuffer>) -> Self::Column;
    fn get(column: &Self::Column, row: usize) -> Self::Item;
}

macro_rules! shape {
    ($(#[$doc:meta])* $name:ident: $item:ty, $column:ty, $open:expr, $get:expr) => {
        $(#[$doc])*
        pub(crate) struct $name;

        impl<'a> Shape<'a> for $name {
            type Item = $item;
            type Column = ($column, usize);

            fn open(self, input: &'a Input, place: usize, valid: &mut Option<NullBuffer>) -> Self::Column {
                *valid = input.and_valid(valid.take(), place);
                let open: fn(&'a ArrayRef) -> $column = $open;
                (open(input.stored(place)), input.operands[place].at(usize::MAX))
            }

            #[inline(always)]
            fn get((column, mask): &Self::Column, row: usize) -> $item {
                let get: fn($column, usize) -> $item = $get;
                get(*column, row & mask)
            }
        }
    };
    ($name:ident: $item:ty, $arrow:ty) => {
        shape!($name: $item, &'a [$item], |array| array.as_primitive::<$arrow>().values(), |values, at| values[at]);
    };
}

shape!(Int: i64, Int64Type);
shape!(Float: f64, Float64Type);
shape!(Unscaled: i128, Decimal128Type);
shape!(Date: i32, Date32Type);
shape!(Time: i64, Time64MicrosecondType);
shape!(Moment: i64, TimestampMicrosecondType);
shape!(Span: IntervalMonthDayNano, IntervalMonthDayNanoType);
shape!(Bool: bool, &'a BooleanArray, |array| array.as_boolean(), |array, at| array.value(at));
shape!(Text: &'a str, &'a StringViewArray, |array| array.as_string_view(), |array, at| array.value(at));
shape!(Json: &'a str, &'a LargeStringArray, |array| array.as_string(), |array, at| array.value(at));
shape!(Blob: &'a [u8], &'a BinaryArray, |array| array.as_binary(), |array, at| array.value(at));
shape!(
    /// Where a value of any type is in [`Input::stored`].
    Place: usize, (), |_| (), |(), at| at
);
shape!(
    /// Where the items of a list or the entries of a map are among those of [`Input::stored`].
    Items: Range<usize>, &'a [i32], |array| arrays::offsets(array), |offsets, at| {
        offsets[at] as usize..offsets[at + 1] as usize
    }
);

/// An operand that may be null.
pub(crate) struct Nullable<S>(pub S);

impl<'a, S: Shape<'a>> Shape<'a> for Nullable<S> {
    type Item = Option<S::Item>;
    type Column = (S::Column, Option<NullBuffer>);

    fn open(self, input: &'a Input, place: usize, _: &mut Option<NullBuffer>) -> Self::Column {
        let mut valid = None;
        (self.0.open(input, place, &mut valid), valid)
    }

    #[inline(always)]
    fn get((column, valid): &Self::Column, row: usize) -> Self::Item {
        valid.as_ref().is_none_or(|valid| valid.is_valid(row)).then(|| S::get(column, row))
    }
}

/// An operand that may be left out.
pub(crate) struct Optional<S>(pub S);

impl<'a, S: Shape<'a>> Shape<'a> for Optional<S> {
    type Item = Option<S::Item>;
    type Column = Option<S::Column>;

    fn open(self, input: &'a Input, place: usize, valid: &mut Option<NullBuffer>) -> Self::Column {
        (place < input.operands.len()).then(|| self.0.open(input, place, valid))
    }

    #[inline(always)]
    fn get(column: &Self::Column, row: usize) -> Self::Item {
        column.as_ref().map(|column| S::get(column, row))
    }
}

/// The number of the row, which uses up no operand and so comes last.
pub(crate) struct Row;

impl Shape<'_> for Row {
    type Item = usize;
    type Column = ();

    fn open(self, _: &Input, _: usize, _: &mut Option<NullBuffer>) {}

    #[inline(always)]
    fn get((): &(), row: usize) -> usize {
        row
    }
}

macro_rules! tuple {
    ($($shape:ident $place:tt),+) => {
        impl<'a, $($shape: Shape<'a>),+> Shape<'a> for ($($shape,)+) {
            type Item = ($($shape::Item,)+);
            type Column = ($($shape::Column,)+);

            fn open(self, input: &'a Input, first: usize, valid: &mut Option<NullBuffer>) -> Self::Column {
                ($(self.$place.open(input, first + $place, valid),)+)
            }

            #[inline(always)]
            fn get(columns: &Self::Column, row: usize) -> Self::Item {
                ($($shape::get(&columns.$place, row),)+)
            }
        }
    };
}

tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);
tuple!(A 0, B 1, C 2, D 3, E 4, F 5);

/// What a computation can give for a row.
pub(crate) trait Output {
    type Builder: Builder;
    fn push_to(self, builder: &mut Self::Builder) -> Result<()>;
}

/// Collects [`Output`]s.
pub(crate) trait Builder {
    fn with_capacity(rows: usize) -> Self;
    fn push_null(&mut self);
    fn finish(self, data_type: &DataType) -> Result<ArrayRef>;
}

/// Values of a fixed width, and which of them are null.
pub(crate) struct Values<T> {
    values: Vec<T>,
    nulls: Vec<usize>,
}

impl<T: Default> Values<T> {
    fn new(rows: usize) -> Self {
        Self { values: Vec::with_capacity(rows), nulls: Vec::new() }
    }

    fn skip(&mut self) {
        self.nulls.push(self.values.len());
        self.values.push(T::default());
    }

    fn valid(&self) -> Option<NullBuffer> {
        arrays::all_but(&self.nulls, self.values.len())
    }
}

impl<T: ArrowNativeType> Builder for Values<T> {
    fn with_capacity(rows: usize) -> Self {
        Self::new(rows)
    }

    fn push_null(&mut self) {
        self.skip();
    }

    fn finish(self, data_type: &DataType) -> Result<ArrayRef> {
        let data = ArrayData::builder(data_type.clone()).len(self.values.len()).nulls(self.valid());
        Ok(make_array(data.add_buffer(Buffer::from_vec(self.values)).build()?))
    }
}

macro_rules! native_output {
    ($($native:ty),+) => {$(
        impl Output for $native {
            type Builder = Values<Self>;

            #[inline(always)]
            fn push_to(self, builder: &mut Values<Self>) -> Result<()> {
                builder.values.push(self);
                Ok(())
            }
        }
    )+};
}

native_output!(i32, i64, i128, u32, u64, f32, f64, IntervalMonthDayNano);

pub(crate) struct Booleans(Values<bool>);

impl Builder for Booleans {
    fn with_capacity(rows: usize) -> Self {
        Self(Values::new(rows))
    }

    fn push_null(&mut self) {
        self.0.skip();
    }

    fn finish(self, _: &DataType) -> Result<ArrayRef> {
        let values = &self.0.values;
        Ok(Arc::new(BooleanArray::new(
            BooleanBuffer::collect_bool(values.len(), |row| values[row]),
            self.0.valid(),
        )))
    }
}

impl Output for bool {
    type Builder = Booleans;

    #[inline(always)]
    fn push_to(self, builder: &mut Booleans) -> Result<()> {
        builder.0.values.push(self);
        Ok(())
    }
}

fn count_bytes(total: &mut usize, more: usize) -> Result<()> {
    *total += more;
    if *total > MAX_BATCH_BYTES {
        Err(error!(Limit, "the values of one batch of rows exceed 2 GiB"))
    } else {
        Ok(())
    }
}

/// Text or JSON, and its size in bytes.
pub(crate) struct Texts(StringViewBuilder, usize);

impl Builder for Texts {
    fn with_capacity(rows: usize) -> Self {
        Self(StringViewBuilder::with_capacity(rows), 0)
    }

    fn push_null(&mut self) {
        self.0.append_null();
    }

    fn finish(mut self, data_type: &DataType) -> Result<ArrayRef> {
        let texts = self.0.finish();
        Ok(if *data_type == TEXT { Arc::new(texts) } else { cast(&texts, data_type)? })
    }
}

macro_rules! text_output {
    ($($text:ty),+) => {$(
        impl Output for $text {
            type Builder = Texts;

            #[inline]
            fn push_to(self, builder: &mut Texts) -> Result<()> {
                count_bytes(&mut builder.1, self.len())?;
                builder.0.append_value(self);
                Ok(())
            }
        }
    )+};
}

text_output!(&str, String, Cow<'_, str>);

pub(crate) struct Blobs(BinaryBuilder, usize);

impl Builder for Blobs {
    fn with_capacity(rows: usize) -> Self {
        Self(BinaryBuilder::with_capacity(rows, 0), 0)
    }

    fn push_null(&mut self) {
        self.0.append_null();
    }

    fn finish(mut self, _: &DataType) -> Result<ArrayRef> {
        Ok(Arc::new(self.0.finish()))
    }
}

impl Output for Vec<u8> {
    type Builder = Blobs;

    fn push_to(self, builder: &mut Blobs) -> Result<()> {
        count_bytes(&mut builder.1, self.len())?;
        builder.0.append_value(self);
        Ok(())
    }
}

impl<T: Output> Output for Option<T> {
    type Builder = T::Builder;

    #[inline(always)]
    fn push_to(self, builder: &mut T::Builder) -> Result<()> {
        let Some(value) = self else {
            builder.push_null();
            return Ok(());
        };
        value.push_to(builder)
    }
}

/// A list of the items that an iterator gives.
pub(crate) struct List<I>(pub I);

pub(crate) struct Lists<B> {
    items: B,
    lengths: Values<usize>,
    total: usize,
}

impl<B: Builder> Builder for Lists<B> {
    fn with_capacity(rows: usize) -> Self {
        Self { items: B::with_capacity(rows), lengths: Values::new(rows), total: 0 }
    }

    fn push_null(&mut self) {
        self.lengths.skip();
    }

    fn finish(self, data_type: &DataType) -> Result<ArrayRef> {
        let Some(item) = item_type(data_type) else {
            return Ok(new_null_array(data_type, self.lengths.values.len()));
        };
        arrays::lists(self.items.finish(item)?, &self.lengths.values, self.lengths.valid())
    }
}

impl<I: IntoIterator<Item: Output>> Output for List<I> {
    type Builder = Lists<<I::Item as Output>::Builder>;

    fn push_to(self, builder: &mut Self::Builder) -> Result<()> {
        let before = builder.total;
        for item in self.0 {
            item.push_to(&mut builder.items)?;
            builder.total += 1;
            arrays::check_batch_items(builder.total)?;
        }
        builder.lengths.values.push(builder.total - before);
        Ok(())
    }
}

/// What was last made from a setting, such as a format, which seldom changes from row to row.
pub(crate) struct Memo<'a, T>(Option<(&'a str, T)>);

impl<'a, T> Memo<'a, T> {
    pub fn new() -> Self {
        Self(None)
    }

    #[inline]
    pub fn get(&mut self, setting: &'a str, make: impl FnOnce(&'a str) -> Result<T>) -> Result<&mut T> {
        if self.0.as_ref().is_some_and(|(known, _)| !std::ptr::eq(*known, setting) && *known != setting) {
            self.0 = None;
        }
        match &mut self.0 {
            Some((_, made)) => Ok(made),
            empty => Ok(&mut empty.insert((setting, make(setting)?)).1),
        }
    }
}
