//! Paths into JSON, as DuckDB reads them.

use chunkmill_output::json_path::{JsonPath, Step as Plain};

use crate::error::{error, excerpt};
use crate::{Result, json};

/// How deep `..` looks, which bounds its recursion.
const MAX_DEPTH: usize = 128;

/// `$.a."b c"[0][#-1]`, with `*` and `..` for many values; a pointer such as `/a/0`; or else one key.
pub(super) struct Path(Vec<Step>);

enum Step {
    Plain(Plain),
    /// A pointer's step, which is a key or an index according to the value.
    Token(String),
    AnyKey,
    AnyIndex,
    /// The value and all those within it.
    Descend,
}

impl Path {
    pub fn parse(path: &str) -> Result<Self> {
        if let Some(pointer) = path.strip_prefix('/') {
            return Ok(Self(
                pointer.split('/').map(|it| Step::Token(it.replace("~1", "/").replace("~0", "~"))).collect(),
            ));
        }
        let Some(mut rest) = path.strip_prefix('$').or(path.is_empty().then_some("")) else {
            return Ok(Self(vec![Step::Plain(Plain::Key(path.to_owned()))]));
        };
        let mut steps = Vec::new();
        while !rest.is_empty() {
            rest = read_steps(rest, &mut steps).ok_or_else(|| {
                error!(Value, "{} is not a JSON path, such as '$.items[0].id'", excerpt(path))
            })?;
        }
        Ok(Self(steps))
    }

    pub fn names_many(&self) -> bool {
        self.0.iter().any(|step| matches!(step, Step::AnyKey | Step::AnyIndex | Step::Descend))
    }

    pub fn one<'j>(&self, json: &'j str) -> Result<Option<&'j str>> {
        if self.names_many() {
            return Err(error!(
                Value,
                "a JSON path with * or .. must be one constant, since it gives a list"
            ));
        }
        Ok(self.0.iter().try_fold(json, |json, step| step.child(json)))
    }

    pub fn all<'j>(&self, json: &'j str) -> Vec<&'j str> {
        self.0.iter().fold(vec![json], |found, step| match step {
            Step::AnyKey => {
                found.into_iter().filter_map(json::members).flatten().map(|(_, value)| value).collect()
            }
            Step::AnyIndex => found.into_iter().filter_map(json::items).flatten().collect(),
            Step::Descend => {
                let (mut all, mut level) = (found, 0);
                for _ in 0..MAX_DEPTH {
                    let next: Vec<_> = all[level..].iter().flat_map(|json| children(json)).collect();
                    level = all.len();
                    all.extend(next);
                }
                all
            }
            _ => found.into_iter().filter_map(|json| step.child(json)).collect(),
        })
    }
}

fn children(json: &str) -> impl Iterator<Item = &str> {
    json::items(json)
        .into_iter()
        .flatten()
        .chain(json::members(json).into_iter().flatten().map(|(_, value)| value))
}

pub(super) fn member<'j>(json: &'j str, key: &str) -> Option<&'j str> {
    json::members(json)?.find(|(name, _)| name == key).map(|(_, value)| value)
}

pub(super) fn item(json: &str, index: i64) -> Option<&str> {
    let at = if index < 0 { json::items(json)?.count() as i64 + index } else { index };
    json::items(json)?.nth(at.try_into().ok()?)
}

impl Step {
    fn child<'j>(&self, json: &'j str) -> Option<&'j str> {
        match self {
            Self::Plain(Plain::Key(key)) => member(json, key),
            Self::Plain(Plain::Index(index)) => item(json, *index),
            Self::Token(token) => member(json, token).or_else(|| json::items(json)?.nth(token.parse().ok()?)),
            Self::AnyKey | Self::AnyIndex | Self::Descend => None,
        }
    }
}

/// Reads the steps up to the first wildcard that is outside quotes, and that wildcard. Gives the rest of the path.
fn read_steps<'p>(path: &'p str, steps: &mut Vec<Step>) -> Option<&'p str> {
    let plain = |part: &str| {
        format!("${part}")
            .parse::<JsonPath>()
            .ok()
            .filter(|_| part.is_empty() || part.starts_with(['.', '[']))
    };
    let wildcard = |at: usize| {
        let rest = &path[at..];
        let after = |mark| {
            rest.strip_prefix(mark).filter(|after: &&str| after.is_empty() || after.starts_with(['.', '[']))
        };
        let descent =
            rest.strip_prefix("..").map(|after| if after.starts_with('[') { after } else { &rest[1..] });
        let found = [
            (Step::AnyKey, after(".*")),
            (Step::AnyIndex, after("[*]")),
            (Step::Descend, after(".**").or(descent)),
        ];
        let (step, rest) = found.into_iter().find_map(|(step, rest)| Some((step, rest?)))?;
        Some((plain(&path[..at])?, Some(step), rest))
    };
    let first = path.char_indices().find_map(|(at, _)| wildcard(at));
    let (before, wildcard, rest) = first.or_else(|| Some((plain(path)?, None, "")))?;
    steps.extend(before.steps().iter().cloned().map(Step::Plain).chain(wildcard));
    Some(rest)
}
