//! `GROUP BY`.

use std::collections::HashMap;

use chunkmill_functions::{self as functions, AggregateCall, ColumnId, Expr, Kind};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::Operator::Eq;
use datafusion::sql::sqlparser::ast::{Expr as Sql, GroupByExpr};

use super::Binder;
use super::span::span;
use super::star::Item;
use crate::Result;
use crate::error::{error, fail, refuse};
use crate::parse::CUBE_COLUMNS;
use crate::plan::{ColumnSet, Context, JoinKind, Operator, Plan, columns_of};

/// What a query groups by.
pub(super) struct Grouping {
    pub keys: Vec<Expr>,
    /// The positions of the keys in each grouping set. A plain `GROUP BY` is one set.
    sets: Vec<Vec<usize>>,
}

/// What is in sight after grouping.
pub(super) struct Groups {
    /// Each key, with the column that holds it.
    keys: HashMap<Expr, Expr>,
    /// The columns that grouping has hidden.
    hidden: ColumnSet,
}

impl Groups {
    pub fn new(keys: HashMap<Expr, Expr>, hidden: ColumnSet) -> Self {
        Self { keys, hidden }
    }

    /// Turns an expression of the rows into one of the groups.
    pub fn rewrite(&self, expr: &mut Expr, context: &Context) -> Result<()> {
        let mut ungrouped = None;
        expr.replace(&mut |part| {
            let found = self.find(part);
            ungrouped =
                ungrouped.or(part.as_column().filter(|id| found.is_none() && self.hidden.contains(id)));
            found
        });
        let Some(id) = ungrouped else { return Ok(()) };
        let name = &context.info(id).name;
        fail!(Syntax, "{name} must be in GROUP BY, or inside an aggregate such as any_value({name})")
    }

    fn find(&self, part: &Expr) -> Option<Expr> {
        if let Some(key) = self.keys.get(part) {
            return Some(key.clone());
        }
        // `a.b.c` is one operation, of which `a.b` is not an operand.
        let Kind::Field(path) = &part.kind else { return None };
        self.keys.iter().find_map(|(key, column)| match &key.kind {
            Kind::Field(start) if key.args == part.args && path.starts_with(start) => Some(Expr::new(
                Kind::Field(path[start.len()..].to_vec()),
                vec![column.clone()],
                part.data_type.clone(),
            )),
            _ => None,
        })
    }
}

impl Grouping {
    pub fn by(keys: Vec<Expr>) -> Self {
        Self { sets: vec![(0..keys.len()).collect()], keys }
    }

    fn position(&mut self, key: Expr, known: &mut HashMap<Expr, usize>) -> usize {
        *known.entry(key).or_insert_with_key(|key| {
            self.keys.push(key.clone());
            self.keys.len() - 1
        })
    }
}

impl<'a> Binder<'a> {
    /// `None` if the query has no `GROUP BY`.
    pub(super) fn group_by(&mut self, clause: &'a GroupByExpr, items: &[Item]) -> Result<Option<Grouping>> {
        let (mut grouping, mut known) =
            (Grouping { keys: Vec::new(), sets: vec![Vec::new()] }, HashMap::new());
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = clause;
        refuse([(!modifiers.is_empty(), "WITH ROLLUP, WITH CUBE or WITH TOTALS")])?;
        let GroupByExpr::Expressions(terms, _) = clause else {
            let level = self.level();
            let is_key = |item: &&Item| {
                let columns = level.reach([&item.expr]);
                !columns.is_empty() && !level.has_aggregate(&columns) && !level.has_window(&columns)
            };
            let keys: Vec<_> = items.iter().filter(is_key).map(|item| item.expr.clone()).collect();
            grouping.sets = vec![keys.into_iter().map(|key| grouping.position(key, &mut known)).collect()];
            if grouping.keys.is_empty() && level.calls.aggregates.is_empty() {
                grouping.sets = vec![vec![grouping.position(Expr::literal(true), &mut known)]];
            }
            return Ok(Some(grouping));
        };
        for term in terms {
            let sets = self.grouping_sets(term, items, &mut |key| grouping.position(key, &mut known))?;
            if grouping.sets.len() * sets.len() > 1 << CUBE_COLUMNS {
                fail!(Limit, "a query has at most {} grouping sets", 1 << CUBE_COLUMNS);
            }
            let product =
                grouping.sets.iter().flat_map(|first| sets.iter().map(|next| [&first[..], next].concat()));
            grouping.sets = product.collect();
        }
        self.level().refuse_calls(&grouping.keys, "GROUP BY").map_err(|error| error.at(|| span(clause)))?;
        Ok((!terms.is_empty()).then_some(grouping))
    }

