//! `SELECT`: its clauses are bound against the `FROM` clause, and then stacked in the order in which they apply.

use std::collections::{HashMap, HashSet};

use chunkmill_functions::{self as functions, ColumnId, Expr, Kind, SortKey};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::Operator::Eq;
use datafusion::sql::sqlparser::ast::{
    Distinct, Expr as Sql, GroupByExpr, OrderBy, OrderByKind, Select, SelectItem, Value,
};

use super::group::{Grouping, Groups};
use super::scope::{Input, Sight};
use super::span::span;
use super::star::Item;
use super::{Binder, Column, Relation, same_name};
use crate::Result;
use crate::error::{error, fail, refuse};
use crate::plan::{JoinKind, Operator, Plan, columns_of};
use crate::rules::terms_of;

/// The clauses that follow the select list, bound.
struct Clauses {
    filter: Option<Expr>,
    grouping: Option<Grouping>,
    having: Option<Expr>,
    qualify: Option<Expr>,
    distinct_on: Vec<Expr>,
    order: Vec<SortKey>,
}

impl<'a> Binder<'a> {
    pub(super) fn select(&mut self, select: &'a Select, order: Option<&'a OrderBy>) -> Result<Relation> {
        let at_select = |error: crate::Error| error.at(|| select.select_token.0.span);
        refuse_foreign_clauses(select).map_err(at_select)?;
        let conditions = self.conditions.len();
        self.conditions.extend(&select.selection);
        let Input { plan, scope } = self.from(&select.from)?;
        self.conditions.truncate(conditions);
        Ok(self.within(scope, |binder| binder.select_from(plan, select, order)).map_err(at_select)?.0)
    }

    fn select_from(
        &mut self,
        plan: Plan,
        select: &'a Select,
        order: Option<&'a OrderBy>,
    ) -> Result<Relation> {
        let is_ordered = plan.is_ordered(&self.context);
        let has_keys = !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
        let level = self.level();
        level.named_windows = &select.named_window;
        level.calls.aggregate_ordinal.is_offered = is_ordered;
        level.calls.window_ordinal.is_offered = is_ordered && !has_keys;
        let (items, open) = self.select_list(&select.projection)?;
        let clauses = self.clauses_of(select, order, &items)?;
        let is_bare = matches!(select.projection[..], [SelectItem::Wildcard(_)])
            && !has_keys
            && select.distinct.is_none();
        let hidden =
            self.level().scope.entries().iter().filter(|entry| is_bare && entry.sight == Sight::Hidden);
        let hidden = hidden.map(|entry| entry.column()).collect();
        let rows = self.stack(plan, items, clauses, select.distinct == Some(Distinct::Distinct))?;
        Ok(Relation { open, hidden, ..rows })
    }

