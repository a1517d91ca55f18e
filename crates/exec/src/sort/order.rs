//! Sorting rows by their keys, without moving them.
//!
//! An entry is one integer: as many of the first bits of a row's keys as fit, above its position. A key takes only the
//! bits that its range of values needs, so a few dates and ids fit whole. Entries that tie are given the next bits, and
//! sorted again.

use std::cmp::Ordering;
use std::ops::Range;

use super::entry::Entry;
use crate::batches::ROW_BITS;
use crate::held::{Position, locate, position};
use crate::lanes::{Lane, Lanes, Values, span};

/// So few entries are quicker to compare than to fill again.
const FEW: usize = 16;
/// A piece of text is followed by its length, which is one too many if the text goes on.
const LENGTH_BITS: u32 = 4;
const MOST_TEXT_BYTES: usize = 12;

/// A stretch of the keys' bits in which the rows differ.
#[derive(Clone, Copy)]
struct Part {
    lane: usize,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Null,
    Word { least: u64, bits: u32 },
    Text { common: usize, longest: usize },
}

/// How far the keys have been used: a part, and the bits or bytes of it.
#[derive(Clone, Copy, Default)]
struct Cursor {
    part: usize,
    used: usize,
}

impl Cursor {
    fn next_part(self) -> Self {
        Self { part: self.part + 1, used: 0 }
    }
}

/// What some entries have been filled with.
#[derive(Clone, Copy)]
struct Filling {
    lowest: u32,
    end: Cursor,
    /// If the last bits are a text's length, that which says that the text goes on.
    longer: Option<u128>,
}

impl Filling {
    /// Where to go on with the entries that tie with this one.
    fn after(self, entry: impl Entry) -> Cursor {
        let length = || entry.bits() >> self.lowest & ((1 << LENGTH_BITS) - 1);
        if self.longer.is_some_and(|longer| longer != length()) { self.end.next_part() } else { self.end }
    }
}

pub(super) struct Order {
    keys: Vec<Lanes>,
    parts: Vec<Part>,
    position_bits: u32,
}

fn common_bytes<'a>(mut texts: impl Iterator<Item = &'a [u8]>) -> usize {
    let mut common = texts.next().unwrap_or_default();
    for text in texts {
        if common.is_empty() {
            break;
        } else if !text.starts_with(common) {
            common = &common[..common.iter().zip(text).take_while(|(own, other)| own == other).count()];
        }
    }
    common.len()
}

impl Order {
    pub fn new(keys: Vec<Lanes>) -> Self {
        let mut parts = Vec::new();
        for (lane, first) in keys.first().into_iter().flat_map(|keys| keys.all.iter().enumerate()) {
            if keys.iter().any(|keys| keys.all[lane].nulls.is_some()) {
                parts.push(Part { lane, kind: Kind::Null });
            }
            let texts = keys.iter().flat_map(|keys| {
                let own = &keys.all[lane];
                (0..keys.rows).filter(|&row| !own.is_null(row)).map(|row| own.text(row))
            });
            let kind = match first.values {
                Values::Words(..) => span(&keys, lane)
                    .filter(|(least, most)| least < most)
                    .map(|(least, most)| Kind::Word { least, bits: (most - least).ilog2() + 1 }),
                Values::Bytes(_) => {
                    let (common, longest) =
                        (common_bytes(texts.clone()), texts.map(<[u8]>::len).max().unwrap_or(0));
                    (common < longest).then_some(Kind::Text { common, longest })
                }
            };
            parts.extend(kind.map(|kind| Part { lane, kind }));
        }
        let position_bits = ROW_BITS + keys.len().next_power_of_two().ilog2();
        Self { keys, parts, position_bits }
    }

    pub fn keys(&self) -> &[Lanes] {
        &self.keys
    }

    /// Whether entries of 64 bits leave few ties that wider ones would settle.
    pub fn is_narrow(&self) -> bool {
        let mut values = self.parts.iter().filter(|part| !matches!(part.kind, Kind::Null));
        matches!((values.next(), values.next()), (Some(Part { kind: Kind::Word { .. }, .. }), None))
            || self.fill::<u64>(&mut [], Cursor::default()).end.part == self.parts.len()
    }

