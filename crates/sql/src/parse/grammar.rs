//! Where DuckDB's grammar and the parser's differ: its tokens, written as the parser can read them.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Word};

use crate::Result;
use crate::error::fail;

/// How many tokens to take out, and what to put in their place.
pub(super) type Replacement = Option<(usize, Vec<Token>)>;

/// Window functions that take an `ORDER BY` of their own and nothing else.
pub(crate) const RANKS: &[&str] = &["row_number", "rank", "percent_rank", "cume_dist"];
/// What `*COLUMNS` is called as one word.
pub(crate) const UNPACKED_COLUMNS: &str = "*COLUMNS";
const SAMPLE_METHODS: &[&str] = &["bernoulli", "system", "reservoir"];

/// Whether `token` is one of these unquoted words.
pub(super) fn is(token: &Token, words: &[&str]) -> bool {
    matches!(token, Token::Word(word)
        if word.quote_style.is_none() && words.iter().any(|wanted| word.value.eq_ignore_ascii_case(wanted)))
}

pub(super) fn adapt(settled: &[Token], rest: &[Token]) -> Result<Replacement> {
    let word = |word| Token::make_keyword(word);
    let starts_join = |token| is(token, &["join", "inner", "left", "right", "full", "cross", "natural"]);
    if let [Token::Word(name), after @ ..] = rest
        && is_name(settled.last(), name.keyword, after)
    {
        return Ok(Some((1, vec![Token::Word(Word { keyword: Keyword::NoKeyword, ..name.clone() })])));
    }
    Ok(match rest {
        [Token::DoubleEq, ..] => Some((1, vec![Token::Eq])),
        // The type `STRUCT(a INT)`, under the name that this dialect knows it by.
        [name, Token::LParen, ..] if is(name, &["struct"]) => Some((1, vec![word("TUPLE")])),
        // The parser has only Snowflake's ASOF JOIN, but lets ClickHouse's GLOBAL mark any join. We borrow the mark.
        [asof, join, ..] if is(asof, &["asof"]) && starts_join(join) => Some((1, vec![word("GLOBAL")])),
        [global, join, ..] if is(global, &["global"]) && starts_join(join) => {
            fail!(Unsupported, "GLOBAL JOIN is not supported");
        }
        [positional, join, ..] if is(positional, &["positional"]) && is(join, &["join"]) => {
            fail!(Unsupported, "POSITIONAL JOIN is not supported; join on row_number() OVER ()");
        }
        // With no SELECT, the parser would end the query after its tables.
        [from, after @ ..] if is(from, &["from"]) && lacks_select(settled, after) => {
            Some((1, vec![word("SELECT"), Token::Mul, from.clone()]))
        }
        [Token::Comma, after @ ..] if ends_list(after) => Some((1, Vec::new())),
        // The parser would take these for aliases.
        [test, ..] if is(test, &["isnull", "notnull"]) && settled.last().is_some_and(ends_operand) => {
            let not = is(test, &["notnull"]).then(|| word("NOT"));
            Some((1, [word("IS")].into_iter().chain(not).chain([word("NULL")]).collect()))
        }
        // With no argument, the parser would read `ORDER` as one.
        [Token::LParen, order, by, ..]
            if is(order, &["order"])
                && is(by, &["by"])
                && settled.last().is_some_and(|name| is(name, RANKS)) =>
        {
            Some((1, vec![Token::LParen, Token::Mul]))
        }
        [Token::Mul, columns, Token::LParen, ..]
            if is(columns, &["columns"])
                && matches!(settled.last(), Some(Token::LParen | Token::LBracket | Token::Comma)) =>
        {
            Some((2, vec![Token::make_word(UNPACKED_COLUMNS, None)]))
        }
        [Token::Mul, Token::Mul, ..] => Some((2, vec![Token::Caret])),
        [filter, Token::LParen, next, ..]
            if is(filter, &["filter"]) && settled.last() == Some(&Token::RParen) && !is(next, &["where"]) =>
        {
            Some((2, vec![filter.clone(), Token::LParen, word("WHERE")]))
        }
        [lateral, unnest, ..] if is(lateral, &["lateral"]) && is(unnest, &["unnest"]) => {
            Some((1, Vec::new()))
        }
        // Every use of a WITH query has the same rows, with or without the hint.
        [not, hint, Token::LParen, ..] if is(not, &["not"]) && is(hint, &["materialized"]) => {
            Some((2, Vec::new()))
        }
        [hint, Token::LParen, ..] if is(hint, &["materialized"]) => Some((1, Vec::new())),
        [using, sample, ..] if is(using, &["using"]) && is(sample, &["sample"]) => {
            Some(sample_clause(word("SAMPLE"), &rest[2..], 2))
        }
        [sample, ..] if is(sample, &["tablesample"]) => Some(sample_clause(sample.clone(), &rest[1..], 1)),
        _ => None,
    })
}

