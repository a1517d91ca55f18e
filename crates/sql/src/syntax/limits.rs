//! Bounds on the shape of a query. Parsing, planning and even dropping a query recurse over it.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Query, TableFactor, Value, VisitorMut};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tokens::is;
use super::{finish, step};
use crate::walk::walk;

/// Brackets inside brackets, and queries inside queries.
const NESTING: usize = 64;
/// The parser descends a few levels for each bracket.
pub(super) const PARSER_DEPTH: usize = 4 * NESTING;
/// Operators applied to the result of operators, as in `a + b + c`.
const EXPRESSION_DEPTH: usize = 256;
/// Subqueries, `BETWEEN` and `coalesce` inside one another in an expression. Each level doubles DataFusion's planning.
const DOUBLINGS: usize = 12;
/// Tables in one query, with its views and `WITH` queries spelt out.
pub(super) const TABLES: usize = 1000;
/// The columns of a `CUBE`, each of which doubles the groupings.
const CUBE_COLUMNS: usize = 12;
/// Tokens with no comma between them, which bounds the depth of whatever the parser builds from them.
const RUN: usize = 20_000;

pub(super) fn too_deep() -> DataFusionError {
    plan_datafusion_err!(
        "the query is nested too deeply: the limits are {NESTING} levels of brackets or views, \
         {DOUBLINGS} of subqueries, BETWEEN or coalesce within an expression, and {EXPRESSION_DEPTH} operators in a chain"
    )
}

pub(super) fn too_many_tables<T>() -> Result<T> {
    plan_err!(
        "the query has more than {TABLES} tables, counting each use of a view or WITH query; \
         read many files with one glob"
    )
}

pub(super) fn check_tokens(tokens: &[TokenWithSpan]) -> Result<()> {
    let (mut enclosing_runs, mut run, mut branches) = (Vec::new(), 0, 0);
    let mut previous = &Token::EOF;
    for token in tokens.iter().map(|token| &token.token) {
        // Each `[]` of `INT[][]` is a level of nesting, though it is closed at once.
        run += if (previous, token) == (&Token::RBracket, &Token::LBracket) {
            RUN / EXPRESSION_DEPTH
        } else {
            1
        };
        previous = token;
        match token {
            Token::LParen | Token::LBracket | Token::LBrace => enclosing_runs.push(run),
            Token::RParen | Token::RBracket | Token::RBrace => run = enclosing_runs.pop().unwrap_or(run),
            Token::SemiColon => (run, branches) = (0, 0),
            next if *next == Token::Comma || is(next, &["when"]) => {
                run = enclosing_runs.last().copied().unwrap_or(0)
            }
            operator if is(operator, &["union", "intersect", "except", "minus", "join"]) => branches += 1,
            _ => {}
        }
        if enclosing_runs.len() > NESTING || run > RUN {
            return Err(too_deep());
        }
        if branches >= TABLES {
            return too_many_tables();
        }
    }
    Ok(())
}

/// Checks the limits, after regrouping long chains of `AND` and `OR` so that they count as shallow.
pub(super) fn check(query: &mut Query) -> Result<()> {
    finish(walk(query, &mut Depth::default()))
}

#[derive(Default)]
struct Depth {
    queries: Vec<Enclosing>,
    expressions: usize,
    doublings: usize,
    tables: usize,
    /// How many tables each `WITH` name stands for.
    with_tables: HashMap<String, usize>,
}

struct Enclosing {
    /// The names of the `WITH` queries still to be visited, last first.
    with_names: Vec<String>,
    tables_before: usize,
}

fn doubles(expr: &Expr) -> bool {
    match expr {
        Expr::Function(call) => {
            matches!(call.name.to_string().to_lowercase().as_str(), "coalesce" | "ifnull" | "nvl")
        }
        other => matches!(
            other,
            Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } | Expr::Between { .. }
        ),
    }
}

impl VisitorMut for Depth {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        let with = query.with.iter().flat_map(|with| &with.cte_tables).rev();
        let with_names = with.map(|table| table.alias.name.value.to_lowercase()).collect();
        self.queries.push(Enclosing { with_names, tables_before: self.tables });
        step(if self.queries.len() > NESTING + 1 { Err(too_deep()) } else { Ok(()) })
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
        // A WITH query counts where it is used.
        if let Some(Enclosing { tables_before, .. }) = self.queries.pop()
            && let Some(name) = self.queries.last_mut().and_then(|outer| outer.with_names.pop())
        {
            self.with_tables.insert(name, self.tables - tables_before);
            self.tables = tables_before;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Self::Break> {
        self.tables += 1;
        if let TableFactor::Table { name, .. } = table
            && let Some(name) = name.0.last().and_then(|name| name.as_ident())
        {
            self.tables += self.with_tables.get(&name.value.to_lowercase()).unwrap_or(&0);
        }
        step(if self.tables > TABLES { too_many_tables() } else { Ok(()) })
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        if matches!(expr, Expr::Cube(columns) if columns.len() > CUBE_COLUMNS) {
            return step(plan_err!("CUBE takes at most {CUBE_COLUMNS} columns"));
        }
        balance(expr);
        self.expressions += 1;
        self.doublings += usize::from(doubles(expr));
        let fits = self.expressions <= EXPRESSION_DEPTH + 1 && self.doublings <= DOUBLINGS;
        step(if fits { Ok(()) } else { Err(too_deep()) })
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        self.expressions -= 1;
        self.doublings -= usize::from(doubles(expr));
        ControlFlow::Continue(())
    }
}

fn balance(expr: &mut Expr) {
    const SHORT: usize = 32;
    let Expr::BinaryOp { op: operator @ (BinaryOperator::And | BinaryOperator::Or), .. } = &*expr else {
        return;
    };
    let links = std::iter::successors(Some(&*expr), |link| match link {
        Expr::BinaryOp { left, op, .. } if op == operator => Some(left),
        _ => None,
    });
    if links.count() <= SHORT {
        return;
    }
    let (operator, mut terms) = (operator.clone(), Vec::new());
    let mut rest = std::mem::replace(expr, Expr::value(Value::Null));
    loop {
        match rest {
            Expr::BinaryOp { left, op, right } if op == operator => {
                terms.push(*right);
                rest = *left;
            }
            first => break terms.push(first),
        }
    }
    terms.reverse();
    *expr = tree(terms, &operator);
}

fn tree(mut terms: Vec<Expr>, operator: &BinaryOperator) -> Expr {
    if terms.len() == 1 {
        return terms.swap_remove(0);
    }
    let right = Box::new(tree(terms.split_off(terms.len() / 2), operator));
    Expr::BinaryOp { left: Box::new(tree(terms, operator)), op: operator.clone(), right }
}
