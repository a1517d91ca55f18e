//! `COPY query TO target (options)`.

use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::brackets::outermost;
use super::forms::path_length;
use super::grammar::is;
use super::tokens::beside;
use super::{Statement, read_all, take};
use crate::error::fail;
use crate::{Result, Setting};

type Options = Vec<(String, Setting)>;

/// Where and how a `COPY` writes.
#[derive(Clone, Debug)]
pub struct CopyTo {
    /// It selects the path.
    pub(crate) target: Statement,
    /// By their names in lower case. One that has no value is `true`.
    pub options: Options,
}

/// The tokens of the query and of the path, and the options.
pub(super) fn read(
    mut tokens: Vec<TokenWithSpan>,
) -> Result<(Vec<TokenWithSpan>, Vec<TokenWithSpan>, Options)> {
    let Some(to) = outermost(&tokens, 0).find(|&at| at > 1 && is(&tokens[at].token, &["to"])) else {
        fail!(
            Unsupported,
            "COPY only writes, as in COPY (FROM t) TO 'out.csv'; to read a file, put its path after FROM"
        )
    };
    let mut target = tokens.split_off(to).split_off(1);
    let options = target.split_off(path_length(&target));
    let words = |words: Vec<Token>| beside(&tokens[0], words);
    let (select, from) = (Token::make_keyword("SELECT"), Token::make_keyword("FROM"));
    let query = match &tokens[1..] {
        [first, ..] if first.token == Token::LParen => tokens[1..].to_vec(),
        [table, open, columns @ .., close]
            if (&open.token, &close.token) == (&Token::LParen, &Token::RParen) =>
        {
            [words(vec![select]), columns.to_vec(), words(vec![from]), vec![table.clone()]].concat()
        }
        table => [words(vec![from]), table.to_vec()].concat(),
    };
    Ok((query, target, read_all(options, read_options)?))
}

fn read_options(parser: &mut Parser) -> Result<Options, ParserError> {
    take(parser, &["WITH"]);
    if !parser.consume_token(&Token::LParen) {
        return Ok(Vec::new());
    }
    let options = parser.parse_comma_separated(|parser| {
        let name = parser.parse_identifier()?.value.to_lowercase();
        _ = parser.consume_token(&Token::Eq);
        let has_value = !matches!(parser.peek_token_ref().token, Token::Comma | Token::RParen);
        Ok((name, if has_value { read_value(parser)? } else { Setting::Value("true".to_owned()) }))
    })?;
    parser.expect_token(&Token::RParen).map(|_| options)
}

fn read_value(parser: &mut Parser) -> Result<Setting, ParserError> {
    let next = parser.next_token();
    Ok(match next.token {
        Token::LParen => {
            let items = parser.parse_comma_separated(read_value)?;
            parser.expect_token(&Token::RParen)?;
            Setting::List(items)
        }
        Token::Word(word) => Setting::Value(word.value),
        Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) | Token::Number(text, _) => {
            Setting::Value(text)
        }
        _ => return parser.expected("the value of an option", next),
    })
}
