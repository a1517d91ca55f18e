//! Numbering keys of one integer column: `direct`ly while they lie close together, and else by their hashes.

use datafusion::arrow::array::{Array, ArrayData, ArrayRef, make_array};
use datafusion::arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::direct::Direct;
use super::table::{Table, Words};
use crate::lanes::values_as;

pub(super) struct Integers {
    data_type: DataType,
    /// Its slots are empty while the keys are found directly.
    table: Table<u64>,
    direct: Option<Direct>,
    /// With so many groups, it is asked again whether they lie close enough.
    next_trial: usize,
}

impl Integers {
    pub fn new(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        matches!(data_type, Int64 | UInt64 | Timestamp(..) | Int32 | UInt32 | Date32).then(|| Self {
            data_type: data_type.clone(),
            table: Table::default(),
            direct: Some(Direct::default()),
            next_trial: 0,
        })
    }

    fn is_wide(&self) -> bool {
        self.data_type.primitive_width() == Some(size_of::<u64>())
    }

    pub fn len(&self) -> usize {
        self.table.keys.len()
    }

    pub fn bytes(&self) -> usize {
        self.table.bytes() + self.direct.as_ref().map_or(0, Direct::bytes)
    }

    pub fn intern(&mut self, column: &dyn Array, groups: &mut Vec<usize>) {
        let words: ScalarBuffer<u64> = match self.is_wide() {
            true => values_as(column),
            false => values_as::<u32>(column).iter().map(|&word| u64::from(word)).collect(),
        };
        let nulls = column.nulls().filter(|nulls| nulls.null_count() > 0);
        if self.direct.is_none() && self.len() >= self.next_trial {
            self.next_trial = 2 * self.len();
            self.direct = Direct::of(&self.table.keys, self.table.null_group);
            if self.direct.is_some() {
                self.table.clear_slots();
            }
        }
        if let Some(mut direct) = self.direct.take() {
            self.direct = self.intern_directly(&mut direct, &words, nulls, groups).map(|()| direct);
            if self.direct.is_some() {
                return;
            }
            self.next_trial = 2 * self.len();
            self.table.fill_slots();
        }
        self.table.intern(&words, nulls, &mut Words, groups);
    }

    /// `None` if a key lies too far off. The groups that were made until then stay.
    fn intern_directly(
        &mut self,
        direct: &mut Direct,
        words: &[u64],
        nulls: Option<&NullBuffer>,
        groups: &mut Vec<usize>,
    ) -> Option<()> {
        let (Table { keys, null_group, .. }, mut all) = (&mut self.table, 0);
        groups.resize(words.len(), 0);
        for (group, &word) in groups.iter_mut().zip(words) {
            *group = direct.get(word);
            all |= *group;
        }
        if let Some(nulls) = nulls {
            let null = *null_group.get_or_insert_with(|| (keys.len(), keys.push(0)).0);
            (!nulls.inner()).set_indices().for_each(|row| groups[row] = null);
        }
        if all != usize::MAX {
            return Some(());
        }
        let room = direct.room(keys.len());
        for (group, &word) in groups.iter_mut().zip(words).filter(|(group, _)| **group == usize::MAX) {
            *group = direct.get(word);
            if *group == usize::MAX {
                *group = keys.len();
                direct.add(word, *group, room)?;
                keys.push(word);
            }
        }
        Some(())
    }

    pub fn finish(self) -> Result<ArrayRef> {
        let (is_wide, (words, nulls)) = (self.is_wide(), self.table.finish());
        let data = ArrayData::builder(self.data_type).len(words.len()).nulls(nulls);
        let values = match is_wide {
            true => Buffer::from_vec(words),
            false => Buffer::from_vec(words.iter().map(|&word| word as u32).collect()),
        };
        Ok(make_array(data.add_buffer(values).build()?))
    }
}
