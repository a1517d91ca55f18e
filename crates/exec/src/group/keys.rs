//! Numbering the distinct keys of a grouping, in the order that they are first seen.

use std::hash::BuildHasher;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayData, ArrayRef, AsArray, ByteView, StringViewArray, make_array};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{Result, resources_err};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use foldhash::fast::RandomState;

use super::slots::Slots;

/// Rows whose slots and keys are fetched together. What is fetched must still be in the cache when it is used.
const STRIDE: usize = 256;
/// Text up to this length is inside its view.
const INLINE_BYTES: u32 = 12;
const BLOCK_BYTES: usize = 256 << 10;

/// Ours for one column of text or of 64-bit integers, and DataFusion's for the rest.
pub(super) enum Keys {
    Text(Table<u128>, LongTexts),
    Words(Table<u64>, DataType),
    Other(Box<dyn GroupValues>),
}

impl Keys {
    pub fn new(schema: &SchemaRef) -> Result<Self> {
        Ok(match schema.fields().iter().map(|field| field.data_type()).collect::<Vec<_>>()[..] {
            [DataType::Utf8View] => Self::text(),
            [kind @ (DataType::Int64 | DataType::UInt64 | DataType::Timestamp(..))] => {
                Self::Words(Table::default(), kind.clone())
            }
            _ => Self::Other(new_group_values(schema.clone(), &GroupOrdering::None)?),
        })
    }

    pub fn text() -> Self {
        Self::Text(Table::default(), LongTexts::default())
    }

    /// Replaces `groups` by the number of each row's key.
    pub fn intern(&mut self, columns: &[ArrayRef], groups: &mut Vec<usize>) -> Result<()> {
        if self.len() + columns[0].len() >= Slots::MOST_GROUPS {
            return resources_err!("Aggregate has too many groups for one table");
        }
        match self {
            Self::Text(table, long) => {
                let texts = columns[0].as_string_view();
                table.intern(texts.views(), texts.nulls(), &mut Views { texts, long }, groups);
            }
            Self::Words(table, _) => {
                let data = columns[0].to_data();
                let words = ScalarBuffer::<u64>::new(data.buffers()[0].clone(), data.offset(), data.len());
                table.intern(&words, data.nulls(), &mut Words, groups);
            }
            Self::Other(values) => values.intern(columns, groups)?,
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Text(table, _) => table.keys.len(),
            Self::Words(table, _) => table.keys.len(),
            Self::Other(values) => values.len(),
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Text(table, long) => table.bytes() + long.bytes,
            Self::Words(table, _) => table.bytes(),
            Self::Other(values) => values.size(),
        }
    }

    /// The keys, by their numbers.
    pub fn finish(self) -> Result<Vec<ArrayRef>> {
        Ok(match self {
            Self::Text(table, long) => {
                let (views, nulls) = table.finish();
                let blocks: Vec<Buffer> = long.blocks.into_iter().map(Buffer::from_vec).collect();
                vec![Arc::new(StringViewArray::try_new(views.into(), blocks, nulls)?)]
            }
            Self::Words(table, kind) => {
                let (words, nulls) = table.finish();
                let data = ArrayData::builder(kind)
                    .len(words.len())
                    .nulls(nulls)
                    .add_buffer(Buffer::from_vec(words));
                vec![make_array(data.build()?)]
            }
            Self::Other(mut values) => values.emit(EmitTo::All)?,
        })
    }
}

#[derive(Default)]
pub(super) struct Table<K> {
    slots: Slots,
    keys: Vec<K>,
    null_group: Option<usize>,
    /// Random, so that neither the input's order nor its author can crowd the slots.
    hasher: RandomState,
}

/// How the values of a batch compare with the keys that are kept.
trait Column<K> {
    fn hash(&self, hasher: &RandomState, row: usize, value: K) -> u64;
    fn equals(&self, row: usize, value: K, kept: K) -> bool;
    fn keep(&mut self, row: usize, value: K) -> K;
}

