//! The queries and tables that sqlparser lacks. Each is read here and set aside, and a mark takes its place.
//!
//! A mark is a name in square brackets, which no query of this dialect can hold.

use datafusion::sql::sqlparser::ast::{Ident, Query, TableWithJoins};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::brackets::outermost;
use super::grammar::is;
use super::reshape::{self, Reshape};
use super::tokens::beside;
use super::{read_all, read_first};
use crate::Result;

const MARK: char = '[';
/// The table function that a computed path is given to.
pub(crate) const PATH: &str = "[path]";
const PIVOTS: &[&str] = &["pivot", "unpivot", "pivot_wider", "pivot_longer"];
/// A bracket after any other word holds the arguments of a call.
const BEFORE_QUERY: &[&str] = &[
    "from",
    "join",
    "lateral",
    "as",
    "in",
    "exists",
    "union",
    "all",
    "except",
    "intersect",
    "name",
    "select",
    "pivot",
    "unpivot",
    "describe",
    "summarize",
];
/// What follows a column that happens to be called `describe` or `pivot`.
const AFTER_COLUMN: &[&str] =
    &["is", "in", "not", "and", "or", "like", "ilike", "between", "similar", "glob", "at", "as"];

#[derive(Debug)]
pub(crate) enum Form {
    Describe(Box<Query>),
    Summarize(Box<Query>),
    /// With no table, it is a clause of the one before its mark.
    Reshape(Option<Box<TableWithJoins>>, Reshape),
}

/// The position of the form that a name is the mark of.
pub(crate) fn form_number(name: &Ident) -> Option<usize> {
    name.value.parse().ok().filter(|_| name.quote_style == Some(MARK))
}

#[derive(Default)]
struct Adapter {
    tokens: Vec<TokenWithSpan>,
    forms: Vec<Form>,
}

pub(super) fn adapt(tokens: Vec<TokenWithSpan>) -> Result<(Vec<TokenWithSpan>, Vec<Form>)> {
    let (mut adapter, mut starts) = (Adapter::default(), Vec::new());
    for token in tokens {
        match token.token {
            Token::LParen => starts.push(adapter.tokens.len() + 1),
            Token::RParen => starts.pop().map_or(Ok(()), |start| adapter.bracket(start))?,
            _ => {}
        }
        adapter.tokens.push(token);
    }
    adapter.query(0)?;
    Ok((adapter.tokens, adapter.forms))
}

/// How many of the first tokens are operands joined by `||`.
pub(super) fn path_length(tokens: &[TokenWithSpan]) -> usize {
    let is_at = |at: usize, token: Token| tokens.get(at).is_some_and(|it| it.token == token);
    let mut end = 0;
    loop {
        let is_call = matches!(tokens.get(end).map(|it| &it.token), Some(Token::Word(word)) if word.quote_style.is_none())
            && is_at(end + 1, Token::LParen);
        end = outermost(tokens, end + usize::from(is_call)).next().map_or(tokens.len(), |last| last + 1);
        end += if is_at(end, Token::DoubleColon) { 2 } else { 0 };
        if !is_at(end, Token::StringConcat) {
            return end.min(tokens.len());
        }
        end += 1;
    }
}

impl Adapter {
    fn is(&self, at: usize, words: &[&str]) -> bool {
        self.tokens.get(at).is_some_and(|it| is(&it.token, words))
    }

    fn mark(&mut self, form: Form) -> Token {
        self.forms.push(form);
        Token::make_word(&(self.forms.len() - 1).to_string(), Some(MARK))
    }

    /// The tokens from `start` are all that a pair of brackets holds.
    fn bracket(&mut self, start: usize) -> Result<()> {
        let Some(before) = start.checked_sub(2) else { return self.query(start) };
        let keyword = if self.is(before, &["nulls"]) { before.saturating_sub(2) } else { before };
        if self.is(keyword, PIVOTS) && outermost(&self.tokens, start).any(|at| self.is(at, &["for"])) {
            return self.clause(keyword);
        }
        if self.is(before, BEFORE_QUERY) || !matches!(self.tokens[before].token, Token::Word(_)) {
            return self.query(start);
        }
        self.paths(start);
        Ok(())
    }

