//! Makes both of DataFusion's kinds of accumulator from what happens to the state of one group.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, LargeBinaryArray, ListArray};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::Field;
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err, internal_err};
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};
use serde::{Deserialize, Serialize};

use super::{InOrder, counted_rows};
use crate::error::error;

/// How an aggregate is computed.
pub(super) trait Method: Debug + Send + Sync + Sized + 'static {
    type State: Debug + Default + Send + Sync;
    /// The operands of some rows, in the form that `add` reads.
    type Batch;
    /// Whether it has `remove`.
    const REMOVES: bool = false;

    /// How many of the first operands make a row count for nothing by being null.
    fn strict_operands(&self) -> usize {
        1
    }

    fn read(&self, operands: &[ArrayRef]) -> Result<Self::Batch>;
    fn add(&self, state: &mut Self::State, batch: &Self::Batch, row: usize);
    fn remove(&self, _: &mut Self::State, _: &Self::Batch, _row: usize) {}
    fn save(&self, state: &Self::State, bytes: &mut Vec<u8>) -> Result<()>;
    /// Absorbs what `save` wrote of later rows.
    fn merge(&self, state: &mut Self::State, later: &[u8]) -> Result<()>;
    /// The results. More rows may be added afterwards.
    fn finish(&self, states: &mut [Self::State]) -> Result<ArrayRef>;

    /// One result, which a window asks for on each row.
    fn value(&self, state: &mut Self::State) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.finish(std::slice::from_mut(state))?, 0)
    }

    /// Called for every row, so it must not walk the state.
    fn heap_bytes(_: &Self::State) -> usize {
        0
    }

    /// Every method whose state holds values has one.
    fn in_order(self) -> Option<Box<dyn InOrder>> {
        None
    }

    fn start(self) -> Result<Started> {
        Ok(Started::Either(Box::new(self)))
    }
}

/// An aggregate that has seen no rows.
pub(super) enum Started {
    Alone(Box<dyn Accumulator>),
    Either(Box<dyn Either>),
}

pub(super) trait Either {
    fn alone(self: Box<Self>) -> Box<dyn Accumulator>;
    fn grouped(self: Box<Self>) -> Box<dyn GroupsAccumulator>;
    fn in_order(self: Box<Self>) -> Option<Box<dyn InOrder>>;
}

impl<M: Method> Either for M {
    fn alone(self: Box<Self>) -> Box<dyn Accumulator> {
        Box::new(Alone { method: *self, state: M::State::default() })
    }

    fn grouped(self: Box<Self>) -> Box<dyn GroupsAccumulator> {
        Box::new(Grouped { method: *self, states: Vec::new(), heap_bytes: 0 })
    }

    fn in_order(self: Box<Self>) -> Option<Box<dyn InOrder>> {
        Method::in_order(*self)
    }
}

impl Started {
    pub fn alone(self) -> Box<dyn Accumulator> {
        match self {
            Self::Alone(accumulator) => accumulator,
            Self::Either(method) => method.alone(),
        }
    }

    pub fn grouped(self) -> Result<Box<dyn GroupsAccumulator>> {
        match self {
            Self::Alone(_) => internal_err!("this aggregate has an accumulator for each group"),
            Self::Either(method) => Ok(method.grouped()),
        }
    }
}

/// The rows that count, or `None` for all.
pub(super) fn counted(
    operands: &[ArrayRef],
    strict: usize,
    filter: Option<&BooleanArray>,
) -> Option<NullBuffer> {
    let chosen = filter.and_then(|filter| counted_rows(filter, Some(filter)));
    let valid = operands[..strict].iter().map(|operand| operand.logical_nulls());
    valid.fold(chosen, |rows, valid| NullBuffer::union(rows.as_ref(), valid.as_ref()))
}

#[inline]
fn for_each_row<M: Method>(
    method: &M,
    operands: &[ArrayRef],
    filter: Option<&BooleanArray>,
    mut visit: impl FnMut(&M::Batch, usize),
) -> Result<()> {
    let batch = method.read(operands)?;
    match counted(operands, method.strict_operands(), filter) {
        None => (0..operands[0].len()).for_each(|row| visit(&batch, row)),
        Some(rows) => rows.valid_indices().for_each(|row| visit(&batch, row)),
    }
    Ok(())
}

#[derive(Debug)]
struct Alone<M: Method> {
    method: M,
    state: M::State,
}

impl<M: Method> Accumulator for Alone<M> {
    fn update_batch(&mut self, operands: &[ArrayRef]) -> Result<()> {
        // A small state then stays in registers.
        let mut state = std::mem::take(&mut self.state);
        for_each_row(&self.method, operands, None, |batch, row| self.method.add(&mut state, batch, row))?;
        self.state = state;
        Ok(())
    }

    fn retract_batch(&mut self, operands: &[ArrayRef]) -> Result<()> {
        for_each_row(&self.method, operands, None, |batch, row| {
            self.method.remove(&mut self.state, batch, row)
        })
    }

