//! From the text of a script to statements that DataFusion plans as they are written.
//!
//! DataFusion's parser accepts the syntax of many databases and its planner drops what it does not know. Here each
//! such clause is rewritten into one that works, or refused.

mod aliases;
mod asof;
mod calls;
mod clauses;
mod dialect;
mod distinct_on;
mod dropped;
mod joins;
mod limits;
mod names;
mod operators;
mod respell;
mod sample;
mod subqueries;
mod synonyms;
mod tokens;
mod types;
mod unnest;
mod using;
mod views;
mod windows;

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::planner::RelationPlanner;
use datafusion::sql::sqlparser::ast::{Expr, Query, Select, Statement, TableFactor, VisitorMut};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

pub use aliases::spell_out_alias;
use dialect::Chunkmill;
use views::Views;

use crate::walk::walk;
use crate::{Error, ErrorKind};

/// Adds the planners for our syntax to a builder that already has its configuration and its other planners.
pub fn install(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let options = &mut builder.config().get_or_insert_default().options_mut().sql_parser;
    options.default_null_ordering = "nulls_last".to_owned();
    options.enable_subquery_sort_elimination = false;

    let planners: [Arc<dyn RelationPlanner>; 2] = [Arc::new(sample::Samples), Arc::new(joins::Joins)];
    builder.relation_planners().get_or_insert_default().splice(0..0, planners);
    let rules = &mut builder.analyzer().get_or_insert_default().rules;
    rules.insert(0, Arc::new(dropped::Dropped));
    rules.insert(1, Arc::new(distinct_on::DistinctOn));
    rules.insert(2, Arc::new(subqueries::Subqueries));
    builder.with_type_planner(Arc::new(types::Types))
}

/// The queries of a script, in order, each a `Statement::Query` or a `Statement::Explain` of one.
///
/// `parameters` are the names and values for `$name`. Views are spelt out in the queries that use them.
pub fn parse(sql: &str, parameters: &[(String, String)]) -> Result<Vec<Statement>> {
    let tokens = tokens::read(sql, parameters)?;
    let dialect = Chunkmill::for_tokens(tokens.len());
    let mut parser =
        Parser::new(&dialect).with_recursion_limit(limits::PARSER_DEPTH).with_tokens_with_locations(tokens);
    let (mut views, mut queries) = (Views::default(), Vec::new());
    loop {
        while parser.consume_token(&Token::SemiColon) {}
        match &parser.peek_token_ref().token {
            Token::EOF => return Ok(queries),
            Token::Word(word) => refuse_by_first_word(word.keyword, &word.value, &parser)?,
            _ => {}
        }
        let mut statement = parser.parse_statement().map_err(syntax_error)?;
        if !matches!(parser.peek_token_ref().token, Token::SemiColon | Token::EOF) {
            return parser.expected("end of statement", parser.peek_token()).map_err(syntax_error);
        }
        match statement {
            Statement::CreateView(mut view) => {
                prepare(&mut view.query, &views)?;
                views.create(view)?;
            }
            Statement::Drop { names, if_exists, .. } => views.remove(&names, if_exists)?,
            _ => {
                prepare(query_of(&mut statement)?, &views)?;
                queries.push(statement);
            }
        }
    }
}

const ONLY_QUERIES: &str = "a script holds queries, EXPLAIN, CREATE VIEW and DROP VIEW";

/// Done before parsing, so that the advice does not depend on whose dialect the rest is in.
fn refuse_by_first_word(keyword: Keyword, word: &str, parser: &Parser) -> Result<()> {
    let is_view = |ahead| matches!(&parser.peek_nth_token_ref(ahead).token, Token::Word(word) if word.keyword == Keyword::VIEW);
    let advice = match keyword {
        Keyword::CREATE if (1..=4).any(is_view) => return Ok(()),
        Keyword::DROP if is_view(1) => return Ok(()),
        Keyword::COPY | Keyword::EXPORT => "run the SELECT with -o FILE, or -o FOLDER and --partition-by",
        Keyword::CREATE => {
            "query files by their path, as in FROM 'data/*.csv'; name a query with CREATE VIEW; \
             keep a table with `chunkmill load`"
        }
        Keyword::INSERT => "add files to a store with `chunkmill load --append`",
        Keyword::UPDATE | Keyword::DELETE | Keyword::MERGE | Keyword::ALTER | Keyword::TRUNCATE => {
            "sources are never changed; write the rows you want with -o FILE"
        }
        Keyword::SET | Keyword::PRAGMA => "pass settings as flags, and values as --set NAME=VALUE",
        Keyword::SHOW | Keyword::DESCRIBE | Keyword::DESC => {
            "`chunkmill info SOURCE` shows columns and types"
        }
        _ if word.eq_ignore_ascii_case("summarize") => "`chunkmill stats SOURCE` summarises each column",
        Keyword::PIVOT => clauses::FOR_PIVOT,
        Keyword::UNPIVOT => clauses::FOR_UNPIVOT,
        Keyword::DROP | Keyword::INSTALL | Keyword::LOAD | Keyword::ATTACH => ONLY_QUERIES,
        _ => return Ok(()),
    };
    plan_err!("this {} statement is not supported: {advice}", word.to_uppercase())
}

fn query_of(statement: &mut Statement) -> Result<&mut Query> {
    match statement {
        Statement::Query(query) => Ok(query),
        Statement::Explain { statement, options: None, query_plan: false, estimate: false, .. }
            if matches!(**statement, Statement::Query(_)) =>
        {
            query_of(statement)
        }
        _ => plan_err!("this statement is not supported: {ONLY_QUERIES}"),
    }
}

fn syntax_error(error: ParserError) -> DataFusionError {
    match error {
        ParserError::RecursionLimitExceeded => limits::too_deep(),
        ParserError::TokenizerError(cause) | ParserError::ParserError(cause) => {
            Error::new(ErrorKind::Syntax, format!("syntax error: {cause}")).into()
        }
    }
}

fn unsupported<T>(clause: &str) -> Result<T> {
    Err(Error::new(ErrorKind::Unsupported, format!("{clause} is not supported")).into())
}

fn prepare(query: &mut Query, views: &Views) -> Result<()> {
    limits::check(query)?;
    let qualified = using::QualifiedNames::of(query);
    finish(walk(query, &mut Rewriter { qualified }))?;
    views.expand(query)?;
    limits::check(query)
}

/// A visitor's step from a fallible one.
fn step(result: Result<()>) -> ControlFlow<DataFusionError> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

fn finish(visit: ControlFlow<DataFusionError>) -> Result<()> {
    visit.break_value().map_or(Ok(()), Err)
}

/// Rewrites the top of an expression. The visit goes on into what is left there.
fn rewrite(expr: &mut Expr) -> Result<()> {
    while let Expr::Function(call) = expr {
        let Some(replacement) = calls::rewrite(call)? else { return Ok(()) };
        *expr = replacement;
    }
    operators::rewrite(expr)
}

struct Rewriter {
    qualified: using::QualifiedNames,
}

impl VisitorMut for Rewriter {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        step(clauses::query(query))
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        distinct_on::lead_ordering_with_keys(query);
        step(windows::in_order_by(query))
    }

    // Columns are named on the way down, while their expressions still read as they were typed.
    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        step(clauses::select(select))?;
        step(distinct_on::resolve_positions(select))?;
        names::name_columns(select);
        unnest::join_to_left(select);
        step(joins::prepare(select, &self.qualified))
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        step(windows::in_select(select))
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Self::Break> {
        step(clauses::table(table))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        step(rewrite(expr))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        step(calls::make_count_signed(expr))
    }
}
