//! The select list: stars, aliases and the names of the result's columns.

use chunkmill_functions::{self as functions, Expr};
use datafusion::arrow::datatypes::DataType;
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr as Sql, Ident, ObjectName, RenameSelectItem, SelectItem,
    SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};

use super::call::Call;
use super::scope::{Entry, Sight};
use super::span::span;
use super::{Binder, Column, same_name};
use crate::error::{fail, refuse};
use crate::plan::Context;
use crate::{Result, SourceId};

/// Far above any real table. Stars of stars could otherwise double it at each step.
const COLUMNS: usize = 100_000;

/// A column of a select list.
#[derive(Clone)]
pub(super) struct Item {
    pub name: String,
    pub expr: Expr,
    pub is_aliased: bool,
}

impl Item {
    pub fn of(column: &Column, context: &Context) -> Self {
        Self { name: column.name.clone(), expr: context.column(column.id), is_aliased: false }
    }
}

pub(super) fn parts(name: &ObjectName) -> Vec<&str> {
    name.0.iter().filter_map(|part| Some(part.as_ident()?.value.as_str())).collect()
}

impl<'a> Binder<'a> {
    /// The items, and the sources whose unseen columns a star would bring too.
    pub(super) fn select_list(&mut self, list: &'a [SelectItem]) -> Result<(Vec<Item>, Vec<SourceId>)> {
        let (mut items, mut open) = (Vec::new(), Vec::new());
        let has_star = list
            .iter()
            .any(|item| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)));
        for item in list {
            let bound = match item {
                SelectItem::UnnamedExpr(expr) => self.item(expr, None, has_star, &mut open),
                SelectItem::ExprWithAlias { expr, alias } => {
                    self.item(expr, Some(alias), has_star, &mut open)
                }
                SelectItem::Wildcard(options) => self.star(&[], options, &mut open),
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                    self.star(&parts(name), options, &mut open)
                }
                other => fail!(Unsupported, "{other} is not supported in a select list"),
            };
            items.extend(bound.map_err(|error| error.at(|| span(item)))?);
            if items.len() > COLUMNS {
                fail!(Limit, "a select list has at most {COLUMNS} columns");
            }
        }
        if items.is_empty() && open.is_empty() {
            fail!(Syntax, "this SELECT has no columns");
        }
        Ok((items, open))
    }

    /// The columns for one expression, which are several if it holds `COLUMNS` or unnests a struct.
    pub(super) fn item(
        &mut self,
        written: &'a Sql,
        alias: Option<&Ident>,
        has_star: bool,
        open: &mut Vec<SourceId>,
    ) -> Result<Vec<Item>> {
        let (bound, chosen) = self.expand(|binder| match alias {
            Some(alias) => {
                Ok(vec![Item { name: alias.value.clone(), expr: binder.expr(written)?, is_aliased: true }])
            }
            None => binder.unnamed(written, has_star),
        })?;
        let mut all = Vec::new();
        for (position, mut items) in bound.into_iter().enumerate() {
            if let ([item], Some(chosen)) = (&mut items[..], &chosen) {
                let column = &chosen.items[position].name;
                item.name =
                    alias.map_or_else(|| column.clone(), |alias| chosen.renamed(&alias.value, column));
            }
            all.extend(items);
        }
        for item in all.iter_mut().filter(|item| item.is_aliased) {
            item.expr = self.once(&item.name, item.expr.clone());
            self.level().aliases.insert(item.name.to_lowercase(), item.expr.clone());
        }
        open.extend(chosen.into_iter().flat_map(|chosen| chosen.open));
        Ok(all)
    }

    /// `sum(v)` is called as it was typed, and `actor.login` is called `login`.
    fn unnamed(&mut self, written: &'a Sql, has_star: bool) -> Result<Vec<Item>> {
        if let Sql::Function(call) = written
            && let Ok(Call { name, arguments, .. }) = Call::of(call)
            && let ("unnest", [(None, operand)]) = (name.as_str(), &arguments[..])
            && let Ok(value @ Expr { data_type: DataType::Struct(_), .. }) = self.expr(operand)
        {
            return self.fields(value);
        }
        let expr = self.expr(written)?;
        let mut bare = written;
        while let Sql::Nested(inner) = bare {
            bare = inner;
        }
        let last = match bare {
            Sql::Identifier(name) => Some(name),
            Sql::CompoundIdentifier(parts) => parts.last(),
            _ => None,
        };
        let scope = &self.level().scope;
        let name = match (last, &expr.kind) {
            (Some(name), functions::Kind::Column(id)) => {
                let table =
                    if let Sql::CompoundIdentifier(parts) = bare { Some(&*parts[0].value) } else { None };
                let entry = scope.find(table, &name.value).ok().flatten().map(|at| &scope.entries()[at]);
                entry.filter(|entry| entry.id == *id).map_or(&name.value, |entry| &entry.name).clone()
            }
            // Beside a star, the last part alone could be the name of another column.
            (Some(name), _) if !has_star => name.value.clone(),
            _ => written.to_string(),
        };
        Ok(vec![Item { name, expr, is_aliased: false }])
    }

    fn fields(&mut self, value: Expr) -> Result<Vec<Item>> {
        let DataType::Struct(fields) = value.data_type.clone() else {
            fail!(Type, "only a table or a struct has .*")
        };
        let value = self.once("struct", value);
        // Using the struct whole makes the scan look out for fields that the sample lacked.
        self.uses.checked.extend(self.context.origin(&value));
        let item = |name: &String| {
            Ok(Item { name: name.clone(), expr: functions::field(value.clone(), name)?, is_aliased: false })
        };
        fields.iter().map(|field| item(field.name())).collect()
    }

    pub(super) fn star(
        &mut self,
        path: &[&str],
        options: &'a WildcardAdditionalOptions,
        open: &mut Vec<SourceId>,
    ) -> Result<Vec<Item>> {
        refuse([(options.opt_ilike.is_some(), "* ILIKE"), (options.opt_alias.is_some(), "an alias for *")])?;
        let table = path.first().copied();
        let scope = &self.level().scope;
        let (entries, sources): (Vec<Entry>, Vec<_>) =
            (scope.starred(table).cloned().collect(), scope.open_sources(table).collect());
        let is_table = path.len() <= 1 && (table.is_none() || !entries.is_empty() || !sources.is_empty());
        let mut items: Vec<(Option<Entry>, Item)> = match is_table {
            true => entries
                .into_iter()
                .map(|it| (Item::of(&it.column(), &self.context), it))
                .map(|(a, b)| (Some(b), a))
                .collect(),
            false => {
                let value = self.name(path)?;
                self.fields(value)?.into_iter().map(|item| (None, item)).collect()
            }
        };
        sources.iter().for_each(|source| _ = self.uses.starred.entry(*source).or_default());
        open.extend(&sources);

        let excluded = match &options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => vec![parts(name)],
            Some(ExcludeSelectItem::Multiple(names)) => names.iter().map(parts).collect(),
            None => Vec::new(),
        };
        let excepted =
            options.opt_except.iter().flat_map(|it| it.additional_elements.iter().chain([&it.first_element]));
        for name in excluded.into_iter().chain(excepted.map(|name| vec![name.value.as_str()])) {
            let positions = self.starred(&items, &name, &sources)?;
            positions.into_iter().rev().for_each(|at| _ = items.remove(at));
        }
        for replacement in options.opt_replace.iter().flat_map(|replace| &replace.items) {
            let positions = self.starred(&items, &[&replacement.column_name.value], &sources)?;
            let expr = self.expr(&replacement.expr)?;
            positions
                .into_iter()
                .for_each(|at| (items[at].1.expr, items[at].1.is_aliased) = (expr.clone(), true));
        }
        let renamed = match &options.opt_rename {
            Some(RenameSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(RenameSelectItem::Multiple(names)) => names,
            None => &[],
        };
        let positions = renamed.iter().map(|it| self.starred(&items, &[&it.ident.value], &sources));
        for (positions, name) in positions.collect::<Result<Vec<_>>>()?.into_iter().zip(renamed) {
            positions.into_iter().for_each(|at| items[at].1.name.clone_from(&name.alias.value));
        }
        Ok(items.into_iter().map(|(_, item)| item).collect())
    }

    /// The positions of the columns that a star's `EXCLUDE`, `REPLACE` or `RENAME` names.
    fn starred(
        &mut self,
        items: &[(Option<Entry>, Item)],
        name: &[&str],
        sources: &[SourceId],
    ) -> Result<Vec<usize>> {
        let (column, table) = name.split_last().map_or(("", None), |(column, rest)| (*column, rest.first()));
        let positions = |is_named: &dyn Fn(&str) -> bool| -> Vec<usize> {
            let is_of_table =
                |entry: &Option<Entry>| table.is_none_or(|it| entry.as_ref().is_some_and(|e| e.is_of(it)));
            let named = items
                .iter()
                .enumerate()
                .filter(|(_, (entry, item))| is_named(&item.name) && is_of_table(entry));
            named.map(|(position, _)| position).collect()
        };
        let exact = positions(&|own| own == column);
        let positions = if exact.is_empty() { positions(&|own| same_name(own, column)) } else { exact };
        let is_hidden = |entry: &Entry| entry.sight == Sight::Hidden && same_name(&entry.name, column);
        if positions.is_empty() && !self.level().scope.entries().iter().any(is_hidden) {
            let known = items.iter().map(|(_, item)| item.name.clone()).collect();
            return Err(crate::Error::unknown_column(name.join("."), known, sources.to_vec()));
        }
        positions.iter().for_each(|&at| self.leave_out(&items[at].1.expr));
        Ok(positions)
    }

    /// Notes that a star wants the columns that are yet to be seen, though it does without this one.
    pub(super) fn leave_out(&mut self, column: &Expr) {
        if let Some(origin) = self.context.origin(column) {
            self.uses.starred.entry(origin.source).or_default().insert(origin.path[0].clone());
        }
    }
}
