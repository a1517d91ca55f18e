//! Paths into JSON, as DuckDB reads them.

use crate::error::{error, excerpt};
use crate::{Result, json};

/// How deep `..` looks, which bounds its recursion.
const MAX_DEPTH: usize = 128;

/// `$.a."b c"[0][#-1]`, with `*` and `..` for many values; a pointer such as `/a/0`; or else one key.
pub(super) struct Path(Vec<Step>);

enum Step {
    Key(String),
    /// From 0, or from -1 at the end.
    Index(i64),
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
            return Ok(Self(vec![Step::Key(path.to_owned())]));
        };
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let step;
            (step, rest) = next_step(rest).ok_or_else(|| {
                error!(Value, "{} is not a JSON path, such as '$.items[0].id'", excerpt(path))
            })?;
            steps.push(step);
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
            Self::Key(key) => member(json, key),
            Self::Index(index) => item(json, *index),
            Self::Token(token) => member(json, token).or_else(|| json::items(json)?.nth(token.parse().ok()?)),
            Self::AnyKey | Self::AnyIndex | Self::Descend => None,
        }
    }
}

fn next_step(path: &str) -> Option<(Step, &str)> {
    if let Some(rest) = path.strip_prefix("..").or(path.strip_prefix(".**")) {
        let keeps_dot = path.starts_with("..") && !rest.starts_with('[');
        return Some((Step::Descend, if keeps_dot { &path[1..] } else { rest }));
    }
    if let Some(quoted) = path.strip_prefix(".\"") {
        let (mut key, mut signs) = (String::new(), quoted.chars());
        loop {
            match signs.next()? {
                '"' => return Some((Step::Key(key), signs.as_str())),
                '\\' if signs.as_str().starts_with(['"', '\\']) => key.extend(signs.next()),
                sign => key.push(sign),
            }
        }
    }
    if let Some(bare) = path.strip_prefix('.') {
        let (key, rest) = bare.split_at(bare.find(['.', '[']).unwrap_or(bare.len()));
        return (!key.is_empty())
            .then(|| (if key == "*" { Step::AnyKey } else { Step::Key(key.to_owned()) }, rest));
    }
    let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
    let step = match index {
        "*" => Step::AnyIndex,
        "#" => Step::Index(i64::MAX),
        _ => Step::Index(index.strip_prefix('#').unwrap_or(index).parse().ok()?),
    };
    Some((step, rest))
}
