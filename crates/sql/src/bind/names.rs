//! What a name stands for.

use chunkmill_functions::{self as functions, Arguments, ErrorKind, Expr};
use datafusion::arrow::datatypes::DataType;

use super::scope::Sight;
use super::{Binder, same_name};
use crate::{Cause, Error, Result};

impl Binder<'_> {
    /// A column, an alias or a table, and the fields within it.
    pub(super) fn name(&mut self, parts: &[&str]) -> Result<Expr> {
        let (level, mut value, taken) = self.resolve(parts)?;
        for (at, step) in parts.iter().enumerate().skip(taken) {
            value = self.field(value, step, || parts[..at].join("."))?;
        }
        self.note_untyped(&value);
        self.resolved.push((level, self.context.origin(&value)));
        Ok(value)
    }

    /// Whatever takes a column of no type may do without it, though the scan may yet find values in it.
    pub(super) fn note_untyped(&mut self, value: &Expr) {
        self.uses.checked.extend(self.context.origin(value).filter(|_| value.data_type == DataType::Null));
    }

    /// The level that has the name, what it stands for there, and how many of its parts that takes.
    fn resolve(&mut self, parts: &[&str]) -> Result<(usize, Expr, usize)> {
        let (first, second) = (parts[0], parts.get(1).copied());
        let is_in_lambda =
            self.levels.iter().flat_map(|level| &level.parameters).any(|(name, _)| same_name(name, first));
        if let Some(argument) = self.arguments.iter().rfind(|it| !is_in_lambda && same_name(it.name, first)) {
            self.variables_used += usize::from(argument.is_given);
            return Ok((argument.level, argument.value.clone(), 1));
        }
        for (depth, level) in self.levels.iter().enumerate().rev() {
            let mut watch = |table, name: &str| {
                for source in level.scope.open_sources(table) {
                    self.uses.watched.entry(source).or_default().insert(name.to_owned());
                }
            };
            let column = |position: usize| self.context.column(level.scope.entries()[position].id);
            if let Some((_, parameter)) = level.parameters.iter().rfind(|(name, _)| same_name(name, first)) {
                return Ok((depth, parameter.clone(), 1));
            }
            if let Some(second) = second {
                watch(Some(first), second);
                if let Some(position) = level.scope.find(Some(first), second)? {
                    return Ok((depth, column(position), 2));
                }
            }
            watch(None, first);
            let alias = level.aliases.get(&first.to_lowercase());
            let found = match level.scope.find(None, first) {
                Err(_) if alias.is_some() && level.grouped.is_some() => None,
                found => found?.map(column),
            };
            let is_in_sight = |column: &Expr| {
                let is_grouped = |id| level.grouped.as_ref().is_none_or(|grouped| grouped.contains(&id));
                alias.is_none() || column.as_column().is_some_and(is_grouped)
            };
            if let Some(value) = found.filter(is_in_sight).or_else(|| alias.cloned()) {
                return Ok((depth, value, 1));
            }
        }
        let depth = self.levels.iter().rposition(|level| level.scope.starred(Some(first)).next().is_some());
        match depth.filter(|_| second.is_none()) {
            Some(depth) => Ok((depth, self.whole_row(depth, first)?, 1)),
            None => Err(self.unknown_name(parts, depth.is_some())),
        }
    }

    /// A table's row as a struct.
    fn whole_row(&mut self, depth: usize, table: &str) -> Result<Expr> {
        let scope = &self.levels[depth].scope;
        scope.open_sources(Some(table)).for_each(|source| _ = self.uses.starred.entry(source).or_default());
        let fields =
            scope.starred(Some(table)).map(|entry| (self.context.column(entry.id), Some(entry.name.clone())));
        let (values, names) = fields.unzip();
        Ok(functions::call("struct_pack", Arguments { values, names, now: self.now })?)
    }

    pub(super) fn field(
        &mut self,
        value: Expr,
        name: &str,
        written: impl FnOnce() -> String,
    ) -> Result<Expr> {
        let (data_type, origin) = (value.data_type.clone(), self.context.origin(&value));
        functions::field(value, name).map_err(|fault| match data_type {
            DataType::Struct(fields) if fault.kind == ErrorKind::Name => {
                let sources = match origin {
                    Some(origin) => vec![origin.source],
                    // The struct may have come through a function or out of a list.
                    None => {
                        self.resolved.iter().filter_map(|(_, origin)| Some(origin.as_ref()?.source)).collect()
                    }
                };
                let base = written();
                let known = fields.iter().map(|field| format!("{base}.{}", field.name())).collect();
                Error::unknown_column(format!("{base}.{name}"), known, sources)
            }
            _ => Error::from(fault).because(Cause::Columns(origin.into_iter().collect())),
        })
    }

    pub(super) fn unknown_name(&self, parts: &[&str], has_table: bool) -> Error {
        let table = has_table.then_some(parts[0]);
        let (mut known, mut sources) = (Vec::new(), Vec::new());
        for level in &self.levels {
            sources.extend(level.scope.open_sources(table));
            known.extend(level.aliases.keys().filter(|_| !has_table).cloned());
            for entry in level.scope.entries().iter().filter(|entry| entry.sight != Sight::Hidden) {
                let name = match &entry.table {
                    Some(table) if has_table => format!("{table}.{}", entry.name),
                    _ => entry.name.clone(),
                };
                add_paths(name, &self.context.info(entry.id).data_type, &mut known);
            }
        }
        Error::unknown_column(parts.join("."), known, sources)
    }
}

fn add_paths(name: String, data_type: &DataType, paths: &mut Vec<String>) {
    if let DataType::Struct(fields) = data_type {
        fields
            .iter()
            .for_each(|field| add_paths(format!("{name}.{}", field.name()), field.data_type(), paths));
    }
    paths.push(name);
}
