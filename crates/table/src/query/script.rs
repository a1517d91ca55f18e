//! From text to queries and the other steps of a script.

use std::path::Path;

use chunkmill_source::Description;

use super::compose::Additions;
use super::{Action, Query};
use crate::stack::on_deep_stack;
use crate::{Error, Result, Session};

/// Views, temporary tables, macros, variables and a time zone, for the statements that are added after them.
///
/// ```
/// use chunkmill_table::{Script, Session, Step};
///
/// let mut script = Script::new(&Session::new()?);
/// let mut steps = script.add("CREATE TEMP TABLE squares AS SELECT n * n AS n FROM range(4) AS numbers(n)", None)?;
/// steps.extend(script.add("SELECT sum(n) FROM squares", None)?);
/// Step::check_all(&steps)?;
/// for step in steps {
///     match step {
///         Step::Action(action) => action.run()?,
///         Step::Query(query) => assert_eq!(query.batches().next().unwrap()?.num_rows(), 1),
///     }
/// }
/// # Ok::<(), chunkmill_table::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Script {
    session: Session,
    definitions: chunkmill_sql::Script,
    /// Those of the queries that it has been given as views.
    additions: Additions,
}

/// A statement that reads rows. Those of one [`Script`] must run in their order.
#[derive(Clone, Debug)]
#[must_use = "a step does nothing until it is run"]
pub enum Step {
    /// Its rows are for the caller.
    Query(Query),
    /// `COPY`, `INSERT`, `DELETE`, `CREATE TABLE` or `SET VARIABLE`.
    Action(Action),
}

impl Script {
    /// A script that has only the session's parameters so far.
    pub fn new(session: &Session) -> Self {
        let definitions = chunkmill_sql::Script::new(&session.0.parameters);
        Self { session: session.clone(), definitions, additions: Additions::default() }
    }

    /// Lets `name` stand for a query, which must give its rows as they are.
    #[doc(hidden)]
    pub fn define(&mut self, name: &str, table: &Query) {
        self.definitions.define(name, &table.statement);
        self.additions.providers.extend_from_slice(&table.additions.providers);
        self.additions.producers.extend_from_slice(&table.additions.producers);
        self.additions.before.extend_from_slice(&table.additions.before);
    }

    /// Lets `name` stand for a function of the caller's.
    #[doc(hidden)]
    pub fn define_external(&mut self, name: &str, function: chunkmill_sql::External) {
        self.definitions.define_external(name, function);
    }

    /// The one query of `sql`, after the statements of a `prelude` that its errors do not count among their lines.
    #[doc(hidden)]
    pub fn query(self, prelude: &str, sql: &str) -> Result<Query> {
        match <[Query; 1]>::try_from(self.queries(prelude, sql, None)?) {
            Ok([query]) => Ok(query),
            Err(queries) => Err(Error::Usage(format!("expected one query, found {}", queries.len()))),
        }
    }

    fn queries(mut self, prelude: &str, sql: &str, name: Option<&str>) -> Result<Vec<Query>> {
        let (mut steps, mut actions, mut queries) = (self.add(prelude, None)?, Vec::new(), Vec::new());
        steps.extend(self.add(sql, name)?);
        if let Some(Step::Action(_)) = steps.last() {
            return Err(Error::Usage("the last statement must be a query".into()));
        }
        for step in steps {
            match step {
                Step::Action(action) => actions.push(action),
                Step::Query(query) => queries.push(query.after(actions.clone())),
            }
        }
        Ok(queries)
    }

    /// The steps of `sql`. Errors call it `name`, such as the path of its file. No file is opened yet.
    pub fn add(&mut self, sql: &str, name: Option<&str>) -> Result<Vec<Step>> {
        let steps =
            on_deep_stack(|| self.definitions.add(sql, name))?.into_iter().map(|(statement, step)| {
                let query = Query {
                    additions: self.additions.clone(),
                    ..Query::new(self.session.clone(), statement)
                };
                match step {
                    chunkmill_sql::Step::Show => Step::Query(query),
                    step => Step::Action(Action::new(query, step)),
                }
            });
        Ok(steps.collect())
    }

    /// The names of its views and tables, in lower case.
    pub fn tables(&self) -> Vec<String> {
        self.definitions.tables().into_iter().collect()
    }

    /// The names of its macros, in lower case.
    pub fn macros(&self) -> Vec<String> {
        self.definitions.macros()
    }
}

impl Step {
    /// [Checks](Query::check) each step, but for what depends on the rows or the files of an earlier one.
    pub fn check_all(steps: &[Self]) -> Result<()> {
        let mut unwritten = Vec::new();
        for step in steps {
            match step {
                Self::Query(query) => _ = query.planned_schema(&unwritten)?,
                Self::Action(action) => unwritten.extend(action.check(&unwritten)?),
            }
        }
        Ok(())
    }
}

impl Session {
    /// One query, which other statements may precede. No file is opened until it runs.
    pub fn sql(&self, sql: &str) -> Result<Query> {
        Script::new(self).query("", sql)
    }

    /// The queries of a script, in order. An [`Action`] runs before the first query after it does, so a script that ends
    /// with one needs a [`Script`].
    pub fn script(&self, sql: &str) -> Result<Vec<Query>> {
        Script::new(self).queries("", sql, None)
    }

    /// Like [`script`](Self::script), with a name for errors to give, such as the path of its file.
    pub fn named_script(&self, sql: &str, name: &str) -> Result<Vec<Query>> {
        Script::new(self).queries("", sql, Some(name))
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
        let is_one_of = |words: &[&str]| words.iter().any(|known| word.eq_ignore_ascii_case(known));
        // `set 1/*.csv` is a glob, and a statement has a path or a parameter further on.
        is_one_of(&["select", "with", "from", "values", "create", "--"])
            || is_one_of(&["set", "pivot", "unpivot", "describe", "summarize"]) && text.contains(['\'', '$'])
    };
    first_word.is_some_and(opens_query) && !Path::new(source).exists()
}
