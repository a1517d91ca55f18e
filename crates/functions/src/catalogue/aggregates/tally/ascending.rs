//! A tally whose values come in order, and which keeps only those that its result needs.

use std::borrow::Cow;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::common::Result;
use datafusion::logical_expr::Accumulator;

use super::{Counts, Pick, Tally, bits};
use crate::aggregates::in_order::{Entries, InOrder, state_bytes};
use crate::aggregates::method::{Method, decode, parse};
use crate::aggregates::quantiles::{neighbours, reaching};

/// How many different values go to an accumulator at once.
const VALUES_AT_ONCE: usize = 4096;

pub(super) struct Ascending {
    tally: Tally,
    rows: usize,
    /// The value at hand, and how often it has come.
    key: Vec<u8>,
    count: usize,
    spelling: Vec<u8>,
    rows_before: usize,
    /// A smaller tally that has the same result.
    kept: Counts,
    entropy: f64,
    accumulator: Option<Box<dyn Accumulator>>,
}

impl Ascending {
    pub fn new(tally: Tally) -> Self {
        let (key, spelling, kept) = Default::default();
        Self {
            tally,
            rows: 0,
            key,
            count: 0,
            spelling,
            rows_before: 0,
            kept,
            entropy: 0.0,
            accumulator: None,
        }
    }

    /// Deals with the value at hand, once all its entries have come.
    fn close(&mut self) -> Result<()> {
        let (count, rows) = (std::mem::take(&mut self.count), self.rows);
        let ranks = self.rows_before..self.rows_before + count;
        self.rows_before = ranks.end;
        let counted = match &self.tally.pick {
            _ if count == 0 => None,
            Pick::Mode => (count > self.kept.rows).then(|| {
                self.kept = Counts::default();
                count
            }),
            Pick::Entropy => {
                self.entropy += bits(count, rows);
                None
            }
            Pick::Histogram | Pick::Distinct(_) => Some(count),
            // The rows that were skipped count as this value's, which keeps its ranks.
            Pick::Discrete(shares) => shares
                .all
                .iter()
                .any(|&it| ranks.contains(&reaching(it, rows)))
                .then(|| ranks.end - self.kept.rows),
            Pick::Continuous(shares) => {
                let mut wanted = shares.all.iter().flat_map(|&it| neighbours(it, rows).0);
                wanted.any(|rank| ranks.contains(&rank)).then(|| ranks.end - self.kept.rows)
            }
        };
        if let Some(count) = counted {
            self.kept.add(&self.key, count);
            if !self.spelling.is_empty() {
                self.kept.spell(&self.key, &self.spelling);
            }
        }
        if self.kept.occurrences.len() >= VALUES_AT_ONCE { self.accumulate() } else { Ok(()) }
    }

    /// Hands the different values on, if that is what they are for.
    fn accumulate(&mut self) -> Result<()> {
        let Pick::Distinct(of_all) = &self.tally.pick else { return Ok(()) };
        let Counts { occurrences, spellings, .. } = std::mem::take(&mut self.kept);
        let values: Vec<&[u8]> = occurrences.keys().map(|key| &**spellings.get(key).unwrap_or(key)).collect();
        let accumulator = match &mut self.accumulator {
            Some(accumulator) => accumulator,
            none => none.insert(of_all.create_accumulator()?),
        };
        accumulator.update_batch(&decode(&self.tally.converter, &values)?)
    }
}

impl InOrder for Ascending {
    fn split<'a>(&mut self, states: &'a ArrayRef, row: usize) -> Result<Entries<'a>> {
        // That of DataFusion's `count` is a list of the values.
        if let Some(lists) = states.as_list_opt::<i32>() {
            let keys = self.tally.converter.convert_columns(&[lists.value(row)])?;
            let entry =
                move |key| [keys.row(key).data().to_vec().into(), 1_usize.to_le_bytes().to_vec().into()];
            return Ok(Box::new((0..lists.value_length(row) as usize).map(entry)));
        }
        let (occurrences, spellings) =
            parse::<(Vec<(&[u8], usize)>, Vec<(&[u8], &[u8])>)>(state_bytes(states, row))?;
        self.rows += occurrences.iter().map(|(_, count)| count).sum::<usize>();
        let counts = occurrences.into_iter().map(|(key, count)| (key, count, &[][..]));
        let entries = counts.chain(spellings.into_iter().map(|(key, spelling)| (key, 0, spelling)));
        Ok(Box::new(entries.map(|(key, count, spelling)| {
            [Cow::Borrowed(key), [&count.to_le_bytes(), spelling].concat().into()]
        })))
    }

    fn add(&mut self, key: &[u8], payload: &[u8]) -> Result<()> {
        if key != self.key {
            self.close()?;
            key.clone_into(&mut self.key);
            self.spelling.clear();
        }
        if let Some((count, spelling)) = payload.split_first_chunk() {
            self.count += usize::from_le_bytes(*count);
            if !spelling.is_empty() && (self.spelling.is_empty() || *spelling < *self.spelling) {
                spelling.clone_into(&mut self.spelling);
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        self.close()?;
        self.accumulate()?;
        let result = match (&mut self.accumulator, &self.tally.pick) {
            (Some(accumulator), _) => accumulator.evaluate()?,
            (_, Pick::Entropy) if self.rows > 0 => self.entropy.into(),
            _ => self.tally.value(&mut Counts { rows: self.rows, ..std::mem::take(&mut self.kept) })?,
        };
        result.to_array()
    }

    fn size(&self) -> usize {
        2 * (Tally::heap_bytes(&self.kept)
            + self.accumulator.as_ref().map_or(0, |accumulator| accumulator.size()))
    }
}
