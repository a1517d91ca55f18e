//! Aggregates of how often each value occurs: modes, quantiles, histograms, and any aggregate with `DISTINCT`.
//!
//! A state grows with the number of different values in its group.

mod ascending;

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Accumulator;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use super::bins::{counts_of, map_of_counts};
use super::in_order::InOrder;
use super::method::{Method, Started, decode, parse, write};
use super::primitive::{Definition, Setup, array_of, primitive, standalone};
use super::quantiles::{Shares, interpolated, neighbours, one_for_each_share, reaching};
use crate::keys::normalize;
use crate::types::{INTERVAL, contains};

pub(super) static DEFINITIONS: &[Definition] = &[
    Definition::new("mode", |setup| start(setup, Pick::Mode)).holding_values(),
    Definition::new("entropy", |setup| start(setup, Pick::Entropy))
        .holding_values()
        .returning(|_| DataType::Float64),
    Definition::new("histogram", |setup| start(setup, Pick::Histogram)).holding_values().returning(counts_of),
    Definition::new("quantile_disc", |setup| start(setup, Pick::Discrete(Shares::of(setup)?)))
        .holding_values()
        .returning(one_for_each_share),
    Definition::new("moving_quantile_cont", |setup| start(setup, Pick::Continuous(Shares::of(setup)?)))
        .holding_values()
        .returning(one_for_each_share),
];

#[derive(Debug)]
enum Pick {
    Mode,
    Entropy,
    Histogram,
    Discrete(Shares),
    Continuous(Shares),
    /// This aggregate of the different rows.
    Distinct(Box<AggregateFunctionExpr>),
}

fn start(setup: &Setup, pick: Pick) -> Result<Started> {
    Tally { pick, columns: 1, converter: setup.values()?, returns: setup.returns.clone() }.start()
}

/// The primitive `name` of the different rows of its first `columns` operands.
pub(super) fn distinct(name: &str, call: &AccumulatorArgs, columns: usize) -> Result<Started> {
    let of_all = standalone(primitive(name), call.exprs, call.expr_fields, false)?;
    let fields = call.expr_fields[..columns].iter().map(|field| SortField::new(field.data_type().clone()));
    let (converter, returns) = (RowConverter::new(fields.collect())?, call.return_type().clone());
    Tally { pick: Pick::Distinct(Box::new(of_all)), columns, converter, returns }.start()
}

#[derive(Debug)]
struct Tally {
    pick: Pick,
    columns: usize,
    converter: RowConverter,
    returns: DataType,
}

/// Whether a tally takes these values as they are, and not as keys. It then shows each as it was spelled.
pub(super) fn keeps_spelling(data_type: &DataType) -> bool {
    contains(data_type, &|part| *part == INTERVAL)
}

/// What a value that occurs `count` times adds to the entropy.
fn bits(count: usize, rows: usize) -> f64 {
    count as f64 / rows as f64 * (rows as f64 / count as f64).log2()
}

type Key = Box<[u8]>;
type Occurrences = BTreeMap<Key, usize>;

/// What a key takes besides its bytes: its slot in a node that may be half full, and what the allocator adds.
const KEY_OVERHEAD: usize = 56;
/// The first node is allocated whole.
const NODE_BYTES: usize = 280;

#[derive(Debug, Default)]
struct Counts {
    occurrences: Occurrences,
    rows: usize,
    bytes: usize,
    /// For each key that stood for other bytes, the least of those.
    spellings: BTreeMap<Key, Key>,
    memo: Option<Box<Memo>>,
}

/// What the last result leaves for the next, so that a window does not walk all its values on each row.
#[derive(Debug, Default)]
struct Memo {
    mode: Option<Key>,
    marks: Vec<Mark>,
    /// Has seen all the different rows but `unseen`.
    accumulator: Option<Box<dyn Accumulator>>,
    unseen: Vec<Key>,
}

/// A place among the sorted values.
#[derive(Debug, Default)]
struct Mark {
    key: Key,
    rows_before: usize,
}

