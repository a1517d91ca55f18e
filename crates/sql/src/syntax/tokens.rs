//! From the text of a script to its words, with its parameters bound.

use datafusion::common::{Result, plan_datafusion_err};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::dialect::Chunkmill;
use super::respell::respell;
use super::{limits, syntax_error};

pub(super) fn read(sql: &str, parameters: &[(String, String)]) -> Result<Vec<TokenWithSpan>> {
    let sql = sql.trim_start_matches('\u{feff}');
    let dialect = Chunkmill::default();
    let tokens = Tokenizer::new(&dialect, sql).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| syntax_error(error.into()))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    limits::check_tokens(&tokens)?;
    let bound = replace(tokens, |_, rest| bind(rest, parameters))?;
    replace(bound, respell)
}

/// How many tokens to take out, and what to put in their place.
pub(super) type Replacement = Option<(usize, Vec<Token>)>;

/// Offers each position to `rule`, with the tokens already settled and those still to come.
fn replace(
    tokens: Vec<TokenWithSpan>,
    rule: impl Fn(&[Token], &[Token]) -> Result<Replacement>,
) -> Result<Vec<TokenWithSpan>> {
    let (tokens, spans): (Vec<_>, Vec<_>) = tokens.into_iter().map(|token| (token.token, token.span)).unzip();
    let (mut settled, mut settled_spans, mut next) = (Vec::new(), Vec::new(), 0);
    while next < tokens.len() {
        let (taken, put) =
            rule(&settled, &tokens[next..])?.unwrap_or_else(|| (1, vec![tokens[next].clone()]));
        settled.extend(put);
        settled_spans.resize(settled.len(), spans[next]);
        next += taken;
    }
    Ok(settled.into_iter().zip(settled_spans).map(|(token, span)| TokenWithSpan::new(token, span)).collect())
}

/// Whether `token` is one of these unquoted words.
pub(super) fn is(token: &Token, words: &[&str]) -> bool {
    matches!(token, Token::Word(word)
        if word.quote_style.is_none() && words.iter().any(|wanted| word.value.eq_ignore_ascii_case(wanted)))
}

/// A value becomes one literal and is never read as SQL.
fn bind(rest: &[Token], parameters: &[(String, String)]) -> Result<Replacement> {
    let Token::Placeholder(placeholder) = &rest[0] else { return Ok(None) };
    let name = placeholder.strip_prefix('$').unwrap_or("NAME");
    let (_, value) = parameters
        .iter()
        .rfind(|(given, _)| placeholder.starts_with('$') && given.eq_ignore_ascii_case(name))
        .ok_or_else(|| {
            plan_datafusion_err!("{placeholder} has no value; write ${name} and pass --set {name}=VALUE")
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
