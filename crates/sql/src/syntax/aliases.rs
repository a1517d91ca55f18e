//! `SELECT a * b AS total, total / 2 FROM t WHERE total > 9`: an alias stands for its expression, if no column has its name.

use std::ops::ControlFlow;

use chunkmill_scan::same_name;
use datafusion::common::{DataFusionError, Result, Span, plan_err};
use datafusion::sql::sqlparser::ast::{Expr, Ident, Query, Select, SelectItem, Statement, VisitorMut};

use super::{finish, step};
use crate::walk::{read_expressions, walk};

/// The parts of an alias's expression. Aliases that each use the last one twice would double it without end.
const MOST_PARTS: usize = 2000;

/// Spells out the alias `name` in the `SELECT` that uses it at `place`. Says whether there is one.
pub fn spell_out_alias(statement: &mut Statement, name: &str, place: Span) -> Result<bool> {
    let mut finder = Finder { name, place, found: false };
    finish(walk(statement, &mut finder))?;
    Ok(finder.found)
}

struct Finder<'a> {
    name: &'a str,
    place: Span,
    found: bool,
}

impl Finder<'_> {
    fn spell_out(&mut self, select: &mut Select) -> Result<()> {
        // The names that we give to unnamed columns have no place in the text.
        let is_meant = |alias: &Ident| same_name(&alias.value, self.name) && alias.span.start.line > 0;
        let defined = select.projection.iter().enumerate().find_map(|(position, item)| match item {
            SelectItem::ExprWithAlias { expr, alias } if is_meant(alias) => Some((position, expr.clone())),
            _ => None,
        });
        let Some((position, meaning)) = defined else { return Ok(()) };
        let (mut later, mut condition) =
            (select.projection[position + 1..].to_vec(), select.selection.clone());
        let mut replacer = Replacer { finder: self, meaning: &meaning, subqueries: 0, saw_place: false };
        _ = (walk(&mut later, &mut replacer), walk(&mut condition, &mut replacer));
        if !replacer.saw_place || !is_reusable(&meaning, self.name)? {
            return Ok(());
        }
        select.projection.splice(position + 1.., later);
        (select.selection, self.found) = (condition, true);
        Ok(())
    }
}

/// An alias of a column with the same name, as in `lower(a) AS a`, is not: it is the column that is missing.
fn is_reusable(meaning: &Expr, name: &str) -> Result<bool> {
    let (mut parts, mut names_itself, mut is_random) = (0, false, false);
    _ = read_expressions(meaning, |part| {
        parts += 1;
        match part {
            Expr::Identifier(other) => names_itself |= same_name(&other.value, name),
            Expr::Function(call) => {
                is_random |= ["random", "rand", "uuid"].iter().any(|it| same_name(it, &call.name.to_string()))
            }
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
    if is_random || parts > MOST_PARTS {
        let fault = if is_random {
            "would have another random value at each use"
        } else {
            "is too long to use again"
        };
        return plan_err!("{name} {fault}; compute it in a subquery");
    }
    Ok(!names_itself)
}

impl VisitorMut for Finder<'_> {
    type Break = DataFusionError;

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        step(self.spell_out(select))
    }
}

struct Replacer<'a> {
    finder: &'a Finder<'a>,
    meaning: &'a Expr,
    /// How deep the visit is in subqueries, whose names are their own.
    subqueries: usize,
    saw_place: bool,
}

impl VisitorMut for Replacer<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.subqueries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.subqueries -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Expr::Identifier(name) = expr
            && self.subqueries == 0
            && same_name(&name.value, self.finder.name)
        {
            self.saw_place |= Span::try_from_sqlparser_span(name.span) == Some(self.finder.place);
            *expr = Expr::Nested(Box::new(self.meaning.clone()));
        }
        ControlFlow::Continue(())
    }
}
