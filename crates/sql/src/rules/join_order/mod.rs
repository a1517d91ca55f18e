//! Orders each run of joins by cost, so that the order in which its tables are written does not matter.
//!
//! The inner joins of a run are taken apart into tables and terms. A left, semi, anti or mark join is *attached*: it can
//! be done as soon as the tables that its condition uses are there. The `search` sees only a `graph` of sizes.

mod graph;
mod reduce;
mod search;

use std::collections::HashMap;

use chunkmill_functions::{ColumnId, Expr};
use graph::{Graph, Tables};
use search::Tree;

use crate::estimate::Estimator;
use crate::plan::{Context, JoinKind, Operator, Plan};

/// Returns the rows of `plan`.
pub(super) fn apply(plan: &mut Plan, context: &mut Context, estimator: &mut Estimator) -> f64 {
    if !is_movable(plan) {
        let inputs = plan.inputs.iter_mut().map(|input| crate::deeper(|| apply(input, context, estimator)));
        let inputs: Vec<f64> = inputs.collect();
        return estimator.step(plan, &inputs, context);
    }
    let mut run = Run::default();
    run.gather(std::mem::take(plan), Tables::BITS as usize);
    reduce::apply(&mut run, context, estimator);
    let rows = run.tables.iter_mut().map(|it| crate::deeper(|| apply(&mut it.plan, context, estimator)));
    let graph = Graph::new(rows.collect(), &mut run, estimator);
    let (tree, rows) = search::cheapest(&graph);
    *plan = run.build(&tree, &graph).0;
    rows
}

#[derive(Default)]
struct Run {
    tables: Vec<Table>,
    /// Those of the inner joins and of the filters between them, each after any that guards it.
    terms: Vec<Expr>,
    table_of: HashMap<ColumnId, usize>,
}

#[derive(Default)]
struct Table {
    plan: Plan,
    /// The join of which it is the right side, unless that is an inner one.
    attachment: Option<(JoinKind, Vec<Expr>)>,
}

fn is_movable(plan: &Plan) -> bool {
    match &plan.operator {
        Operator::Join(JoinKind::Full, _) => false,
        Operator::Join(kind, on) => {
            let is_fixed = |term: &Expr| term.is_volatile() || *kind != JoinKind::Inner && term.can_fail();
            !plan.keeps_order() && !on.iter().any(is_fixed)
        }
        Operator::Filter(terms) => !terms.iter().any(Expr::is_volatile) && is_movable(&plan.inputs[0]),
        _ => false,
    }
}

impl Run {
    /// Adds at most `room` tables. What does not fit is a table that is ordered by itself.
    fn gather(&mut self, mut plan: Plan, room: usize) {
        if room < 2 || !is_movable(&plan) {
            return self.add(Table { plan, attachment: None });
        }
        let (last, before) = (plan.pop_input(), self.tables.len());
        match (plan.inputs.pop(), plan.operator) {
            (None, Operator::Filter(terms)) => {
                crate::deeper(|| self.gather(last, room));
                self.terms.extend(terms);
            }
            (Some(first), Operator::Join(kind, on)) => {
                crate::deeper(|| self.gather(first, room - 1));
                if kind == JoinKind::Inner {
                    crate::deeper(|| self.gather(last, room - (self.tables.len() - before)));
                    self.terms.extend(on);
                } else {
                    self.add(Table { plan: last, attachment: Some((kind, on)) });
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, table: Table) {
        let mut columns = table.plan.outputs();
        if let Some((JoinKind::Mark(mark), _)) = table.attachment {
            columns.push(mark);
        }
        self.table_of.extend(columns.into_iter().map(|id| (id, self.tables.len())));
        self.tables.push(table);
    }

    fn tables_of<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> Tables {
        let mut tables = 0;
        for expr in exprs {
            expr.for_each_column(&mut |id| tables |= self.table_of.get(&id).map_or(0, |at| 1 << at));
        }
        tables
    }

    /// Every term goes to the first place at which all that it needs is there.
    fn build(&mut self, tree: &Tree, graph: &Graph) -> (Plan, Tables) {
        let (first, second) = match tree {
            Tree::Table(at) => {
                let terms = [graph.equalities_within(*at), graph.terms_at(0, 1 << at)].concat();
                return (std::mem::take(&mut self.tables[*at].plan).filter(terms), 1 << at);
            }
            Tree::Join(first, second) => (first, second),
        };
        let (left, joined) = self.build(first, graph);
        if let Tree::Table(at) = **second
            && let Some((kind, on)) = self.tables[at].attachment.take()
        {
            let plan = left.join(std::mem::take(&mut self.tables[at].plan), kind, on);
            return (plan.filter(graph.terms_at(joined, 1 << at)), joined | 1 << at);
        }
        let (right, others) = self.build(second, graph);
        let on = [graph.equalities_between(joined, others), graph.terms_between(joined, others)].concat();
        (left.join(right, JoinKind::Inner, on), joined | others)
    }
}
