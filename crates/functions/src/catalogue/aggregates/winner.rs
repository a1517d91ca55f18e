//! Aggregates that keep the value of one row: `first`, `last`, `arg_min`, and the extremes of nested values.

use std::cmp::Ordering;

use datafusion::arrow::array::{ArrayRef, new_null_array};
use datafusion::arrow::row::{RowConverter, Rows};
use datafusion::common::Result;

use super::method::{KeyBytes, Method, SortKeys, Started, decode, parse, write};
use super::primitive::{Definition, Setup};

pub(super) static DEFINITIONS: &[Definition] = &[
    Definition::new("earliest", |setup| start(setup, Rule::Earliest)).ordered(),
    Definition::new("latest", |setup| start(setup, Rule::Latest)).ordered(),
    Definition::new("least_of_earliest", |setup| start(setup, Rule::LeastOfEarliest)).ordered(),
];

/// Which row wins, in the order of the sort keys.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    /// Rows that tie are in the order of their arrival.
    Earliest,
    Latest,
    /// A tie goes to the least value, however the input is cut.
    LeastOfEarliest,
}

fn start(setup: &Setup, rule: Rule) -> Result<Started> {
    let values = setup.values()?;
    let null = values.convert_columns(&[new_null_array(&setup.input, 1)])?;
    Winner { rule, keys: setup.sort_keys()?, values, null }.start()
}

#[derive(Debug)]
struct Winner {
    rule: Rule,
    keys: SortKeys,
    values: RowConverter,
    /// The result for no rows.
    null: Rows,
}

/// The sort keys of the best row so far, and then its value.
#[derive(Debug, Default)]
struct Best {
    bytes: Box<[u8]>,
    key_bytes: Option<u32>,
}

impl Best {
    fn parts(&self) -> Option<(&[u8], &[u8])> {
        Some(self.bytes.split_at(self.key_bytes? as usize))
    }
}

impl Winner {
    #[inline]
    fn offer(&self, best: &mut Best, key: &[u8], value: &[u8]) {
        let wins = best.parts().is_none_or(|(best_key, best_value)| match (self.rule, key.cmp(best_key)) {
            (Rule::Latest, order) => order.is_ge(),
            (Rule::LeastOfEarliest, Ordering::Equal) => value < best_value,
            (_, order) => order.is_lt(),
        });
        if !wins {
            return;
        }
        if best.bytes.len() != key.len() + value.len() {
            best.bytes = vec![0; key.len() + value.len()].into();
        }
        best.bytes[..key.len()].copy_from_slice(key);
        best.bytes[key.len()..].copy_from_slice(value);
        best.key_bytes = Some(key.len() as u32);
    }
}

impl Method for Winner {
    type State = Best;
    type Batch = (KeyBytes, Rows);

    fn strict_operands(&self) -> usize {
        0
    }

    fn read(&self, operands: &[ArrayRef]) -> Result<Self::Batch> {
        Ok((self.keys.read(operands)?, self.values.convert_columns(&operands[..1])?))
    }

    fn add(&self, best: &mut Best, (keys, values): &Self::Batch, row: usize) {
        self.offer(best, keys.get(row), values.row(row).data());
    }

    fn save(&self, best: &Best, bytes: &mut Vec<u8>) -> Result<()> {
        write(&best.parts(), bytes)
    }

    fn merge(&self, best: &mut Best, later: &[u8]) -> Result<()> {
        if let Some((key, value)) = parse(later)? {
            self.offer(best, key, value);
        }
        Ok(())
    }

    fn finish(&self, states: &mut [Best]) -> Result<ArrayRef> {
        let values =
            states.iter().map(|best| best.parts().map_or(self.null.row(0).data(), |(_, value)| value));
        Ok(decode(&self.values, &values.collect::<Vec<_>>())?.remove(0))
    }

    fn heap_bytes(best: &Best) -> usize {
        best.bytes.len()
    }
}
