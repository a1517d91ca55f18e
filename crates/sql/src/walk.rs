//! Walking a syntax tree.
//!
//! The parser's walk is compiled anew for each type of visitor, and is large. Going through one type saves minutes.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Query, Select, TableFactor, Visit, VisitMut, VisitorMut};

/// Shows `visitor` the queries, selects, tables and expressions within `node`.
pub fn walk<V: VisitorMut>(node: &mut impl VisitMut, visitor: &mut V) -> ControlFlow<V::Break> {
    let mut keeper = Keeper { visitor, outcome: ControlFlow::Continue(()) };
    _ = node.visit(&mut Erased(&mut keeper));
    keeper.outcome
}

/// Offers each expression for rewriting, after those inside it.
pub fn rewrite_expressions<B>(
    node: &mut impl VisitMut,
    rewrite: impl FnMut(&mut Expr) -> ControlFlow<B>,
) -> ControlFlow<B> {
    struct Expressions<F>(F);

    impl<B, F: FnMut(&mut Expr) -> ControlFlow<B>> VisitorMut for Expressions<F> {
        type Break = B;

        fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<B> {
            self.0(expr)
        }
    }

    walk(node, &mut Expressions(rewrite))
}

/// Shows each expression, before those inside it.
pub fn read_expressions(
    node: &impl Visit,
    mut read: impl FnMut(&Expr) -> ControlFlow<()>,
) -> ControlFlow<()> {
    datafusion::sql::sqlparser::ast::visit_expressions(
        node,
        &mut read as &mut dyn FnMut(&Expr) -> ControlFlow<()>,
    )
}

/// Keeps what a visitor breaks with, so that all visitors look alike.
struct Keeper<'a, V: VisitorMut> {
    visitor: &'a mut V,
    outcome: ControlFlow<V::Break>,
}

struct Erased<'a>(&'a mut dyn VisitorMut<Break = ()>);

macro_rules! forward {
    ($($hook:ident($node:ty)),*) => {
        impl<V: VisitorMut> VisitorMut for Keeper<'_, V> {
            type Break = ();

            $(fn $hook(&mut self, node: &mut $node) -> ControlFlow<()> {
                self.outcome = self.visitor.$hook(node);
                if self.outcome.is_break() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })*
        }

        impl VisitorMut for Erased<'_> {
            type Break = ();

            $(fn $hook(&mut self, node: &mut $node) -> ControlFlow<()> {
                self.0.$hook(node)
            })*
        }
    };
}

forward!(
    pre_visit_query(Query),
    post_visit_query(Query),
    pre_visit_select(Select),
    post_visit_select(Select),
    pre_visit_table_factor(TableFactor),
    post_visit_table_factor(TableFactor),
    pre_visit_expr(Expr),
    post_visit_expr(Expr)
);
