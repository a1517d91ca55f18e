//! The one grammar for a place in a JSON value, in SQL and in the fields of a reply.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use serde_json::value::RawValue;

/// A path to one value, such as `user.name`, `$.items[0].id` or `items[-1]`.
///
/// | Step | Means |
/// |---|---|
/// | `.name` | A key. The first needs no dot, and `$` may come before it. |
/// | `."a.b"`, `["a.b"]`, `['a.b']` | Any key. A backslash escapes the quote, or itself. |
/// | `[0]` | An item, counted from 0. |
/// | `[-1]`, `[#-1]` | An item, counted from the end. |
///
/// ```
/// # use chunkmill_output::json_path::JsonPath;
/// let path: JsonPath = "items[-1].price".parse()?;
/// assert_eq!(path.find(r#"{"items": [{}, {"price": 1.50}]}"#), Some("1.50"));
/// # Ok::<(), chunkmill_output::json_path::InvalidPath>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct JsonPath {
    steps: Vec<Step>,
}

/// One step down into a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// A member of an object.
    Key(String),
    /// An item of an array. A negative index counts from the end.
    Index(i64),
}

/// Text that is not a [`JsonPath`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("'{0}' is not a JSON path to one value, such as $.user.name, $.items[-1].id or $[\"a.b\"]")]
pub struct InvalidPath(String);

impl JsonPath {
    /// The steps from the whole value, which has none.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The JSON at this path, as `json` spells it; or `None` if there is none, or `json` is not JSON.
    ///
    /// A number serves as an index or a key, whichever fits the value: `items.0` is `items[0]`.
    pub fn find<'a>(&self, json: &'a str) -> Option<&'a str> {
        let whole: &RawValue = serde_json::from_str(json.trim_start_matches('\u{feff}')).ok()?;
        self.steps.iter().try_fold(whole.get(), |json, step| step.find(json))
    }
}

impl Step {
    fn find<'a>(&self, json: &'a str) -> Option<&'a str> {
        let found = if json.starts_with('[') {
            let index = match self {
                Self::Key(key) => key.parse().ok()?,
                Self::Index(index) => *index,
            };
            let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
            *items.get(usize::try_from(if index < 0 { index + items.len() as i64 } else { index }).ok()?)?
        } else {
            let members: HashMap<String, &RawValue> = serde_json::from_str(json).ok()?;
            *match self {
                Self::Key(key) => members.get(key),
                Self::Index(index) => members.get(&index.to_string()),
            }?
        };
        Some(found.get())
    }
}

impl FromStr for JsonPath {
    type Err = InvalidPath;

    fn from_str(path: &str) -> Result<Self, InvalidPath> {
        // A key may start with `$` too, as `$ref` does.
        let after_root =
            path.strip_prefix('$').filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
        let (mut rest, mut steps) = (after_root.unwrap_or(path), Vec::new());
        while !rest.is_empty() || path.is_empty() {
            let step;
            (step, rest) = next_step(rest).ok_or_else(|| InvalidPath(path.to_owned()))?;
            steps.push(step);
        }
        Ok(Self { steps })
    }
}

fn next_step(path: &str) -> Option<(Step, &str)> {
    // jq allows a dot before a bracket.
    let path = path.strip_prefix('.').unwrap_or(path);
    if let Some(inside) = path.strip_prefix('[') {
        if inside.starts_with(['"', '\'']) {
            let (key, rest) = quoted(inside)?;
            return Some((key, rest.strip_prefix(']')?));
        }
        let (index, rest) = inside.split_once(']')?;
        return Some((Step::Index(index.strip_prefix('#').unwrap_or(index).parse().ok()?), rest));
    }
    if path.starts_with('"') {
        return quoted(path);
    }
    let (key, rest) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
    // Elsewhere these are wildcards, and taking them for keys would find nothing without a word.
    (!matches!(key, "" | "*" | "**")).then(|| (Step::Key(key.to_owned()), rest))
}

/// The key between the quote that `text` starts with and its like.
fn quoted(text: &str) -> Option<(Step, &str)> {
    let mut characters = text.chars();
    let (quote, mut key) = (characters.next()?, String::new());
    loop {
        match characters.next()? {
            '\\' if characters.as_str().starts_with([quote, '\\']) => key.extend(characters.next()),
            character if character == quote => return Some((Step::Key(key), characters.as_str())),
            character => key.push(character),
        }
    }
}

/// The shortest spelling that parses as the same path.
impl fmt::Display for JsonPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.steps.is_empty() {
            return formatter.write_str("$");
        }
        self.steps.iter().enumerate().try_for_each(|(position, step)| match step {
            Step::Index(index) => write!(formatter, "[{index}]"),
            Step::Key(key) if matches!(key.as_str(), "" | "$") || key.contains(['.', '[', '"', '*']) => {
                write!(formatter, "[\"{}\"]", key.replace('\\', r"\\").replace('"', "\\\""))
            }
            Step::Key(key) => write!(formatter, "{}{key}", if position == 0 { "" } else { "." }),
        })
    }
}
