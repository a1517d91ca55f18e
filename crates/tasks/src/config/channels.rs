//! How a task names its channels.

use std::collections::HashMap;
use std::fmt;

use serde::de::{self, Deserialize, Deserializer, SeqAccess, Visitor};
use toml::Spanned;

use super::Document;
use crate::Result;
use crate::error::unknown;

#[derive(Debug, Clone)]
pub(crate) enum Selector {
    Index(usize),
    Text(String),
    List(Vec<Spanned<Selector>>),
}

/// The channels that `selector` names, in its order, each once.
pub(crate) fn resolve(
    document: &Document,
    selector: &Spanned<Selector>,
    names: &[String],
) -> Result<Vec<usize>> {
    let mut resolver = Resolver { document, names, by_name: HashMap::new(), channels: Vec::new() };
    for (index, name) in names.iter().enumerate() {
        resolver.by_name.entry(name).and_modify(|known| *known = None).or_insert(Some(index));
    }
    resolver.add(selector)?;
    keep_first(&mut resolver.channels, names.len());
    Ok(resolver.channels)
}

/// Removes repeats from a list of channels below `count`.
pub(crate) fn keep_first(channels: &mut Vec<usize>, count: usize) {
    let mut seen = vec![false; count];
    channels.retain(|&channel| !std::mem::replace(&mut seen[channel], true));
}

struct Resolver<'a> {
    document: &'a Document,
    names: &'a [String],
    /// `None` for a name that several channels share.
    by_name: HashMap<&'a str, Option<usize>>,
    channels: Vec<usize>,
}

impl Resolver<'_> {
    fn add(&mut self, selector: &Spanned<Selector>) -> Result<()> {
        let fail = |message: String| Err(self.document.error(selector.span(), message));
        let (first, last) = match selector.get_ref() {
            Selector::List(list) => return list.iter().try_for_each(|selector| self.add(selector)),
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
        self.channels.extend(first..=last);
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
        f.write_str("a channel's index from 0, its name, a range such as \"0-23\", or a list of those")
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

    fn visit_seq<A: SeqAccess<'de>>(self, elements: A) -> Result<Selector, A::Error> {
        let list = Vec::deserialize(de::value::SeqAccessDeserializer::new(elements))?;
        if list.is_empty() {
            return Err(de::Error::custom("the list names no channel; leave the key out to mean all"));
        }
        Ok(Selector::List(list))
    }
}
