//! The tables of a `FROM` clause.

use datafusion::sql::sqlparser::ast::{
    Expr as Sql, TableAlias, TableFactor, TableSampleKind, TableSampleModifier, TableWithJoins,
};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::scope::{Input, Scope};
use super::with::apply_alias;
use super::{Binder, Relation};
use crate::Result;
use crate::error::{error, fail, refuse};
use crate::parse::{TABLES, plain_name, too_many_tables};
use crate::plan::JoinKind;

impl<'a> Binder<'a> {
    pub(super) fn from(&mut self, tables: &'a [TableWithJoins]) -> Result<Input> {
        let Some((first, rest)) = tables.split_first() else { return Ok(Input::default()) };
        // DuckDB would sample the rows of the join, and the parser gives the clause to one table.
        let is_join = !rest.is_empty() || !first.joins.is_empty();
        let mut all = tables
            .iter()
            .flat_map(|from| from.joins.iter().map(|join| &join.relation).chain([&from.relation]));
        if is_join && all.any(has_using_sample) {
            fail!(
                Unsupported,
                "USING SAMPLE is not supported on a join; write TABLESAMPLE after one table or subquery"
            );
        }
        let mut left = self.joined(first)?;
        for table in rest {
            let right = self.beside(&mut left.scope, |binder| binder.joined(table))?;
            left.scope.append(right.scope);
            left.plan = left.plan.join(right.plan, JoinKind::Inner, Vec::new());
        }
        Ok(left)
    }

    /// Binds a table that may use the columns of those before it, with or without the word `LATERAL`.
    pub(super) fn beside(
        &mut self,
        left: &mut Scope,
        bind: impl FnOnce(&mut Self) -> Result<Input>,
    ) -> Result<Input> {
        let (right, level) = self.within(std::mem::take(left), bind)?;
        if !level.calls.aggregates.is_empty() {
            fail!(Syntax, "a table cannot hold an aggregate of the tables before it");
        }
        *left = level.scope;
        Ok(right)
    }

    fn joined(&mut self, table: &'a TableWithJoins) -> Result<Input> {
        let first = self.table(&table.relation)?;
        table.joins.iter().try_fold(first, |left, join| self.join(left, join))
    }

    pub(super) fn table(&mut self, table: &'a TableFactor) -> Result<Input> {
        self.tables += 1;
        if self.tables > 2 * TABLES {
            return Err(too_many_tables());
        }
        let span = || match table {
            TableFactor::Table { name, .. } | TableFactor::Function { name, .. } => {
                name.0.first().and_then(|part| part.as_ident()).map(|name| name.span)
            }
            _ => None,
        };
        self.table_factor(table).map_err(|error| error.at(|| span().unwrap_or_else(Span::empty)))
    }

    fn table_factor(&mut self, table: &'a TableFactor) -> Result<Input> {
        let ((rows, name), alias, sample) = match table {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_hints,
            } => {
                refuse([
                    (!with_hints.is_empty() || !index_hints.is_empty(), "a table hint"),
                    (version.is_some(), "a table version"),
                    (!partitions.is_empty(), "PARTITION (...) after a table"),
                    (json_path.is_some(), "a path after a table"),
                    (args.as_ref().is_some_and(|args| args.settings.is_some()), "SETTINGS"),
                ])?;
                let query =
                    plain_name(name).filter(|_| args.is_none()).map(|name| match self.form(name, None)? {
                        None => self.named_query(&name.value),
                        form => Ok(form),
                    });
                let named = match (query.transpose()?.flatten(), args) {
                    (Some(rows), _) => (rows, plain_name(name).map(|name| name.value.clone())),
                    (None, Some(args)) => {
                        self.table_function(name, &args.args, *with_ordinality, alias.as_ref())?
                    }
                    (None, None) => self.path(name)?,
                };
                (named, alias, sample.as_ref())
            }
            TableFactor::Function { name, args, with_ordinality, alias, .. } => {
                (self.table_function(name, args, *with_ordinality, alias.as_ref())?, alias, None)
            }
            TableFactor::UNNEST { alias, array_exprs, with_offset: false, with_ordinality, .. } => (
                self.unnest_table(array_exprs.iter().collect(), *with_ordinality, alias.as_ref())?,
                alias,
                None,
            ),
            TableFactor::Derived { subquery, alias, sample, .. } => {
                ((Relation { hidden: Vec::new(), ..self.query(subquery)? }, None), alias, sample.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                return self.joined(table_with_joins);
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let Input { plan, scope } = self.joined(table_with_joins)?;
                let columns = scope.starred(None).map(|entry| entry.column()).collect();
                (
                    (
                        Relation { open: scope.open_sources(None).collect(), ..Relation::new(plan, columns) },
                        None,
                    ),
                    alias,
                    None,
                )
            }
            TableFactor::Pivot { table, value_column, alias, .. } => {
                let [Sql::Identifier(mark)] = &value_column[..] else {
                    fail!(Syntax, "this PIVOT is not well formed")
                };
                let rows = self
                    .form(mark, Some(table))?
                    .ok_or_else(|| error!(Syntax, "this PIVOT is not well formed"))?;
                ((rows, None), alias, None)
            }
            other => fail!(Unsupported, "FROM {other} is not supported"),
        };
        self.named(rows, name, alias.as_ref(), sample)
    }

    fn named(
        &mut self,
        mut rows: Relation,
        name: Option<String>,
        alias: Option<&TableAlias>,
        sample: Option<&TableSampleKind>,
    ) -> Result<Input> {
        if let Some(TableSampleKind::BeforeTableAlias(sample) | TableSampleKind::AfterTableAlias(sample)) =
            sample
        {
            rows = self.sample(rows, sample)?;
        }
        alias.iter().try_for_each(|alias| apply_alias(&mut rows, alias))?;
        Ok(Input::new(rows, alias.map(|alias| alias.name.value.as_str()).or(name.as_deref())))
    }
}

fn has_using_sample(table: &TableFactor) -> bool {
    let (TableFactor::Table { sample: Some(sample), .. } | TableFactor::Derived { sample: Some(sample), .. }) =
        table
    else {
        return false;
    };
    let (TableSampleKind::BeforeTableAlias(sample) | TableSampleKind::AfterTableAlias(sample)) = sample;
    sample.modifier == TableSampleModifier::Sample
}
