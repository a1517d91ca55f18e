//! A whole query: `WITH`, a body, `ORDER BY` and `LIMIT`.

use chunkmill_functions::{self as functions, Expr};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::Operator as Comparison;
use datafusion::sql::sqlparser::ast::{Expr as Sql, LimitClause, OrderBy, Query, SetExpr, Values};

use super::scope::{Input, Scope};
use super::span::span;
use super::{Binder, Column, Relation, literal};
use crate::error::{fail, refuse};
use crate::parse::{NESTING, too_deep};
use crate::plan::{Operator, Plan, columns_of};
use crate::{Error, Result};

impl<'a> Binder<'a> {
    pub(super) fn query(&mut self, query: &'a Query) -> Result<Relation> {
        self.sources.check()?;
        if self.nesting > NESTING {
            return Err(too_deep());
        }
        let outside = (self.nesting, self.with.len(), self.conditions.len());
        self.nesting += 1;
        let rows = crate::deeper(|| self.clauses(query));
        self.nesting = outside.0;
        self.with.truncate(outside.1);
        self.conditions.truncate(outside.2);
        rows
    }

    fn clauses(&mut self, query: &'a Query) -> Result<Relation> {
        refuse([
            (!query.locks.is_empty(), "FOR UPDATE or FOR SHARE"),
            (query.for_clause.is_some(), "FOR JSON, FOR XML or FOR BROWSE"),
            (query.settings.is_some(), "SETTINGS"),
            (query.format_clause.is_some(), "FORMAT"),
            (!query.pipe_operators.is_empty(), "the pipe operator"),
        ])?;
        if let Some(with) = &query.with {
            let queries = with.cte_tables.iter().map(|table| &*table.query).chain([query]);
            self.conditions.extend(queries.filter_map(|query| query.body.as_select()?.selection.as_ref()));
            self.with(with)?;
        }
        let rows = match (&*query.body, &query.order_by) {
            (SetExpr::Select(select), order) => self.select(select, order.as_ref())?,
            (body, None) => self.body(body)?,
            (body, Some(order)) => {
                let rows = self.body(body)?;
                self.order_result(rows, order)?
            }
        };
        self.limit(rows, query)
    }

    pub(super) fn body(&mut self, body: &'a SetExpr) -> Result<Relation> {
        match body {
            SetExpr::Select(select) => self.select(select, None),
            SetExpr::Query(query) => self.query(query),
            SetExpr::Values(values) => self.values(values),
            SetExpr::SetOperation { .. } => self.set_operation(body),
            _ => fail!(Unsupported, "only SELECT and VALUES are supported here"),
        }
    }

    /// `ORDER BY` after a set operation or brackets, which sees only the columns of the result.
    fn order_result(&mut self, mut rows: Relation, order: &'a OrderBy) -> Result<Relation> {
        let mut scope = Input::new(Relation::new(Plan::default(), rows.columns.clone()), None).scope;
        scope.ignores_tables = true;
        let items: Vec<_> = rows.columns.iter().map(|it| super::star::Item::of(it, &self.context)).collect();
        let (keys, mut level) = self.within(scope, |binder| binder.order_by(order, &items))?;
        let values = || keys.iter().map(|key| &key.expr);
        level.refuse_calls(values(), "the ORDER BY of a set operation")?;
        rows.plan = level.place(rows.plan, &columns_of(values()), None, &self.context)?.sort(keys);
        Ok(rows)
    }