impl Mark {
    /// Moves to the value of this rank.
    fn seek<'a>(&mut self, occurrences: &'a Occurrences, rank: usize) -> &'a [u8] {
        let mut at: &[u8] = &self.key;
        let mut earlier = occurrences.range::<[u8], _>((Unbounded, Excluded(at))).rev();
        while self.rows_before > rank
            && let Some((key, count)) = earlier.next()
        {
            (at, self.rows_before) = (key, self.rows_before - count);
        }
        let found = occurrences.range::<[u8], _>((Included(at), Unbounded)).find(|&(_, count)| {
            let is_past = self.rows_before + count > rank;
            self.rows_before += if is_past { 0 } else { *count };
            is_past
        });
        let found: &[u8] = found.map_or(&[], |(key, _)| key);
        self.key = found.into();
        found
    }
}

impl Counts {
    fn add(&mut self, key: &[u8], more: usize) {
        let count = match self.occurrences.get_mut(key) {
            Some(count) => {
                *count += more;
                *count
            }
            None => {
                self.occurrences.insert(key.into(), more);
                self.bytes += key.len() + KEY_OVERHEAD;
                more
            }
        };
        self.rows += more;
        let Some(memo) = &mut self.memo else { return };
        memo.marks.iter_mut().filter(|mark| key < &*mark.key).for_each(|mark| mark.rows_before += more);
        if memo.mode.as_ref().is_some_and(|mode| (count, &**mode) > (self.occurrences[mode], key)) {
            memo.mode = Some(key.into());
        }
        if count == more && memo.accumulator.is_some() {
            memo.unseen.push(key.into());
        }
    }

    fn spell(&mut self, key: &[u8], spelling: &[u8]) {
        if spelling != key && self.spellings.get(key).is_none_or(|known| spelling < &**known) {
            let is_new = self.spellings.insert(key.into(), spelling.into()).is_none();
            self.bytes += if is_new { 2 * (key.len() + KEY_OVERHEAD) } else { 0 };
        }
    }

    fn remove(&mut self, key: &[u8]) {
        let Some(count) = self.occurrences.get_mut(key) else { return };
        (*count, self.rows) = (*count - 1, self.rows - 1);
        let is_gone = *count == 0;
        if is_gone {
            self.occurrences.remove(key);
            let copies = if self.spellings.remove(key).is_some() { 3 } else { 1 };
            self.bytes -= copies * (key.len() + KEY_OVERHEAD);
        }
        let Some(memo) = &mut self.memo else { return };
        memo.marks.iter_mut().filter(|mark| key < &*mark.key).for_each(|mark| mark.rows_before -= 1);
        memo.mode.take_if(|mode| **mode == *key);
        memo.accumulator.take_if(|_| is_gone);
    }
}

impl Method for Tally {
    type State = Counts;
    /// The keys, and the spellings if they may differ.
    type Batch = (Rows, Option<Rows>);
    const REMOVES: bool = true;

    fn strict_operands(&self) -> usize {
        usize::from(!matches!(self.pick, Pick::Distinct(_)))
    }

    fn read(&self, operands: &[ArrayRef]) -> Result<Self::Batch> {
        let columns = &operands[..self.columns];
        let given = self.converter.convert_columns(columns)?;
        if !columns.iter().any(|column| keeps_spelling(column.data_type())) {
            return Ok((given, None));
        }
        let keys = columns.iter().map(normalize).collect::<Result<Vec<_>, _>>()?;
        Ok((self.converter.convert_columns(&keys)?, Some(given)))
    }

    fn add(&self, counts: &mut Counts, (keys, spellings): &Self::Batch, row: usize) {
        counts.add(keys.row(row).data(), 1);
        if let Some(spellings) = spellings {
            counts.spell(keys.row(row).data(), spellings.row(row).data());
        }
    }

    fn remove(&self, counts: &mut Counts, (keys, _): &Self::Batch, row: usize) {
        counts.remove(keys.row(row).data());
    }

