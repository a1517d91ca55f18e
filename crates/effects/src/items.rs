//! The items of a JSON reply.

use std::fmt;
use std::str::FromStr;

use chunkmill_output::json_path::{InvalidPath, JsonPath};
use serde_json::value::RawValue;

/// A path to the items of a reply: `items[*]`, `[*]` for a reply that is a list, or `orders[*].lines[*].sku`.
///
/// Without any `[*]`, one is added at the end. A null is an empty list. A list that is missing fails the call,
/// unless the path ends in `?`.
///
/// ```
/// # use chunkmill_effects::ItemsPath;
/// let ids: ItemsPath = "data[*].id".parse()?;
/// assert_eq!(ids.find(r#"{"data": [{"id": 7}, {}]}"#), Some(vec!["7", "null"]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ItemsPath {
    /// Each list is within an item of the one before it.
    lists: Vec<JsonPath>,
    field: JsonPath,
    is_optional: bool,
}

impl ItemsPath {
    /// The JSON of each item, as `json` spells it; or `None` if there is no such list.
    pub fn find<'a>(&self, json: &'a str) -> Option<Vec<&'a str>> {
        let mut items = vec![json];
        for list in &self.lists {
            let within = |json: &'a str| match list.find(json) {
                Some(found) => elements(found),
                None => (self.is_optional && is_json(json)).then(Vec::new),
            };
            items = items.into_iter().map(within).collect::<Option<Vec<_>>>()?.concat();
        }
        if !self.field.steps().is_empty() {
            items.iter_mut().for_each(|item| *item = self.field.find(item).unwrap_or("null"));
        }
        Some(items)
    }

    /// What stands where the outermost list should.
    pub(crate) fn container<'a>(&self, json: &'a str) -> Option<&'a str> {
        self.lists[0].find(json)
    }

    pub(crate) fn missing(&self) -> String {
        format!("the reply has no list at {self}")
    }
}

pub(crate) fn is_json(text: &str) -> bool {
    serde_json::from_str::<&RawValue>(text.trim_start_matches('\u{feff}')).is_ok()
}

/// The items of a JSON array, or none of a null.
pub(crate) fn elements(json: &str) -> Option<Vec<&str>> {
    let items: Option<Vec<&RawValue>> = serde_json::from_str(json.trim_start_matches('\u{feff}')).ok()?;
    Some(items.into_iter().flatten().map(RawValue::get).collect())
}

impl FromStr for ItemsPath {
    type Err = InvalidPath;

    fn from_str(text: &str) -> Result<Self, InvalidPath> {
        let path = text.strip_suffix('?').unwrap_or(text);
        let parse = |part: &str| if matches!(part, "" | ".") { "$" } else { part }.parse();
        let (lists, field) = path.rsplit_once("[*]").unwrap_or((path, ""));
        let lists = lists.split("[*]").map(parse).collect::<Result<_, _>>()?;
        Ok(Self { lists, field: parse(field)?, is_optional: path != text })
    }
}

impl fmt::Display for ItemsPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, path) in self.lists.iter().chain([&self.field]).enumerate() {
            let text = if path.steps().is_empty() { String::new() } else { path.to_string() };
            let dot = if index == 0 || text.is_empty() || text.starts_with('[') { "" } else { "." };
            write!(formatter, "{dot}{text}{}", if index < self.lists.len() { "[*]" } else { "" })?;
        }
        Ok(())
    }
}
