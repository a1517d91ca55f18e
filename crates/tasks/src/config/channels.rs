//! How a task names its channels.

use std::collections::{HashMap, HashSet};
use std::fmt;

use chunkmill_spectral::Pair;
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use toml::Spanned;

use super::{Config, Document};
use crate::Result;
use crate::error::unknown;

#[derive(Debug, Clone)]
pub(crate) enum Selector {
    Index(usize),
    Text(String),
    List(Vec<Spanned<Selector>>),
    Rectangle(Box<Rectangle>),
}

/// Each side is an index or a range, and by default the grid's whole side.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rectangle {
    rows: Option<Selector>,
    columns: Option<Selector>,
}

/// A list of pairs, or the word for some neighbours. Both have the form of a selector.
#[derive(Debug, Clone, Deserialize)]
#[serde(transparent)]
pub(crate) struct PairSelector(Selector);

/// Removes repeats from a list of channels below `count`.
pub(crate) fn keep_first(channels: &mut Vec<usize>, count: usize) {
    let mut seen = vec![false; count];
    channels.retain(|&channel| !std::mem::replace(&mut seen[channel], true));
}

/// Finds a source's channels by what a config calls them.
pub(crate) struct Resolver<'a> {
    document: &'a Document,
    names: &'a [String],
    /// `None` for a name that several channels share.
    by_name: HashMap<&'a str, Option<usize>>,
    /// The rows and the columns.
    grid: Option<[usize; 2]>,
}

impl<'a> Resolver<'a> {
    pub fn new(config: &'a Config, names: &'a [String]) -> Result<Self> {
        let grid = config.source.grid.map(|grid| grid.map(usize::from));
        if let Some([rows, columns]) =
            grid.filter(|[rows, columns]| rows.checked_mul(*columns) != Some(names.len()))
        {
            let message =
                format!("a grid of {rows} by {columns} does not fit the source's {} channels", names.len());
            return Err(config.document.root()?.take("source").take("grid").error(message));
        }
        let mut by_name = HashMap::new();
        for (index, name) in names.iter().enumerate() {
            by_name.entry(name.as_str()).and_modify(|known| *known = None).or_insert(Some(index));
        }
        Ok(Self { document: &config.document, names, by_name, grid })
    }

    /// The channels that `selector` names, in its order, each once.
    pub fn channels(&self, selector: &Spanned<Selector>) -> Result<Vec<usize>> {
        let mut channels = Vec::new();
        self.add(selector, &mut channels)?;
        keep_first(&mut channels, self.names.len());
        Ok(channels)
    }

    /// The pairs that `selector` lists, or the neighbours among `channels`. Without a grid, those are one row.
    pub fn pairs(&self, selector: &Spanned<PairSelector>, channels: &[usize]) -> Result<Vec<Pair>> {
        let fail = |message: &str| Err(self.document.error(selector.span(), message));
        let (across, down) = match &selector.get_ref().0 {
            Selector::List(pairs) => return pairs.iter().map(|pair| self.pair(pair)).collect(),
            Selector::Text(word) if word == "neighbours" || word == "neighbors" => (true, true),
            Selector::Text(word) if word == "horizontal" => (true, false),
            Selector::Text(word) if word == "vertical" => (false, true),
            _ => {
                return fail(
                    r#"pairs is a list such as [[0, 1], [0, 2]], or "neighbours", "horizontal" or "vertical""#,
                );
            }
        };
        let (width, among) =
            (self.grid.map_or(self.names.len(), |grid| grid[1]), channels.iter().collect::<HashSet<_>>());
        let next_to = |&channel: &usize| {
            let right = (across && (channel + 1) % width != 0).then_some(channel + 1);
            right.into_iter().chain(down.then_some(channel + width)).map(move |other| (channel, other))
        };
        let pairs: Vec<Pair> =
            channels.iter().flat_map(next_to).filter(|pair| among.contains(&pair.1)).collect();
        match self.grid {
            _ if !pairs.is_empty() => Ok(pairs),
            None if !across => fail("vertical neighbours need `grid = [ROWS, COLUMNS]` in [source]"),
            _ => fail("no two of the task's channels are such neighbours"),
        }
    }

