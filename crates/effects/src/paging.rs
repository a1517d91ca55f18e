//! Finds a row's next page in the reply to the last.

use std::collections::HashSet;

use chunkmill_output::json_path::JsonPath;

use crate::items::{ItemsPath, elements};
use crate::key::Key;
use crate::outcome::Outcome;
use crate::value::Value;

/// How one row's pages follow each other.
///
/// A page is *empty* if it has no [items](crate::Each::items) or, without those, is `[]` or blank.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Paging {
    /// `{@cursor}` is what the last reply has at this path, until that is missing, null, false or empty.
    /// For the first page it is null, and a URL's parameter with it is left out.
    Cursor(JsonPath),
    /// The last reply has the next URL at this path. It must be at the same origin.
    Url(JsonPath),
    /// The same, for the `Link` header's `rel="next"`.
    Link,
    /// `{@page}` counts up from this, until a page is empty.
    Numbers(i64),
    /// `{@offset}` is the number of items so far, until a page is empty.
    Offset,
}

impl Paging {
    pub(crate) fn follows_urls(&self) -> bool {
        matches!(self, Self::Url(_) | Self::Link)
    }

    pub(crate) fn first(&self) -> Value {
        match self {
            Self::Cursor(_) | Self::Url(_) | Self::Link => Value::Null,
            Self::Numbers(first) => (*first).into(),
            Self::Offset => 0.into(),
        }
    }
}

/// Where a row is among its pages.
pub(crate) struct Pager {
    /// The cursor, URL or number of the page that is due.
    pub(crate) token: Value,
    /// Counted from 1.
    pub(crate) page: u32,
    items: i64,
    tokens: HashSet<Key>,
    last_reply: Option<Key>,
}

impl Pager {
    pub(crate) fn new(paging: &Paging) -> Self {
        Self { token: paging.first(), page: 1, items: 0, tokens: HashSet::new(), last_reply: None }
    }

    /// What a journal knows this page of `row` by.
    pub(crate) fn key(&self, row: Key) -> Key {
        Key::of([&row.0[..], &self.page.to_le_bytes(), self.token.json().as_bytes()])
    }

    /// Moves past a page that succeeded, and says whether another follows, or why paging would never end.
    pub(crate) fn turn(
        &mut self,
        paging: &Paging,
        items: Option<&ItemsPath>,
        page: &Outcome,
    ) -> Result<bool, String> {
        let reply = page.output.as_deref().unwrap_or_default();
        let items = match items {
            Some(items) => items.find(reply),
            None if reply.trim().is_empty() => Some(Vec::new()),
            None => elements(reply),
        };
        let (count, is_empty) = (items.as_ref().map(Vec::len), items.as_ref().is_some_and(Vec::is_empty));
        let content = Key::of(items.unwrap_or(vec![reply]).into_iter().map(str::as_bytes));
        if !is_empty && self.last_reply.replace(content) == Some(content) {
            return Err(
                "the page is the same as the last, so the server does not see which is asked for".into()
            );
        }
        let next = match paging {
            Paging::Cursor(path) | Paging::Url(path) => {
                path.find(reply).map_or(Value::Null, Value::from_json)
            }
            Paging::Link => page.header("link").and_then(next_link).into(),
            Paging::Numbers(_) | Paging::Offset if is_empty => Value::Null,
            Paging::Numbers(first) if count.is_some() => first.saturating_add(self.page.into()).into(),
            _ => {
                self.items += count
                    .ok_or("the reply is not a list, so an empty page cannot be told; name its items")?
                    as i64;
                self.items.into()
            }
        };
        if next.text().is_none_or(str::is_empty) || next == Value::Json("false".into()) {
            return Ok(false);
        }
        if !self.tokens.insert(Key::of([next.json().as_bytes()])) {
            // Some servers end by giving the last cursor again, with nothing.
            return if is_empty { Ok(false) } else { Err("the next page is one that came before".into()) };
        }
        (self.token, self.page) = (next, self.page.saturating_add(1));
        Ok(true)
    }
}

/// The target of `rel="next"` in a list such as `<a>; rel="prev", <b>; rel="next"`.
fn next_link(header: &str) -> Option<&str> {
    header.split('<').filter_map(|link| link.split_once('>')).find_map(|(target, parameters)| {
        let mut parameters = parameters.split([';', ',']).filter_map(|parameter| parameter.split_once('='));
        let (_, relations) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("rel"))?;
        relations.split([' ', '"']).any(|relation| relation.eq_ignore_ascii_case("next")).then_some(target)
    })
}
