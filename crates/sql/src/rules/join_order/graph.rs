//! A run of joins as sizes, and as the conditions that link its tables.

use std::collections::HashMap;

use chunkmill_functions::{ColumnId, Expr, Kind};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::Operator as Comparison;

use super::Run;
use crate::estimate::{Estimator, Values, bounded, key_count, key_of};
use crate::plan::{columns_of, equality};
use crate::rules::equalities::{Classes, operands};

/// A set of a run's tables, with a bit for each.
pub(super) type Tables = u128;

pub(super) struct Graph {
    pub rows: Vec<f64>,
    pub attachments: Vec<Option<Attachment>>,
    /// Values that must all be equal, those of the largest tables first. Any two of them can be the key of a join.
    classes: Vec<Vec<Member>>,
    conditions: Vec<Condition>,
    /// The tables of both operands of the equalities among the conditions.
    keys: Vec<[Tables; 2]>,
}

#[derive(Clone, Copy)]
pub(super) struct Attachment {
    pub needs: Tables,
    pub has_key: bool,
    /// The rows that it makes of each.
    factor: f64,
}

struct Member {
    table: Tables,
    expr: Expr,
    values: Values,
}

struct Condition {
    term: Expr,
    /// Never empty.
    needs: Tables,
    share: f64,
}

pub(super) fn is_within(part: Tables, whole: Tables) -> bool {
    part & !whole == 0
}

impl Graph {
    /// Takes the terms out of `run`, whose tables have these `rows`.
    pub fn new(rows: Vec<f64>, run: &mut Run, estimator: &Estimator) -> Self {
        let terms = std::mem::take(&mut run.terms);
        let largest = |tables: Tables| {
            (0..rows.len()).filter(|at| tables >> at & 1 == 1).map(|at| rows[at]).fold(1.0, f64::max)
        };
        let attachments = run.tables.iter().enumerate().map(|(at, table)| {
            let ((kind, on), own) = (table.attachment.as_ref()?, table.plan.outputs().into_iter().collect());
            let needs = run.tables_of(on) & !(1 << at);
            let factor = estimator.join(*kind, on, &own, [largest(needs), rows[at]]) / largest(needs);
            Some(Attachment { needs, has_key: on.iter().any(|term| key_of(term, &own).is_some()), factor })
        });
        let attachments: Vec<_> = attachments.collect();

        let is_free =
            |tables: Tables| tables.count_ones() == 1 && attachments[tables.ilog2() as usize].is_none();
        let (mut links, mut conditions, mut keys) = (Vec::new(), Vec::new(), Vec::new());
        // For each column, the tables of the terms so far that use it, and so may guard a later one.
        let mut guards = HashMap::<ColumnId, Tables>::new();
        for term in &terms {
            // A constant goes to the first table, which is never attached.
            let (columns, mut needs) = (columns_of([term]), run.tables_of([term]).max(1));
            if term.can_fail() {
                needs = columns.iter().filter_map(|id| guards.get(id)).fold(needs, |all, more| all | more);
            }
            columns.into_iter().for_each(|id| *guards.entry(id).or_default() |= needs);
            let sides = equality(term).map(|pair| pair.map(|operand| run.tables_of([operand])));
            let sides = sides.filter(|[first, second]| *first != 0 && *second != 0 && first & second == 0);
            if sides.is_some_and(|sides| sides.into_iter().all(is_free)) && operands(term).is_some() {
                links.push(term);
                continue;
            }
            let share = match sides.zip(equality(term)) {
                Some((sides, pair)) => {
                    keys.push(sides);
                    1.0 / key_count(&[[0, 1].map(|side| estimator.of(pair[side], largest(sides[side])))])
                }
                None => estimator.share([term], largest(needs)),
            };
            conditions.push(Condition { term: term.clone(), needs, share });
        }
        let member = |&expr: &&Expr| {
            let table = run.tables_of([expr]);
            Member { table, expr: expr.clone(), values: estimator.of(expr, largest(table)) }
        };
        let mut classes: Vec<Vec<_>> =
            Classes::new(links).all().map(|it| it.iter().map(member).collect()).collect();
        for class in &mut classes {
            class.sort_by(|a, b| b.values.table_rows.total_cmp(&a.values.table_rows));
        }
        Self { rows, attachments, classes, conditions, keys }
    }

    /// The tables that have a value in a class with one of this table's.
    pub fn neighbours(&self, table: Tables) -> Tables {
        let own = self.classes.iter().filter(|class| class.iter().any(|member| member.table == table));
        own.flatten().fold(0, |all, member| all | member.table)
    }

    /// Whether an equality that is in no class links the two.
    pub fn has_other_key(&self, first: Tables, second: Tables) -> bool {
        let links = |a, b| is_within(a, first) && is_within(b, second);
        self.keys.iter().any(|&[a, b]| links(a, b) || links(b, a))
    }

    /// The rows of a join of two sets of tables, each with its own rows.
    pub fn join_rows(
        &self,
        first: (Tables, f64),
        second: (Tables, f64),
        attached: Option<Attachment>,
    ) -> f64 {
        let keys = self.classes.iter().filter_map(|class| {
            let side = |(tables, rows): (Tables, f64)| {
                let members = class.iter().filter(|member| member.table & tables != 0);
                Some(members.map(|member| member.values).reduce(Values::shared_with)?.within(rows))
            };
            Some([side(first)?, side(second)?])
        });
        let factor = attached.map_or_else(|| second.1 / key_count(&keys.collect::<Vec<_>>()), |it| it.factor);
        let applied = if attached.is_some() { 0 } else { second.0 };
        let conditions = self.conditions(first.0 | second.0, [first.0, applied]);
        bounded(conditions.fold(first.1 * factor, |rows, condition| rows * condition.share))
    }

    /// Those that these tables allow, and that neither of their `earlier` parts did.
    fn conditions(&self, tables: Tables, earlier: [Tables; 2]) -> impl Iterator<Item = &Condition> {
        let is_new = move |needs| is_within(needs, tables) && !earlier.iter().any(|it| is_within(needs, *it));
        self.conditions.iter().filter(move |condition| is_new(condition.needs))
    }

    /// The terms to test once a single `table` has been added to those that are `joined`.
    pub fn terms_at(&self, joined: Tables, table: Tables) -> Vec<Expr> {
        self.conditions(joined | table, [joined, 0]).map(|condition| condition.term.clone()).collect()
    }

    pub fn terms_between(&self, first: Tables, second: Tables) -> Vec<Expr> {
        self.conditions(first | second, [first, second]).map(|condition| condition.term.clone()).collect()
    }

    /// One for each class. It names the largest tables, since a filter of the keys saves most in their scans.
    pub fn equalities_between(&self, first: Tables, second: Tables) -> Vec<Expr> {
        let links = self.classes.iter().filter_map(|class| {
            let side = |tables: Tables| class.iter().find(|member| member.table & tables != 0);
            Some(equal(side(first)?, side(second)?))
        });
        links.collect()
    }

    /// For a table that has several values in one class.
    pub fn equalities_within(&self, table: usize) -> Vec<Expr> {
        let links = self.classes.iter().flat_map(|class| {
            let own = class.iter().filter(|member| member.table == 1 << table);
            own.clone().zip(own.skip(1)).map(|(first, second)| equal(first, second))
        });
        links.collect()
    }
}

fn equal(first: &Member, second: &Member) -> Expr {
    Expr::new(Kind::Compare(Comparison::Eq), vec![first.expr.clone(), second.expr.clone()], DataType::Boolean)
}