    fn pair(&self, pair: &Spanned<Selector>) -> Result<Pair> {
        let sides = if let Selector::List(sides) = pair.get_ref() { &sides[..] } else { &[] };
        match &sides.iter().map(|side| self.channels(side)).collect::<Result<Vec<_>>>()?[..] {
            [reference, compared] if reference.len() == 1 && compared.len() == 1 => {
                Ok((reference[0], compared[0]))
            }
            _ => Err(self.document.error(pair.span(), "a pair is two channels, as in pairs = [[0, 1]]")),
        }
    }

    fn rectangle(&self, rectangle: &Rectangle) -> Result<Vec<usize>, String> {
        let [rows, columns] = self.grid.ok_or("a rectangle needs `grid = [ROWS, COLUMNS]` in [source]")?;
        let side = |given: &Option<Selector>, name: &str, count: usize| {
            let range = match given {
                None => Some((0, count - 1)),
                Some(Selector::Index(index)) => Some((*index, *index)),
                Some(Selector::Text(text)) => parse_range(text),
                Some(_) => None,
            };
            let range = range
                .filter(|&(first, last)| first <= last && last < count)
                .map(|(first, last)| first..=last);
            range.ok_or_else(|| format!("{name} must be an index or a range within \"0-{}\"", count - 1))
        };
        let (down, across) =
            (side(&rectangle.rows, "rows", rows)?, side(&rectangle.columns, "columns", columns)?);
        Ok(down.flat_map(|row| across.clone().map(move |column| row * columns + column)).collect())
    }

    fn add(&self, selector: &Spanned<Selector>, channels: &mut Vec<usize>) -> Result<()> {
        let fail = |message: String| Err(self.document.error(selector.span(), message));
        let (first, last) = match selector.get_ref() {
            Selector::List(list) => return list.iter().try_for_each(|selector| self.add(selector, channels)),
            Selector::Rectangle(rectangle) => {
                return self.rectangle(rectangle).map(|inside| channels.extend(inside)).or_else(fail);
            }
            &Selector::Index(index) => (index, index),
            Selector::Text(text) => match (self.by_name.get(text.as_str()), parse_range(text)) {
                (Some(&Some(index)), _) => (index, index),
                (Some(None), _) => {
                    return fail(format!("several channels are named `{text}`; give an index"));
                }
                (None, Some(range)) => range,
                (None, None) => return fail(unknown("channel", text, self.names.iter().map(String::as_str))),
            },
        };
        if first > last {
            return fail(format!("the range {first}-{last} runs backwards"));
        }
        if last >= self.names.len() {
            return fail(format!(
                "unknown channel {last}; the source has channels 0 to {}",
                self.names.len() - 1
            ));
        }
        channels.extend(first..=last);
        Ok(())
    }
}

fn parse_range(text: &str) -> Option<(usize, usize)> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some((first.trim().parse().ok()?, last.trim().parse().ok()?))
}

impl<'de> Deserialize<'de> for Selector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SelectorVisitor)
    }
}

struct SelectorVisitor;

impl<'de> Visitor<'de> for SelectorVisitor {
    type Value = Selector;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(
            "a channel's index from 0, its name, a range such as \"0-23\", a rectangle, or a list of those",
        )
    }

    fn visit_i64<E: de::Error>(self, index: i64) -> Result<Selector, E> {
        index
            .try_into()
            .map(Selector::Index)
            .map_err(|_| E::invalid_value(de::Unexpected::Signed(index), &self))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Selector, E> {
        Ok(Selector::Text(text.to_owned()))
    }

    fn visit_map<A: MapAccess<'de>>(self, sides: A) -> Result<Selector, A::Error> {
        Box::deserialize(de::value::MapAccessDeserializer::new(sides)).map(Selector::Rectangle)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, elements: A) -> Result<Selector, A::Error> {
        let list = Vec::deserialize(de::value::SeqAccessDeserializer::new(elements))?;
        if list.is_empty() {
            return Err(de::Error::custom("the list names no channel; leave the key out to mean all"));
        }
        Ok(Selector::List(list))
    }
}
