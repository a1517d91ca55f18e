//! Numbering the distinct keys of a grouping.

use std::hash::BuildHasher;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayData, ArrayRef, AsArray, StringViewArray, make_array};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use foldhash::fast::RandomState;

use super::columns::Columns;
use super::slots::{STRIDE, Slots};
use super::texts::LongTexts;
use crate::lanes::{INLINE_BYTES, values_as};
use crate::{Error, Operator};

/// Ours for text and for values of a fixed width, and DataFusion's for the rest.
pub(crate) struct Keys(Kind);

enum Kind {
    Text(Table<u128>, LongTexts),
    Words(Table<u64>, DataType, Direct),
    /// Any number of columns, also none.
    Columns(Columns),
    Other(Box<dyn GroupValues>),
}

impl Keys {
    pub fn new(schema: &SchemaRef) -> Result<Self> {
        Ok(match schema.fields().iter().map(|field| field.data_type()).collect::<Vec<_>>()[..] {
            [DataType::Utf8View] => Self::text(),
            [kind @ (DataType::Int64 | DataType::UInt64 | DataType::Timestamp(..))] => {
                Self(Kind::Words(Table::default(), kind.clone(), Direct::default()))
            }
            _ => Self(match Columns::new(schema) {
                Some(columns) => Kind::Columns(columns),
                None => Kind::Other(new_group_values(schema.clone(), &GroupOrdering::None)?),
            }),
        })
    }

    pub fn text() -> Self {
        Self(Kind::Text(Table::default(), LongTexts::default()))
    }

    /// Replaces `groups` by the number of each row's key.
    pub fn intern(&mut self, columns: &[ArrayRef], rows: usize, groups: &mut Vec<usize>) -> Result<()> {
        if self.len() + rows >= Slots::MOST_GROUPS {
            return Err(Error::OutOfMemory(Operator::Aggregate).into());
        }
        match &mut self.0 {
            Kind::Text(table, long) => {
                let texts = columns[0].as_string_view();
                table.intern(texts.views(), texts.nulls(), &mut Views { texts, long }, groups);
            }
            Kind::Words(table, _, direct) => {
                let (words, nulls) = (values_as(&columns[0]), columns[0].nulls());
                if columns[0].null_count() > 0 || !direct.intern(&words, table, groups) {
                    table.intern(&words, nulls, &mut Words, groups);
                }
            }
            Kind::Columns(table) => table.intern(columns, rows, groups)?,
            Kind::Other(values) => values.intern(columns, groups)?,
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        match &self.0 {
            Kind::Text(table, _) => table.keys.len(),
            Kind::Words(table, ..) => table.keys.len(),
            Kind::Columns(table) => table.len(),
            Kind::Other(values) => values.len(),
        }
    }

    pub fn bytes(&self) -> usize {
        match &self.0 {
            Kind::Text(table, long) => table.bytes() + long.bytes(),
            Kind::Words(table, _, direct) => table.bytes() + size_of_val(&direct.0[..]),
            Kind::Columns(table) => table.bytes(),
            Kind::Other(values) => values.size(),
        }
    }

    /// The keys, by their numbers.
    pub fn finish(self) -> Result<Vec<ArrayRef>> {
        Ok(match self.0 {
            Kind::Text(table, long) => {
                let (views, nulls) = table.finish();
                vec![Arc::new(long.finish(views, nulls))]
            }
            Kind::Words(table, kind, _) => {
                let (words, nulls) = table.finish();
                let data = ArrayData::builder(kind)
                    .len(words.len())
                    .nulls(nulls)
                    .add_buffer(Buffer::from_vec(words));
                vec![make_array(data.build()?)]
            }
            Kind::Columns(table) => table.finish()?,
            Kind::Other(mut values) => values.emit(EmitTo::All)?,
        })
    }
}

#[derive(Default)]
struct Table<K> {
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

/// For each small integer that has been seen, its group plus one. It takes a fifth of the cache that the table does.
#[derive(Default)]
struct Direct(Vec<u32>);

impl Direct {
    const MOST_SLOTS: usize = 1 << 20;
    const SLOTS_PER_GROUP: usize = 32;

    /// Says whether the words were small enough.
    fn intern(&mut self, words: &[u64], table: &mut Table<u64>, groups: &mut Vec<usize>) -> bool {
        let bits = words.iter().fold(0, |all, word| all | word);
        if bits
            >= (Self::SLOTS_PER_GROUP * (table.keys.len() + 8)).min(Self::MOST_SLOTS).max(self.0.len()) as u64
        {
            return false;
        }
        self.0.resize(self.0.len().max(bits as usize + 1), 0);
        groups.clear();
        groups.extend(words.iter().map(|&word| (self.0[word as usize] as usize).wrapping_sub(1)));
        if groups.contains(&usize::MAX) {
            let (rows, mut found) =
                (Vec::from_iter((0..words.len()).filter(|&row| groups[row] == usize::MAX)), Vec::new());
            table.intern(&Vec::from_iter(rows.iter().map(|&row| words[row])), None, &mut Words, &mut found);
            for (row, group) in rows.into_iter().zip(found) {
                (groups[row], self.0[words[row] as usize]) = (group, group as u32 + 1);
            }
        }
        true
    }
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
        self.long.equals(self.texts, row, view, kept)
    }

    #[inline]
    fn keep(&mut self, row: usize, view: u128) -> u128 {
        self.long.keep(self.texts, row, view)
    }
}
