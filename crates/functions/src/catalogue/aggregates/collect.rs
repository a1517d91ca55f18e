//! Aggregates that need all their values in order: `list`, `string_agg`, and `mode` with a rule for ties.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringViewArray, StringViewBuilder, new_null_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{RowConverter, Rows};
use datafusion::common::Result;
use foldhash::HashMap;

use super::in_order::{Entries, InOrder, state_bytes};
use super::method::{KeyBytes, Method, SortKeys, Started, decode, lists};
use super::primitive::{Definition, Setup};
use crate::error::error;
use crate::keys::normalize;
use crate::types::list_of;

pub(super) static DEFINITIONS: &[Definition] = &[
    Definition::new("list", |setup| start(setup, Output::List { most: setup.how_many() }))
        .ordered()
        .holding_values()
        .returning(|given| list_of(given[0].clone())),
    Definition::new("string_agg", |setup| {
        let separator = setup.constant()?.try_as_str().flatten().unwrap_or_default();
        start(setup, Output::Text { separator: separator.as_bytes().to_vec() })
    })
    .ordered()
    .holding_values(),
    Definition::new("earliest_mode", |setup| start(setup, Output::Mode(setup.input.clone())))
        .ordered()
        .holding_values(),
];

#[derive(Debug)]
enum Output {
    List { most: usize },
    Text { separator: Vec<u8> },
    Mode(DataType),
}

fn start(setup: &Setup, output: Output) -> Result<Started> {
    Collect { output, keys: setup.sort_keys()?, values: setup.values()? }.start()
}

#[derive(Debug)]
struct Collect {
    output: Output,
    keys: SortKeys,
    values: RowConverter,
}

enum Values {
    Encoded(Rows),
    Text(StringViewArray),
}

/// Each row's sort keys and value, each after its length. Arrays would keep the text of whole batches alive.
#[derive(Debug, Default)]
struct Collected {
    bytes: Vec<u8>,
    rows: usize,
}

impl Collected {
    fn push(&mut self, key: &[u8], value: &[u8]) {
        for part in [key, value] {
            self.bytes.extend((part.len() as u32).to_le_bytes());
            self.bytes.extend(part);
        }
        self.rows += 1;
    }

    /// The first `most` rows in order. Those that tie stay in the order of their arrival.
    fn sorted(&self, most: usize) -> Vec<(&[u8], &[u8])> {
        let mut rows: Vec<_> = rows_in(&self.bytes).collect();
        rows.sort_by_key(|&(key, _)| key);
        rows.truncate(most);
        rows
    }

    fn values(&self, most: usize) -> impl Iterator<Item = &[u8]> {
        self.sorted(most).into_iter().map(|(_, value)| value)
    }
}

fn rows_in(mut bytes: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut part = move || {
        let (length, rest) = bytes.split_first_chunk()?;
        let (part, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        bytes = rest;
        Some(part)
    };
    std::iter::from_fn(move || Some((part()?, part()?)))
}

fn check_length(text: &[u8]) -> Result<()> {
    match i32::try_from(text.len()) {
        Ok(_) => Ok(()),
        Err(_) => Err(error!(Limit, "the text of one group exceeds 2 GiB").into()),
    }
}

impl Collect {
    /// The earliest of the most frequent values, as it was spelled.
    fn mode<'a>(&self, state: &'a Collected) -> Result<Option<&'a [u8]>> {
        let values: Vec<_> = state.values(usize::MAX).collect();
        let keys = self.values.convert_columns(&[normalize(&decode(&self.values, &values)?[0])?])?;
        let mut counts = HashMap::<_, (usize, Reverse<usize>)>::default();
        for (place, key) in keys.iter().enumerate() {
            counts.entry(key.data()).or_insert((0, Reverse(place))).0 += 1;
        }
        Ok(counts.into_values().max().map(|(_, Reverse(place))| values[place]))
    }

    /// Lets go of the rows that are past a list's limit, once they are most of the rows.
    fn trim(&self, state: &mut Collected) {
        if let Output::List { most } = self.output
            && state.rows / 2 > most
        {
            let mut kept = Collected::default();
            state.sorted(most).into_iter().for_each(|(key, value)| kept.push(key, value));
            *state = kept;
        }
    }
}

