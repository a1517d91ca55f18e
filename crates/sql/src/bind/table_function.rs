//! `unnest`, `range`, `generate_series` and `json_each` after `FROM`.

use std::sync::Arc;

use chunkmill_functions::types::{self, INTERVAL, TIMESTAMP};
use chunkmill_functions::{self as functions, ColumnId, Expr, Kind};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::ScalarValue;
use datafusion::functions_table::generate_series::{GenSeriesArgs, GenerateSeriesTable};
use datafusion::sql::sqlparser::ast::{Expr as Sql, FunctionArg, ObjectName, TableAlias};

use super::scope::Input;
use super::star::Item;
use super::{Binder, Column, Relation, call, literal};
use crate::Result;
use crate::error::{fail, refuse};
use crate::plan::{Operator, Plan};

const MICROSECONDS_IN_DAY: i64 = 86_400_000_000;

impl<'a> Binder<'a> {
    /// The rows, and what the table is called if it has no alias.
    pub(super) fn table_function(
        &mut self,
        name: &ObjectName,
        arguments: &'a [FunctionArg],
        is_numbered: bool,
        alias: Option<&TableAlias>,
    ) -> Result<(Relation, Option<String>)> {
        let name = name.to_string().to_lowercase();
        if let Some(definition) = self.find_macro(&name, true) {
            refuse([(is_numbered, "WITH ORDINALITY after a macro")])?;
            let arguments = arguments.iter().map(call::argument).collect::<Result<Vec<_>>>()?;
            return Ok((self.table_macro((&name, definition), &arguments)?, Some(name)));
        }
        if !matches!(name.as_str(), "unnest" | "range" | "generate_series" | "json_each") {
            refuse([(is_numbered, "WITH ORDINALITY after a reader")])?;
            return self.reader(name, arguments);
        }
        let arguments = arguments.iter().map(|argument| match call::argument(argument)? {
            (None, value) => Ok(value),
            (Some(option), _) => fail!(Name, "{name} has no option {option}"),
        });
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        if name == "unnest" {
            return self.unnest_table(arguments, is_numbered, alias);
        }
        let (plan, bounds) = self.over(Input::default(), &name, |binder| binder.exprs(arguments))?;
        let rows = match self.series(&name, &bounds).filter(|_| !is_numbered) {
            _ if name == "json_each" => {
                refuse([(is_numbered, "WITH ORDINALITY after json_each")])?;
                self.json_each(plan, bounds)?
            }
            Some(rows) => rows,
            None => self.items_of(plan, &name, vec![self.apply(&name, bounds)?], is_numbered)?,
        };
        Ok((rows, Some(name)))
    }

    pub(super) fn unnest_table(
        &mut self,
        lists: Vec<&'a Sql>,
        is_numbered: bool,
        alias: Option<&TableAlias>,
    ) -> Result<(Relation, Option<String>)> {
        let (plan, lists) = self.over(Input::default(), "unnest", |binder| binder.exprs(lists))?;
        // With no list of columns, the alias names the one column too.
        let name = alias.map_or("unnest", |alias| &alias.name.value);
        Ok((self.items_of(plan, name, lists, is_numbered)?, Some("unnest".to_owned())))
    }

    /// A row for each member or item of a JSON value, or of the one at a path within it.
    fn json_each(&mut self, plan: Plan, mut arguments: Vec<Expr>) -> Result<Relation> {
        if arguments.len() == 1 {
            arguments.push(Expr::quoted("$"));
        }
        let [_, path] = &arguments[..] else { fail!(Type, "json_each takes JSON, and may take a path") };
        let (path, json) =
            (functions::cast(path.clone(), &types::TEXT)?, self.apply("json_extract", arguments)?);
        if json.data_type != types::JSON {
            fail!(Type, "json_each takes a path to one value");
        }
        let lists = functions::json_entries(&json).into_iter().map(|list| self.item_of(list));
        let lists = lists.collect::<Result<Vec<_>>>()?;
        let [key, value, step] = [0, 1, 2].map(|at| self.context.column(lists[at].0));
        let has_atom = self.apply("json_value", vec![value.clone(), Expr::quoted("$")])?.is_null().negated();
        let columns = [
            ("key", key),
            ("value", value.clone()),
            ("type", self.apply("json_type", vec![value.clone()])?),
            ("atom", Expr::case([(has_atom, value)], Expr::null(&types::JSON))),
            ("fullkey", self.apply("||", vec![path.clone(), step])?),
            ("path", path),
        ];
        let items = columns.map(|(name, expr)| Item { name: name.to_owned(), expr, is_aliased: false });
        Ok(self.computed(plan.then(Operator::Unnest { lists, keeps_empty: false }), items.into()))
    }

