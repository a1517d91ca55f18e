//! `JOIN`, with `ON`, `USING` and `NATURAL`.

use std::collections::HashSet;

use chunkmill_functions::Expr;
use datafusion::logical_expr::Operator as Comparison;
use datafusion::sql::sqlparser::ast::{Expr as Sql, Join, JoinConstraint, JoinOperator};

use super::scope::{Entry, Input, Scope, Sight};
use super::span::span;
use super::{Binder, expr};
use crate::Result;
use crate::error::{fail, refuse};
use crate::plan::{ColumnSet, JoinKind, Plan, columns_of};
use crate::rules::terms_of;

/// A join as it is written.
#[derive(Clone, Copy)]
struct Form {
    kind: JoinKind,
    /// `RIGHT JOIN`, which is a left join with its sides exchanged.
    is_swapped: bool,
    is_asof: bool,
}

impl<'a> Binder<'a> {
    pub(super) fn join(&mut self, mut left: Input, join: &'a Join) -> Result<Input> {
        let (kind, is_swapped, constraint) = match &join.join_operator {
            JoinOperator::Join(on) | JoinOperator::Inner(on) | JoinOperator::CrossJoin(on) => {
                (JoinKind::Inner, false, on)
            }
            JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (JoinKind::Left, false, on),
            JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (JoinKind::Left, true, on),
            JoinOperator::FullOuter(on) => (JoinKind::Full, false, on),
            JoinOperator::Semi(on) | JoinOperator::LeftSemi(on) => (JoinKind::Semi, false, on),
            JoinOperator::Anti(on) | JoinOperator::LeftAnti(on) => (JoinKind::Anti, false, on),
            JoinOperator::RightSemi(on) => (JoinKind::Semi, true, on),
            JoinOperator::RightAnti(on) => (JoinKind::Anti, true, on),
            _ => fail!(Unsupported, "{} is not supported", join.to_string().trim()),
        };
        // The parser has no ASOF of DuckDB's kind, so `parse::grammar` marks it as GLOBAL.
        let form = Form { kind, is_swapped, is_asof: join.global };
        let right = self.beside(&mut left.scope, |binder| binder.table(&join.relation))?;
        let joined = match constraint {
            JoinConstraint::None if matches!(join.join_operator, JoinOperator::CrossJoin(_)) => {
                self.combine(left, right, form, Vec::new())
            }
            JoinConstraint::None => Err(crate::error::error!(
                Syntax,
                "a JOIN needs ON or USING; for every pair of rows, write CROSS JOIN"
            )),
            JoinConstraint::On(condition) => self.join_on(left, right, form, condition),
            JoinConstraint::Using(names) => {
                let names = names.iter().filter_map(|name| Some(name.0.last()?.as_ident()?.value.clone()));
                self.join_using(left, right, form, names.collect())
            }
            JoinConstraint::Natural => self.natural_join(left, right, form),
        };
        joined.map_err(|error| error.at(|| span(&join.relation)))
    }

    fn combine(&mut self, mut left: Input, mut right: Input, form: Form, on: Vec<Expr>) -> Result<Input> {
        if form.is_swapped || form.kind == JoinKind::Full || form.is_asof {
            let uses = right.plan.free_columns();
            if left.plan.outputs().iter().any(|id| uses.contains(id)) {
                fail!(
                    Syntax,
                    "the table after a RIGHT, FULL or ASOF JOIN cannot use the columns of those before it"
                );
            }
        }
        let plan = match form {
            Form { is_asof: true, kind: JoinKind::Inner | JoinKind::Left, is_swapped: false } => {
                self.asof(&mut left, &mut right, form.kind, on)?
            }
            Form { is_asof: true, .. } => {
                fail!(Unsupported, "an ASOF JOIN other than inner or LEFT is not supported")
            }
            Form { is_swapped: true, .. } => right.plan.join(left.plan, form.kind, on),
            _ => left.plan.join(right.plan, form.kind, on),
        };
        match form.kind {
            JoinKind::Semi | JoinKind::Anti if form.is_swapped => left.scope = right.scope,
            JoinKind::Semi | JoinKind::Anti => {}
            _ => left.scope.append(right.scope),
        }
        Ok(Input { plan, scope: left.scope })
    }

