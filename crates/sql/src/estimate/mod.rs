//! How many rows each part of a plan gives. A wrong estimate costs time, and never a row.
//!
//! A `scan` measures its filters on a sample, where its source has one. Otherwise a `filter` is judged by what is known
//! of each column's `values`, which are taken to be spread evenly and to be independent of the other columns'.

mod filter;
mod scan;
mod values;

use std::collections::HashMap;

use chunkmill_functions::{ColumnId, Expr, Kind};
pub(crate) use values::{Values, key_count};

use crate::plan::{ColumnSet, Context, JoinKind, Operator, Plan, columns_of};
use crate::{SourceId, Sources, Statistics};

const LIST_ITEMS: f64 = 4.0;
const ROUND_ROWS: f64 = 100.0;
const ROUNDS: f64 = 10.0;
/// An anti join is there to find rows, so it finds some even if every row seems to have a match.
const LEAST_UNMATCHED: f64 = 0.1;

pub(crate) struct Estimator {
    sources: HashMap<SourceId, scan::Source>,
    /// Of the columns of the operators that have been estimated.
    values: HashMap<ColumnId, Values>,
    /// The share of a source's rows that pass these filters.
    shares: HashMap<Vec<Expr>, f64>,
    definitions: HashMap<usize, f64>,
}

impl Estimator {
    /// Asks the sources about the columns that the query filters, joins and groups by.
    pub fn new(plans: &[&Plan], context: &Context, sources: &mut dyn Sources) -> Self {
        let (values, shares, definitions) = Default::default();
        Self { sources: scan::survey(plans, context, sources), values, shares, definitions }
    }

    pub fn source(&self, source: SourceId) -> &Statistics {
        &self.sources[&source].statistics
    }

    pub fn rows(&mut self, plan: &Plan, context: &Context) -> f64 {
        let inputs = plan.inputs.iter().map(|input| crate::deeper(|| self.rows(input, context)));
        let inputs: Vec<f64> = inputs.collect();
        self.step(plan, &inputs, context)
    }

    /// The rows of `plan`, given those of its inputs, which must have been estimated.
    pub fn step(&mut self, plan: &Plan, inputs: &[f64], context: &Context) -> f64 {
        let input = inputs.first().copied().unwrap_or(1.0);
        let rows = match &plan.operator {
            Operator::Scan(scan) => self.scan(scan, context),
            Operator::Values(_, rows) => rows.len() as f64,
            Operator::Series { rows, .. } => *rows,
            Operator::Shared(definition, pairs) => {
                let rows = self.definition(*definition, context);
                for (own, theirs) in pairs {
                    self.values.insert(*own, self.of(&context.column(*theirs), rows));
                }
                rows
            }
            Operator::WorkTable(..) => ROUND_ROWS,
            Operator::Map(columns) | Operator::Project(columns) => {
                self.define(columns, input);
                input
            }
            Operator::Filter(terms) => input * self.share(terms, input),
            Operator::Join(kind, on) | Operator::FlippedJoin(kind, on) => {
                let right = plan.inputs[1].outputs().into_iter().collect();
                self.join(*kind, on, &right, [input, inputs[1]])
            }
            Operator::Aggregate { keys, .. } => {
                self.define(keys, input);
                self.groups(keys.iter().map(|key| &key.1), input)
            }
            Operator::Unnest { .. } => input * LIST_ITEMS,
            Operator::Limit { fetch: Some(fetch), .. } => input.min(*fetch as f64),
            Operator::Union { columns, branches, .. } => {
                for (position, id) in columns.iter().enumerate() {
                    let of_branches = branches.iter().zip(inputs);
                    let all = of_branches.map(|(ids, rows)| self.of(&context.column(ids[position]), *rows));
                    if let Some(united) = all.reduce(Values::united) {
                        self.values.insert(*id, united);
                    }
                }
                inputs.iter().sum::<f64>() * if plan.operator.is_recursion() { ROUNDS } else { 1.0 }
            }
            _ => input,
        };
        bounded(rows)
    }

    fn definition(&mut self, definition: usize, context: &Context) -> f64 {
        if let Some(rows) = self.definitions.get(&definition) {
            return *rows;
        }
        let rows = crate::deeper(|| self.rows(&context.definitions[definition].plan, context));
        self.definitions.insert(definition, rows);
        rows
    }

