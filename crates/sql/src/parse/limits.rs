//! Bounds on the shape of a query. Parsing, planning and even dropping a query recurse over it.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::grammar::is;
use crate::error::error;
use crate::{Error, Result};

/// Brackets, `CASE`s and queries inside one another.
pub(crate) const NESTING: usize = 64;
/// The parser descends a few levels for each bracket.
pub(super) const PARSER_DEPTH: usize = 8 * NESTING;
/// Operators applied to the result of operators, as in `a + b + c`.
pub(crate) const EXPRESSION_DEPTH: usize = 256;
/// Operations in one expression, once those that use an operand twice are spelt out.
pub(crate) const EXPRESSION_SIZE: usize = 500_000;
/// Tables, branches and `WITH` queries in one query.
pub(crate) const TABLES: usize = 1000;
/// Steps in a plan. Unnesting a subquery may copy the query around it.
pub(crate) const OPERATORS: usize = 20_000;
/// The columns of a `CUBE`, each of which doubles the groupings.
pub(crate) const CUBE_COLUMNS: usize = 12;
/// Tokens with no comma between them, which bounds the depth of whatever the parser builds from them.
const RUN: usize = 50_000;

pub(crate) fn too_deep() -> Error {
    error!(
        Limit,
        "the query is nested too deeply: the limits are {NESTING} levels of brackets, CASE or subqueries, \
         and {EXPRESSION_DEPTH} operators in a chain"
    )
}

pub(crate) fn too_many_tables() -> Error {
    error!(Limit, "the query has more than {TABLES} tables; read many files with one glob")
}

pub(crate) fn too_large() -> Error {
    error!(
        Limit,
        "the query is too large: the limits are {OPERATORS} steps in its plan and {EXPRESSION_SIZE} operations \
         in an expression"
    )
}

pub(super) fn check(tokens: &[TokenWithSpan]) -> Result<()> {
    let (mut enclosing_runs, mut run, mut branches) = (Vec::new(), 0, 0);
    let (mut previous, mut cases, mut prefixes) = (&Token::EOF, 0_usize, 0);
    for TokenWithSpan { token, span } in tokens {
        // Each `[]` of `INT[][]` is a level of nesting, though it is closed at once.
        let is_dimension = (previous, token) == (&Token::RBracket, &Token::LBracket);
        run += if is_dimension { RUN / EXPRESSION_DEPTH } else { 1 };
        let is_prefix = is(token, &["not"]) || matches!(token, Token::Minus | Token::Plus | Token::Tilde);
        prefixes = if is_prefix { prefixes + 1 } else { 0 };
        match token {
            Token::LParen | Token::LBracket | Token::LBrace => enclosing_runs.push(run),
            Token::RParen | Token::RBracket | Token::RBrace => run = enclosing_runs.pop().unwrap_or(run),
            Token::SemiColon => (run, branches, cases) = (0, 0, 0),
            _ if *previous == Token::Period => {}
            _ if *token == Token::Comma || is(token, &["when"]) => {
                run = enclosing_runs.last().copied().unwrap_or(0)
            }
            _ if is(token, &["union", "intersect", "except", "minus", "join"]) => {
                (branches, run) = (branches + 1, enclosing_runs.last().copied().unwrap_or(0));
            }
            _ if is(token, &["case"]) => cases += 1,
            _ if is(token, &["end"]) => cases = cases.saturating_sub(1),
            _ => {}
        }
        previous = token;
        let fault = match () {
            () if enclosing_runs.len().max(cases).max(prefixes) > NESTING => too_deep(),
            () if branches >= TABLES => too_many_tables(),
            () if run > RUN => {
                error!(Limit, "an expression has more than {RUN} tokens with no comma between them")
            }
            () => continue,
        };
        return Err(fault.at(|| *span));
    }
    Ok(())
}