    fn clauses_of(
        &mut self,
        select: &'a Select,
        order: Option<&'a OrderBy>,
        items: &[Item],
    ) -> Result<Clauses> {
        let condition = |binder: &mut Self, written: &'a Option<Sql>, clause: &str| {
            let Some(written) = written else { return Ok(None) };
            let (mut tests, chosen) = binder.expand(|binder| binder.condition(written))?;
            let test = if chosen.is_some() { Expr::and(tests) } else { tests.swap_remove(0) };
            let level = binder.level();
            let columns = level.reach([&test]);
            let checked = match clause {
                _ if level.has_unnest(&columns) => {
                    Err(error!(Syntax, "{clause} cannot hold unnest; unnest in FROM"))
                }
                "WHERE" => level.refuse_calls([&test], clause),
                "HAVING" => level.refuse_windows(&columns, clause),
                _ if level.has_window(&columns) || !level.calls.windows.is_empty() => Ok(()),
                _ => Err(error!(Syntax, "QUALIFY needs a window function; use WHERE")),
            };
            checked.map(|()| Some(test)).map_err(|error| error.at(|| span(written)))
        };
        let filter = condition(self, &select.selection, "WHERE")?;
        let grouping = self.group_by(&select.group_by, items)?;
        if grouping.is_some() || select.having.is_some() || !self.level().calls.aggregates.is_empty() {
            let keys = grouping.iter().flat_map(|grouping| &grouping.keys);
            self.level().grouped = Some(keys.filter_map(Expr::as_column).collect());
        }
        let having = condition(self, &select.having, "HAVING")?;
        let qualify = condition(self, &select.qualify, "QUALIFY")?;
        let order = order.map(|order| self.order_by(order, items)).transpose()?.unwrap_or_default();
        let mut distinct_on = Vec::new();
        for term in if let Some(Distinct::On(terms)) = &select.distinct { &terms[..] } else { &[] } {
            distinct_on.push(functions::key(self.output_term(term, items, "DISTINCT ON")?));
        }
        Ok(Clauses { filter, grouping, having, qualify, distinct_on, order })
    }

    pub(super) fn order_by(&mut self, order: &'a OrderBy, items: &[Item]) -> Result<Vec<SortKey>> {
        refuse([(order.interpolate.is_some(), "INTERPOLATE")])?;
        let terms = match &order.kind {
            OrderByKind::All(options) => {
                return items.iter().map(|item| self.sort_key(item.expr.clone(), *options)).collect();
            }
            OrderByKind::Expressions(terms) => terms,
        };
        let mut keys = Vec::new();
        for term in terms {
            refuse([(term.with_fill.is_some(), "WITH FILL")])?;
            for value in self.expand(|binder| binder.output_term(&term.expr, items, "ORDER BY"))?.0 {
                keys.push(self.sort_key(value, term.options).map_err(|error| error.at(|| span(&term.expr)))?);
            }
        }
        Ok(keys)
    }

    /// A position or a bare name is a column of the result. Anything else is an expression of the input.
    fn output_term(&mut self, term: &'a Sql, items: &[Item], clause: &str) -> Result<Expr> {
        if let Some(item) = by_position(term, items, clause)? {
            return Ok(item.expr.clone());
        }
        if let Sql::Identifier(name) = term {
            let named = items.iter().filter(|item| same_name(&item.name, &name.value));
            let rank = |item: &Item| (item.is_aliased, item.name == name.value);
            if let Some(best) = named.clone().max_by_key(|item| rank(item))
                && (best.is_aliased
                    || named.filter(|item| rank(item) == rank(best)).all(|it| it.expr == best.expr))
            {
                return Ok(best.expr.clone());
            }
        }
        self.expr(term)
    }

    fn stack(
        &mut self,
        mut plan: Plan,
        mut items: Vec<Item>,
        clauses: Clauses,
        is_distinct: bool,
    ) -> Result<Relation> {
        let Clauses { filter, grouping, having, qualify, mut distinct_on, mut order } = clauses;
        plan = self.filter(plan, filter, None)?;
        let level = self.level();
        let mut groups = None;
        if grouping.is_some() || having.is_some() || !level.calls.aggregates.is_empty() {
            let (grouped, keys) = self.aggregate(plan, grouping)?;
            (plan, groups) = (self.filter(grouped, having, Some(&keys))?, Some(keys));
        } else if !level.groupings.is_empty() {
            fail!(Syntax, "grouping needs a GROUP BY");
        }
        let groups = groups.as_ref();

        let mut windows = std::mem::take(&mut self.level().calls.windows);
        plan = self.level().calls.window_ordinal.place(plan);
        plan =
            self.prepare(plan, windows.iter_mut().flat_map(|(_, call)| call.exprs_mut()).collect(), groups)?;
        plan = self.filter(plan.window(windows), qualify, groups)?;
        let values = items.iter_mut().map(|item| &mut item.expr).chain(&mut distinct_on);
        plan =
            self.prepare(plan, values.chain(order.iter_mut().map(|key| &mut key.expr)).collect(), groups)?;

        let in_sight: HashSet<ColumnId> = plan.outputs().into_iter().collect();
        let (mut columns, mut computed, mut known) = (Vec::new(), Vec::new(), HashMap::new());
        for Item { name, expr, .. } in items {
            let id = expr.as_column().filter(|id| in_sight.contains(id)).unwrap_or_else(|| {
                let id = self.context.column_for(&name, &expr);
                known.insert(expr.clone(), self.context.column(id));
                computed.push((id, expr));
                id
            });
            columns.push(Column { name, id });
        }
        for key in distinct_on.iter_mut().chain(order.iter_mut().map(|key| &mut key.expr)) {
            key.replace(&mut |part| known.get(part).filter(|_| part.as_constant().is_none()).cloned());
        }
        order.retain(|key| key.expr.as_constant().is_none());
        let mut rows = Relation::new(plan.map(computed), columns);
        if is_distinct {
            rows = self.distinct_for_order(rows, &mut order);
        } else if !distinct_on.is_empty() {
            rows.plan = self.first_of_each(rows.plan, distinct_on, order.clone())?;
        }
        rows.plan = rows.plan.sort(order);
        Ok(rows)
    }

    /// Rewrites expressions for the groups, and adds to the plan the columns that they wait for.
    fn prepare(&mut self, plan: Plan, mut exprs: Vec<&mut Expr>, groups: Option<&Groups>) -> Result<Plan> {
        if let Some(groups) = groups {
            exprs.iter_mut().try_for_each(|expr| groups.rewrite(expr, &self.context))?;
        }
        let last = self.levels.len() - 1;
        self.levels[last].place(plan, &columns_of(exprs.iter().map(|expr| &**expr)), groups, &self.context)
    }

    /// Plain terms go first, so that subqueries are run for fewer rows.
    pub(super) fn filter(
        &mut self,
        plan: Plan,
        condition: Option<Expr>,
        groups: Option<&Groups>,
    ) -> Result<Plan> {
        let Some(mut condition) = condition else { return Ok(plan) };
        groups.iter().try_for_each(|groups| groups.rewrite(&mut condition, &self.context))?;
        let level = self.level();
        let terms = terms_of(condition);
        // A term that can fail must stay behind those that guard it.
        let first_pending = terms.iter().position(|term| level.has_pending(term)).unwrap_or(terms.len());
        let is_plain = |(at, term): &(usize, Expr)| {
            !level.has_pending(term) && (*at < first_pending || !term.can_fail())
        };
        let (plain, later): (Vec<_>, Vec<_>) = terms.into_iter().enumerate().partition(is_plain);
        let mut plan = plan.filter(plain.into_iter().map(|(_, term)| term).collect());
        for (_, mut term) in later {
            let (operand, kind) = if term.kind == Kind::Not {
                (&term.args[0], JoinKind::Anti)
            } else {
                (&term, JoinKind::Semi)
            };
            let mark = operand.as_column().filter(|&id| self.level().is_unplaced_mark(id));
            plan = self.prepare(plan, vec![&mut term], groups)?;
            match (mark, &mut plan.operator) {
                (Some(mark), Operator::Join(own, _)) => {
                    *own = kind;
                    self.level().unplace(mark);
                }
                _ => plan = plan.filter(vec![term]),
            }
        }
        Ok(plan)
    }

    /// `DISTINCT`. A term of `ORDER BY` that is not in the result takes the value of some row.
    fn distinct_for_order(&mut self, rows: Relation, order: &mut [SortKey]) -> Relation {
        let (before, inputs) = (rows.ids(), rows.plan.outputs().into_iter().collect());
        let mut rows = self.distinct(rows);
        let keys = before
            .into_iter()
            .zip(rows.ids())
            .map(|(old, new)| (self.context.column(old), self.context.column(new)));
        let groups = Groups::new(keys.collect(), inputs);
        for key in order {
            let original = key.expr.clone();
            if groups.rewrite(&mut key.expr, &self.context).is_err()
                && let Operator::Aggregate { calls, .. } = &mut rows.plan.operator
            {
                let id = self.context.column_for("order", &original);
                calls.push((id, functions::some_value(original)));
                key.expr = self.context.column(id);
            }
        }
        rows
    }

    /// `DISTINCT ON`.
    fn first_of_each(&mut self, mut plan: Plan, keys: Vec<Expr>, mut order: Vec<SortKey>) -> Result<Plan> {
        order.retain(|key| !keys.contains(&key.expr));
        if order.is_empty() && plan.is_ordered(&self.context) {
            let ordinal = self.context.fresh("ordinal", &DataType::Int64);
            plan = plan.then(Operator::Number(ordinal));
            order.push(SortKey::ascending(self.context.column(ordinal)));
        }
        let place = self.context.fresh("row_number", &DataType::Int64);
        let plan = self.context.number_within(plan, place, keys, order)?;
        Ok(plan.filter(vec![functions::compare(self.context.column(place), Eq, Expr::literal(1_i64))?]))
    }
}

