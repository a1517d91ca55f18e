//! Numbering keys of several columns.
//!
//! A row is first given the group that has its hash, without a look at the keys. Each column is then checked in a loop of
//! its own, and the few rows that were mistaken are looked up again with care.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayData, ArrayRef, AsArray, NullBufferBuilder, make_array};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use datafusion::arrow::datatypes::{ArrowNativeType, DataType, Schema};
use datafusion::common::Result;
use foldhash::quality::RandomState;

use super::slots::{STRIDE, Slots};
use super::texts::LongTexts;
use crate::lanes::{Lanes, values_as};

pub(super) struct Columns {
    slots: Slots,
    columns: Vec<(Box<dyn Values>, NullBufferBuilder)>,
    hasher: RandomState,
    len: usize,
}

/// One column of the keys. A null is kept as any value.
trait Values: Send {
    fn append(&mut self, column: &dyn Array, rows: &[usize]);
    /// Adds to `unequal` the rows whose value is not that of their group.
    fn check(&self, column: &dyn Array, groups: &[usize], unequal: &mut Vec<usize>);
    fn bytes(&self) -> usize;
    fn finish(self: Box<Self>, nulls: Option<NullBuffer>) -> Result<ArrayRef>;
}

struct Fixed<T>(Vec<T>, DataType);

impl<T: ArrowNativeType> Values for Fixed<T> {
    fn append(&mut self, column: &dyn Array, rows: &[usize]) {
        let values = values_as::<T>(column);
        self.0.extend(rows.iter().map(|&row| values[row]));
    }

    fn check(&self, column: &dyn Array, groups: &[usize], unequal: &mut Vec<usize>) {
        let values = values_as::<T>(column);
        for (row, (value, &group)) in values.iter().zip(groups).enumerate() {
            if *value != self.0[group] {
                unequal.push(row);
            }
        }
    }

    fn bytes(&self) -> usize {
        self.0.capacity() * size_of::<T>()
    }

    fn finish(self: Box<Self>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let data = ArrayData::builder(self.1).len(self.0.len()).nulls(nulls);
        Ok(make_array(data.add_buffer(Buffer::from_vec(self.0)).build()?))
    }
}

#[derive(Default)]
struct Texts(Vec<u128>, LongTexts);

impl Values for Texts {
    fn append(&mut self, column: &dyn Array, rows: &[usize]) {
        let texts = column.as_string_view();
        self.0.extend(rows.iter().map(|&row| self.1.keep(texts, row, texts.views()[row])));
    }

    fn check(&self, column: &dyn Array, groups: &[usize], unequal: &mut Vec<usize>) {
        let texts = column.as_string_view();
        for (row, (&view, &group)) in texts.views().iter().zip(groups).enumerate() {
            if !self.1.equals(texts, row, view, self.0[group]) {
                unequal.push(row);
            }
        }
    }

    fn bytes(&self) -> usize {
        self.0.capacity() * size_of::<u128>() + self.1.bytes()
    }

    fn finish(self: Box<Self>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        Ok(Arc::new(self.1.finish(self.0, nulls)))
    }
}

impl Columns {
    /// `None` if a key is neither text nor of a fixed width.
    pub fn new(schema: &Schema) -> Option<Self> {
        let columns = schema.fields().iter().map(|field| {
            let kind = field.data_type().clone();
            let values: Box<dyn Values> = match (&kind, kind.primitive_width()) {
                (DataType::Utf8View, _) => Box::new(Texts::default()),
                (DataType::Decimal128(..), _) => Box::new(Fixed::<i128>(Vec::new(), kind)),
                (DataType::Interval(_), _) => return None,
                (_, Some(8)) => Box::new(Fixed::<u64>(Vec::new(), kind)),
                (_, Some(4)) => Box::new(Fixed::<u32>(Vec::new(), kind)),
                _ => return None,
            };
            Some((values, NullBufferBuilder::new(0)))
        });
        let (slots, hasher) = Default::default();
        Some(Self { slots, columns: columns.collect::<Option<_>>()?, hasher, len: 0 })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> usize {
        let columns = self.columns.iter().map(|(values, nulls)| values.bytes() + nulls.allocated_size());
        self.slots.bytes() + columns.sum::<usize>()
    }

    pub fn intern(&mut self, keys: &[ArrayRef], rows: usize, groups: &mut Vec<usize>) -> Result<()> {
        let (hashes, mut new) = (Lanes::of(keys, rows)?.hashes(&self.hasher), Vec::new());
        groups.resize(rows, 0);
        for (stride, (hashes, groups)) in hashes.chunks(STRIDE).zip(groups.chunks_mut(STRIDE)).enumerate() {
            if !self.slots.is_cached() {
                self.slots.prefetch(hashes);
            }
            for (offset, (&hash, group)) in hashes.iter().zip(groups).enumerate() {
                *group = self.slots.find_or_add(hash, self.len + new.len(), |_| true);
                if *group == self.len + new.len() {
                    new.push(stride * STRIDE + offset);
                }
            }
        }
        self.append(keys, &new);
        if new.len() == rows {
            return Ok(());
        }
        for row in unequal(&self.columns, keys, groups) {
            let own: Vec<_> = keys.iter().map(|key| key.slice(row, 1)).collect();
            let is_match = |group| unequal(&self.columns, &own, &[group]).is_empty();
            groups[row] = self.slots.find_or_add(hashes[row], self.len, is_match);
            if groups[row] == self.len {
                self.append(keys, &[row]);
            }
        }
        Ok(())
    }

    fn append(&mut self, keys: &[ArrayRef], rows: &[usize]) {
        for ((values, nulls), key) in self.columns.iter_mut().zip(keys) {
            values.append(key, rows);
            match key.nulls() {
                None => nulls.append_n_non_nulls(rows.len()),
                Some(own) => nulls.append_buffer(
                    &BooleanBuffer::collect_bool(rows.len(), |at| own.is_valid(rows[at])).into(),
                ),
            }
        }
        self.len += rows.len();
    }

    pub fn finish(self) -> Result<Vec<ArrayRef>> {
        self.columns.into_iter().map(|(values, mut nulls)| values.finish(nulls.finish())).collect()
    }
}

/// The rows whose keys are not those of their group. One may be there several times.
fn unequal(
    columns: &[(Box<dyn Values>, NullBufferBuilder)],
    keys: &[ArrayRef],
    groups: &[usize],
) -> Vec<usize> {
    let (mut all, mut own) = (Vec::new(), Vec::new());
    for ((values, nulls), key) in columns.iter().zip(keys) {
        values.check(key, groups, &mut own);
        let valid = key.nulls();
        all.extend(own.drain(..).filter(|&row| valid.is_none_or(|valid| valid.is_valid(row))));
        if key.null_count() > 0 || nulls.as_slice().is_some() {
            let kept = BooleanBuffer::collect_bool(groups.len(), |row| nulls.is_valid(groups[row]));
            all.extend(key.nulls().map_or_else(|| !&kept, |own| own.inner() ^ &kept).set_indices());
        }
    }
    all
}