/// Whether a word is a column's name here, though the parser knows it from some other database.
fn is_name(before: Option<&Token>, word: Keyword, after: &[Token]) -> bool {
    let follows = |words| before.is_some_and(|before| is(before, words));
    let opens_bracket = after.first() == Some(&Token::LParen);
    match word {
        _ if before == Some(&Token::Period) => true,
        Keyword::USER | Keyword::CURRENT_USER | Keyword::SESSION_USER | Keyword::MINUS => true,
        Keyword::SORT | Keyword::CLUSTER | Keyword::DISTRIBUTE => {
            !after.first().is_some_and(|next| is(next, &["by"]))
        }
        Keyword::TOP => !matches!(after, [Token::Number(..), ..]),
        Keyword::VALUES | Keyword::STRUCT | Keyword::TRIM => !opens_bracket,
        Keyword::EXCLUDE => before != Some(&Token::Mul),
        Keyword::VIEW => !follows(&["lateral"]),
        Keyword::EXPLAIN => true,
        Keyword::INTERVAL => {
            let has_length = match after {
                [Token::Number(..) | Token::SingleQuotedString(_) | Token::LParen, ..] => true,
                [Token::Minus, _, unit, ..] => is_time_unit(unit),
                _ => false,
            };
            !has_length && before != Some(&Token::DoubleColon) && !follows(&["as"])
        }
        _ => false,
    }
}

fn is_time_unit(token: &Token) -> bool {
    let units = ["year", "month", "week", "day", "hour", "minute", "second"];
    matches!(token, Token::Word(word) if units.contains(&word.value.to_lowercase().trim_end_matches('s')))
}

/// Whether the `FROM` between these tokens opens a query that has no `SELECT`.
fn lacks_select(before: &[Token], after: &[Token]) -> bool {
    let before = own_tokens(before.iter().rev(), &Token::RParen, &Token::LParen);
    // What else has a FROM, such as `extract(year FROM day)`, starts with none of these words.
    let opens_query =
        |first: &&Token| is(first, &["with", "describe", "desc", "summarize", "all", "distinct", "by"]);
    let is_select = |token: &&Token| is(token, &["select"]);
    before.last().is_none_or(opens_query)
        && !before.iter().any(is_select)
        && !own_tokens(after.iter(), &Token::LParen, &Token::RParen).iter().any(is_select)
}

/// The tokens up to the edge of one `SELECT`, without those in brackets.
fn own_tokens<'a>(
    tokens: impl Iterator<Item = &'a Token>,
    inward: &Token,
    outward: &Token,
) -> Vec<&'a Token> {
    let (mut own, mut depth, mut tokens) = (Vec::new(), 0, tokens.peekable());
    while let Some(token) = tokens.next() {
        let is_star_except = is(token, &["except"]) && tokens.peek() == Some(&&Token::Mul);
        let is_edge =
            *token == Token::SemiColon || is(token, &["union", "intersect", "except"]) && !is_star_except;
        match depth {
            0 if is_edge || token == outward => break,
            _ if token == inward => depth += 1,
            _ if token == outward => depth -= 1,
            0 => own.push(token),
            _ => {}
        }
    }
    own
}

/// Whether a comma before these tokens is a trailing one.
fn ends_list(after: &[Token]) -> bool {
    match after {
        [] | [Token::SemiColon | Token::RParen | Token::RBracket | Token::RBrace, ..] => true,
        [clause, by, ..] if is(clause, &["group", "order"]) => is(by, &["by"]),
        [clause, Token::Number(..), ..] if is(clause, &["limit"]) => true,
        [clause, ..] => is(clause, &["where", "having"]),
    }
}

fn ends_operand(token: &Token) -> bool {
    let opens = ["as", "select", "distinct", "by", "where", "on", "and", "or", "not", "when", "then", "else"];
    matches!(
        token,
        Token::Word(_) | Token::RParen | Token::RBracket | Token::SingleQuotedString(_) | Token::Number(..)
    ) && !is(token, &opens)
}

/// Turns `reservoir(5 ROWS)`, `10%` and `10% (bernoulli, 42)` into standard SQL.
fn sample_clause(keyword: Token, rest: &[Token], before: usize) -> (usize, Vec<Token>) {
    let (mut clause, mut taken) = (vec![keyword], 0);
    for token in rest.iter().take(5) {
        let is_unit = matches!(clause.last(), Some(Token::Number(..)));
        match token {
            method if taken == 0 && is(method, &["reservoir"]) => {}
            method if taken == 0 && is(method, SAMPLE_METHODS) => clause.push(token.clone()),
            Token::LParen if taken <= 1 && !is_unit => clause.push(Token::LParen),
            Token::Number(..) => clause.push(token.clone()),
            Token::Mod if is_unit => clause.push(Token::make_keyword("PERCENT")),
            unit if is_unit && is(unit, &["percent", "rows"]) => clause.push(token.clone()),
            _ => break,
        }
        taken += 1;
    }
    match &rest[taken..] {
        [Token::LParen, method, Token::RParen, ..] if is(method, SAMPLE_METHODS) => taken += 3,
        [Token::LParen, method, Token::Comma, seed, Token::RParen, ..] if is(method, SAMPLE_METHODS) => {
            clause.extend([Token::make_keyword("REPEATABLE"), Token::LParen, seed.clone(), Token::RParen]);
            taken += 5;
        }
        _ => {}
    }
    (before + taken, clause)
}
