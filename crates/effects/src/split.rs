//! Gives each row of a batch its part of the reply.

use std::collections::HashMap;

use chunkmill_output::json_path::JsonPath;
use serde_json::value::RawValue;

use crate::items::{ItemsPath, elements, is_json};
use crate::outcome::{Failure, FailureKind};
use crate::row::Row;
use crate::value::Value;

/// How the reply to a batch is shared among its rows.
///
/// Its parts are the items at [`Each::items`](crate::Each::items). Without that they are the lines of a program's
/// output, and for any other call the items of a JSON array, or else JSON Lines.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Split {
    /// There is one part for each row, in their order. An empty reply gives each an empty part.
    #[default]
    InOrder,
    /// A row gets the part that has its value of the column at the path, and fails if none has.
    /// The reply may also be an object whose keys are those values.
    ByKey(String, JsonPath),
    /// Every row gets the whole reply.
    Whole,
}

pub(crate) struct Splitter<'a> {
    pub(crate) split: &'a Split,
    pub(crate) items: Option<&'a ItemsPath>,
    pub(crate) is_program: bool,
}

impl Splitter<'_> {
    pub(crate) fn split(
        &self,
        reply: &str,
        rows: &[Row<'_>],
    ) -> Result<Vec<Result<String, Failure>>, Failure> {
        let unsplit = |message| Failure::permanent(message).of_kind(FailureKind::ReplyNotSplit);
        let parts = || {
            self.parts(reply).ok_or_else(|| {
                unsplit(
                    self.items
                        .map_or("the call was made, but its reply is not a list".into(), ItemsPath::missing),
                )
            })
        };
        match self.split {
            Split::Whole => Ok(vec![Ok(reply.to_owned()); rows.len()]),
            Split::InOrder if reply.is_empty() && self.items.is_none() => {
                Ok(vec![Ok(String::new()); rows.len()])
            }
            Split::InOrder => match parts()? {
                parts if parts.len() == rows.len() => {
                    Ok(parts.into_iter().map(|part| Ok(part.into())).collect())
                }
                parts => Err(unsplit(format!(
                    "the call was made, but its reply does not have a part for each row: {} for {}",
                    parts.len(),
                    rows.len()
                ))),
            },
            Split::ByKey(column, path) => {
                let key = |part| Some((Value::from_json(path.find(part)?).text()?.to_owned(), part));
                let keyed = match self.members(reply, path) {
                    Some(members) => members,
                    None => parts()?.into_iter().filter_map(key).collect(),
                };
                Ok(by_key(keyed, rows, column))
            }
        }
    }

    fn parts<'r>(&self, reply: &'r str) -> Option<Vec<&'r str>> {
        match self.items {
            Some(items) => items.find(reply),
            None if self.is_program => Some(reply.split_inclusive('\n').collect()),
            None if is_json(reply) => elements(reply),
            None => reply.lines().map(|line| is_json(line).then_some(line)).collect(),
        }
    }

    /// An object that has `path` itself is one line of JSON Lines.
    fn members<'r>(&self, reply: &'r str, path: &JsonPath) -> Option<Vec<(String, &'r str)>> {
        let object = self.items.map_or(Some(reply), |items| items.container(reply))?;
        let members: HashMap<String, &RawValue> = serde_json::from_str(object).ok()?;
        Some(match path.find(object).filter(|_| !path.steps().is_empty()) {
            Some(key) => vec![(Value::from_json(key).text()?.to_owned(), object)],
            None => members.into_iter().map(|(key, part)| (key, part.get())).collect(),
        })
    }
}

fn by_key(keyed: Vec<(String, &str)>, rows: &[Row<'_>], column: &str) -> Vec<Result<String, Failure>> {
    // `None` where parts differ.
    let mut parts = HashMap::new();
    for (key, part) in keyed {
        parts.entry(key).or_insert(Some(part)).take_if(|known| *known != part);
    }
    let find = |row: &Row<'_>| match row.get(column).and_then(|key| parts.get(key)) {
        Some(Some(part)) => Ok((*part).to_owned()),
        Some(None) => {
            Err(Failure::permanent(format!("the reply has several items with this row's {column}")))
        }
        None => Err(Failure::permanent(format!("the reply has no item with this row's {column}"))),
    };
    rows.iter().map(find).collect()
}