    #[inline(always)]
    pub fn position(&self, entry: impl Entry) -> Position {
        (entry.bits() as u64 & ((1 << self.position_bits) - 1)) as Position
    }

    #[inline(always)]
    fn tie<E: Entry>(&self, first: &E, second: &E) -> bool {
        E::of(first.bits() ^ second.bits()) < E::of(1 << self.position_bits)
    }

    /// The entries of these batches in order. Rows that tie keep theirs.
    pub fn sort<E: Entry>(&self, batches: Range<usize>) -> Vec<E> {
        let mut entries = Vec::with_capacity(self.keys[batches.clone()].iter().map(|keys| keys.rows).sum());
        let mut filling = self.fill::<E>(&mut [], Cursor::default());
        for batch in batches {
            let first = entries.len();
            entries.extend((0..self.keys[batch].rows).map(|row| E::of(position(batch, row).into())));
            filling = self.fill_batch(&mut entries[first..], batch);
        }
        // Rows often come in the order of all keys but the first, as with a window over events.
        let first_end = match self.parts.first() {
            Some(Part { kind: Kind::Word { bits, .. }, .. }) => {
                E::BITS.saturating_sub(*bits).max(filling.lowest)
            }
            _ => filling.lowest,
        };
        let is_rest_sorted =
            entries.is_sorted_by_key(|entry| entry.bits() << 1 << (u128::BITS - 1 - first_end.min(127)));
        E::sort(&mut entries, if first_end < E::BITS && is_rest_sorted { first_end } else { filling.lowest });
        if filling.end.part < self.parts.len() {
            for ties in
                entries.chunk_by_mut(|first, second| self.tie(first, second)).filter(|it| it.len() > 1)
            {
                let key = ties[0].bits() ^ u128::from(self.position(ties[0]));
                self.refine(ties, filling.after(ties[0]));
                // A merge compares the first bits.
                ties.iter_mut().for_each(|entry| *entry = E::of(key | u128::from(self.position(*entry))));
            }
        }
        entries
    }

    /// How any two entries that [`Self::sort`] gave compare.
    pub fn comparator<E: Entry>(&self) -> Option<impl Fn(&E, &E) -> Ordering> {
        let lane = self.parts.get(self.fill::<E>(&mut [], Cursor::default()).end.part)?.lane;
        Some(move |first: &E, second: &E| match self.tie(first, second) {
            true => self.compare(*first, *second, lane),
            false => first.cmp(second),
        })
    }

    fn compare<E: Entry>(&self, first: E, second: E, lane: usize) -> Ordering {
        let [first, second] = [first, second].map(|entry| self.position(entry));
        let ((batch, row), (other_batch, other_row)) = (locate(first), locate(second));
        self.keys[batch].compare(row, &self.keys[other_batch], other_row, lane).then(first.cmp(&second))
    }

    /// Sorts entries that tie before `start`. It keeps its own stack, since texts can be of any length.
    fn refine<E: Entry>(&self, entries: &mut [E], start: Cursor) {
        let (mut waiting, mut next) = (Vec::new(), Some((entries, start)));
        while let Some((ties, mut at)) = next.take().or_else(|| waiting.pop()) {
            let Some(&Part { lane, kind }) = self.parts.get(at.part) else { continue };
            if ties.len() <= FEW {
                ties.sort_unstable_by(|&first, &second| self.compare(first, second, lane));
                continue;
            }
            ties.iter_mut().for_each(|entry| *entry = E::of(self.position(*entry).into()));
            if let Kind::Text { common, .. } = kind {
                let rests = ties.iter().map(|&entry| locate(self.position(entry))).map(|(batch, row)| {
                    self.keys[batch].all[lane].text(row).get(common + at.used..).unwrap_or_default()
                });
                at.used += common_bytes(rests);
            }
            let filling = self.fill(ties, at);
            E::sort(ties, filling.lowest);
            if filling.end.part < self.parts.len() {
                let still =
                    ties.chunk_by_mut(|first, second| self.tie(first, second)).filter(|it| it.len() > 1);
                waiting.extend(still.map(|ties| (filling.after(ties[0]), ties)).map(|(at, ties)| (ties, at)));
            }
        }
    }