    /// `PIVOT (... FOR ...`, after a table and up to its last bracket.
    fn clause(&mut self, keyword: usize) -> Result<()> {
        let clause = self.tokens.split_off(keyword);
        let first = clause[0].clone();
        let mark = self.mark(Form::Reshape(None, read_all(clause, reshape::clause)?));
        let [pivot, call, before, within, any] =
            ["PIVOT", "count", "FOR", "IN", "ANY"].map(Token::make_keyword);
        let (open, close) = (|| Token::LParen, || Token::RParen);
        self.tokens.extend(beside(
            &first,
            [pivot, open(), call, open(), close(), before, mark, within, open(), any, close()],
        ));
        Ok(())
    }

    /// The tokens from `start` may be a query.
    fn query(&mut self, start: usize) -> Result<()> {
        let after_with = || {
            let mut own = outermost(&self.tokens, start).take_while(|&at| !self.is(at, &["select"]));
            own.find(|&at| self.is(at, PIVOTS) && self.tokens[at - 1].token == Token::RParen)
        };
        let head = if self.is(start, &["with"]) { after_with().unwrap_or(start) } else { start };
        let has_table = self.tokens.get(head + 1).is_some_and(|next| {
            matches!(next.token, Token::Word(_) | Token::SingleQuotedString(_) | Token::LParen)
                && !is(&next.token, AFTER_COLUMN)
        });
        let is_pivot = self.is(head, PIVOTS);
        if !(has_table && (is_pivot || self.is(head, &["describe", "desc", "summarize"]))) {
            self.paths(start);
            return Ok(());
        }
        let first = self.tokens[head].clone();
        let select_all = || [Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")];
        let (form, rest) = if is_pivot {
            self.path(head + 1);
            let ((table, reshape), rest) = read_first(self.tokens.split_off(head), reshape::statement)?;
            (Form::Reshape(Some(table.into()), reshape), rest)
        } else {
            self.tokens.drain(head..=head + usize::from(self.is(head + 1, &["table"])));
            let is_query = self.is(head, &["select", "with", "values"]) || self.is(head, PIVOTS);
            if !is_query && self.tokens.get(head).is_some_and(|it| it.token != Token::LParen) {
                self.tokens.splice(head..head, beside(&first, select_all()));
            }
            self.query(head)?;
            let query = read_all(self.tokens.split_off(head), |parser| parser.parse_query())?;
            (
                if is(&first.token, &["summarize"]) { Form::Summarize(query) } else { Form::Describe(query) },
                Vec::new(),
            )
        };
        let mark = self.mark(form);
        self.tokens.extend(beside(&first, select_all().into_iter().chain([mark])).into_iter().chain(rest));
        Ok(())
    }

    /// The tables of the `SELECT`s from `start`.
    fn paths(&mut self, start: usize) {
        let own = outermost(&self.tokens, start).skip_while(|&at| !self.is(at, &["select"]));
        let precedes_table = |&at: &usize| self.is(at, &["from", "join"]) && !self.is(at - 1, &["distinct"]);
        let before: Vec<usize> = own.filter(precedes_table).collect();
        before.into_iter().rev().for_each(|at| self.path(at + 1));
    }

    /// Makes a table of `'logs/' || $day`, or of a variable alone.
    fn path(&mut self, start: usize) {
        let end = start + path_length(&self.tokens[start..]);
        let is_joined =
            outermost(&self.tokens[..end], start).any(|at| self.tokens[at].token == Token::StringConcat);
        if is_joined || self.is(start, &["getvariable"]) && end > start + 1 {
            let first = self.tokens[start].clone();
            self.tokens.splice(end..end, beside(&first, [Token::RParen]));
            let name = Token::make_word(PATH.trim_matches(['[', ']']), Some(MARK));
            self.tokens.splice(start..start, beside(&first, [name, Token::LParen]));
        }
    }
}
