//! Where a part of a query stands in its text.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr as Sql, Spanned, Visit, Visitor};
use datafusion::sql::sqlparser::tokenizer::Span;

use crate::parse::EXPRESSION_DEPTH;

/// Empty for a long chain of operators, since sqlparser finds a span by a recursion that nothing guards.
pub(super) fn span(part: &(impl Spanned + Visit)) -> Span {
    if part.visit(&mut Depth(0)).is_break() { Span::empty() } else { part.span() }
}

struct Depth(usize);

impl Visitor for Depth {
    type Break = ();

    fn pre_visit_expr(&mut self, _: &Sql) -> ControlFlow<()> {
        self.0 += 1;
        if self.0 > EXPRESSION_DEPTH { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_expr(&mut self, _: &Sql) -> ControlFlow<()> {
        self.0 -= 1;
        ControlFlow::Continue(())
    }
}