    fn limit(&mut self, mut rows: Relation, query: &'a Query) -> Result<Relation> {
        let (mut fetch, skip) = match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(other) => fail!(Unsupported, "{} is not supported", other.to_string().trim()),
            None => (None, None),
        };
        let mut default_fetch = Expr::null(&DataType::Int64);
        if let Some(clause) = &query.fetch {
            refuse([
                (clause.with_ties, "FETCH ... WITH TIES"),
                (clause.percent, "FETCH ... PERCENT"),
                (fetch.is_some(), "FETCH together with LIMIT"),
            ])?;
            (fetch, default_fetch) = (clause.quantity.as_ref(), Expr::literal(1_i64));
        } else if fetch.is_none() && skip.is_none() {
            return Ok(rows);
        }
        let (counts, mut level) = self.within(Scope::default(), |binder| {
            Ok([binder.row_count(fetch, default_fetch)?, binder.row_count(skip, Expr::literal(0_i64))?])
        })?;
        level.refuse_calls(&counts, "LIMIT")?;
        if counts.iter().all(|count| count.as_constant().is_some()) {
            let [fetch, skip] = counts.map(|count| literal::as_integer(&count).map(|rows| rows as usize));
            rows.plan = rows.plan.then(Operator::Limit { skip: skip.unwrap_or(0), fetch });
            return Ok(rows);
        }
        let ordinal = self.context.fresh("ordinal", &DataType::Int64);
        let plan = level.place(
            rows.plan.then(Operator::Number(ordinal)),
            &columns_of(&counts),
            None,
            &self.context,
        )?;
        let ([fetch, skip], ordinal) = (counts, self.context.column(ordinal));
        let skip = self.apply("coalesce", vec![skip, Expr::literal(0_i64)])?;
        let last = self.apply("+", vec![skip.clone(), fetch.clone()])?;
        let is_early =
            Expr::or([fetch.is_null(), functions::compare(ordinal.clone(), Comparison::LtEq, last)?]);
        let kept = plan.filter(vec![functions::compare(ordinal.clone(), Comparison::Gt, skip)?, is_early]);
        rows.plan = kept.sort(vec![functions::SortKey::ascending(ordinal)]);
        Ok(rows)
    }

    fn row_count(&mut self, written: Option<&'a Sql>, default: Expr) -> Result<Expr> {
        let Some(written) = written else { return Ok(default) };
        let count = functions::cast(self.expr(written)?, &DataType::Int64).map_err(Error::from);
        let checked = count.and_then(|count| match literal::as_integer(&count) {
            Some(rows @ ..0) => fail!(Value, "LIMIT and OFFSET cannot be negative, as {rows} is"),
            _ => Ok(count),
        });
        checked.map_err(|error| error.at(|| span(written)))
    }

    fn values(&mut self, values: &'a Values) -> Result<Relation> {
        let width = values.rows.first().map_or(0, |row| row.content.len());
        let mut rows = Vec::new();
        for row in &values.rows {
            if row.content.len() != width || width == 0 {
                let fault =
                    crate::error::error!(Syntax, "each row of VALUES must have {} values", width.max(1));
                return Err(fault.at(|| row.opening_token.0.span));
            }
            rows.push(self.over(Input::default(), "VALUES", |binder| binder.exprs(&row.content))?);
        }
        let mut columns = Vec::new();
        for position in 0..width {
            let data_type =
                super::set::common_type(&rows.iter().map(|(_, row)| &row[position]).collect::<Vec<_>>())?;
            for (_, row) in &mut rows {
                row[position] = functions::cast(row[position].clone(), &data_type)?;
            }
            let name = format!("column{}", position + 1);
            columns.push(Column { id: self.context.fresh(&name, &data_type), name });
        }
        let ids: Vec<_> = columns.iter().map(|column| column.id).collect();
        if rows.iter().flat_map(|(_, row)| row).all(|value| value.as_constant().is_some()) {
            let constants = rows.into_iter().map(|(_, row)| row).collect();
            return Ok(Relation::new(Plan::leaf(Operator::Values(ids, constants)), columns));
        }
        let branches = rows.into_iter().map(|(plan, row)| {
            let own: Vec<_> = ids.iter().map(|&id| self.context.copy(id)).collect();
            (plan.map(own.iter().copied().zip(row).collect()), own)
        });
        Ok(Relation::new(Plan::union(ids.clone(), branches.collect()), columns))
    }
}
