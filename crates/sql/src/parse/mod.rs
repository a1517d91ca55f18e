//! From the text of a script to its statements.

mod brackets;
mod dialect;
mod grammar;
mod limits;
mod tokens;

use std::sync::Arc;

pub(crate) use brackets::frame_exclusion;
use datafusion::sql::sqlparser::ast::{self, CreateTableOptions, CreateView, Ident, ObjectName, Query};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Location, Span, Token};
use dialect::Chunkmill;
pub(crate) use grammar::RANKS;
pub(crate) use limits::{
    CUBE_COLUMNS, EXPRESSION_DEPTH, EXPRESSION_SIZE, NESTING, OPERATORS, TABLES, too_deep, too_large,
    too_many_tables,
};

use crate::error::{Text, error, fail, refuse};
use crate::{Cause, Error, Result};

const ONLY_QUERIES: &str = "a script holds queries, EXPLAIN, CREATE VIEW and DROP VIEW";
pub(crate) const FOR_PIVOT: &str = "write sum(x) FILTER (WHERE ...) for each column";
pub(crate) const FOR_UNPIVOT: &str = "write a UNION ALL";

/// A query, or the `EXPLAIN` of one, with the views that it can use.
#[derive(Clone, Debug)]
pub struct Statement {
    pub(crate) query: Arc<Query>,
    pub(crate) explain: Option<Explain>,
    pub(crate) text: Arc<Text>,
    pub(crate) views: Views,
    words: Arc<[String]>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Explain {
    pub is_analyzed: bool,
    pub is_verbose: bool,
}

/// The latest view comes first, and each sees those that were there when it was made.
#[derive(Clone, Debug, Default)]
pub(crate) struct Views(Option<Arc<(String, Option<View>, Views)>>);

#[derive(Clone, Debug)]
pub(crate) struct View {
    pub statement: Statement,
    pub columns: Vec<Ident>,
}

impl Views {
    pub fn get(&self, name: &str) -> Option<&View> {
        let (name, mut entries) =
            (name.to_lowercase(), std::iter::successors(self.0.as_ref(), |it| it.2.0.as_ref()));
        entries.find(|entry| entry.0 == name)?.1.as_ref()
    }

    fn set(&mut self, name: &str, view: Option<View>) {
        *self = Self(Some(Arc::new((name.to_lowercase(), view, self.clone()))));
    }
}

impl Statement {
    /// Whether this is an `EXPLAIN`.
    pub fn is_explain(&self) -> bool {
        self.explain.is_some()
    }

    /// Every word that may be the name of a column or a nested field.
    pub fn words(&self) -> &[String] {
        &self.words
    }

