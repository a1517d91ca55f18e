use std::time::Duration;

use crate::key::Key;
use crate::value::Value;

/// A row, as a closure sees it.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub(crate) columns: &'a [String],
    pub(crate) values: &'a [Value],
    pub(crate) key: Key,
    /// Counted from 1.
    pub(crate) number: u64,
    pub(crate) page: &'a Value,
    pub(crate) timeout: Option<Duration>,
}

impl<'a> Row<'a> {
    /// The values, in the order of the columns.
    pub fn values(&self) -> &'a [Value] {
        self.values
    }

    /// The text in `column`, or `None` for a null or an unknown name.
    pub fn get(&self, column: &str) -> Option<&'a str> {
        self.values[self.columns.iter().position(|name| name == column)?].text()
    }

    /// What `{@key}` stands for: an id that is the same in every attempt and every run.
    pub fn key(&self) -> String {
        self.key.to_string()
    }

    /// With [`Each::paging`](crate::Each::paging), the cursor or number of the page to fetch.
    pub fn page(&self) -> &'a Value {
        self.page
    }

    /// The time allowed for one attempt. A closure cannot be interrupted, so it must keep to this itself.
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout
    }
}