    /// Puts as much of the keys from `at` on as fits into entries that are bare positions.
    fn fill<E: Entry>(&self, entries: &mut [E], at: Cursor) -> Filling {
        self.fill_from(entries, None, at)
    }

    /// The same for all the rows of one batch, in their order.
    fn fill_batch<E: Entry>(&self, entries: &mut [E], batch: usize) -> Filling {
        self.fill_from(entries, Some(&self.keys[batch]), Cursor::default())
    }

    fn fill_from<E: Entry>(&self, entries: &mut [E], batch: Option<&Lanes>, mut at: Cursor) -> Filling {
        let mut lowest = E::BITS;
        while let Some(&Part { lane, kind }) = self.parts.get(at.part) {
            let room = lowest - self.position_bits;
            match kind {
                Kind::Null if room > 0 => {
                    lowest -= 1;
                    self.put(entries, lane, lowest, |own, row| {
                        (own.is_null(row) != own.options.nulls_first).into()
                    });
                }
                Kind::Word { least, bits } if room > 0 => {
                    let left = bits - at.used as u32;
                    let taken = left.min(room);
                    let mask = u64::MAX >> (u64::BITS - taken);
                    lowest -= taken;
                    let bits = |word: u64| u128::from((word - least) >> (left - taken) & mask);
                    match batch
                        .map(|keys| &keys.all[lane])
                        .filter(|own| own.nulls.is_none())
                        .and_then(Lane::words)
                    {
                        Some((words, flip)) => entries.iter_mut().zip(words).for_each(|(entry, word)| {
                            *entry = entry.with(bits(word ^ flip), lowest);
                        }),
                        None => self.put(entries, lane, lowest, |own, row| {
                            if own.is_null(row) { 0 } else { bits(own.word(row)) }
                        }),
                    }
                    if taken < left {
                        at.used += taken as usize;
                        break;
                    }
                }
                Kind::Text { common, longest } if room >= 8 + LENGTH_BITS => {
                    let from = common + at.used;
                    let bytes = (longest - from).min((room - LENGTH_BITS) as usize / 8).min(MOST_TEXT_BYTES);
                    let width = 8 * bytes as u32 + LENGTH_BITS;
                    let flip = if self.keys[0].all[lane].options.descending { (1 << width) - 1 } else { 0 };
                    lowest -= width;
                    self.put(entries, lane, lowest, |own, row| {
                        let (rest, mut first) = (own.text(row).get(from..).unwrap_or_default(), [0; 16]);
                        first[..rest.len().min(bytes)].copy_from_slice(&rest[..rest.len().min(bytes)]);
                        (u128::from_be_bytes(first) >> (u128::BITS - width)
                            | rest.len().min(bytes + 1) as u128)
                            ^ flip
                    });
                    if from + bytes < longest {
                        let longer = ((bytes as u128 + 1) ^ flip) & ((1 << LENGTH_BITS) - 1);
                        return Filling {
                            lowest,
                            end: Cursor { used: at.used + bytes, ..at },
                            longer: Some(longer),
                        };
                    }
                }
                _ => break,
            }
            at = at.next_part();
        }
        Filling { lowest, end: at, longer: None }
    }

    #[inline(always)]
    fn put<E: Entry>(&self, entries: &mut [E], lane: usize, shift: u32, bits: impl Fn(&Lane, usize) -> u128) {
        for entry in entries {
            let (batch, row) = locate(self.position(*entry));
            *entry = entry.with(bits(&self.keys[batch].all[lane], row), shift);
        }
    }
}

/// The positions of all rows in order.
pub(crate) fn sorted(keys: Vec<Lanes>) -> Vec<Position> {
    fn positions<E: Entry>(order: &Order) -> Vec<Position> {
        order.sort::<E>(0..order.keys.len()).into_iter().map(|entry| order.position(entry)).collect()
    }
    let order = Order::new(keys);
    if order.is_narrow() { positions::<u64>(&order) } else { positions::<u128>(&order) }
}
