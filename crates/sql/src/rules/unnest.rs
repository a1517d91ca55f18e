//! Turns joins whose right side uses columns of the left into ordinary ones.
//!
//! The general way is that of Neumann and Kemper, "Unnesting Arbitrary Queries": the right side is run once for the
//! *domain*, the distinct values that it takes from the left, by pushing a join with the domain down until nothing below
//! depends on it. The commonest subqueries need no domain, because their conditions can be lifted into the join.

use std::collections::HashMap;

use chunkmill_functions::{self as functions, ColumnId, Expr, Kind, SortKey};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::Operator as Comparison;

use super::{check_size, used_definitions};
use crate::Result;
use crate::plan::{ColumnSet, Context, JoinKind, Operator, Plan, UnionKind, columns_of, rename};

pub(super) fn apply(plan: &mut Plan, context: &mut Context, lifts: bool) -> Result<()> {
    let mut unnester = Unnester { context, lifts };
    for definition in used_definitions(plan, unnester.context) {
        let own = std::mem::take(&mut unnester.context.definitions[definition].plan);
        unnester.context.definitions[definition].plan = unnester.visit(own)?;
    }
    *plan = unnester.visit(std::mem::take(plan))?;
    check_size(plan)
}

struct Unnester<'a> {
    context: &'a mut Context,
    /// Whether to go without a domain where that is possible.
    lifts: bool,
}

/// The values that a subquery takes from the rows around it.
struct Domain {
    outer: Vec<ColumnId>,
    /// Those rows, with their columns for `outer`. They are copied for each use.
    rows: (Plan, Vec<ColumnId>),
    /// The recursions that have been given the domain's columns, so that their work tables have them too.
    recursions: Vec<usize>,
    is_used: bool,
}

impl Domain {
    fn concerns(&self, expr: &Expr) -> bool {
        expr.any(&mut |part| part.as_column().is_some_and(|id| self.outer.contains(&id)))
    }

    fn concerns_operator(&self, operator: &Operator) -> bool {
        let mut is_concerned =
            matches!(operator, Operator::WorkTable(number, _) if self.recursions.contains(number));
        operator.for_each_expr(&mut |expr| is_concerned |= self.concerns(expr));
        is_concerned
    }

    fn concerns_plan(&self, plan: &Plan) -> bool {
        plan.any(&|operator| self.concerns_operator(operator))
    }

    fn renaming(&self, own: &[ColumnId]) -> HashMap<ColumnId, ColumnId> {
        self.outer.iter().copied().zip(own.iter().copied()).collect()
    }

    fn rename(&self, operator: &mut Operator, own: &[ColumnId]) {
        let renamed = self.renaming(own);
        operator.for_each_expr_mut(&mut |expr| rename(expr, &renamed));
    }
}

