//! The grammar of `PIVOT` and `UNPIVOT`, as statements of their own and as clauses after a table.

use datafusion::sql::sqlparser::ast::{Expr, ExprWithAlias, Ident, Query, SelectItem, TableWithJoins};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::dialect::Chunkmill;
use super::grammar::is;
use super::{expect, take};

type Result<T> = std::result::Result<T, ParserError>;

/// The precedence of the comparisons, and of the `IN` at which the key of a pivot ends.
const COMPARISON: u8 = 20;

#[derive(Debug)]
pub(crate) enum Reshape {
    Pivot(Pivot),
    Unpivot(Unpivot),
}

#[derive(Debug)]
pub(crate) struct Pivot {
    pub on: Vec<On>,
    pub using: Vec<ExprWithAlias>,
    /// By default, all the columns that are not otherwise used.
    pub groups: Option<Vec<Expr>>,
}

/// What decides a row's column.
#[derive(Debug)]
pub(crate) struct On {
    pub keys: Vec<Expr>,
    pub values: PivotValues,
}

#[derive(Debug)]
pub(crate) enum PivotValues {
    /// All that the table has.
    Found,
    Listed(Vec<ExprWithAlias>),
    Selected(Box<Query>),
}

#[derive(Debug)]
pub(crate) struct Unpivot {
    pub columns: Vec<SelectItem>,
    pub name: Ident,
    pub values: Vec<Ident>,
    pub keeps_nulls: bool,
}

fn is_pivot(parser: &mut Parser) -> bool {
    is(&parser.next_token().token, &["pivot", "pivot_wider"])
}

/// `PIVOT t ON a USING sum(b) GROUP BY c`, or `UNPIVOT t ON a, b INTO NAME n VALUE v`.
pub(super) fn statement(parser: &mut Parser) -> Result<(TableWithJoins, Reshape)> {
    let (is_pivot, table) = (is_pivot(parser), parser.parse_table_and_joins()?);
    if is_pivot {
        let on = if take(parser, &["ON"]) { parser.parse_comma_separated(on)? } else { Vec::new() };
        let using = match take(parser, &["USING"]) {
            true => parser.parse_comma_separated(aliased)?,
            false => vec![aliased(&mut Parser::new(&Chunkmill::for_tokens(0)).try_with_sql("count(*)")?)?],
        };
        return Ok((table, Reshape::Pivot(Pivot { on, using, groups: groups(parser)? })));
    }
    expect(parser, "ON")?;
    let columns = parser.parse_comma_separated(Parser::parse_select_item)?;
    let (mut name, mut values) = (Ident::new("name"), vec![Ident::new("value")]);
    if take(parser, &["INTO"]) {
        expect(parser, "NAME")?;
        name = parser.parse_identifier()?;
        take(parser, &["VALUES"]).then_some(()).map_or_else(|| expect(parser, "VALUE"), Ok)?;
        values = names(parser)?;
    }
    Ok((table, Reshape::Unpivot(Unpivot { columns, name, values, keeps_nulls: false })))
}

/// `PIVOT (sum(b) FOR a IN (1, 2) GROUP BY c`, or `UNPIVOT (v FOR n IN (a, b)`, with no last bracket.
pub(super) fn clause(parser: &mut Parser) -> Result<Reshape> {
    if is_pivot(parser) {
        parser.expect_token(&Token::LParen)?;
        let using = parser.parse_comma_separated(aliased)?;
        expect(parser, "FOR")?;
        let mut all = vec![on(parser)?];
        while parser.peek_token_ref().token != Token::EOF && !is(&parser.peek_token_ref().token, &["group"]) {
            all.push(on(parser)?);
        }
        return Ok(Reshape::Pivot(Pivot { on: all, using, groups: groups(parser)? }));
    }
    let keeps_nulls = !take(parser, &["EXCLUDE", "NULLS"]) && take(parser, &["INCLUDE", "NULLS"]);
    parser.expect_token(&Token::LParen)?;
    let values = names(parser)?;
    expect(parser, "FOR")?;
    let name = parser.parse_identifier()?;
    expect(parser, "IN")?;
    let columns = bracketed(parser, |parser| parser.parse_comma_separated(Parser::parse_select_item))?;
    Ok(Reshape::Unpivot(Unpivot { columns, name, values, keeps_nulls }))
}

fn bracketed<T>(parser: &mut Parser, read: impl FnOnce(&mut Parser) -> Result<T>) -> Result<T> {
    parser.expect_token(&Token::LParen)?;
    let value = read(parser)?;
    parser.expect_token(&Token::RParen).map(|_| value)
}

fn names(parser: &mut Parser) -> Result<Vec<Ident>> {
    let listed = |parser: &mut Parser| parser.parse_comma_separated(Parser::parse_identifier);
    if parser.peek_token_ref().token == Token::LParen { bracketed(parser, listed) } else { listed(parser) }
}

fn on(parser: &mut Parser) -> Result<On> {
    let mut key = parser.parse_subexpr(COMPARISON)?;
    if matches!(
        parser.peek_token_ref().token,
        Token::Eq | Token::Neq | Token::Lt | Token::LtEq | Token::Gt | Token::GtEq
    ) {
        key = parser.parse_infix(key, COMPARISON)?;
    }
    let keys = match key {
        Expr::Tuple(keys) => keys,
        key => vec![key],
    };
    let listed = |parser: &mut Parser| match is(&parser.peek_token_ref().token, &["select", "with"]) {
        true => parser.parse_query().map(PivotValues::Selected),
        false if take(parser, &["ANY"]) => Ok(PivotValues::Found),
        false => parser.parse_comma_separated(aliased).map(PivotValues::Listed),
    };
    Ok(On {
        keys,
        values: if take(parser, &["IN"]) { bracketed(parser, listed)? } else { PivotValues::Found },
    })
}

fn aliased(parser: &mut Parser) -> Result<ExprWithAlias> {
    let expr = parser.parse_expr()?;
    let clauses =
        [Keyword::FOR, Keyword::GROUP, Keyword::ORDER, Keyword::LIMIT, Keyword::OFFSET, Keyword::UNION];
    let has_alias = take(parser, &["AS"])
        || matches!(&parser.peek_token_ref().token, Token::Word(word) if !clauses.contains(&word.keyword));
    Ok(ExprWithAlias { expr, alias: has_alias.then(|| parser.parse_identifier()).transpose()? })
}

fn groups(parser: &mut Parser) -> Result<Option<Vec<Expr>>> {
    let is_listed = take(parser, &["GROUP", "BY"]) && !take(parser, &["ALL"]);
    is_listed.then(|| parser.parse_comma_separated(Parser::parse_expr)).transpose()
}