impl<K: Copy + Default> Table<K> {
    #[inline(always)]
    fn intern(
        &mut self,
        values: &[K],
        nulls: Option<&NullBuffer>,
        column: &mut impl Column<K>,
        groups: &mut Vec<usize>,
    ) {
        groups.resize(values.len(), 0);
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        let is_null = |row| nulls.is_some_and(|nulls| nulls.is_null(row));
        let mut hashes = [0; STRIDE];
        for ((values, groups), first) in
            values.chunks(STRIDE).zip(groups.chunks_mut(STRIDE)).zip((0..).step_by(STRIDE))
        {
            if self.slots.is_cached() && nulls.is_none() && self.find_all(values, first, column, groups) {
                continue;
            }
            let hashes = &mut hashes[..values.len()];
            for ((hash, &value), row) in hashes.iter_mut().zip(values).zip(first..) {
                *hash = if is_null(row) { 0 } else { column.hash(&self.hasher, row, value) };
            }
            if !self.slots.is_cached() {
                self.slots.prefetch(hashes);
                for &hash in &*hashes {
                    std::hint::black_box(self.keys[self.slots.candidate(hash).unwrap_or(0)]);
                }
            }
            for (((group, &hash), &value), row) in groups.iter_mut().zip(&*hashes).zip(values).zip(first..) {
                let (keys, new) = (&mut self.keys, &mut self.null_group);
                *group = if is_null(row) {
                    *new.get_or_insert(keys.len())
                } else {
                    self.slots.find_or_add(hash, keys.len(), |group| column.equals(row, value, keys[group]))
                };
                if *group == keys.len() {
                    keys.push(if is_null(row) { K::default() } else { column.keep(row, value) });
                }
            }
        }
    }

    /// Says whether no key is new, which soon holds where there are few. This loop is far tighter than one that adds.
    #[inline(never)]
    fn find_all(&self, values: &[K], first: usize, column: &impl Column<K>, groups: &mut [usize]) -> bool {
        groups.iter_mut().zip(values).zip(first..).all(|((group, &value), row)| {
            let hash = column.hash(&self.hasher, row, value);
            let found = self.slots.find(hash, |group| column.equals(row, value, self.keys[group]));
            found.map(|found| *group = found).is_ok()
        })
    }

    fn bytes(&self) -> usize {
        self.slots.bytes() + self.keys.capacity() * size_of::<K>()
    }

    fn finish(self) -> (Vec<K>, Option<NullBuffer>) {
        let valid =
            |null| NullBuffer::new(BooleanBuffer::collect_bool(self.keys.len(), |group| group != null));
        let nulls = self.null_group.map(valid);
        (self.keys, nulls)
    }
}

/// The top bits of a hash choose its slot, and a multiplication makes them depend on all the others.
#[inline(always)]
fn spread(hash: u64) -> u64 {
    hash.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

struct Words;

impl Column<u64> for Words {
    #[inline(always)]
    fn hash(&self, hasher: &RandomState, _: usize, value: u64) -> u64 {
        spread(hasher.hash_one(value))
    }

    #[inline(always)]
    fn equals(&self, _: usize, value: u64, kept: u64) -> bool {
        value == kept
    }

    #[inline(always)]
    fn keep(&mut self, _: usize, value: u64) -> u64 {
        value
    }
}

/// The text of the keys that do not fit in their views.
#[derive(Default)]
pub(super) struct LongTexts {
    blocks: Vec<Vec<u8>>,
    bytes: usize,
}

struct Views<'a> {
    texts: &'a StringViewArray,
    long: &'a mut LongTexts,
}

impl Column<u128> for Views<'_> {
    #[inline(always)]
    fn hash(&self, hasher: &RandomState, row: usize, view: u128) -> u64 {
        spread(if view as u32 <= INLINE_BYTES {
            hasher.hash_one(view)
        } else {
            hasher.hash_one(self.texts.value(row))
        })
    }

    #[inline(always)]
    fn equals(&self, row: usize, view: u128, kept: u128) -> bool {
        if view as u32 <= INLINE_BYTES {
            return view == kept;
        }
        let ByteView { length, buffer_index, offset, .. } = kept.into();
        // The low half of a view is the length and the first four bytes.
        view as u64 == kept as u64
            && self.long.blocks[buffer_index as usize][offset as usize..][..length as usize]
                == *self.texts.value(row).as_bytes()
    }

    #[inline]
    fn keep(&mut self, row: usize, view: u128) -> u128 {
        if view as u32 <= INLINE_BYTES {
            return view;
        }
        let (text, LongTexts { blocks, bytes }) = (self.texts.value(row).as_bytes(), &mut *self.long);
        if blocks.last().is_none_or(|block| block.capacity() - block.len() < text.len()) {
            blocks.push(Vec::with_capacity(text.len().max(BLOCK_BYTES)));
            *bytes += text.len().max(BLOCK_BYTES);
        }
        let last = blocks.len() - 1;
        let kept = ByteView::from(view).with_buffer_index(last as u32).with_offset(blocks[last].len() as u32);
        blocks[last].extend_from_slice(text);
        kept.into()
    }
}