    fn grouping_sets(
        &mut self,
        term: &'a Sql,
        items: &[Item],
        position: &mut dyn FnMut(Expr) -> usize,
    ) -> Result<Vec<Vec<usize>>> {
        if matches!(term, Sql::Cube(lists) if lists.len() > CUBE_COLUMNS) {
            return Err(error!(Limit, "CUBE takes at most {CUBE_COLUMNS} columns").at(|| span(term)));
        }
        let mut set = |terms: &'a [Sql]| {
            let keys = terms.iter().map(|term| match super::select::by_position(term, items, "GROUP BY")? {
                Some(item) => Ok(position(item.expr.clone())),
                None => Ok(position(self.expr(term)?)),
            });
            keys.collect::<Result<Vec<_>>>()
        };
        let mut each = |lists: &'a [Vec<Sql>]| lists.iter().map(|list| set(list)).collect::<Result<Vec<_>>>();
        Ok(match term {
            Sql::GroupingSets(lists) => each(lists)?,
            Sql::Rollup(lists) => {
                let lists = each(lists)?;
                (0..=lists.len()).rev().map(|count| lists[..count].concat()).collect()
            }
            Sql::Cube(lists) => each(lists)?.iter().fold(vec![Vec::new()], |sets, list| {
                sets.iter().flat_map(|set| [[&set[..], list].concat(), set.clone()]).collect()
            }),
            Sql::Tuple(terms) => vec![set(terms)?],
            term => vec![set(std::slice::from_ref(term))?],
        })
    }

    /// Adds a key to an aggregate, and returns the column with its value.
    pub(super) fn add_key(
        &mut self,
        name: &str,
        value: Expr,
        keys: &mut Vec<(ColumnId, Expr)>,
        calls: &mut Vec<(ColumnId, AggregateCall)>,
    ) -> ColumnId {
        let (id, key) = (self.context.column_for(name, &value), functions::key(value.clone()));
        // The key of 48 hours is 2 days, which is not how any row has it.
        if key != value && !value.data_type.is_floating() {
            keys.push((self.context.fresh(name, &key.data_type), key));
            calls.push((id, functions::some_value(value)));
        } else {
            keys.push((id, key));
        }
        id
    }

    /// Groups the rows of `plan`, and computes the level's aggregates.
    pub(super) fn aggregate(&mut self, plan: Plan, grouping: Option<Grouping>) -> Result<(Plan, Groups)> {
        let Grouping { keys: values, sets } =
            grouping.unwrap_or(Grouping { keys: Vec::new(), sets: vec![Vec::new()] });
        let mut hidden: ColumnSet = plan.outputs().into_iter().collect();
        let last = self.levels.len() - 1;
        let level = &mut self.levels[last];
        let (mut calls, groupings) = (level.calls.aggregates.clone(), level.groupings.clone());
        let used = columns_of(values.iter().chain(calls.iter().flat_map(|(_, call)| call.exprs())));
        let mut plan = level.place(level.calls.aggregate_ordinal.place(plan), &used, None, &self.context)?;
        hidden.retain(|&id| !level.is_pending(id));
        level.forget_placed();

        // With several sets, each row is grouped once for each, with nulls for the keys that the set lacks.
        let (mut keys, mut set) = (Vec::new(), Expr::literal(0_i64));
        let numbers = |is_meant: &dyn Fn(&Vec<usize>) -> bool| -> Vec<Expr> {
            (0_i64..)
                .zip(&sets)
                .filter(|(_, set)| is_meant(set))
                .map(|(number, _)| Expr::literal(number))
                .collect()
        };
        if sets.len() > 1 {
            let (id, list) = self.item_of(self.apply("list_value", numbers(&|_| true))?)?;
            plan = plan.then(Operator::Unnest { lists: vec![(id, list)], keeps_empty: false });
            set = self.context.column(id);
            keys.push((self.context.copy(id), set.clone()));
        }
        let is_in = |set: &Expr, numbers: Vec<Expr>| match numbers.len() {
            0 => Ok(Expr::literal(false)),
            all if all == sets.len() => Ok(Expr::literal(true)),
            _ => functions::in_list(set.clone(), numbers),
        };
        let mut columns = HashMap::new();
        for (position, value) in values.iter().enumerate() {
            let is_grouped = is_in(&set, numbers(&|set| set.contains(&position)))?;
            let name = value.as_column().map_or("key", |id| &self.context.info(id).name).to_owned();
            let key = Expr::case([(is_grouped, value.clone())], Expr::null(&value.data_type));
            let id = self.add_key(&name, key, &mut keys, &mut calls);
            if !columns_of([value]).is_empty() {
                columns.insert(value.clone(), self.context.column(id));
            }
        }
        if sets.len() > 1 {
            set = self.context.column(keys[0].0);
        }
        let totals = numbers(&Vec::is_empty);
        plan = match sets.len() > 1 && !totals.is_empty() {
            false => plan.aggregate(keys, calls),
            // A set with no keys has its row even if there is no input.
            true => {
                let (total, filled) =
                    (self.context.fresh("set", &DataType::Int64), self.context.fill_missing(&mut calls));
                let rows = Plan::leaf(Operator::Values(
                    vec![total],
                    totals.into_iter().map(|it| vec![it]).collect(),
                ));
                let on = vec![functions::compare(self.context.column(total), Eq, set.clone())?];
                set = self.apply("coalesce", vec![set, self.context.column(total)])?;
                rows.join(plan.aggregate(keys, calls), JoinKind::Full, on).map(filled)
            }
        };
        let mut masks = Vec::new();
        for (id, arguments) in groupings {
            let mut mask = Expr::literal(0_i64);
            for argument in &arguments {
                let Some(position) = values.iter().position(|value| value == argument) else {
                    fail!(Syntax, "each argument of grouping must be in GROUP BY");
                };
                let bit = functions::cast(
                    is_in(&set, numbers(&|set| !set.contains(&position)))?,
                    &DataType::Int64,
                )?;
                mask = self.apply("+", vec![self.apply("*", vec![mask, Expr::literal(2_i64)])?, bit])?;
            }
            masks.push((id, mask));
        }
        Ok((plan.map(masks), Groups::new(columns, hidden)))
    }
}