    fn join_on(
        &mut self,
        mut left: Input,
        mut right: Input,
        form: Form,
        condition: &'a Sql,
    ) -> Result<Input> {
        let mut both = Scope::default();
        for side in [&left.scope, &right.scope] {
            both.entries_mut().extend_from_slice(side.entries());
            both.open.extend_from_slice(&side.open);
        }
        let (on, mut level) = self.within(both, |binder| binder.condition(condition))?;
        level.refuse_calls([&on], "ON")?;
        refuse([(level.has_unnest(&level.reach([&on])), "unnest in ON")])?;
        if !level.has_pending(&on) {
            return self.combine(left, right, form, terms_of(on));
        }
        if form.kind == JoinKind::Inner && !form.is_asof {
            let mut joined = self.combine(left, right, form, Vec::new())?;
            self.levels.push(level);
            joined.plan = self.filter(joined.plan, Some(on), None)?;
            self.levels.pop();
            return Ok(joined);
        }
        // A subquery goes on the side that it uses. If it uses both, the side that may be missing comes to depend on
        // the other.
        let (kept, other) = if form.is_swapped { (&mut right, &mut left) } else { (&mut left, &mut right) };
        let [of_kept, of_other] =
            [&kept.plan, &other.plan].map(|plan| plan.outputs().into_iter().collect::<ColumnSet>());
        for id in columns_of([&on]).into_iter().filter(|&id| level.is_pending(id)).collect::<Vec<_>>() {
            let uses = level.reach([&self.context.column(id)]);
            let is_of_both = !uses.is_disjoint(&of_kept) && !uses.is_disjoint(&of_other);
            refuse([(
                is_of_both && (form.kind == JoinKind::Full || form.is_swapped || form.is_asof),
                "a subquery that uses both sides of a RIGHT, FULL or ASOF JOIN",
            )])?;
            let side = if uses.is_disjoint(&of_other) { &mut kept.plan } else { &mut other.plan };
            *side = level.place(std::mem::take(side), &[id].into(), None, &self.context)?;
        }
        self.combine(left, right, form, terms_of(on))
    }

    fn natural_join(&mut self, left: Input, right: Input, form: Form) -> Result<Input> {
        // A column that one side's sample lacked would be joined on too.
        for (side, other) in [(&left, &right), (&right, &left)] {
            for source in side.scope.open_sources(None) {
                let names = other.scope.starred(None).map(|entry| entry.name.clone());
                self.uses.watched.entry(source).or_default().extend(names);
            }
        }
        let mut theirs: HashSet<_> =
            right.scope.starred(None).map(|entry| entry.name.to_lowercase()).collect();
        let shared = left.scope.starred(None).filter(|entry| theirs.remove(&entry.name.to_lowercase()));
        let names: Vec<_> = shared.map(|entry| entry.name.clone()).collect();
        if names.is_empty() {
            fail!(Name, "the tables of this NATURAL JOIN have no column in common");
        }
        self.join_using(left, right, form, names)
    }

    fn join_using(
        &mut self,
        mut left: Input,
        mut right: Input,
        form: Form,
        names: Vec<String>,
    ) -> Result<Input> {
        let (mut on, mut pairs) = (Vec::new(), Vec::new());
        for (at, name) in names.iter().enumerate() {
            let pair = [using_column(&left.scope, name)?, using_column(&right.scope, name)?];
            let first = self.context.column(left.scope.entries()[pair[0]].id);
            let second = self.context.column(right.scope.entries()[pair[1]].id);
            let origins = [&first, &second].map(|value| self.context.origin(value));
            let operator =
                if form.is_asof && at + 1 == names.len() { Comparison::GtEq } else { Comparison::Eq };
            let test = self.compare(first, operator, second);
            on.push(test.map_err(|error| expr::blame(error, || origins.into_iter().flatten()))?);
            if !pairs.contains(&pair) {
                pairs.push(pair);
            }
        }
        if matches!(form.kind, JoinKind::Semi | JoinKind::Anti) {
            return self.combine(left, right, form, on);
        }
        // The merged column stands where the left one stood.
        let width = left.scope.entries().len();
        for [first, second] in &pairs {
            right.scope.entries_mut()[*second].sight = Sight::Merged;
            left.scope.entries_mut()[*first].sight = Sight::Merged;
        }
        let Input { plan, mut scope } = self.combine(left, right, form, on)?;
        let (mut merged, mut computed) = (Vec::new(), Vec::new());
        for [first, second] in pairs {
            let (own, other) = (&scope.entries()[first], &scope.entries()[width + second]);
            let id = match form.kind {
                JoinKind::Full => {
                    let values = [own.id, other.id].map(|id| self.context.column(id));
                    let data_type = super::set::common_type(&[&values[0], &values[1]])?;
                    let values = values.into_iter().map(|value| chunkmill_functions::cast(value, &data_type));
                    let value = self.apply("coalesce", values.collect::<Result<_, _>>()?)?;
                    computed.push((self.context.fresh(&own.name, &data_type), value));
                    computed[computed.len() - 1].0
                }
                _ if form.is_swapped => other.id,
                _ => own.id,
            };
            merged.push((first, Entry { table: None, name: own.name.clone(), id, sight: Sight::Plain }));
        }
        merged.sort_by_key(|(position, _)| std::cmp::Reverse(*position));
        merged.into_iter().for_each(|(position, entry)| scope.entries_mut().insert(position, entry));
        Ok(Input { plan: Plan::map(plan, computed), scope })
    }
}

fn using_column(scope: &Scope, name: &str) -> Result<usize> {
    scope.find(None, name)?.ok_or_else(|| {
        let known = scope.starred(None).map(|entry| entry.name.clone()).collect();
        crate::Error::unknown_column(name.to_owned(), known, scope.open_sources(None).collect())
    })
}