    fn items_of(
        &mut self,
        plan: Plan,
        name: &str,
        mut lists: Vec<Expr>,
        is_numbered: bool,
    ) -> Result<Relation> {
        let mut names = vec![name; lists.len()];
        if lists.is_empty() {
            fail!(Type, "unnest takes a list");
        }
        if is_numbered {
            let lengths =
                lists.iter().map(|list| self.apply("len", vec![list.clone()])).collect::<Result<_>>()?;
            lists.push(
                self.apply("generate_series", vec![Expr::literal(1_i64), self.apply("greatest", lengths)?])?,
            );
            names.push("ordinality");
        }
        let lists = lists.into_iter().map(|list| self.item_of(list)).collect::<Result<Vec<_>>>()?;
        let columns =
            names.iter().zip(&lists).map(|(name, (id, _))| Column { name: (*name).to_owned(), id: *id });
        let columns = columns.collect();
        Ok(Relation::new(plan.then(Operator::Unnest { lists, keeps_empty: false }), columns))
    }

    /// A column for the items of a list, and that list.
    pub(super) fn item_of(&mut self, list: Expr) -> Result<(ColumnId, Expr)> {
        match &list.data_type {
            DataType::List(item) => Ok((self.context.fresh("item", item.data_type()), list)),
            DataType::Null => self.item_of(Expr::null(&types::list_of(DataType::Int32))),
            other => {
                let name = list.as_column().map_or("this", |id| &self.context.info(id).name);
                let advice = if *other == types::JSON { "; cast it to a list, as in ::JSON[]" } else { "" };
                let fault = crate::error::error!(
                    Type,
                    "unnest takes a list, but {name} is {}{advice}",
                    types::sql_name(other)
                );
                Err(fault.because(crate::Cause::Columns(self.context.origin(&list).into_iter().collect())))
            }
        }
    }

    /// A series of constants with an even step. It streams, where a list would have to fit in memory.
    fn series(&mut self, name: &str, bounds: &[Expr]) -> Option<Relation> {
        let numbers: Option<Vec<i64>> = bounds.iter().map(literal::as_integer).collect();
        let (data_type, start, end, step) = match (numbers.as_deref(), bounds) {
            (Some(&[end]), _) => (DataType::Int64, 0, end, 1),
            (Some(&[start, end]), _) => (DataType::Int64, start, end, 1),
            (Some(&[start, end, step]), _) => (DataType::Int64, start, end, step),
            (None, [start, end, step])
                if !matches!(start.data_type, DataType::Timestamp(_, Some(_)))
                    && step.data_type == INTERVAL =>
            {
                let moment =
                    |bound: &Expr| match functions::cast(bound.clone(), &TIMESTAMP).ok()?.as_constant()? {
                        ScalarValue::TimestampMicrosecond(moment, _) => moment,
                        _ => None,
                    };
                let ScalarValue::IntervalMonthDayNano(Some(step)) = step.as_constant()? else { return None };
                let days =
                    i64::from(step.days).checked_mul(MICROSECONDS_IN_DAY).filter(|_| step.months == 0)?;
                (TIMESTAMP, moment(start)?, moment(end)?, days.checked_add(step.nanoseconds / 1000)?)
            }
            _ => return None,
        };
        if step == 0 || end.checked_add(step).is_none() {
            return None;
        }
        let include_end = name == "generate_series";
        let bounds = GenSeriesArgs::Int64Args { start, end, step, include_end, name: "series" };
        let schema = Arc::new(Schema::new(vec![Field::new(name, DataType::Int64, false)]));
        let mut id = self.context.fresh(name, &DataType::Int64);
        let (table, rows) =
            (GenerateSeriesTable::new(schema, bounds), (end as f64 - start as f64) / step as f64);
        let mut plan = Plan::leaf(Operator::Series { id, table: Arc::new(table), rows });
        if data_type == TIMESTAMP {
            let moment = Expr::new(Kind::Widen, vec![self.context.column(id)], TIMESTAMP);
            id = self.context.fresh(name, &TIMESTAMP);
            plan = plan.map(vec![(id, moment)]);
        }
        Some(Relation::new(plan, vec![Column { name: name.to_owned(), id }]))
    }
}
