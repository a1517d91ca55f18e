use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use serde_json::value::RawValue;

use crate::error::{Error, Result, invalid};
use crate::value::Value;

/// A place in a JSON reply, such as `user.name`, `choices[0].text` or `choices.0.text`.
///
/// ```
/// # use chunkmill_effects::{JsonPath, Value};
/// let path: JsonPath = "items[1].price".parse()?;
/// assert_eq!(path.find(r#"{"items": [{}, {"price": 1.50}]}"#), Some(Value::Json("1.50".into())));
/// # Ok::<(), chunkmill_effects::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JsonPath {
    steps: Vec<String>,
}

impl JsonPath {
    /// The value at this path, or `None` if there is none or `json` is not JSON.
    pub fn find(&self, json: &str) -> Option<Value> {
        let mut found: &RawValue = serde_json::from_str(json.trim_start_matches('\u{feff}')).ok()?;
        for step in &self.steps {
            found = if found.get().starts_with('[') {
                *serde_json::from_str::<Vec<&RawValue>>(found.get()).ok()?.get(step.parse::<usize>().ok()?)?
            } else {
                *serde_json::from_str::<HashMap<String, &RawValue>>(found.get()).ok()?.get(step)?
            };
        }
        Some(Value::from_json(found.get()))
    }
}

impl FromStr for JsonPath {
    type Err = Error;

    fn from_str(path: &str) -> Result<Self> {
        // JSONPath starts with `$` and jq with a dot.
        let mut rest = path
            .strip_prefix('$')
            .filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
            .unwrap_or(path);
        let mut steps = Vec::new();
        while !rest.is_empty() || path.is_empty() {
            rest = rest.strip_prefix('.').unwrap_or(rest);
            let step = if let Some(quoted) = rest.strip_prefix("[\"") {
                quoted.split_once("\"]")
            } else if let Some(index) = rest.strip_prefix('[') {
                index.split_once(']').filter(|(index, _)| index.parse::<usize>().is_ok())
            } else {
                Some(rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())))
            };
            let Some((step, after)) = step.filter(|(step, _)| !step.is_empty()) else {
                return invalid(format!(
                    "'{path}' is not a JSON path such as user.name, items[0].id or [\"a.b\"]"
                ));
            };
            steps.push(step.to_owned());
            rest = after;
        }
        Ok(Self { steps })
    }
}

impl fmt::Display for JsonPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.steps.join("."))
    }
}