    fn supports_retract_batch(&self) -> bool {
        M::REMOVES
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let mut bytes = Vec::new();
        self.method.save(&self.state, &mut bytes)?;
        Ok(vec![ScalarValue::LargeBinary(Some(bytes))])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let mut states = states[0].as_binary::<i64>().iter().flatten();
        states.try_for_each(|later| self.method.merge(&mut self.state, later))
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.method.value(&mut self.state)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + M::heap_bytes(&self.state)
    }
}

struct Grouped<M: Method> {
    method: M,
    states: Vec<M::State>,
    heap_bytes: usize,
}

impl<M: Method> Grouped<M> {
    fn take(&mut self, emit: EmitTo) -> Vec<M::State> {
        let taken = emit.take_needed(&mut self.states);
        self.heap_bytes -= taken.iter().map(M::heap_bytes).sum::<usize>();
        taken
    }

    /// Frees each state as soon as it is saved.
    fn saved(&self, states: Vec<M::State>) -> Result<Vec<ArrayRef>> {
        let (mut bytes, mut ends) = (Vec::new(), vec![0]);
        for state in states {
            self.method.save(&state, &mut bytes)?;
            ends.push(bytes.len() as i64);
        }
        bytes.shrink_to_fit();
        Ok(vec![Arc::new(LargeBinaryArray::try_new(OffsetBuffer::new(ends.into()), bytes.into(), None)?)])
    }
}

impl<M: Method> GroupsAccumulator for Grouped<M> {
    fn update_batch(
        &mut self,
        operands: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        all: usize,
    ) -> Result<()> {
        self.states.resize_with(all, M::State::default);
        let states = self.states.as_mut_slice();
        for_each_row(
            &self.method,
            operands,
            filter,
            #[inline(always)]
            |batch, row| {
                let state = &mut states[groups[row]];
                self.heap_bytes -= M::heap_bytes(state);
                self.method.add(state, batch, row);
                self.heap_bytes += M::heap_bytes(state);
            },
        )
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], all: usize) -> Result<()> {
        self.states.resize_with(all, M::State::default);
        for (&group, later) in groups.iter().zip(states[0].as_binary::<i64>()) {
            let (state, Some(later)) = (&mut self.states[group], later) else { continue };
            self.heap_bytes -= M::heap_bytes(state);
            self.method.merge(state, later)?;
            self.heap_bytes += M::heap_bytes(state);
        }
        Ok(())
    }

    fn convert_to_state(
        &self,
        operands: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let mut states = Vec::new();
        states.resize_with(operands[0].len(), M::State::default);
        for_each_row(&self.method, operands, filter, |batch, row| {
            self.method.add(&mut states[row], batch, row)
        })?;
        self.saved(states)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let states = self.take(emit);
        self.saved(states)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let mut states = self.take(emit);
        self.method.finish(&mut states)
    }

    fn size(&self) -> usize {
        self.heap_bytes + self.states.capacity() * size_of::<M::State>()
    }
}

pub(super) fn write(state: &impl Serialize, bytes: &mut Vec<u8>) -> Result<()> {
    let written = postcard::to_extend(state, std::mem::take(bytes));
    *bytes = written.map_err(|error| internal_datafusion_err!("cannot save an aggregate: {error}"))?;
    Ok(())
}

pub(super) fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| internal_datafusion_err!("cannot read an aggregate: {error}"))
}

/// Turns the sort keys of an ordered primitive into bytes that sort as they do.
#[derive(Debug)]
pub(super) struct SortKeys {
    count: usize,
    converter: RowConverter,
}

/// The bytes of each row's sort keys, which are empty if there are none.
pub(super) struct KeyBytes(Option<Rows>);

impl SortKeys {
    pub fn new(fields: &[SortField]) -> Result<Self> {
        Ok(Self { count: fields.len(), converter: RowConverter::new(fields.to_vec())? })
    }

    pub fn read(&self, operands: &[ArrayRef]) -> Result<KeyBytes> {
        let rows = (self.count > 0).then(|| self.converter.convert_columns(&operands[1..=self.count]));
        Ok(KeyBytes(rows.transpose()?))
    }
}

impl KeyBytes {
    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        self.0.as_ref().map_or(&[], |rows| rows.row(row).data())
    }
}

/// The columns that `converter` made these rows of.
pub(super) fn decode(converter: &RowConverter, rows: &[&[u8]]) -> Result<Vec<ArrayRef>> {
    let parser = converter.parser();
    Ok(converter.convert_rows(rows.iter().map(|row| parser.parse(row)))?)
}

/// Lists of these lengths, of which an empty one is null.
pub(super) fn lists(items: ArrayRef, lengths: Vec<usize>) -> Result<ArrayRef> {
    if i32::try_from(items.len()).is_err() {
        return Err(error!(Limit, "the lists of one batch of groups have more than 2 billion items").into());
    }
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    let valid = lengths.iter().map(|&length| length > 0).collect();
    Ok(Arc::new(ListArray::try_new(field, OffsetBuffer::from_lengths(lengths), items, Some(valid))?))
}