impl Unnester<'_> {
    /// From the inside out, so that the right side of each join has no such join left in it.
    fn visit(&mut self, mut plan: Plan) -> Result<Plan> {
        let inputs =
            std::mem::take(&mut plan.inputs).into_iter().map(|input| crate::deeper(|| self.visit(input)));
        plan.inputs = inputs.collect::<Result<_>>()?;
        let Operator::Join(kind, on) = &mut plan.operator else { return Ok(plan) };
        let (kind, on) = (*kind, std::mem::take(on));
        let (right, left) = (plan.pop_input(), plan.pop_input());
        self.join(left, right, kind, on)
    }

    fn join(&mut self, left: Plan, mut right: Plan, kind: JoinKind, mut on: Vec<Expr>) -> Result<Plan> {
        let mut outer = right.free_columns();
        if !outer.is_empty() {
            outer = &outer & &left.outputs().into_iter().collect::<ColumnSet>();
        }
        let is_cross = kind == JoinKind::Inner && on.is_empty();
        if is_cross && matches!(right.operator, Operator::OneRow) {
            return Ok(left);
        }
        let mut domain = Domain {
            outer: outer.into_iter().collect(),
            rows: (Plan::default(), Vec::new()),
            recursions: Vec::new(),
            is_used: false,
        };
        // A subquery that uses nothing of the left is run once, which matters if it draws random numbers.
        if domain.outer.is_empty() && (!right.is_of_one_row() || right.any(&Operator::is_volatile)) {
            return Ok(left.join(right, kind, on));
        }
        match &mut right.operator {
            // What is done to each row of the subquery can be done after the join.
            Operator::Map(_) | Operator::Filter(_) | Operator::Unnest { .. } if kind == JoinKind::Inner => {
                let input = right.pop_input();
                right.inputs.push(crate::deeper(|| self.join(left, input, kind, Vec::new()))?);
                return Ok(right.filter(on));
            }
            Operator::Unnest { keeps_empty, .. }
                if kind == JoinKind::Left
                    && on.is_empty()
                    && matches!(right.inputs[0].operator, Operator::OneRow) =>
            {
                *keeps_empty = true;
                right.inputs = vec![left];
                return Ok(right);
            }
            _ if domain.outer.is_empty() => return Ok(left.join(right, kind, on)),
            _ => {}
        }
        if self.lifts {
            if !matches!(kind, JoinKind::Inner | JoinKind::Left) {
                right = without_results(right, &mut on);
            }
            if can_lift(&right, &domain) {
                lift(&mut right, &domain, &mut on);
                return Ok(left.join(right, kind, on));
            }
        }

        // The left side may turn out to be needed twice. If it can, it is then run once.
        let visible = left.outputs();
        let definition = left.is_self_contained().then(|| self.context.define(Plan::default(), true));
        domain.rows = match definition {
            Some(definition) => self.context.shared(definition, &domain.outer),
            None => (left.clone(), domain.outer.clone()),
        };
        let (mut kind, mut filled) = (kind, Vec::new());
        let (right, own) = match &mut right.operator {
            // The left side itself supplies the rows for which the aggregate has none.
            Operator::Aggregate { keys, calls } if keys.is_empty() && is_cross => {
                (kind, filled) = (JoinKind::Left, self.context.fill_missing(calls));
                self.push_into_groups(right, &mut domain)?
            }
            _ => self.push(right, &mut domain)?,
        };
        let mut same = self.same_values(&domain.outer, &own);
        // Rows that bring their own domain have passed an equality with it, and so have no null in it.
        same.iter_mut()
            .filter(|_| !domain.is_used)
            .for_each(|term| term.kind = Kind::Compare(Comparison::Eq));
        on.extend(same);
        let left = match definition.filter(|_| domain.is_used) {
            Some(definition) => {
                let pairs: Vec<_> = visible.iter().map(|&id| (id, id)).collect();
                self.context.definitions[definition].is_ordered = left.is_ordered(self.context);
                self.context.definitions[definition].plan = left;
                Plan::leaf(Operator::Shared(definition, pairs))
            }
            None => left,
        };
        let joined = left.join(right, kind, on).map(filled);
        check_size(&joined)?;
        Ok(joined)
    }

    /// A plan that has the rows of `plan` for every row of the domain, and its columns for the domain's.
    ///
    /// It may have rows for other values too, which the final join drops.
    fn push(&mut self, mut plan: Plan, domain: &mut Domain) -> Result<(Plan, Vec<ColumnId>)> {
        if !domain.concerns_plan(&plan) {
            let (values, own) = self.values(domain);
            return Ok((values.join(plan, JoinKind::Inner, Vec::new()), own));
        }
        match &mut plan.operator {
            Operator::Filter(terms) if self.lifts && !domain.concerns_plan(&plan.inputs[0]) => {
                if let Some(equals) = equals(terms, domain) {
                    let mut columns = Vec::new();
                    let own = equals.into_iter().map(|value| {
                        value.as_column().unwrap_or_else(|| {
                            columns.push((self.context.column_for("outer", &value), value));
                            columns[columns.len() - 1].0
                        })
                    });
                    let own: Vec<_> = own.collect();
                    plan.inputs[0].update(|input| input.map(columns));
                    domain.rename(&mut plan.operator, &own);
                    return Ok((plan, own));
                }
            }
            Operator::Aggregate { keys, calls } if keys.is_empty() => {
                let filled = self.context.fill_missing(calls);
                let ((values, own), (groups, keys)) =
                    (self.values(domain), self.push_into_groups(plan, domain)?);
                return Ok((
                    values.join(groups, JoinKind::Left, self.same_values(&own, &keys)).map(filled),
                    own,
                ));
            }
            Operator::Aggregate { .. } => return self.push_into_groups(plan, domain),
            Operator::Sort { .. } => return self.push(plan.pop_input(), domain),
            Operator::Number(_) | Operator::Limit { .. } => return self.push_into_ranks(plan, domain),
            Operator::Join(..) => return self.push_into_join(plan, domain),
            Operator::Union { .. } => return self.push_into_union(plan, domain),
            Operator::WorkTable(_, columns) => {
                let own = self.copies(&domain.outer);
                columns.extend(&own);
                return Ok((plan, own));
            }
            _ => {}
        }
        let (input, own) = crate::deeper(|| self.push(plan.pop_input(), domain))?;
        plan.inputs.push(input);
        domain.rename(&mut plan.operator, &own);
        if let Operator::Window(calls) = &mut plan.operator {
            calls.iter_mut().for_each(|(_, call)| call.partition.extend(self.columns(&own)));
        }
        Ok((plan, own))
    }

    fn push_into_groups(&mut self, mut plan: Plan, domain: &mut Domain) -> Result<(Plan, Vec<ColumnId>)> {
        let (input, below) = self.push(plan.pop_input(), domain)?;
        plan.inputs.push(input);
        domain.rename(&mut plan.operator, &below);
        let own = self.copies(&below);
        if let Operator::Aggregate { keys, .. } = &mut plan.operator {
            keys.extend(own.iter().copied().zip(self.columns(&below)));
        }
        Ok((plan, own))
    }

    /// Rows are numbered, and limited, for each row of the domain.
    fn push_into_ranks(&mut self, mut plan: Plan, domain: &mut Domain) -> Result<(Plan, Vec<ColumnId>)> {
        let mut input = plan.pop_input();
        let mut order = self.order_of(&mut input, domain);
        let (input, own) = self.push(input, domain)?;
        let id = match plan.operator {
            Operator::Number(id) => id,
            _ => self.context.fresh("row_number", &DataType::Int64),
        };
        order.iter_mut().for_each(|key| rename(&mut key.expr, &domain.renaming(&own)));
        let numbered = self.context.number_within(input, id, self.columns(&own), order)?;
        let Operator::Limit { skip, fetch } = plan.operator else { return Ok((numbered, own)) };
        let rank = |operator, rows: usize| {
            functions::compare(
                self.context.column(id),
                operator,
                Expr::literal(rows.try_into().unwrap_or(i64::MAX)),
            )
        };
        let last = fetch.map(|fetch| rank(Comparison::LtEq, skip.saturating_add(fetch)));
        let terms = [rank(Comparison::Gt, skip)].into_iter().chain(last).collect::<Result<_, _>>()?;
        Ok((numbered.filter(terms), own))
    }

    /// Keys that give the order of these rows, which the join with the domain would lose.
    fn order_of(&mut self, plan: &mut Plan, domain: &Domain) -> Vec<SortKey> {
        match &plan.operator {
            Operator::Sort { keys, .. } => keys.clone(),
            _ if !plan.is_ordered(self.context) => Vec::new(),
            _ if !domain.concerns_plan(plan) => {
                let ordinal = self.context.fresh("ordinal", &DataType::Int64);
                plan.update(|plan| plan.then(Operator::Number(ordinal)));
                vec![SortKey::ascending(self.context.column(ordinal))]
            }
            Operator::Number(id) => vec![SortKey::ascending(self.context.column(*id))],
            Operator::Union { .. } | Operator::WorkTable(..) => Vec::new(),
            Operator::Unnest { lists, .. } => {
                let positions = lists
                    .iter()
                    .map(|(_, list)| functions::call("len", functions::Arguments::of(vec![list.clone()])));
                let call = |name, values| functions::call(name, functions::Arguments::of(values));
                let longest =
                    positions.collect::<Result<Vec<_>, _>>().and_then(|lengths| call("greatest", lengths));
                let mut keys = self.order_of(&mut plan.inputs[0], domain);
                if let (Ok(positions), Operator::Unnest { lists, .. }) =
                    (longest.and_then(|length| call("range", vec![length])), &mut plan.operator)
                {
                    let position = self.context.fresh("position", &DataType::Int64);
                    lists.push((position, positions));
                    keys.push(SortKey::ascending(self.context.column(position)));
                }
                keys
            }
            _ => self.order_of(&mut plan.inputs[0], domain),
        }
    }

    fn push_into_join(&mut self, mut plan: Plan, domain: &mut Domain) -> Result<(Plan, Vec<ColumnId>)> {
        let (right, left) = (plan.pop_input(), plan.pop_input());
        let Operator::Join(kind, on) = &mut plan.operator else { return Ok((plan, Vec::new())) };
        let kind = *kind;
        let (in_left, in_right) = (domain.concerns_plan(&left), domain.concerns_plan(&right));
        let (left, right, own, theirs) = match (in_left, in_right) {
            (_, false) if kind != JoinKind::Full => {
                let (left, own) = self.push(left, domain)?;
                (left, right, own, None)
            }
            (false, _) if kind == JoinKind::Inner => {
                let (right, own) = self.push(right, domain)?;
                (left, right, own, None)
            }
            _ => {
                let ((left, own), (right, theirs)) = (self.push(left, domain)?, self.push(right, domain)?);
                on.extend(self.same_values(&own, &theirs));
                (left, right, own, Some(theirs))
            }
        };
        plan.inputs = vec![left, right];
        domain.rename(&mut plan.operator, &own);
        let (JoinKind::Full, Some(theirs)) = (kind, theirs) else { return Ok((plan, own)) };
        let either = self.columns(&own).into_iter().zip(self.columns(&theirs));
        let either: Vec<_> =
            either.map(|(own, theirs)| Expr::case([(own.clone().is_null(), theirs)], own)).collect();
        let merged = self.copies(&own);
        Ok((plan.map(merged.iter().copied().zip(either).collect()), merged))
    }

    fn push_into_union(&mut self, mut plan: Plan, domain: &mut Domain) -> Result<(Plan, Vec<ColumnId>)> {
        let own = self.copies(&domain.outer);
        if let Operator::Union { columns, branches, kind } = &mut plan.operator {
            columns.extend(&own);
            // A recursion may end only for the values that are asked for, so it must be run for no others.
            let lifts = self.lifts;
            if let UnionKind::Recursive { number, .. } = kind {
                domain.recursions.push(*number);
                self.lifts = false;
            }
            for (input, branch) in plan.inputs.iter_mut().zip(branches) {
                let (pushed, theirs) = self.push(std::mem::take(input), domain)?;
                *input = pushed;
                branch.extend(theirs);
            }
            self.lifts = lifts;
        }
        Ok((plan, own))
    }

    /// The domain itself.
    fn values(&mut self, domain: &mut Domain) -> (Plan, Vec<ColumnId>) {
        domain.is_used = true;
        let (rows, below) = self.context.duplicate(&domain.rows.0, &domain.rows.1);
        let own = self.copies(&below);
        let keys = own.iter().copied().zip(self.columns(&below).into_iter().map(identity));
        (rows.aggregate(keys.collect(), Vec::new()), own)
    }

    fn same_values(&self, left: &[ColumnId], right: &[ColumnId]) -> Vec<Expr> {
        let pairs = self.columns(left).into_iter().zip(self.columns(right));
        let same = |(left, right)| {
            Expr::new(
                Kind::Compare(Comparison::IsNotDistinctFrom),
                vec![identity(left), identity(right)],
                DataType::Boolean,
            )
        };
        pairs.map(same).collect()
    }

    fn columns(&self, ids: &[ColumnId]) -> Vec<Expr> {
        ids.iter().map(|&id| self.context.column(id)).collect()
    }

    fn copies(&mut self, ids: &[ColumnId]) -> Vec<ColumnId> {
        ids.iter().map(|&id| self.context.copy(id)).collect()
    }
}

