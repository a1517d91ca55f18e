//! `DESCRIBE` and `SUMMARIZE`, and the way to `PIVOT` and `UNPIVOT`.

use chunkmill_functions::types::{self, TEXT};
use chunkmill_functions::{self as functions, Expr};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{Ident, Query, TableFactor};

use super::scope::{Input, Sight};
use super::star::Item;
use super::{Binder, Column, Output, Relation};
use crate::error::fail;
use crate::parse::{Form, Reshape, form_number};
use crate::plan::{ColumnSet, Operator, Plan};
use crate::{Needs, Result};

impl<'a> Binder<'a> {
    /// The rows of the form that `mark` stands for, if it is a mark. `before` is the table that it follows.
    pub(super) fn form(&mut self, mark: &Ident, before: Option<&'a TableFactor>) -> Result<Option<Relation>> {
        let Some(form) = form_number(mark).and_then(|number| self.current?.forms.get(number)) else {
            return Ok(None);
        };
        let (input, reshape) = match (form, before) {
            (Form::Describe(query), _) => return self.describe(query).map(Some),
            (Form::Summarize(query), _) => return self.summarize_columns(query).map(Some),
            (Form::Reshape(Some(table), reshape), _) => (self.from(std::slice::from_ref(table))?, reshape),
            (Form::Reshape(None, reshape), Some(table)) => (self.table(table)?, reshape),
            (Form::Reshape(None, _), None) => fail!(Syntax, "PIVOT and UNPIVOT need a table"),
        };
        let Input { plan, scope } = self.with_own_columns(input);
        let reshaped = self.within(scope, |binder| match reshape {
            Reshape::Pivot(pivot) => binder.pivot(plan, pivot),
            Reshape::Unpivot(unpivot) => binder.unpivot(plan, unpivot),
        });
        Ok(Some(reshaped.map_err(|error| error.at(|| mark.span))?.0))
    }

    /// `SELECT a, a AS b` has one column under two names, of which a pivot may use one and keep the other.
    fn with_own_columns(&mut self, Input { plan, mut scope }: Input) -> Input {
        let (mut seen, mut copies) = (ColumnSet::new(), Vec::new());
        for entry in scope.entries_mut().iter_mut().filter(|entry| entry.sight == Sight::Plain) {
            if !seen.insert(entry.id) {
                let value = self.context.column(entry.id);
                entry.id = self.context.copy(entry.id);
                copies.push((entry.id, value));
            }
        }
        Input { plan: plan.map(copies), scope }
    }

    fn describe(&mut self, query: &'a Query) -> Result<Relation> {
        let described = self.query(query)?;
        // A star is shown with the columns of all its files, as it would be run.
        for &source in &described.open {
            self.sources.scan(source, &Needs { is_whole: true, ..Needs::default() })?;
        }
        let text = |text: Option<&str>| Expr::literal(ScalarValue::Utf8View(text.map(str::to_owned)));
        let Input { scope, .. } = Input::new(described, None);
        let rows = scope.starred(None).map(|column| {
            let data_type = types::sql_name(&self.context.info(column.id).data_type);
            [Some(&*column.name), Some(&*data_type), Some("YES"), None, None, None].map(text).into()
        });
        let rows = rows.collect();
        let columns = ["column_name", "column_type", "null", "key", "default", "extra"]
            .map(|name| Column { name: name.to_owned(), id: self.context.fresh(name, &TEXT) });
        Ok(Relation::new(
            Plan::leaf(Operator::Values(columns.iter().map(|it| it.id).collect(), rows)),
            columns.into(),
        ))
    }

    /// The profile of `chunkmill stats`, under DuckDB's names.
    fn summarize_columns(&mut self, query: &'a Query) -> Result<Relation> {
        let rows = self.query(query)?;
        let rows = self.output(rows, &Output::Profile { by: Vec::new(), select: Vec::new() })?;
        let Input { plan, scope } = Input::new(rows, None);
        let (items, _) = self.within(scope, |binder| {
            let mut count = |name| Result::<_>::Ok(functions::cast(binder.name(&[name])?, &DataType::Int64)?);
            let (distinct, values, nulls) = (count("distinct")?, count("count")?, count("nulls")?);
            let all = binder.apply("+", vec![values, nulls.clone()])?;
            let divisor = binder.apply("nullif", vec![all.clone(), Expr::literal(0_i64)])?;
            let share =
                binder.apply("/", vec![binder.apply("*", vec![nulls, Expr::literal(100_i64)])?, divisor])?;
            let columns = [
                ("column_name", binder.name(&["column_name"])?),
                ("column_type", binder.name(&["column_type"])?),
                ("min", binder.name(&["min"])?),
                ("max", binder.name(&["max"])?),
                ("approx_unique", distinct),
                ("avg", binder.name(&["mean"])?),
                ("std", binder.name(&["stddev"])?),
                ("q25", binder.name(&["p25"])?),
                ("q50", binder.name(&["median"])?),
                ("q75", binder.name(&["p75"])?),
                ("count", all),
                ("null_percentage", functions::cast(share, &DataType::Decimal128(9, 2))?),
            ];
            Ok(columns.map(|(name, expr)| Item { name: name.to_owned(), expr, is_aliased: false }))
        })?;
        Ok(self.computed(plan, items.into()))
    }
}
