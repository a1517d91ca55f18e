//! A bound query: a tree of operators over columns that are known by identity.
//!
//! A column stays in sight from the operator that makes it up to the nearest aggregate, union or shared table. So
//! renaming and selecting cost nothing, and an expression moves through the tree unchanged.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use chunkmill_functions::{AggregateCall, ColumnId, Expr, Kind, SortKey, WindowCall};
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::Operator as Comparison;

use crate::{Order, Origin, Result, SourceId};

pub(crate) type ColumnSet = BTreeSet<ColumnId>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Plan {
    pub operator: Operator,
    pub inputs: Vec<Plan>,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Operator {
    /// One row with no columns.
    #[default]
    OneRow,
    Scan(Box<Scan>),
    /// Rows of constants.
    Values(Vec<ColumnId>, Vec<Vec<Expr>>),
    /// A table of one column that is not read from anywhere.
    Series {
        id: ColumnId,
        table: Arc<dyn TableProvider>,
        rows: f64,
    },
    /// A use of a [`Definition`]: our columns, each with the definition's.
    Shared(usize, Vec<(ColumnId, ColumnId)>),
    /// The rows of the last round of the recursion with this number.
    WorkTable(usize, Vec<ColumnId>),
    /// Adds columns, computed from those of the input.
    Map(Vec<(ColumnId, Expr)>),
    /// Like `Map`, but gives these columns alone. Only pruning and the rules after it make it.
    Project(Vec<(ColumnId, Expr)>),
    /// Terms that can fail are evaluated last, and in this order.
    Filter(Vec<Expr>),
    /// Until it is unnested, the right input may use columns of the left. The left is held in memory.
    Join(JoinKind, Vec<Expr>),
    /// Like `Join`, but holds the right input. Only the choice of sides, after pruning, makes it.
    FlippedJoin(JoinKind, Vec<Expr>),
    Aggregate {
        keys: Vec<(ColumnId, Expr)>,
        calls: Vec<(ColumnId, AggregateCall)>,
    },
    Window(Vec<(ColumnId, WindowCall)>),
    /// Numbers the rows from 1, in their order.
    Number(ColumnId),
    /// A row for each item of these lists, side by side.
    Unnest {
        lists: Vec<(ColumnId, Expr)>,
        keeps_empty: bool,
    },
    Sort {
        keys: Vec<SortKey>,
        fetch: Option<usize>,
        /// Whether an operator above relies on the order without saying so, and DataFusion would drop the sort.
        is_pinned: bool,
    },
    Limit {
        skip: usize,
        fetch: Option<usize>,
    },
    /// All rows of all inputs. `branches` has the columns of each input, in the order of `columns`.
    Union {
        columns: Vec<ColumnId>,
        branches: Vec<Vec<ColumnId>>,
        kind: UnionKind,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JoinKind {
    Inner,
    Left,
    Full,
    Semi,
    Anti,
    /// Every left row, with a column that says whether it has a match.
    Mark(ColumnId),
}

impl JoinKind {
    /// Whether the right input's columns are in sight above it.
    pub fn gives_right(self) -> bool {
        matches!(self, Self::Inner | Self::Left | Self::Full)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UnionKind {
    /// One input after another.
    InOrder,
    Interleaved,
    /// The first input, and then the second again and again, on its own last rows.
    Recursive {
        number: usize,
        is_distinct: bool,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Scan {
    pub source: SourceId,
    pub label: String,
    pub columns: Vec<ScanColumn>,
    /// The columns that `*` stands for.
    pub starred: Vec<String>,
    pub filters: Vec<Expr>,
    /// Columns that only the filters use.
    pub dropped: ColumnSet,
    pub order: Order,
    pub stops_early: bool,
    pub fetch: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ScanColumn {
    pub id: ColumnId,
    pub path: Vec<String>,
    pub is_spelled: bool,
}

/// A plan that is used in several places, and must give the same rows in each.
#[derive(Clone, Debug, Default)]
pub(crate) struct Definition {
    pub plan: Plan,
    pub is_ordered: bool,
    /// Whether it is run once even if running it for each use would give the same rows.
    pub is_materialized: bool,
    /// How much its uses depend on the order of its rows.
    pub order: Order,
    /// An estimate, if the query has had a reason to make any.
    pub rows: f64,
}

#[derive(Clone, Debug)]
pub(crate) struct ColumnInfo {
    /// For `EXPLAIN` and for messages.
    pub name: String,
    pub data_type: DataType,
    /// Where its values come from unchanged, if that is a source.
    pub origin: Option<Origin>,
    /// Whether that source is text.
    pub is_guessed: bool,
}

/// What the plans of one query have in common.
#[derive(Debug, Default)]
pub(crate) struct Context {
    columns: Vec<ColumnInfo>,
    /// Each uses only those before it, until subqueries are unnested.
    pub definitions: Vec<Definition>,
}

impl Context {
    pub fn info(&self, id: ColumnId) -> &ColumnInfo {
        &self.columns[id.0]
    }

    pub fn add(&mut self, info: ColumnInfo) -> ColumnId {
        self.columns.push(info);
        ColumnId(self.columns.len() - 1)
    }

    pub fn fresh(&mut self, name: &str, data_type: &DataType) -> ColumnId {
        let data_type = data_type.clone();
        self.add(ColumnInfo { name: name.to_owned(), data_type, origin: None, is_guessed: false })
    }

    /// A new column for the same values.
    pub fn copy(&mut self, id: ColumnId) -> ColumnId {
        self.add(self.info(id).clone())
    }

    /// A new column for the values of `expr`.
    pub fn column_for(&mut self, name: &str, expr: &Expr) -> ColumnId {
        let (name, data_type) = (name.to_owned(), expr.data_type.clone());
        self.add(ColumnInfo { name, data_type, origin: self.origin(expr), is_guessed: self.is_guessed(expr) })
    }

    pub fn column(&self, id: ColumnId) -> Expr {
        Expr::column(id, self.info(id).data_type.clone())
    }

    /// Where the values of `expr` come from, if it is a source's column or a field in one.
    pub fn origin(&self, expr: &Expr) -> Option<Origin> {
        let (id, steps) = field_path(expr)?;
        let mut origin = self.info(id).origin.clone()?;
        origin.path.extend_from_slice(steps);
        Some(origin)
    }

    pub fn is_guessed(&self, expr: &Expr) -> bool {
        field_path(expr).is_some_and(|(id, _)| self.info(id).is_guessed)
    }

    pub fn define(&mut self, plan: Plan, is_materialized: bool) -> usize {
        let is_ordered = plan.is_ordered(self);
        self.definitions.push(Definition { plan, is_ordered, is_materialized, ..Definition::default() });
        self.definitions.len() - 1
    }

    /// A use of a definition, with new columns for these of its own.
    pub fn shared(&mut self, definition: usize, columns: &[ColumnId]) -> (Plan, Vec<ColumnId>) {
        let own: Vec<_> = columns.iter().map(|&id| self.copy(id)).collect();
        let pairs = own.iter().copied().zip(columns.iter().copied()).collect();
        (Plan::leaf(Operator::Shared(definition, pairs)), own)
    }

    /// Adds the column `id`, which numbers the rows that have the same keys from 1.
    pub fn number_within(
        &mut self,
        plan: Plan,
        id: ColumnId,
        keys: Vec<Expr>,
        order: Vec<SortKey>,
    ) -> Result<Plan> {
        let raw = self.copy(id);
        let (call, number) = chunkmill_functions::row_number(keys, order, raw)?;
        self.retype(raw, &call.data_type);
        Ok(plan.window(vec![(raw, call)]).map(vec![(id, number)]))
    }

    /// The aggregate `name` of `value`: its call with a new column, and an expression of that column.
    pub fn aggregate_of(&mut self, name: &str, value: Expr) -> Result<((ColumnId, AggregateCall), Expr)> {
        let id = self.fresh(name, &value.data_type);
        let (call, result) = chunkmill_functions::plain_aggregate(name, value, id)?;
        self.retype(id, &call.data_type);
        Ok(((id, call), result))
    }

    fn retype(&mut self, id: ColumnId, data_type: &DataType) {
        self.columns[id.0].data_type = data_type.clone();
    }

    /// For aggregates whose row an outer join may leave missing: gives those such as `count` new columns, and returns
    /// their old ones, which are never null.
    pub fn fill_missing(&mut self, calls: &mut [(ColumnId, AggregateCall)]) -> Vec<(ColumnId, Expr)> {
        let never_null =
            calls.iter_mut().filter(|(_, call)| call.on_no_rows().is_null().as_bool() != Some(true));
        let filled = never_null.map(|(id, call)| {
            let old = std::mem::replace(id, self.copy(*id));
            (old, Expr::case([(self.column(*id).is_null(), call.on_no_rows())], self.column(*id)))
        });
        filled.collect()
    }

    /// The same plan with new columns, so that it can stand beside the original. Also those that replace `columns`.
    pub fn duplicate(&mut self, plan: &Plan, columns: &[ColumnId]) -> (Plan, Vec<ColumnId>) {
        let (mut plan, mut renamed) = (plan.clone(), HashMap::new());
        plan.for_each(&mut |node| {
            for id in node.operator.own_columns() {
                renamed.entry(id).or_insert_with(|| self.copy(id));
            }
        });
        plan.replace_columns(&renamed);
        (plan, columns.iter().map(|id| *renamed.get(id).unwrap_or(id)).collect())
    }
}

/// The column and the steps into it, if `expr` is no more than that.
pub(crate) fn field_path(expr: &Expr) -> Option<(ColumnId, &[String])> {
    match &expr.kind {
        Kind::Column(id) => Some((*id, &[])),
        Kind::Field(steps) => Some((expr.args[0].as_column()?, steps)),
        _ => None,
    }
}

pub(crate) fn columns_of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> ColumnSet {
    let mut columns = ColumnSet::new();
    exprs.into_iter().for_each(|expr| expr.for_each_column(&mut |id| _ = columns.insert(id)));
    columns
}

/// The operands of an equality, whether or not it lets nulls match.
pub(crate) fn equality(term: &Expr) -> Option<[&Expr; 2]> {
    match (&term.kind, &term.args[..]) {
        (Kind::Compare(Comparison::Eq | Comparison::IsNotDistinctFrom), [first, second]) => {
            Some([first, second])
        }
        _ => None,
    }
}

pub(crate) fn rename(expr: &mut Expr, renamed: &HashMap<ColumnId, ColumnId>) {
    expr.replace(&mut |part| Some(Expr::column(*renamed.get(&part.as_column()?)?, part.data_type.clone())));
}

impl Operator {
    pub fn for_each_expr<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        match self {
            Self::Scan(scan) => scan.filters.iter().for_each(visit),
            Self::Map(columns) | Self::Project(columns) | Self::Unnest { lists: columns, .. } => {
                columns.iter().for_each(|(_, expr)| visit(expr));
            }
            Self::Filter(terms) | Self::Join(_, terms) | Self::FlippedJoin(_, terms) => {
                terms.iter().for_each(visit)
            }
            Self::Aggregate { keys, calls } => {
                keys.iter().for_each(|(_, key)| visit(key));
                calls.iter().flat_map(|(_, call)| call.exprs()).for_each(visit);
            }
            Self::Window(calls) => calls.iter().flat_map(|(_, call)| call.exprs()).for_each(visit),
            Self::Sort { keys, .. } => keys.iter().for_each(|key| visit(&key.expr)),
            _ => {}
        }
    }

    pub fn for_each_expr_mut(&mut self, visit: &mut dyn FnMut(&mut Expr)) {
        match self {
            Self::Scan(scan) => scan.filters.iter_mut().for_each(visit),
            Self::Map(columns) | Self::Project(columns) | Self::Unnest { lists: columns, .. } => {
                columns.iter_mut().for_each(|(_, expr)| visit(expr));
            }
            Self::Filter(terms) | Self::Join(_, terms) => terms.iter_mut().for_each(visit),
            Self::Aggregate { keys, calls } => {
                keys.iter_mut().for_each(|(_, key)| visit(key));
                calls.iter_mut().flat_map(|(_, call)| call.exprs_mut()).for_each(visit);
            }
            Self::Window(calls) => calls.iter_mut().flat_map(|(_, call)| call.exprs_mut()).for_each(visit),
            Self::Sort { keys, .. } => keys.iter_mut().for_each(|key| visit(&mut key.expr)),
            _ => {}
        }
    }

    pub fn is_volatile(&self) -> bool {
        let mut is_volatile = false;
        self.for_each_expr(&mut |expr| is_volatile |= expr.is_volatile());
        is_volatile
    }

    pub fn is_recursion(&self) -> bool {
        matches!(self, Self::Union { kind: UnionKind::Recursive { .. }, .. })
    }

    /// The columns that this operator makes.
    pub fn own_columns(&self) -> Vec<ColumnId> {
        match self {
            Self::Scan(scan) => scan.columns.iter().map(|column| column.id).collect(),
            Self::Values(columns, _) | Self::WorkTable(_, columns) | Self::Union { columns, .. } => {
                columns.clone()
            }
            Self::Series { id, .. } | Self::Number(id) => vec![*id],
            Self::Join(JoinKind::Mark(id), _) | Self::FlippedJoin(JoinKind::Mark(id), _) => vec![*id],
            Self::Shared(_, pairs) => pairs.iter().map(|pair| pair.0).collect(),
            Self::Map(columns) | Self::Project(columns) | Self::Unnest { lists: columns, .. } => {
                columns.iter().map(|column| column.0).collect()
            }
            Self::Aggregate { keys, calls } => {
                keys.iter().map(|key| key.0).chain(calls.iter().map(|call| call.0)).collect()
            }
            Self::Window(calls) => calls.iter().map(|call| call.0).collect(),
            _ => Vec::new(),
        }
    }

    fn for_each_own_column(&mut self, visit: &mut dyn FnMut(&mut ColumnId)) {
        match self {
            Self::Scan(scan) => scan.columns.iter_mut().for_each(|column| visit(&mut column.id)),
            Self::Values(columns, _) | Self::WorkTable(_, columns) | Self::Union { columns, .. } => {
                columns.iter_mut().for_each(visit);
            }
            Self::Series { id, .. } | Self::Number(id) | Self::Join(JoinKind::Mark(id), _) => visit(id),
            Self::Shared(_, pairs) => pairs.iter_mut().for_each(|pair| visit(&mut pair.0)),
            Self::Map(columns) | Self::Project(columns) | Self::Unnest { lists: columns, .. } => {
                columns.iter_mut().for_each(|column| visit(&mut column.0));
            }
            Self::Aggregate { keys, calls } => {
                keys.iter_mut().for_each(|key| visit(&mut key.0));
                calls.iter_mut().for_each(|call| visit(&mut call.0));
            }
            Self::Window(calls) => calls.iter_mut().for_each(|call| visit(&mut call.0)),
            _ => {}
        }
    }
}

impl Plan {
    pub fn leaf(operator: Operator) -> Self {
        Self { operator, inputs: Vec::new() }
    }

    pub fn then(self, operator: Operator) -> Self {
        Self { operator, inputs: vec![self] }
    }

    pub fn map(self, columns: Vec<(ColumnId, Expr)>) -> Self {
        if columns.is_empty() { self } else { self.then(Operator::Map(columns)) }
    }

    pub fn filter(self, terms: Vec<Expr>) -> Self {
        if terms.is_empty() { self } else { self.then(Operator::Filter(terms)) }
    }

    pub fn join(self, right: Self, kind: JoinKind, on: Vec<Expr>) -> Self {
        Self { operator: Operator::Join(kind, on), inputs: vec![self, right] }
    }

    pub fn aggregate(self, keys: Vec<(ColumnId, Expr)>, calls: Vec<(ColumnId, AggregateCall)>) -> Self {
        self.then(Operator::Aggregate { keys, calls })
    }

    pub fn window(self, calls: Vec<(ColumnId, WindowCall)>) -> Self {
        if calls.is_empty() { self } else { self.then(Operator::Window(calls)) }
    }

    pub fn sort(self, keys: Vec<SortKey>) -> Self {
        if keys.is_empty() { self } else { self.then(Operator::Sort { keys, fetch: None, is_pinned: false }) }
    }

    pub fn union(columns: Vec<ColumnId>, branches: Vec<(Self, Vec<ColumnId>)>) -> Self {
        let (inputs, branches) = branches.into_iter().unzip();
        Self { operator: Operator::Union { columns, branches, kind: UnionKind::InOrder }, inputs }
    }

    /// Takes the last input out.
    pub fn pop_input(&mut self) -> Self {
        self.inputs.pop().unwrap_or_default()
    }

    /// Puts something made of this plan in its place.
    pub fn update(&mut self, change: impl FnOnce(Self) -> Self) {
        *self = change(std::mem::take(self));
    }

    pub fn for_each<'a>(&'a self, visit: &mut dyn FnMut(&'a Self)) {
        visit(self);
        self.inputs.iter().for_each(|input| crate::deeper(|| input.for_each(visit)));
    }

    pub fn for_each_mut(&mut self, visit: &mut dyn FnMut(&mut Self)) {
        visit(self);
        self.inputs.iter_mut().for_each(|input| input.for_each_mut(visit));
    }

    pub fn any(&self, test: &dyn Fn(&Operator) -> bool) -> bool {
        test(&self.operator) || self.inputs.iter().any(|input| input.any(test))
    }

    /// How many operators it has.
    pub fn size(&self) -> usize {
        1 + self.inputs.iter().map(Self::size).sum::<usize>()
    }

    /// Changes columns, where they are made and where they are used.
    pub fn replace_columns(&mut self, renamed: &HashMap<ColumnId, ColumnId>) {
        self.for_each_mut(&mut |node| {
            node.operator.for_each_own_column(&mut |id| *id = *renamed.get(id).unwrap_or(id));
            node.operator.for_each_expr_mut(&mut |expr| rename(expr, renamed));
            if let Operator::Union { branches, .. } = &mut node.operator {
                branches.iter_mut().flatten().for_each(|id| *id = *renamed.get(id).unwrap_or(id));
            }
        });
    }

    /// The columns in sight above this plan.
    pub fn outputs(&self) -> Vec<ColumnId> {
        let passed = match self.operator {
            Operator::Aggregate { .. } | Operator::Union { .. } | Operator::Project(_) => &[],
            Operator::Join(kind, _) | Operator::FlippedJoin(kind, _) if !kind.gives_right() => {
                &self.inputs[..1]
            }
            _ => &self.inputs[..],
        };
        let mut columns = passed.iter().map(Self::outputs).reduce(concat).unwrap_or_default();
        columns.extend(self.operator.own_columns());
        if let Operator::Scan(scan) = &self.operator {
            columns.retain(|id| !scan.dropped.contains(id));
        }
        columns
    }

    /// The columns that it takes from a query around it.
    pub fn free_columns(&self) -> ColumnSet {
        let (mut used, mut made) = (ColumnSet::new(), HashSet::new());
        self.for_each(&mut |node| {
            node.operator.for_each_expr(&mut |expr| expr.for_each_column(&mut |id| _ = used.insert(id)));
            made.extend(node.operator.own_columns());
        });
        used.retain(|id| !made.contains(id));
        used
    }

    /// Whether it gives the same rows wherever it stands, and so can be run once for all its uses.
    pub fn is_self_contained(&self) -> bool {
        let mut recursions = Vec::new();
        let mut uses_round = false;
        self.for_each(&mut |node| match node.operator {
            Operator::Union { kind: UnionKind::Recursive { number, .. }, .. } => recursions.push(number),
            Operator::WorkTable(number, _) => uses_round |= !recursions.contains(&number),
            _ => {}
        });
        !uses_round && self.free_columns().is_empty()
    }

    /// Whether its rows come in an order that the query or its files fix.
    pub fn is_ordered(&self, context: &Context) -> bool {
        match &self.operator {
            Operator::Shared(definition, _) => context.definitions[*definition].is_ordered,
            Operator::Aggregate { .. } | Operator::WorkTable(..) => false,
            Operator::Sort { .. } | Operator::Union { .. } => true,
            _ if !self.keeps_order() => false,
            _ => self.inputs.first().is_none_or(|input| input.is_ordered(context)),
        }
    }

    /// Whether the rows of its first input come out in their order.
    pub fn keeps_order(&self) -> bool {
        match &self.operator {
            // A list beside each row is an `Unnest` once it is unnested.
            Operator::Join(JoinKind::Inner | JoinKind::Left, on) => {
                on.is_empty() && self.inputs[1].is_of_one_row()
            }
            Operator::Join(..) | Operator::Aggregate { .. } | Operator::Sort { .. } => false,
            Operator::Window(calls) => {
                calls.iter().all(|(_, call)| call.partition.is_empty() && call.order.is_empty())
            }
            _ => true,
        }
    }

    /// Whether it reads no table.
    pub fn is_of_one_row(&self) -> bool {
        match &self.operator {
            Operator::OneRow => true,
            Operator::Map(_) | Operator::Project(_) | Operator::Unnest { .. } => {
                self.inputs[0].is_of_one_row()
            }
            _ => false,
        }
    }
}

fn concat(mut first: Vec<ColumnId>, second: Vec<ColumnId>) -> Vec<ColumnId> {
    first.extend(second);
    first
}
