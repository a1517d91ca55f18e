//! From text to queries.

use std::path::Path;

use chunkmill_source::Description;

use super::Query;
use crate::stack::on_deep_stack;
use crate::{Error, Result, Session};

impl Session {
    /// One query, which views may precede. No file is opened until it runs.
    pub fn sql(&self, sql: &str) -> Result<Query> {
        match <[Query; 1]>::try_from(self.script(sql)?) {
            Ok([query]) => Ok(query),
            Err(queries) => Err(Error::Usage(format!("expected one query, found {}", queries.len()))),
        }
    }

    /// The queries of a script, in order.
    pub fn script(&self, sql: &str) -> Result<Vec<Query>> {
        self.parse(sql, None)
    }

    /// Like [`script`](Self::script), with a name for errors to give, such as the path of its file.
    pub fn named_script(&self, sql: &str, name: &str) -> Result<Vec<Query>> {
        self.parse(sql, Some(name))
    }

    fn parse(&self, sql: &str, name: Option<&str>) -> Result<Vec<Query>> {
        let statements = on_deep_stack(|| chunkmill_sql::parse(sql, name, &self.0.parameters))?;
        Ok(statements.into_iter().map(|statement| Query::new(self.clone(), statement)).collect())
    }

    /// All rows of a file, glob, folder or store, of standard input (`-`), or of a `SELECT`.
    pub fn source(&self, source: &str) -> Result<Query> {
        if is_query(source) {
            return self.sql(source);
        }
        self.sql(&format!("SELECT * FROM '{}'", source.replace('\'', "''")))
    }

    /// How a source is read: its files, their dialects, and its columns as a sample shows them.
    pub fn describe(&self, source: &str) -> Result<Description> {
        self.source(source)?.describe()
    }
}

/// Whether a source is a `SELECT` and not a path.
pub fn is_query(source: &str) -> bool {
    let text = source.trim_start_matches(|first: char| first.is_whitespace() || first == '(');
    let first_word = text.split_once(|next: char| next.is_whitespace() || next == '(').map(|(word, _)| word);
    let opens_query = |word: &str| {
        ["select", "with", "from", "values", "create", "--"]
            .iter()
            .any(|known| word.eq_ignore_ascii_case(known))
    };
    first_word.is_some_and(opens_query) && !Path::new(source).exists()
}