/// The item that a number stands for.
pub(super) fn by_position<'i>(term: &Sql, items: &'i [Item], clause: &str) -> Result<Option<&'i Item>> {
    let Sql::Value(literal) = term else { return Ok(None) };
    let fault = match &literal.value {
        Value::Number(digits, _) => {
            match digits.parse::<usize>().ok().and_then(|at| items.get(at.checked_sub(1)?)) {
                Some(item) => return Ok(Some(item)),
                None => error!(
                    Name,
                    "{clause} {digits} is not the position of a column; there are {}",
                    items.len()
                ),
            }
        }
        Value::SingleQuotedString(text) if clause == "ORDER BY" => {
            error!(Name, "ORDER BY '{text}' orders by a constant; a column's name goes in double quotes")
        }
        _ => return Ok(None),
    };
    Err(fault.at(|| literal.span))
}

fn refuse_foreign_clauses(select: &Select) -> Result<()> {
    refuse([
        (select.into.is_some(), "SELECT INTO"),
        (select.top.is_some(), "TOP, in the place of LIMIT,"),
        (!select.sort_by.is_empty(), "SORT BY"),
        (!select.cluster_by.is_empty(), "CLUSTER BY"),
        (!select.lateral_views.is_empty(), "LATERAL VIEW"),
        (select.value_table_mode.is_some(), "SELECT AS STRUCT or AS VALUE"),
        (!select.distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!select.connect_by.is_empty(), "CONNECT BY"),
        (select.prewhere.is_some(), "PREWHERE"),
        (select.exclude.is_some(), "EXCLUDE after a select list"),
    ])
}
