//! From the text of a script to its tokens, with its parameters bound.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan, Tokenizer};

use super::brackets;
use super::dialect::Chunkmill;
use super::grammar::{self, Replacement, is};
use super::limits;
use crate::error::error;
use crate::{Cause, Result};

pub(super) fn read(sql: &str, parameters: &[(String, String)]) -> Result<Vec<TokenWithSpan>> {
    let dialect = Chunkmill::default();
    let mut tokens = Tokenizer::new(&dialect, sql).tokenize_with_location().map_err(|fault| {
        error!(Syntax, "syntax error: {}", fault.message).at(|| Span::new(fault.location, fault.location))
    })?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    limits::check(&tokens)?;
    let bound = replace(tokens, |_, rest| bind(rest, parameters))?;
    Ok(brackets::adapt(replace(bound, grammar::adapt)?))
}

pub(super) fn words(tokens: &[TokenWithSpan]) -> Arc<[String]> {
    let words = tokens.iter().filter_map(|token| match &token.token {
        Token::Word(word) => Some(&word.value),
        Token::SingleQuotedString(key) => Some(key),
        _ => None,
    });
    words.collect::<BTreeSet<_>>().into_iter().cloned().collect()
}

/// Offers each position to `rule`, with the tokens already settled and those still to come.
fn replace(
    tokens: Vec<TokenWithSpan>,
    rule: impl Fn(&[Token], &[Token]) -> Result<Replacement>,
) -> Result<Vec<TokenWithSpan>> {
    let (tokens, spans): (Vec<_>, Vec<_>) = tokens.into_iter().map(|token| (token.token, token.span)).unzip();
    let (mut settled, mut settled_spans, mut next) = (Vec::new(), Vec::new(), 0);
    while next < tokens.len() {
        let replacement = rule(&settled, &tokens[next..]).map_err(|error| error.at(|| spans[next]))?;
        let (taken, put) = replacement.unwrap_or_else(|| (1, vec![tokens[next].clone()]));
        settled.extend(put);
        settled_spans.resize(settled.len(), spans[next]);
        next += taken;
    }
    Ok(settled.into_iter().zip(settled_spans).map(|(token, span)| TokenWithSpan::new(token, span)).collect())
}

/// A value becomes one literal and is never read as SQL.
fn bind(rest: &[Token], parameters: &[(String, String)]) -> Result<Replacement> {
    let Token::Placeholder(placeholder) = &rest[0] else { return Ok(None) };
    let name = placeholder.strip_prefix('$').unwrap_or("NAME");
    let (_, value) = parameters
        .iter()
        .rfind(|(given, _)| placeholder.starts_with('$') && given.eq_ignore_ascii_case(name))
        .ok_or_else(|| {
            error!(Name, "{placeholder} has no value").because(Cause::MissingParameter(name.to_owned()))
        })?;
    let cast_to_text = matches!(rest, [_, cast, name, ..]
        if (*cast == Token::DoubleColon || is(cast, &["as"])) && is(name, &["varchar", "text", "string"]));
    let number = |digits: &str| Token::Number(digits.to_owned(), false);
    let literal = match value.strip_prefix('-') {
        None if !cast_to_text && is_plain_number(value) => vec![number(value)],
        Some(digits) if !cast_to_text && is_plain_number(digits) => {
            vec![Token::LParen, Token::Minus, number(digits), Token::RParen]
        }
        _ => vec![Token::SingleQuotedString(value.clone())],
    };
    Ok(Some((1, literal)))
}

/// `12` or `0.5`, but not a code such as `007`.
fn is_plain_number(text: &str) -> bool {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    digits(whole) && digits(fraction) && (whole == "0" || !whole.starts_with('0'))
}
