//! `TABLESAMPLE`: every row draws a number, and the rows with the lowest draws are kept.

use chunkmill_functions::{self as functions, Expr, SortKey};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::Operator::Lt;
use datafusion::sql::sqlparser::ast::{TableSample, TableSampleUnit};

use super::{Binder, Relation};
use crate::Result;
use crate::error::{error, fail, refuse};
use crate::plan::{Operator, Plan};

enum Size {
    Share(f64),
    Rows(usize),
}

fn read(sample: &TableSample) -> Result<(Size, Option<u64>)> {
    refuse([
        (sample.bucket.is_some(), "TABLESAMPLE (BUCKET ...)"),
        (sample.offset.is_some(), "OFFSET after a sample"),
    ])?;
    let Some(quantity) = &sample.quantity else { fail!(Syntax, "TABLESAMPLE needs a size") };
    let amount = quantity.value.to_string().replace('_', "");
    // A bare number is a percentage after a method, as in standard SQL, and else rows, as in DuckDB.
    let size =
        if quantity.unit.as_ref().map_or(sample.name.is_some(), |unit| *unit == TableSampleUnit::Percent) {
            let percent = amount.parse().ok().filter(|percent| (0.0..=100.0).contains(percent));
            percent.map(|percent: f64| Size::Share(percent / 100.0))
        } else {
            amount.parse().ok().map(Size::Rows)
        };
    let Some(size) = size else {
        fail!(Value, "a sample is a percentage from 0 to 100 or a whole number of rows, not {amount}");
    };
    let seed = sample.seed.as_ref().map(|seed| {
        seed.value
            .to_string()
            .parse()
            .map_err(|_| error!(Value, "a seed is a whole number, not {}", seed.value))
    });
    Ok((size, seed.transpose()?))
}

impl Binder<'_> {
    pub(super) fn sample(&mut self, mut rows: Relation, sample: &TableSample) -> Result<Relation> {
        let (size, seed) = read(sample)?;
        let draw = match seed {
            Some(seed) => self.repeatable_draw(&mut rows, seed)?,
            None => self.apply("random", Vec::new())?,
        };
        let id = self.context.fresh("draw", &DataType::Float64);
        let (drawn, draw) = (rows.plan.map(vec![(id, draw)]), self.context.column(id));
        rows.plan = match size {
            Size::Share(share) => drawn.filter(vec![functions::compare(draw, Lt, Expr::literal(share))?]),
            Size::Rows(count) => drawn
                .sort(vec![SortKey::ascending(draw)])
                .then(Operator::Limit { skip: 0, fetch: Some(count) }),
        };
        Ok(rows)
    }

    /// A draw that depends on the row's values, since its position changes with how the input is cut.
    ///
    /// Equal rows must still draw independently, so they are counted, and each copy draws with its own number.
    fn repeatable_draw(&mut self, rows: &mut Relation, seed: u64) -> Result<Expr> {
        // Copies are numbered in two steps, so that a row repeated a billion times never makes one huge list.
        const BLOCK: i64 = 256;
        const DRAWS: u64 = 1 << 53;
        rows.open.iter().for_each(|source| _ = self.uses.starred.entry(*source).or_default());
        *rows = self.distinct(std::mem::take(rows));
        let copies = self.context.fresh("copies", &DataType::Int64);
        if let Operator::Aggregate { calls, .. } = &mut rows.plan.operator {
            calls.push((copies, functions::count_rows()));
        }
        let copies = self.context.column(copies);
        let block =
            self.count_up(&mut rows.plan, vec![Expr::literal(0_i64), copies.clone(), Expr::literal(BLOCK)])?;
        let end =
            self.apply("least", vec![self.apply("+", vec![block.clone(), Expr::literal(BLOCK)])?, copies])?;
        let copy = self.count_up(&mut rows.plan, vec![block, end])?;
        let values = rows.columns.iter().map(|column| self.context.column(column.id));
        let hash =
            self.apply("hash", [Expr::literal(seed)].into_iter().chain(values).chain([copy]).collect())?;
        let draw = functions::cast(self.apply("%", vec![hash, Expr::literal(DRAWS)])?, &DataType::Float64)?;
        self.apply("/", vec![draw, Expr::literal(DRAWS as f64)])
    }

    /// Repeats each row for each number of a range.
    fn count_up(&mut self, plan: &mut Plan, bounds: Vec<Expr>) -> Result<Expr> {
        let (id, list) = self.item_of(self.apply("range", bounds)?)?;
        plan.update(|plan| plan.then(Operator::Unnest { lists: vec![(id, list)], keeps_empty: false }));
        Ok(self.context.column(id))
    }
}