/// What tells values of the domain apart. Equal intervals stay apart, since a month is not 30 days when it is added.
fn identity(value: Expr) -> Expr {
    if value.data_type.is_floating() { functions::key(value) } else { value }
}

/// For each column of the domain, an expression that these terms say it equals. The rows then bring their own domain.
fn equals(terms: &[Expr], domain: &Domain) -> Option<Vec<Expr>> {
    let equal = |outer: ColumnId, term: &Expr| {
        let (Kind::Compare(Comparison::Eq), [first, second]) = (&term.kind, &term.args[..]) else {
            return None;
        };
        let other =
            [(first, second), (second, first)].into_iter().find(|(it, _)| it.as_column() == Some(outer))?.1;
        (!domain.concerns(other) && !other.can_fail() && !other.is_volatile()).then(|| other.clone())
    };
    domain.outer.iter().map(|&outer| terms.iter().find_map(|term| equal(outer, term))).collect()
}

/// For a join that only asks whether there is a row: moves what the subquery computes last into the condition.
fn without_results(mut plan: Plan, on: &mut [Expr]) -> Plan {
    loop {
        match &plan.operator {
            Operator::Map(columns) => {
                let used = columns_of(&*on);
                if columns
                    .iter()
                    .any(|(id, value)| used.contains(id) && (value.is_volatile() || value.size() > 40))
                {
                    return plan;
                }
                let value =
                    |part: &Expr| Some(columns.iter().find(|it| Some(it.0) == part.as_column())?.1.clone());
                on.iter_mut().for_each(|term| term.replace(&mut |part| value(part)));
            }
            Operator::Sort { .. } => {}
            _ => return plan,
        }
        plan = plan.pop_input();
    }
}

