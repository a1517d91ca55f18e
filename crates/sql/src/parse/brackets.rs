//! The differences of grammar that show only in all that a pair of brackets holds.
//!
//! Each function is given the tokens up to a closing bracket, and the position after the opening one.

use chunkmill_functions::Exclude;
use datafusion::sql::sqlparser::ast::{Expr, Value};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::grammar::is;

const EXCLUSIONS: [(&str, Exclude); 4] = [
    ("current row", Exclude::CurrentRow),
    ("group", Exclude::Group),
    ("ties", Exclude::Ties),
    ("no others", Exclude::NoOthers),
];

pub(super) fn adapt(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let (mut settled, mut starts) = (Vec::<TokenWithSpan>::with_capacity(tokens.len()), Vec::new());
    for token in tokens {
        if token.token == Token::RParen
            && let Some(start) = starts.pop()
        {
            move_exclusion(&mut settled, start);
            move_null_treatment(&mut settled, start);
            mark_first_subquery(&mut settled, start);
        }
        if token.token == Token::LParen {
            starts.push(settled.len() + 1);
        }
        settled.push(token);
    }
    settled
}

/// The positions from `start` of the tokens that are in no further brackets. A closing bracket is outside its pair.
pub(super) fn outermost(tokens: &[TokenWithSpan], start: usize) -> impl Iterator<Item = usize> {
    let mut depth = 0;
    (start..tokens.len()).filter(move |&at| {
        depth += i32::from(tokens[at].token == Token::LParen) - i32::from(tokens[at].token == Token::RParen);
        depth == 0
    })
}

fn insert(tokens: &mut Vec<TokenWithSpan>, at: usize, put: impl IntoIterator<Item = Token>) {
    let span = tokens[at - 1].span;
    tokens.splice(at..at, put.into_iter().map(|token| TokenWithSpan::new(token, span)));
}

/// In `last_value(x ORDER BY y IGNORE NULLS)`, the parser wants the last two words before `ORDER BY`.
fn move_null_treatment(tokens: &mut [TokenWithSpan], start: usize) {
    if let [.., treatment, nulls] = &tokens[start..]
        && is(&treatment.token, &["ignore", "respect"])
        && is(&nulls.token, &["nulls"])
    {
        let order = outermost(tokens, start).find(|&at| is(&tokens[at].token, &["order"]));
        order.into_iter().for_each(|order| tokens[order..].rotate_right(2));
    }
}

/// The parser takes the brackets of `IN ((SELECT 1), 2)` for a query, and those of `= ANY ((SELECT 1) UNION ...)` for a value.
fn mark_first_subquery(tokens: &mut Vec<TokenWithSpan>, start: usize) {
    let ([.., operator, word, _], [open, first, ..]) = tokens.split_at(start) else { return };
    if open.token != Token::LParen {
        return;
    }
    let compares =
        matches!(operator.token, Token::Eq | Token::Neq | Token::Lt | Token::LtEq | Token::Gt | Token::GtEq);
    let is_quantified = compares && is(&word.token, &["any", "some", "all"]);
    let is_list = is(&word.token, &["in"]) && is(&first.token, &["select", "with"]);
    let Some(next) = outermost(tokens, start).nth(1) else { return };
    let combines = is(&tokens[next].token, &["union", "intersect", "except", "order", "limit", "offset"]);
    let keyword = Token::make_keyword;
    if is_list && !combines {
        insert(tokens, next, [Token::RParen]);
        insert(tokens, start, [keyword("coalesce"), Token::LParen]);
    } else if is_quantified && combines {
        insert(tokens, tokens.len(), [Token::RParen]);
        insert(tokens, start, [keyword("SELECT"), Token::Mul, keyword("FROM"), Token::LParen]);
    }
}

/// The parser has no `EXCLUDE` in a window's frame. It is moved to the front of the call's `PARTITION BY`, as a
/// placeholder, which no query can hold once its parameters are bound.
fn move_exclusion(tokens: &mut Vec<TokenWithSpan>, start: usize) {
    let ending = EXCLUSIONS.iter().find_map(|(name, _)| {
        let words: Vec<_> = ["exclude"].into_iter().chain(name.split(' ')).collect();
        let at = tokens.len().checked_sub(words.len()).filter(|&at| at > start)?;
        let follows_bound = is(&tokens[at - 1].token, &["preceding", "following", "row"]);
        let is_there = tokens[at..].iter().zip(&words).all(|(token, word)| is(&token.token, &[word]));
        (follows_bound && is_there).then_some((at, name))
    });
    let Some((at, name)) = ending else { return };
    tokens.truncate(at);
    let starts_clause = |token: &Token| is(token, &["partition", "order", "rows", "range", "groups"]);
    let first = start + usize::from(!starts_clause(&tokens[start].token));
    let mark = Token::Placeholder((*name).to_owned());
    let (at, put) = match is(&tokens[first].token, &["partition"]) {
        true => (tokens.len().min(first + 2), vec![mark, Token::Comma]),
        false => (first, vec![Token::make_keyword("PARTITION"), Token::make_keyword("BY"), mark]),
    };
    insert(tokens, at, put);
}

/// What a term of `PARTITION BY` excludes from the frame, if it stands for that.
pub(crate) fn frame_exclusion(term: &Expr) -> Option<Exclude> {
    let Expr::Value(value) = term else { return None };
    let Value::Placeholder(mark) = &value.value else { return None };
    EXCLUSIONS.into_iter().find(|(name, _)| name == mark).map(|(_, exclude)| exclude)
}
