//! From the text of a script to its statements.

mod brackets;
mod copy;
mod definitions;
mod dialect;
mod edit;
mod forms;
mod grammar;
mod limits;
mod reshape;
mod script;
mod tokens;

use std::sync::Arc;

pub(crate) use brackets::frame_exclusion;
pub use copy::CopyTo;
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::sql::sqlparser::ast::{Expr, Ident, ObjectName, Query, SelectItem};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan};
pub use definitions::{External, Slot};
pub(crate) use definitions::{Macro, Objects, Views};
use dialect::Chunkmill;
pub use edit::{EDITED_ROWS, Placing};
pub(crate) use forms::{Form, PATH, form_number};
pub(crate) use grammar::{RANKS, UNPACKED_COLUMNS};
pub(crate) use limits::{
    CUBE_COLUMNS, EXPRESSION_DEPTH, EXPRESSION_SIZE, NESTING, OPERATORS, TABLES, too_deep, too_large,
    too_many_tables,
};
pub(crate) use reshape::{On, Pivot, PivotValues, Reshape, Unpivot};
pub use script::{Script, Step};
pub(crate) use tokens::is_plain_number;

use crate::error::{Text, error};
use crate::{Error, Result};

/// A query, or the `EXPLAIN` of one, with all that its script has defined before it.
#[derive(Clone, Debug)]
pub struct Statement {
    pub(crate) query: Arc<Query>,
    pub(crate) explain: Option<Explain>,
    pub(crate) text: Arc<Text>,
    /// The parts of the query that sqlparser's tree has no place for.
    pub(crate) forms: Arc<[Form]>,
    /// Where the value of a parameter was put.
    pub(crate) parameters: Arc<[Location]>,
    pub(crate) views: Views,
    /// A view or a macro has none, and sees those of the statement that uses it.
    pub(crate) objects: Option<Arc<Objects>>,
    /// For its first columns, in the place of their own.
    pub(crate) names: Arc<[Ident]>,
    words: Arc<[String]>,
    /// Its [`tokens::spelling`].
    spelling: Arc<str>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Explain {
    pub is_analyzed: bool,
    pub is_verbose: bool,
}

impl Statement {
    /// Whether this is an `EXPLAIN`.
    pub fn is_explain(&self) -> bool {
        self.explain.is_some()
    }

    /// Whether this is an `EXPLAIN ANALYZE` with no `VERBOSE`.
    pub fn is_analyze(&self) -> bool {
        self.explain.is_some_and(|explain| explain.is_analyzed && !explain.is_verbose)
    }

    /// Whether it selects nothing but a call of `error`, and so either fails or has nothing to show.
    pub fn is_check(&self) -> bool {
        let is_error =
            |name: &ObjectName| plain_name(name).is_some_and(|it| it.value.eq_ignore_ascii_case("error"));
        !self.is_explain() && matches!(self.value(), Some(Expr::Function(call)) if is_error(&call.name))
    }

    /// Every word that may be the name of a column or a nested field.
    pub fn words(&self) -> &[String] {
        &self.words
    }

    /// All that decides what it means, with no regard to spaces, comments and letter case: its text, the definitions
    /// before it, and the values of its parameters and variables.
    pub fn identity(&self) -> String {
        let objects = || self.objects.iter();
        let values = objects().flat_map(|it| it.variables.values()).filter_map(|it| it.outcome.get());
        let values = values.filter_map(|value| array_value_to_string(value.columns().first()?, 0).ok());
        let said = objects().flat_map(|it| &it.said).map(ToString::to_string);
        said.chain(values).chain([self.spelling.to_string()]).collect::<Vec<_>>().join(" ; ")
    }

    /// Whether it has a `//`.
    pub(crate) fn divides_wholly(&self) -> bool {
        self.identity().contains(" // ")
    }

    /// The one expression that it selects.
    pub(crate) fn value(&self) -> Option<&Expr> {
        match &self.query.body.as_select()?.projection[..] {
            [SelectItem::UnnamedExpr(value) | SelectItem::ExprWithAlias { expr: value, .. }] => Some(value),
            _ => None,
        }
    }
}

/// One identifier. In single quotes it would be a path.
pub(crate) fn plain_name(name: &ObjectName) -> Option<&Ident> {
    let [name] = name.0.as_slice() else { return None };
    name.as_ident().filter(|name| name.quote_style != Some('\''))
}

/// What `read` makes of the first of `tokens`, and the others.
fn read_first<T>(
    tokens: Vec<TokenWithSpan>,
    read: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
) -> Result<(T, Vec<TokenWithSpan>)> {
    let end = tokens.last().map_or(Location::empty(), |last| last.span.end);
    let dialect = Chunkmill::for_tokens(tokens.len());
    let mut parser =
        Parser::new(&dialect).with_recursion_limit(limits::PARSER_DEPTH).with_tokens_with_locations(tokens);
    let value = read(&mut parser).map_err(|error| syntax_error(error).at(|| Span::new(end, end)))?;
    let rest = std::iter::repeat_with(|| parser.next_token()).take_while(|next| next.token != Token::EOF);
    Ok((value, rest.collect()))
}

/// What `read` makes of all of `tokens`.
fn read_all<T>(
    tokens: Vec<TokenWithSpan>,
    read: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
) -> Result<T> {
    let whole = |parser: &mut Parser| match read(parser)? {
        value if parser.peek_token_ref().token == Token::EOF => Ok(value),
        _ => parser.expected("end of statement", parser.peek_token()),
    };
    Ok(read_first(tokens, whole)?.0)
}

/// Takes these unquoted words, if they come next. They need not be keywords of sqlparser's.
fn take(parser: &mut Parser, words: &[&str]) -> bool {
    let are_next =
        words.iter().enumerate().all(|(at, word)| grammar::is(&parser.peek_nth_token_ref(at).token, &[word]));
    words.iter().filter(|_| are_next).for_each(|_| parser.advance_token());
    are_next
}

fn expect(parser: &mut Parser, word: &str) -> Result<(), ParserError> {
    if take(parser, &[word]) { Ok(()) } else { parser.expected(word, parser.peek_token()) }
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