    fn define(&mut self, columns: &[(ColumnId, Expr)], rows: f64) {
        for (id, value) in columns {
            self.values.insert(*id, self.of(value, rows));
        }
    }

    /// The values of `expr` in a table of this many rows.
    pub fn of(&self, expr: &Expr, rows: f64) -> Values {
        let unknown = Values::unknown(&expr.data_type, rows);
        let values = match &expr.kind {
            Kind::Column(id) => self.values.get(id).copied().unwrap_or(unknown),
            _ if is_renumbering(expr) => self.of(&expr.args[0], rows),
            _ => {
                let operands =
                    columns_of([expr]).into_iter().map(|id| self.values.get(&id).unwrap_or(&unknown));
                unknown.computed_from(operands)
            }
        };
        values.within(rows)
    }

    /// How many groups these keys make of this many rows.
    pub fn groups<'a>(&self, keys: impl Iterator<Item = &'a Expr>, rows: f64) -> f64 {
        // However many columns come from one table, they have no more combinations than it has rows.
        let mut keys: Vec<Values> = keys.map(|key| self.of(key, rows)).collect();
        keys.sort_by(|a, b| a.table_rows.total_cmp(&b.table_rows));
        let of_table =
            |keys: &[Values]| keys.iter().map(|key| key.distinct).product::<f64>().min(keys[0].table_rows);
        keys.chunk_by(Values::is_beside).map(of_table).product::<f64>().min(rows)
    }

    /// The rows of a join whose right side has these columns.
    pub fn join(&self, kind: JoinKind, on: &[Expr], right: &ColumnSet, rows: [f64; 2]) -> f64 {
        let (mut keys, mut others) = (Vec::new(), Vec::new());
        for term in on {
            match key_of(term, right) {
                Some([first, second]) => keys.push([self.of(first, rows[0]), self.of(second, rows[1])]),
                None => others.push(term),
            }
        }
        let (count, share) = (key_count(&keys), self.share(others, rows[0].max(rows[1])));
        let pairs = rows[0] * rows[1] / count * share;
        let theirs = keys.iter().map(|[_, right]| right.distinct).product::<f64>().min(rows[1]);
        let matched = (theirs / count).min(1.0) * share.sqrt();
        match kind {
            JoinKind::Inner => pairs,
            JoinKind::Left => pairs.max(rows[0]),
            JoinKind::Full => pairs.max(rows[0]).max(rows[1]),
            JoinKind::Semi => rows[0] * matched,
            JoinKind::Anti => rows[0] * (1.0 - matched).max(LEAST_UNMATCHED),
            JoinKind::Mark(_) => rows[0],
        }
    }

    /// About how much memory a row of these columns takes.
    pub fn row_bytes(&self, columns: &[ColumnId], context: &Context) -> f64 {
        columns.iter().map(|&id| self.of(&context.column(id), 1.0).bytes).sum()
    }
}

/// No fewer than one, so that a product keeps its other factors, and finite however many tables are multiplied.
pub(crate) fn bounded(rows: f64) -> f64 {
    rows.clamp(1.0, 1e100)
}

/// The left and right operands of an equality between the two sides of a join.
pub(crate) fn key_of<'a>(term: &'a Expr, right: &ColumnSet) -> Option<[&'a Expr; 2]> {
    let [first, second] = crate::plan::equality(term)?;
    let is_right = |operand: &Expr| {
        let columns = columns_of([operand]);
        (!columns.is_empty() && (columns.is_subset(right) || columns.is_disjoint(right)))
            .then(|| columns.is_subset(right))
    };
    match (is_right(first)?, is_right(second)?) {
        (false, true) => Some([first, second]),
        (true, false) => Some([second, first]),
        _ => None,
    }
}

/// Whether `expr` is the same number as its operand, in another form.
fn is_renumbering(expr: &Expr) -> bool {
    let is_conversion = match expr.kind {
        Kind::Call(kernel) => matches!(kernel.name(), "key" | "cast" | "total_cast"),
        _ => expr.kind == Kind::Widen,
    };
    is_conversion && expr.data_type.is_numeric() && expr.args[0].data_type.is_numeric()
}