/// Whether only filters use the domain, and nothing above them minds being given more rows.
fn can_lift(plan: &Plan, domain: &Domain) -> bool {
    let mut can_fail = false;
    plan.operator.for_each_expr(&mut |expr| can_fail |= expr.can_fail());
    match &plan.operator {
        _ if !domain.concerns_plan(plan) => true,
        Operator::Filter(terms) if !terms.iter().any(Expr::is_volatile) => can_lift(&plan.inputs[0], domain),
        Operator::Join(JoinKind::Inner, _) => plan.inputs.iter().all(|input| can_lift(input, domain)),
        _ if can_fail || domain.concerns_operator(&plan.operator) => false,
        Operator::Map(_) | Operator::Unnest { .. } => can_lift(&plan.inputs[0], domain),
        Operator::Join(kind, _) if *kind != JoinKind::Full => {
            can_lift(&plan.inputs[0], domain) && !domain.concerns_plan(&plan.inputs[1])
        }
        _ => false,
    }
}

fn lift(plan: &mut Plan, domain: &Domain, lifted: &mut Vec<Expr>) {
    plan.inputs.iter_mut().for_each(|input| crate::deeper(|| lift(input, domain, lifted)));
    if let Operator::Filter(terms) | Operator::Join(JoinKind::Inner, terms) = &mut plan.operator {
        // A term that can fail stays behind whichever may guard it.
        let mut is_guarded = false;
        lifted.extend(terms.extract_if(.., |term| {
            let is_lifted = domain.concerns(term) || is_guarded && term.can_fail();
            is_guarded |= is_lifted;
            is_lifted
        }));
    }
}
