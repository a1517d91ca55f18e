//! One enclosing query: its names, and the columns that its expressions have asked for.
//!
//! An expression cannot hold an aggregate, a window, a subquery or an `unnest`. Each becomes a column, which the
//! clause that uses it places in the plan.

use std::collections::{HashMap, HashSet};

use chunkmill_functions::{AggregateCall, Calls, ColumnId, Expr, WindowCall};
use datafusion::arrow::datatypes::DataType;
use datafusion::sql::sqlparser::ast::NamedWindowDefinition;

use super::Binder;
use super::columns::Expansion;
use super::group::Groups;
use super::scope::{Input, Scope};
use crate::Result;
use crate::error::fail;
use crate::plan::{ColumnSet, Context, JoinKind, Operator, Plan, columns_of};

/// An expression of more operations is computed once, however often it is used.
const COPIED_SIZE: usize = 40;

#[derive(Default)]
pub(super) struct Level<'a> {
    pub scope: Scope,
    /// By their names in lower case.
    pub aliases: HashMap<String, Expr>,
    /// Set in the clauses that follow grouping, where an alias hides every column but these.
    pub grouped: Option<ColumnSet>,
    /// The parameters of the enclosing lambdas.
    pub parameters: Vec<(&'a str, Expr)>,
    /// Set where `COLUMNS` may stand.
    pub expansion: Option<Expansion<'a>>,
    pub named_windows: &'a [NamedWindowDefinition],
    pub calls: Collected,
    /// The calls of `grouping`.
    pub groupings: Vec<(ColumnId, Vec<Expr>)>,
    pending: Vec<Pending>,
    pending_of: HashMap<ColumnId, usize>,
    placed: HashSet<usize>,
}

#[derive(Default)]
pub(super) struct Collected {
    pub aggregates: Vec<(ColumnId, AggregateCall)>,
    pub windows: Vec<(ColumnId, WindowCall)>,
    pub aggregate_ordinal: Ordinal,
    pub window_ordinal: Ordinal,
}

/// The column that numbers some rows, once a call has asked for it.
#[derive(Default)]
pub(super) struct Ordinal {
    pub is_offered: bool,
    id: Option<ColumnId>,
}

/// A column that is not in the plan until a clause uses it.
#[derive(Clone)]
pub(super) enum Pending {
    Value(ColumnId, Expr),
    Unnest(ColumnId, Expr),
    Subquery(Plan, JoinKind, Vec<Expr>),
}

/// Gives the catalogue the columns for its calls.
pub(super) struct Collector<'a> {
    pub context: &'a mut Context,
    pub calls: &'a mut Collected,
    pub name: &'a str,
    pub is_window: bool,
}

impl Calls for Collector<'_> {
    fn aggregate(&mut self, call: AggregateCall) -> Expr {
        let data_type = call.data_type.clone();
        let is_volatile = call.exprs().any(Expr::is_volatile);
        column_for(
            &mut self.calls.aggregates,
            call,
            is_volatile,
            || self.context.fresh(self.name, &data_type),
            &data_type,
        )
    }

    fn window(&mut self, call: WindowCall) -> Expr {
        let data_type = call.data_type.clone();
        let is_volatile = call.exprs().any(Expr::is_volatile);
        column_for(
            &mut self.calls.windows,
            call,
            is_volatile,
            || self.context.fresh(self.name, &data_type),
            &data_type,
        )
    }

    fn ordinal(&mut self) -> Option<Expr> {
        let ordinal =
            if self.is_window { &mut self.calls.window_ordinal } else { &mut self.calls.aggregate_ordinal };
        ordinal.column(self.context)
    }
}

fn column_for<Call: PartialEq>(
    calls: &mut Vec<(ColumnId, Call)>,
    call: Call,
    is_volatile: bool,
    fresh: impl FnOnce() -> ColumnId,
    data_type: &DataType,
) -> Expr {
    let known = calls.iter().find(|(_, known)| !is_volatile && *known == call).map(|(id, _)| *id);
    let id = known.unwrap_or_else(|| {
        let id = fresh();
        calls.push((id, call));
        id
    });
    Expr::column(id, data_type.clone())
}

