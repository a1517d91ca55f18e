//! From the text of a script to its tokens, with its parameters bound.

use std::sync::Arc;

use datafusion::sql::sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};

use super::dialect::Chunkmill;
use super::grammar::{self, Replacement, is};
use super::{Objects, brackets, limits};
use crate::error::error;
use crate::{Cause, Result};

pub(super) fn read(sql: &str) -> Result<Vec<TokenWithSpan>> {
    let dialect = Chunkmill::default();
    let mut tokens = Tokenizer::new(&dialect, sql).tokenize_with_location().map_err(|fault| {
        error!(Syntax, "syntax error: {}", fault.message).at(|| Span::new(fault.location, fault.location))
    })?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    limits::check(&tokens)?;
    Ok(tokens)
}

/// The tokens with a value for each `$name`, and where those are.
pub(super) fn bind(
    tokens: Vec<TokenWithSpan>,
    objects: &Objects,
) -> Result<(Vec<TokenWithSpan>, Vec<Location>)> {
    let places = tokens.iter().filter(|it| matches!(it.token, Token::Placeholder(_))).map(|it| it.span.start);
    let places = places.collect();
    Ok((replace(tokens, |_, rest| value(rest, objects))?, places))
}

/// The tokens of a query as sqlparser can read them.
pub(super) fn adapt(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    Ok(brackets::adapt(replace(tokens, grammar::adapt)?))
}

pub(super) fn words(tokens: &[TokenWithSpan]) -> impl Iterator<Item = &String> {
    tokens.iter().filter_map(|token| match &token.token {
        Token::Word(word) => Some(&word.value),
        Token::SingleQuotedString(key) => Some(key),
        _ => None,
    })
}

/// The tokens as text that is the same however they were laid out. States keep it, so it must not change.
pub(super) fn spelling(tokens: &[TokenWithSpan]) -> Arc<str> {
    let spelled = tokens.iter().map(|it| match &it.token {
        Token::Word(word) if word.quote_style.is_none() => word.value.to_lowercase(),
        other => other.to_string(),
    });
    spelled.collect::<Vec<_>>().join(" ").into()
}

/// New tokens, which errors place where `written` is.
pub(super) fn beside(written: &TokenWithSpan, tokens: impl IntoIterator<Item = Token>) -> Vec<TokenWithSpan> {
    tokens.into_iter().map(|token| TokenWithSpan::new(token, written.span)).collect()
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
fn value(rest: &[Token], objects: &Objects) -> Result<Replacement> {
    let Token::Placeholder(placeholder) = &rest[0] else { return Ok(None) };
    let name = placeholder.strip_prefix('$');
    if let Some(name) = name.filter(|name| objects.variables.contains_key(&name.to_lowercase())) {
        let name = Token::SingleQuotedString(name.to_owned());
        return Ok(Some((
            1,
            vec![Token::make_word("getvariable", None), Token::LParen, name, Token::RParen],
        )));
    }
    let value = name.and_then(|name| objects.parameter(name)).ok_or_else(|| {
        let name = name.unwrap_or("NAME").to_owned();
        error!(Name, "{placeholder} has no value").because(Cause::MissingParameter(name))
    })?;
    let cast_to_text = matches!(rest, [_, cast, name, ..]
        if (*cast == Token::DoubleColon || is(cast, &["as"])) && is(name, &["varchar", "text", "string"]));
    let number = |digits: &str| Token::Number(digits.to_owned(), false);
    let literal = match value.strip_prefix('-') {
        None if !cast_to_text && is_plain_number(value) => vec![number(value)],
        Some(digits) if !cast_to_text && is_plain_number(digits) => {
            vec![Token::LParen, Token::Minus, number(digits), Token::RParen]
        }
        _ => vec![Token::SingleQuotedString(value.to_owned())],
    };
    Ok(Some((1, literal)))
}

/// `12` or `0.5`, but not a code such as `007`.
pub(crate) fn is_plain_number(text: &str) -> bool {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    digits(whole) && digits(fraction) && (whole == "0" || !whole.starts_with('0'))
}
