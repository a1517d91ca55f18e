//! `count(DISTINCT text)` for all groups in one set. DataFusion gives each a table of 33 KB that it does not account for.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListArray, UInt32Array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, assert_or_internal_err};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use foldhash::HashSet;

use super::keys::Keys;

/// Its state is DataFusion's: a list of each group's values.
pub(super) struct DistinctTexts {
    item: FieldRef,
    texts: Keys,
    /// The number of a group, and of a text that it has had.
    pairs: HashSet<(u32, u32)>,
    groups: usize,
}

impl DistinctTexts {
    pub fn replacing(function: &AggregateFunctionExpr) -> Option<Self> {
        let states = function.state_fields().ok()?;
        let [DataType::List(item)] = states.iter().map(|state| state.data_type()).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        (function.fun().name() == "count"
            && function.is_distinct()
            && *item.data_type() == DataType::Utf8View)
            .then(|| Self { item: item.clone(), texts: Keys::text(), pairs: HashSet::default(), groups: 0 })
    }

    fn counts(&self, emit: EmitTo) -> Result<Vec<usize>> {
        assert_or_internal_err!(emit == EmitTo::All, "groups are taken out all at once");
        let mut counts = vec![0; self.groups];
        self.pairs.iter().for_each(|&(group, _)| counts[group as usize] += 1);
        Ok(counts)
    }

    fn lists(&self, lengths: Vec<usize>, texts: &dyn Array, rows: UInt32Array) -> Result<Vec<ArrayRef>> {
        let offsets = OffsetBuffer::from_lengths(lengths);
        Ok(vec![Arc::new(ListArray::try_new(self.item.clone(), offsets, take(texts, &rows, None)?, None)?)])
    }
}

/// Tells the rows that are neither null nor filtered out.
fn counts_row(texts: &dyn Array, filter: Option<&BooleanArray>) -> impl Fn(usize) -> bool {
    let nulls = texts.nulls();
    move |row| {
        nulls.is_none_or(|nulls| nulls.is_valid(row))
            && filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row))
    }
}

impl GroupsAccumulator for DistinctTexts {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        all: usize,
    ) -> Result<()> {
        let (is_counted, mut numbers) = (counts_row(&values[0], filter), Vec::new());
        self.texts.intern(values, groups.len(), &mut numbers)?;
        let rows = (0..groups.len()).filter(|&row| is_counted(row));
        self.pairs.extend(rows.map(|row| (groups[row] as u32, numbers[row] as u32)));
        self.groups = all;
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], all: usize) -> Result<()> {
        let lists = states[0].as_list::<i32>();
        let owners = lists
            .offsets()
            .lengths()
            .zip(groups)
            .flat_map(|(length, &group)| std::iter::repeat_n(group, length));
        let owners: Vec<usize> = owners.collect();
        self.update_batch(
            &[lists.values().slice(lists.offsets()[0] as usize, owners.len())],
            &owners,
            None,
            all,
        )
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from_iter_values(self.counts(emit)?.into_iter().map(|count| count as i64))))
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let lengths = self.counts(emit)?;
        let mut pairs = Vec::from_iter(std::mem::take(&mut self.pairs));
        pairs.sort_unstable_by_key(|&(group, _)| group);
        let texts = std::mem::replace(&mut self.texts, Keys::text()).finish()?;
        self.lists(lengths, &texts[0], UInt32Array::from_iter_values(pairs.into_iter().map(|(_, text)| text)))
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (is_counted, rows) = (counts_row(&values[0], filter), 0..values[0].len());
        let lengths = rows.clone().map(|row| is_counted(row).into()).collect();
        let rows = UInt32Array::from_iter_values(rows.filter(|&row| is_counted(row)).map(|row| row as u32));
        self.lists(lengths, &values[0], rows)
    }

    /// With room for the lists that `state` makes.
    fn size(&self) -> usize {
        self.texts.bytes()
            + self.pairs.capacity() * size_of::<(u32, u32)>()
            + self.pairs.len() * size_of::<u128>()
    }
}