impl Ordinal {
    pub fn column(&mut self, context: &mut Context) -> Option<Expr> {
        let fresh = || context.fresh("ordinal", &DataType::Int64);
        self.is_offered.then(|| Expr::column(*self.id.get_or_insert_with(fresh), DataType::Int64))
    }

    pub fn place(&self, plan: Plan) -> Plan {
        match self.id {
            Some(id) => plan.then(Operator::Number(id)),
            None => plan,
        }
    }
}

impl Pending {
    fn uses(&self) -> ColumnSet {
        match self {
            Self::Value(_, expr) | Self::Unnest(_, expr) => columns_of([expr]),
            Self::Subquery(plan, _, on) => &plan.free_columns() | &columns_of(on),
        }
    }

    fn regroup(&mut self, groups: &Groups, context: &Context) -> Result<()> {
        let mut outcome = Ok(());
        let mut regroup =
            |expr: &mut Expr| outcome = outcome.clone().and_then(|()| groups.rewrite(expr, context));
        match self {
            Self::Value(_, expr) | Self::Unnest(_, expr) => regroup(expr),
            Self::Subquery(plan, _, on) => {
                on.iter_mut().for_each(&mut regroup);
                plan.for_each_mut(&mut |node| node.operator.for_each_expr_mut(&mut regroup));
            }
        }
        outcome
    }
}

impl Level<'_> {
    pub fn new(scope: Scope) -> Self {
        Self { scope, ..Self::default() }
    }

    pub fn defer(&mut self, columns: impl IntoIterator<Item = ColumnId>, pending: Pending) {
        self.pending_of.extend(columns.into_iter().map(|id| (id, self.pending.len())));
        self.pending.push(pending);
    }

    /// The columns that these expressions use, and those that the pending ones among them use in turn.
    pub fn reach<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> ColumnSet {
        let mut reached = columns_of(exprs);
        let mut unseen: Vec<_> = reached.iter().copied().collect();
        while let Some(id) = unseen.pop() {
            let uses = self.pending_of.get(&id).map(|&at| self.pending[at].uses());
            unseen.extend(uses.into_iter().flatten().filter(|&id| reached.insert(id)));
        }
        reached
    }

    pub fn is_pending(&self, id: ColumnId) -> bool {
        self.pending_of.contains_key(&id)
    }

    pub fn has_pending(&self, expr: &Expr) -> bool {
        expr.any(&mut |part| part.as_column().is_some_and(|id| self.is_pending(id)))
    }

    pub fn has_aggregate(&self, columns: &ColumnSet) -> bool {
        let aggregates = self.calls.aggregates.iter().map(|call| call.0);
        aggregates.chain(self.groupings.iter().map(|call| call.0)).any(|id| columns.contains(&id))
    }

    pub fn has_window(&self, columns: &ColumnSet) -> bool {
        self.calls
            .windows
            .iter()
            .map(|call| call.0)
            .chain(self.calls.window_ordinal.id)
            .any(|id| columns.contains(&id))
    }

    pub fn has_unnest(&self, columns: &ColumnSet) -> bool {
        let mut pending = columns.iter().filter_map(|id| self.pending_of.get(id));
        pending.any(|&at| matches!(self.pending[at], Pending::Unnest(..)))
    }

    /// Refuses what comes later in a query than `clause` does.
    pub fn refuse_calls<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>, clause: &str) -> Result<()> {
        let columns = self.reach(exprs);
        if self.has_aggregate(&columns) {
            let advice = if clause == "WHERE" { "; use HAVING" } else { "" };
            fail!(Syntax, "{clause} cannot hold an aggregate{advice}");
        }
        self.refuse_windows(&columns, clause)
    }

    pub fn refuse_windows(&self, columns: &ColumnSet, clause: &str) -> Result<()> {
        if self.has_window(columns) {
            let advice =
                if matches!(clause, "WHERE" | "HAVING") { "use QUALIFY" } else { "compute it in a subquery" };
            fail!(Syntax, "{clause} cannot hold a window function; {advice}");
        }
        Ok(())
    }

    /// Adds the pending columns among `columns` to the plan. With `groups`, that is the plan of the groups.
    pub fn place(
        &mut self,
        mut plan: Plan,
        columns: &ColumnSet,
        groups: Option<&Groups>,
        context: &Context,
    ) -> Result<Plan> {
        let mut positions: Vec<_> =
            columns.iter().filter_map(|id| self.pending_of.get(id).copied()).collect();
        // The lists of one clause are unnested side by side, before whatever is computed from their items.
        positions.sort_by_key(|&at| !matches!(self.pending[at], Pending::Unnest(..)));
        let mut lists = Vec::new();
        let unnest = |plan: Plan, lists: &mut Vec<_>| match lists.is_empty() {
            true => plan,
            false => plan.then(Operator::Unnest { lists: std::mem::take(lists), keeps_empty: false }),
        };
        for at in positions {
            if !self.placed.insert(at) {
                continue;
            }
            let mut pending = self.pending[at].clone();
            groups.iter().try_for_each(|groups| pending.regroup(groups, context))?;
            let uses = pending.uses();
            if !matches!(pending, Pending::Unnest(..)) || self.has_unnest(&uses) {
                plan = unnest(plan, &mut lists);
            }
            plan = self.place(plan, &uses, groups, context)?;
            match pending {
                Pending::Value(id, expr) => plan = plan.map(vec![(id, expr)]),
                Pending::Unnest(id, list) => lists.push((id, list)),
                Pending::Subquery(right, kind, on) => plan = plan.join(right, kind, on),
            }
        }
        Ok(unnest(plan, &mut lists))
    }

    /// After an aggregate, which hides every column below it.
    pub fn forget_placed(&mut self) {
        self.placed.clear();
    }

    /// Whether `mark` is the test of a subquery that is not yet in the plan.
    pub fn is_unplaced_mark(&self, mark: ColumnId) -> bool {
        self.pending_of.get(&mark).is_some_and(|at| {
            !self.placed.contains(at)
                && matches!(self.pending[*at], Pending::Subquery(_, JoinKind::Mark(_), _))
        })
    }

    pub fn unplace(&mut self, id: ColumnId) {
        self.pending_of.get(&id).inspect(|at| _ = self.placed.remove(at));
    }
}

