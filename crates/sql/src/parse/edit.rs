//! `INSERT INTO store ...` and `DELETE FROM store ...`.

use std::path::Path;

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::forms::path_length;
use super::grammar::is;
use super::tokens::beside;
use super::{read_first, take};
use crate::Result;
use crate::error::fail;

type Tokens = Vec<TokenWithSpan>;

/// What the query of a `DELETE` calls the rows that it is asked about. No file has this name.
pub const EDITED_ROWS: &str = "the store's rows\0";

/// Where the values of an `INSERT` go.
#[derive(Clone, Debug)]
pub enum Placing {
    /// To all the store's columns, in their order.
    InOrder,
    /// To these.
    Listed(Vec<String>),
    /// To those that have their names, and that are added if need be.
    ByName,
}

/// The tokens of the store's path after the word `lead`, and those that follow.
fn target(tokens: &[TokenWithSpan], lead: &str) -> Result<(Tokens, Tokens)> {
    let [_, word, rest @ ..] = tokens else { fail!(Syntax, "syntax error: expected {lead} and a store") };
    let length = match rest.first().map(|first| &first.token) {
        Some(name @ Token::Word(_)) if !is(name, &["getvariable"]) => 1,
        _ => path_length(rest),
    };
    if length == 0 || !is(&word.token, &[lead]) {
        fail!(Syntax, "syntax error: expected {lead} and a store");
    }
    Ok((rest[..length].to_vec(), rest[length..].to_vec()))
}

/// The tokens of the path and of the query, and where its columns go.
pub(super) fn insert(tokens: &[TokenWithSpan]) -> Result<(Tokens, Tokens, Placing)> {
    let (path, rest) = target(tokens, "INTO")?;
    let (placing, query) = read_first(rest, |parser| {
        let is_query = is(&parser.peek_nth_token_ref(1).token, &["select", "from", "with", "values"]);
        if take(parser, &["BY", "NAME"]) {
            return Ok(Placing::ByName);
        } else if is_query || !parser.consume_token(&Token::LParen) {
            take(parser, &["BY", "POSITION"]);
            return Ok(Placing::InOrder);
        }
        let names = parser.parse_comma_separated(Parser::parse_identifier)?;
        parser.expect_token(&Token::RParen)?;
        Ok(Placing::Listed(names.into_iter().map(|name| name.value).collect()))
    })?;
    Ok((path, query, placing))
}

/// The tokens of the path, and of the query for those of the [`EDITED_ROWS`] that stay.
pub(super) fn delete(tokens: &[TokenWithSpan]) -> Result<(Tokens, Tokens)> {
    let (path, mut alias) = target(tokens, "FROM")?;
    let condition =
        alias.split_off(alias.iter().position(|it| is(&it.token, &["where"])).unwrap_or(alias.len()));
    if alias.len() > 2 || alias.first().is_some_and(|first| is(&first.token, &["using"])) {
        fail!(Unsupported, "DELETE takes one store and a WHERE, in which a subquery may read other tables");
    }
    let words = |words: &[&str]| beside(&tokens[0], words.iter().map(|word| Token::make_keyword(word)));
    let name = |name: &str| beside(&tokens[0], [Token::make_word(name, Some('"'))]);
    if alias.is_empty() {
        let written = path[0].token.to_string();
        let file =
            Path::new(written.trim_matches(['\'', '"'])).file_name().unwrap_or_default().to_string_lossy();
        alias = name(file.split('.').next().filter(|stem| !stem.is_empty()).unwrap_or("store"));
    }
    let stays = match condition.split_first() {
        Some((word, condition)) => {
            let (open, close) = (beside(word, [Token::LParen]), beside(word, [Token::RParen]));
            [open, condition.to_vec(), close, words(&["IS", "NOT", "TRUE"])].concat()
        }
        None => words(&["FALSE"]),
    };
    Ok((path, [words(&["FROM"]), name(EDITED_ROWS), alias, words(&["WHERE"]), stays].concat()))
}