    /// Lets `name` stand for the rows of another query, as a view does.
    pub fn define(&mut self, name: &str, table: &Self) {
        self.words = self.words.iter().chain(table.words()).cloned().collect();
        self.views.set(name, Some(View { statement: table.clone(), columns: Vec::new() }));
    }
}

/// The queries of a script, in order. `name` is what errors call it, and `parameters` are the values for `$name`.
pub fn parse(sql: &str, name: Option<&str>, parameters: &[(String, String)]) -> Result<Vec<Statement>> {
    let sql = sql.trim_start_matches('\u{feff}').to_owned();
    let text = Arc::new(Text { name: name.map(str::to_owned), sql });
    statements(&text, parameters).map_err(|error| error.within(&text, None))
}

fn statements(text: &Arc<Text>, parameters: &[(String, String)]) -> Result<Vec<Statement>> {
    let tokens = tokens::read(&text.sql, parameters)?;
    let (words, end) =
        (tokens::words(&tokens), tokens.last().map_or(Location::empty(), |last| last.span.end));
    let dialect = Chunkmill::for_tokens(tokens.len());
    let mut parser =
        Parser::new(&dialect).with_recursion_limit(limits::PARSER_DEPTH).with_tokens_with_locations(tokens);
    let (mut views, mut statements) = (Views::default(), Vec::new());
    loop {
        while parser.consume_token(&Token::SemiColon) {}
        let first = parser.peek_token();
        let at_start = |error: Error| error.at(|| first.span);
        match &first.token {
            Token::EOF => return Ok(statements),
            Token::Word(word) => {
                refuse_by_first_word(word.keyword, &word.value, &parser).map_err(at_start)?
            }
            _ => {}
        }
        let parsed = parser.parse_statement().and_then(|parsed| match parser.peek_token_ref().token {
            Token::SemiColon | Token::EOF => Ok(parsed),
            _ => parser.expected("end of statement", parser.peek_token()),
        });
        let statement = |query: Box<Query>, explain, views: &Views| {
            let (text, views, words) = (text.clone(), views.clone(), words.clone());
            Statement { query: query.into(), explain, text, views, words }
        };
        match parsed.map_err(|error| syntax_error(error).at(|| Span::new(end, end)))? {
            ast::Statement::Query(query) => statements.push(statement(query, None, &views)),
            ast::Statement::CreateView(view) => {
                if let Some(name) = new_view(&view, &views).map_err(at_start)? {
                    let columns = view.columns.into_iter().map(|column| column.name).collect();
                    views.set(&name, Some(View { statement: statement(view.query, None, &views), columns }));
                }
            }
            ast::Statement::Drop { names, if_exists, .. } => {
                for name in &names {
                    match plain_name(name).filter(|name| views.get(&name.value).is_some()) {
                        Some(name) => views.set(&name.value, None),
                        None if if_exists => {}
                        None => return Err(at_start(error!(Name, "there is no view {name}"))),
                    }
                }
            }
            ast::Statement::Explain {
                statement: explained,
                analyze,
                verbose,
                options: None,
                format: None,
                query_plan: false,
                estimate: false,
                ..
            } => {
                let ast::Statement::Query(query) = *explained else { return Err(at_start(not_a_query())) };
                let explain = Explain { is_analyzed: analyze, is_verbose: verbose };
                statements.push(statement(query, Some(explain), &views));
            }
            _ => return Err(at_start(not_a_query())),
        }
    }
}

fn not_a_query() -> Error {
    error!(Unsupported, "this statement is not supported: {ONLY_QUERIES}")
}

/// One identifier. In single quotes it would be a path.
pub(crate) fn plain_name(name: &ObjectName) -> Option<&Ident> {
    let [name] = name.0.as_slice() else { return None };
    name.as_ident().filter(|name| name.quote_style != Some('\''))
}

/// The name to give the view, unless one that exists is to stay.
fn new_view(view: &CreateView, views: &Views) -> Result<Option<String>> {
    let has_options = view.options != CreateTableOptions::None
        || !view.cluster_by.is_empty()
        || view.to.is_some()
        || view.params.is_some()
        || view.columns.iter().any(|column| column.data_type.is_some() || column.options.is_some());
    refuse([(view.materialized, "a MATERIALIZED view"), (has_options, "a view with options")])?;
    let Some(name) = plain_name(&view.name) else {
        fail!(Name, "{} cannot name a view; use one word", view.name)
    };
    match views.get(&name.value) {
        Some(_) if view.if_not_exists => Ok(None),
        Some(_) if !view.or_replace => {
            fail!(Name, "the view {name} already exists; write CREATE OR REPLACE VIEW")
        }
        _ => Ok(Some(name.value.clone())),
    }
}

/// Done before parsing, so that the advice does not depend on whose dialect the rest is in.
fn refuse_by_first_word(keyword: Keyword, word: &str, parser: &Parser) -> Result<()> {
    let is_view = |ahead| matches!(&parser.peek_nth_token_ref(ahead).token, Token::Word(word) if word.keyword == Keyword::VIEW);
    let advice = match keyword {
        Keyword::CREATE if (1..=4).any(is_view) => return Ok(()),
        Keyword::DROP if is_view(1) => return Ok(()),
        Keyword::COPY | Keyword::EXPORT => "run the SELECT alone, and name a file or folder as its output",
        Keyword::CREATE => {
            "query files by their path, as in FROM 'data/*.csv'; name a query with CREATE VIEW; \
             keep a table by loading it into a store"
        }
        Keyword::INSERT => "add files to a store by loading them",
        Keyword::UPDATE | Keyword::DELETE | Keyword::MERGE | Keyword::ALTER | Keyword::TRUNCATE => {
            "sources are never changed; select the rows you want into a new file"
        }
        Keyword::SET | Keyword::PRAGMA => {
            "settings and the values of parameters are given outside the script"
        }
        Keyword::SHOW | Keyword::DESCRIBE | Keyword::DESC => {
            "`chunkmill info SOURCE` shows columns and types"
        }
        _ if word.eq_ignore_ascii_case("summarize") => "`chunkmill stats SOURCE` summarises each column",
        Keyword::PIVOT => FOR_PIVOT,
        Keyword::UNPIVOT => FOR_UNPIVOT,
        Keyword::DROP | Keyword::INSTALL | Keyword::LOAD | Keyword::ATTACH => ONLY_QUERIES,
        _ => return Ok(()),
    };
    let word = word.to_uppercase();
    Err(error!(Unsupported, "this {word} statement is not supported: {advice}")
        .because(Cause::Statement(word)))
}

fn syntax_error(error: ParserError) -> Error {
    let (ParserError::TokenizerError(cause) | ParserError::ParserError(cause)) = error else {
        return too_deep();
    };
    // The parser gives its position in no other form than this ending.
    let located = cause.rsplit_once(" at Line: ").and_then(|(message, position)| {
        let (line, column) = position.split_once(", Column: ")?;
        Some((message, Location::new(line.parse().ok()?, column.parse().ok()?)))
    });
    let (message, start) = located.unwrap_or((&cause, Location::empty()));
    error!(Syntax, "syntax error: {message}").at(|| Span::new(start, start))
}