impl Method for Collect {
    type State = Collected;
    type Batch = (KeyBytes, Values);

    fn strict_operands(&self) -> usize {
        usize::from(!matches!(self.output, Output::List { .. }))
    }

    fn read(&self, operands: &[ArrayRef]) -> Result<Self::Batch> {
        let values = match self.output {
            Output::Text { .. } => Values::Text(operands[0].as_string_view().clone()),
            _ => Values::Encoded(self.values.convert_columns(&operands[..1])?),
        };
        Ok((self.keys.read(operands)?, values))
    }

    fn add(&self, state: &mut Collected, (keys, values): &Self::Batch, row: usize) {
        let value = match values {
            Values::Encoded(rows) => rows.row(row).data(),
            Values::Text(texts) => texts.value(row).as_bytes(),
        };
        state.push(keys.get(row), value);
        self.trim(state);
    }

    fn save(&self, state: &Collected, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend(&state.bytes);
        Ok(())
    }

    fn merge(&self, state: &mut Collected, later: &[u8]) -> Result<()> {
        state.bytes.extend(later);
        state.rows += rows_in(later).count();
        self.trim(state);
        Ok(())
    }

    fn finish(&self, states: &mut [Collected]) -> Result<ArrayRef> {
        match &self.output {
            Output::List { most } => {
                let items: Vec<_> = states.iter().flat_map(|state| state.values(*most)).collect();
                let lengths = states.iter().map(|state| state.rows.min(*most)).collect();
                lists(decode(&self.values, &items)?.remove(0), lengths)
            }
            Output::Mode(data_type) => {
                let null = self.values.convert_columns(&[new_null_array(data_type, 1)])?;
                let modes = states.iter().map(|state| Ok(self.mode(state)?.unwrap_or(null.row(0).data())));
                Ok(decode(&self.values, &modes.collect::<Result<Vec<_>>>()?)?.remove(0))
            }
            Output::Text { separator } => {
                let mut texts = StringViewBuilder::with_capacity(states.len());
                for state in states {
                    let text = state.values(usize::MAX).collect::<Vec<_>>().join(separator.as_slice());
                    check_length(&text)?;
                    texts.append_option((state.rows > 0).then(|| String::from_utf8_lossy(&text)));
                }
                Ok(Arc::new(texts.finish()))
            }
        }
    }

    /// With room to sort the rows.
    fn heap_bytes(state: &Collected) -> usize {
        state.bytes.capacity() + state.rows * size_of::<(&[u8], &[u8])>()
    }

    fn in_order(self) -> Option<Box<dyn InOrder>> {
        Some(Box::new(Appended { method: self, values: Collected::default() }))
    }
}

/// Holds the values without their keys, and a text as it will be given.
struct Appended {
    method: Collect,
    values: Collected,
}

impl InOrder for Appended {
    fn split<'a>(&mut self, states: &'a ArrayRef, row: usize) -> Result<Entries<'a>> {
        Ok(Box::new(rows_in(state_bytes(states, row)).map(|(key, value)| [key, value].map(Cow::Borrowed))))
    }

    fn add(&mut self, _: &[u8], value: &[u8]) -> Result<()> {
        match &self.method.output {
            Output::List { most } if self.values.rows >= *most => {}
            Output::Text { separator } => {
                self.values.bytes.extend(separator.iter().filter(|_| self.values.rows > 0));
                self.values.bytes.extend(value);
                self.values.rows += 1;
            }
            _ => self.values.push(&[], value),
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        let values = std::mem::take(&mut self.values);
        if !matches!(self.method.output, Output::Text { .. }) || values.rows == 0 {
            return self.method.finish(&mut [values]);
        }
        check_length(&values.bytes)?;
        let (mut texts, length) = (StringViewBuilder::new(), values.bytes.len() as u32);
        let block = texts.append_block(values.bytes.into());
        texts.try_append_view(block, 0, length)?;
        Ok(Arc::new(texts.finish()))
    }

    fn size(&self) -> usize {
        match self.method.output {
            // Growing copies it.
            Output::Text { .. } => 2 * self.values.bytes.len(),
            _ => 2 * Collect::heap_bytes(&self.values),
        }
    }
}
