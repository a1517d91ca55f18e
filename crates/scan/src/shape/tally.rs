//! Counting what a column's values look like, to tell text that is meant from text that only happened.

use serde::{Deserialize, Serialize};

use crate::place::Place;
use crate::values::Kinds;
use crate::values::likeness::{Cause, Likeness, resemblance};

/// How many different words, and different other values, are told apart.
const MOST_DISTINCT: usize = 9;
/// After this many more words than other values, a column of many words needs no more reading.
const PLAINLY_TEXT: u64 = 100;
const EXCERPT_BYTES: usize = 60;
const LIKENESSES: [Likeness; 3] = [Likeness::Times, Likeness::Dates, Likeness::Numbers];

/// The scalars of a column. Those that look like no number, date, time or placeholder are words.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    /// By [`Likeness`].
    counts: [u64; 3],
    words: u64,
    distinct_words: Vec<String>,
    distinct_values: Vec<String>,
    /// How many numbers have a leading zero.
    padded: u64,
    shortest: Option<usize>,
    longest_padded: usize,
    longest_other: usize,
    /// The first value of each sort.
    examples: Vec<Example>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Example {
    likeness: Option<Likeness>,
    /// What such a value may be to blame for.
    cause: Cause,
    /// Whether it was read as text, and only resembles its likeness.
    is_text: bool,
    pub value: String,
    pub place: Place,
}

impl Tally {
    pub fn is_plainly_text(&self) -> bool {
        self.distinct_words.len() == MOST_DISTINCT
            && self.words > self.counts.iter().sum::<u64>() + PLAINLY_TEXT
    }

    /// Counts `text` if it is a word that was seen before, which spares reading it.
    pub fn add_known_word(&mut self, text: &str) -> bool {
        let is_known = text.len() < EXCERPT_BYTES - 4 && self.distinct_words.iter().any(|word| word == text);
        self.words += u64::from(is_known);
        is_known
    }

    pub fn add(&mut self, kinds: Kinds, text: &str, place: impl FnOnce() -> Place) {
        if !kinds.has(Kinds::TEXT | Kinds::PLACEHOLDER | Kinds::TYPED) {
            return;
        }
        let (text, is_text) = (text.trim(), kinds.has(Kinds::TEXT));
        let looks = if is_text { resemblance(text) } else { likeness_of(kinds) };
        let (likeness, cause) = (looks.map(|looks| looks.0), looks.map_or(Cause::OddValue, |looks| looks.1));
        let value = &text[..text.floor_char_boundary(EXCERPT_BYTES)];
        if let Some(likeness) = likeness {
            self.counts[likeness as usize] += 1;
            note(&mut self.distinct_values, value);
            let is_padded = kinds.has(Kinds::CODE);
            self.padded += u64::from(is_padded);
            let longest = if is_padded { &mut self.longest_padded } else { &mut self.longest_other };
            *longest = text.len().max(*longest);
            // Negative numbers never sort as their text does.
            let length = if text.starts_with('-') { 0 } else { text.len() };
            self.shortest = Some(self.shortest.map_or(length, |shortest| shortest.min(length)));
        } else if !kinds.has(Kinds::PLACEHOLDER) {
            self.words += 1;
            // A boolean is another kind as a JSON string, so it must be read each time.
            note(&mut self.distinct_words, if kinds.has(Kinds::BOOLEAN) { "\0" } else { value });
        }
        if !self.has_example(likeness, cause) {
            self.examples.push(Example { likeness, cause, is_text, value: value.to_owned(), place: place() });
        }
    }

    fn has_example(&self, likeness: Option<Likeness>, cause: Cause) -> bool {
        self.examples.iter().any(|example| (example.likeness, example.cause) == (likeness, cause))
    }

    pub fn merge(&mut self, other: Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
        self.words += other.words;
        self.padded += other.padded;
        other.distinct_words.iter().for_each(|word| note(&mut self.distinct_words, word));
        other.distinct_values.iter().for_each(|value| note(&mut self.distinct_values, value));
        self.shortest = self.shortest.into_iter().chain(other.shortest).min();
        self.longest_padded = self.longest_padded.max(other.longest_padded);
        self.longest_other = self.longest_other.max(other.longest_other);
        for example in other.examples {
            if !self.has_example(example.likeness, example.cause) {
                self.examples.push(example);
            }
        }
    }

    /// For a text column that has `seen` these kinds: what it mostly looks like, why it is text all the same, and a
    /// value that shows it. `None` if it is words, or if its text sorts as its values would.
    pub fn verdict(&self, seen: Kinds) -> Option<(Likeness, Cause, &Example)> {
        let likeness = LIKENESSES.into_iter().max_by_key(|&likeness| self.counts[likeness as usize])?;
        let count = self.counts[likeness as usize];
        let others = self.words + self.counts.iter().sum::<u64>() - count;
        // However often `none` is repeated, it is one odd value.
        if count == 0 || count < others && self.distinct_values.len() <= self.distinct_words.len() {
            return None;
        }
        if let Some(odd) = self.examples.iter().find(|example| example.likeness != Some(likeness)) {
            return Some((likeness, Cause::OddValue, odd));
        }
        let cause = match self.examples.iter().find(|example| example.is_text) {
            Some(lookalike) => lookalike.cause,
            None if seen.mark_is_unknown() => Cause::DecimalMark,
            None if seen.order_is_unknown() => Cause::DayOrMonth,
            None if seen.mixes_zones() => Cause::MixedZones,
            None if seen.has(Kinds::CODE) => Cause::LeadingZero,
            None if seen.has(Kinds::DIGITS) && !seen.has(Kinds::NUMBER) => Cause::Quoted,
            None => Cause::TooPrecise,
        };
        let has_one_length = self.shortest == Some(self.longest_padded.max(self.longest_other));
        // Where zeros are the rule, and no value outgrows them, they are part of a code.
        let is_code = self.longest_other <= self.longest_padded
            && (2 * self.padded >= count || self.distinct_values.len() <= 2);
        let sorts_rightly = match cause {
            Cause::LeadingZero => has_one_length || is_code,
            Cause::Quoted | Cause::Duration => has_one_length,
            Cause::TooPrecise => has_one_length && likeness != Likeness::Numbers,
            _ => false,
        };
        let example =
            self.examples.iter().find(|example| example.cause == cause).or(self.examples.first())?;
        (!sorts_rightly).then_some((likeness, cause, example))
    }
}

fn likeness_of(kinds: Kinds) -> Option<(Likeness, Cause)> {
    let likeness = match () {
        () if kinds.has(Kinds::NUMBER | Kinds::DIGITS) => Likeness::Numbers,
        () if kinds.has(Kinds::MOMENT) => Likeness::Dates,
        () if kinds.has(Kinds::CLOCK) => Likeness::Times,
        () => return None,
    };
    let causes = [
        (Kinds::CODE, Cause::LeadingZero),
        (Kinds::EITHER_MARK, Cause::DecimalMark),
        (Kinds::DIGITS, Cause::Quoted),
        (Kinds::WIDE | Kinds::NANOS, Cause::TooPrecise),
        (Kinds::EITHER_FIRST | Kinds::MONTH_FIRST, Cause::DayOrMonth),
        (Kinds::ZONED_TIME, Cause::MixedZones),
    ];
    Some((
        likeness,
        causes.into_iter().find(|&(kind, _)| kinds.has(kind)).map_or(Cause::OddValue, |found| found.1),
    ))
}

fn note(distinct: &mut Vec<String>, value: &str) {
    if distinct.len() < MOST_DISTINCT && !distinct.iter().any(|known| known == value) {
        distinct.push(value.to_owned());
    }
}