    fn save(&self, counts: &Counts, bytes: &mut Vec<u8>) -> Result<()> {
        write(&(&counts.occurrences, &counts.spellings), bytes)
    }

    fn merge(&self, counts: &mut Counts, later: &[u8]) -> Result<()> {
        let (occurrences, spellings) = parse::<(Vec<_>, Vec<_>)>(later)?;
        occurrences.into_iter().for_each(|(key, count)| counts.add(key, count));
        spellings.into_iter().for_each(|(key, spelling)| counts.spell(key, spelling));
        Ok(())
    }

    fn finish(&self, states: &mut [Counts]) -> Result<ArrayRef> {
        let results = states.iter_mut().map(|counts| self.value(counts).inspect(|_| counts.memo = None));
        array_of(results.collect::<Result<_>>()?, &self.returns)
    }

    fn value(&self, counts: &mut Counts) -> Result<ScalarValue> {
        let Counts { occurrences, rows, spellings, memo, .. } = counts;
        let (memo, rows) = (memo.get_or_insert_default(), *rows);
        let all_keys = || occurrences.keys().map(|key| &**key).collect::<Vec<_>>();
        let columns = |keys: &[&[u8]]| {
            let spelled = keys.iter().map(|&key| spellings.get(key).map_or(key, |spelling| spelling));
            decode(&self.converter, &spelled.collect::<Vec<_>>())
        };
        let values = |keys: &[&[u8]]| columns(keys).map(|mut columns| columns.remove(0));
        let at_ranks = |marks: &mut Vec<Mark>, ranks: &[usize]| {
            marks.resize_with(ranks.len(), Mark::default);
            let keys = marks.iter_mut().zip(ranks).map(|(mark, &rank)| mark.seek(occurrences, rank));
            values(&keys.collect::<Vec<_>>())
        };
        let result = match &self.pick {
            Pick::Distinct(of_all) => {
                let unseen = std::mem::take(&mut memo.unseen);
                let (accumulator, keys) = match &mut memo.accumulator {
                    Some(accumulator) => (accumulator, unseen.iter().map(|key| &**key).collect()),
                    none => (none.insert(of_all.create_accumulator()?), all_keys()),
                };
                accumulator.update_batch(&columns(&keys)?)?;
                return accumulator.evaluate();
            }
            _ if rows == 0 => return ScalarValue::try_new_null(&self.returns),
            Pick::Entropy => {
                return Ok(occurrences.values().map(|&count| bits(count, rows)).sum::<f64>().into());
            }
            // A tie goes to the least value, since which came first depends on how the input was cut.
            Pick::Mode => {
                let commonest = || occurrences.iter().rev().max_by_key(|(_, count)| **count);
                let mode =
                    memo.mode.get_or_insert_with(|| commonest().map(|it| it.0.clone()).unwrap_or_default());
                values(&[mode])?
            }
            Pick::Histogram => {
                map_of_counts(values(&all_keys())?, occurrences.values().map(|&it| it as u64).collect())?
            }
            Pick::Discrete(shares) => {
                let ranks: Vec<_> = shares.all.iter().map(|&share| reaching(share, rows)).collect();
                shares.results(at_ranks(&mut memo.marks, &ranks)?)?
            }
            Pick::Continuous(shares) => {
                let (ranks, weights): (Vec<_>, Vec<_>) =
                    shares.all.iter().map(|&it| neighbours(it, rows)).unzip();
                shares.results(interpolated(&at_ranks(&mut memo.marks, ranks.as_flattened())?, &weights)?)?
            }
        };
        ScalarValue::try_from_array(&result, 0)
    }

    fn heap_bytes(counts: &Counts) -> usize {
        if counts.rows == 0 { 0 } else { counts.bytes + NODE_BYTES }
    }

    fn in_order(self) -> Option<Box<dyn InOrder>> {
        Some(Box::new(ascending::Ascending::new(self)))
    }
}