impl<'a> Binder<'a> {
    pub(super) fn level(&mut self) -> &mut Level<'a> {
        if self.levels.is_empty() {
            self.levels.push(Level::default());
        }
        let last = self.levels.len() - 1;
        &mut self.levels[last]
    }

    /// Does `work` with these names in sight, and gives them back.
    pub(super) fn within<T>(
        &mut self,
        scope: Scope,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Level<'a>)> {
        self.levels.push(Level::new(scope));
        let outcome = work(self);
        let level = self.levels.pop().unwrap_or_default();
        Ok((outcome?, level))
    }

    /// Binds the expressions of a clause that has no groups or windows, over `input`.
    pub(super) fn over(
        &mut self,
        Input { plan, scope }: Input,
        clause: &str,
        work: impl FnOnce(&mut Self) -> Result<Vec<Expr>>,
    ) -> Result<(Plan, Vec<Expr>)> {
        let (exprs, mut level) = self.within(scope, work)?;
        level.refuse_calls(&exprs, clause)?;
        Ok((level.place(plan, &columns_of(&exprs), None, &self.context)?, exprs))
    }

    /// An expression that can be used several times, and has the same value in each.
    pub(super) fn once(&mut self, name: &str, expr: Expr) -> Expr {
        if !self.level().parameters.is_empty() || expr.size() <= COPIED_SIZE && !expr.is_volatile() {
            return expr;
        }
        let id = self.context.column_for(name, &expr);
        self.level().defer([id], Pending::Value(id, expr));
        self.context.column(id)
    }
}
