//! What a failed attempt teaches: a wider type, another spelling, another way to join, or nothing.

use chunkmill_exec::{Joins, Operator, cause};
use chunkmill_scan::{Remedy, same_name};
use chunkmill_source::read::ScanFailure;
use chunkmill_source::{Source, TextSource, UnreadFooter};
use chunkmill_sql::syntax;
use datafusion::common::{Column, DataFusionError, SchemaError, Span};

use super::attempt::Stage;
use super::doubts;
use super::run::Run;
use crate::bind::spelling;
use crate::{Error, ErrorKind, Result};

/// The first searches are quick. Before a longer one, the user hears what it is for.
const QUIET_SEARCHES: usize = 2;

/// A name that planning could not place.
struct Missing {
    qualifier: Option<String>,
    name: String,
    /// The columns that it could have been, unless it is a nested field.
    in_scope: Option<Vec<Column>>,
    span: Option<Span>,
}

impl Run<'_> {
    /// Prepares for another attempt, or returns the error for the user.
    pub fn recover(&mut self, error: DataFusionError, stage: Stage) -> Result<()> {
        self.watch.check()?;
        let can_rewind = self.sources.iter().filter_map(Source::text).all(|text| text.can_rewind());
        if stage == Stage::Committed || !can_rewind {
            return Err(self.explain(error.into()));
        }
        if let Some(missing) = Missing::of(&error) {
            return self.find(&missing);
        }
        let has_learnt = if let Some(failure) = cause::<ScanFailure>(&error) {
            let is_whole = self.needs.get(failure.origin).is_none_or(|needs| needs.is_whole);
            let named = Some(&self.mentions.names[..]).filter(|_| !is_whole);
            let text = self.sources.get_mut(failure.origin).and_then(Source::text_mut);
            text.map_or(Ok(false), |text| text.learn(failure, self.watch.progress().bytes_read, named))?
        } else if cause::<UnreadFooter>(&error).is_some() {
            self.read_all_footers()?
        } else {
            return match Error::from(error) {
                Error::OutOfMemory { operator: Operator::Join } if self.joins == Joins::Hashed => {
                    self.joins = Joins::Merged;
                    Ok(())
                }
                Error::Query { message: complaint, .. } if self.widen_types(&complaint, stage)? => Ok(()),
                other => Err(self.explain(other)),
            };
        };
        if has_learnt { Ok(()) } else { Err(error.into()) }
    }

    fn read_all_footers(&mut self) -> Result<bool> {
        let at = self.settings.scan_context(&self.state, self.watch, None);
        self.sources.iter_mut().try_fold(false, |any, source| Ok(source.read_all_footers(&at)? || any))
    }

    /// Surveys the sources whose guessed types may be what `complaint` is about. Says whether there were any.
    fn widen_types(&mut self, complaint: &str, stage: Stage) -> Result<bool> {
        let (names, mut has_grown) = (&self.mentions.names, false);
        for (position, source) in self.sources.iter_mut().enumerate() {
            let Some(text) = source.text_mut() else { continue };
            let has_unclear_dates = doubts::has_unclear_dates(text, self.needs.get(position), names);
            if !text.guess.is_final
                && (has_unclear_dates || stage == Stage::Planning && text.may_answer(complaint, names))
            {
                if self.searches >= QUIET_SEARCHES {
                    self.watch.note(
                        "the types seen so far do not fit the query; reading on, in case they widen".into(),
                    );
                }
                has_grown |= text.guess.grow(&text.files, 0, Some(names))?;
            }
        }
        self.searches += usize::from(has_grown);
        Ok(has_grown)
    }

    fn find(&mut self, missing: &Missing) -> Result<()> {
        let Missing { name, span, .. } = missing;
        if let [spelling] = &missing.respellings()[..]
            && (spelling::settle(&mut self.statement, name, spelling, *span)
                || spelling::settle(&mut self.statement, name, spelling, None))
        {
            return Ok(());
        }
        let sources = self.sources.iter_mut().zip(&self.schemas).filter(|_| missing.in_scope.is_some());
        if sources.fold(false, |any, (source, schema)| source.reveal(name, schema.fields()) || any) {
            return Ok(());
        }
        if let Some(place) = *span
            && syntax::spell_out_alias(&mut self.statement, name, place)?
        {
            return Ok(());
        }

        let unknown = self.unknown(missing);
        let is_nested = missing.in_scope.is_none() || missing.qualifier.is_some();
        for text in self.sources.iter_mut().filter_map(Source::text_mut) {
            if text.guess.has(name) && !is_nested {
                continue;
            }
            if self.searches >= QUIET_SEARCHES && text.guess.has_json() && !text.guess.is_final {
                self.watch.note(format!("so far {unknown} (reading on, in case it comes later)"));
            }
            if text.look_for(name, &self.mentions.names)? {
                self.searches += 1;
                return Ok(());
            }
        }
        if self.read_all_footers()? {
            return Ok(());
        }
        let is_headless = |text: &&TextSource| {
            text.guess.header.is_empty() && text.guess.layouts.iter().any(|layout| layout.dialect().is_some())
        };
        if let Some(text) = self.sources.iter().filter_map(Source::text).find(is_headless) {
            let file = text.guess.layouts[0].input().name();
            self.watch.note(
                self.settings.with_hint(format!("{file} is read as c1, c2, ..."), Some(Remedy::Header)),
            );
        }
        // The name may be in a part of a file that could not be read.
        let fault = self.sources.iter().filter_map(|source| source.text()?.guess.fault.clone()).next();
        Err(match (unknown, fault) {
            (Error::UnknownColumn { nearest: None, .. }, Some(fault))
                if self.settings.on_reject.is_none() =>
            {
                fault.into()
            }
            (unknown, _) => unknown,
        })
    }

    fn unknown(&self, missing: &Missing) -> Error {
        let is_written = |parts: &&Vec<String>| missing.in_scope.is_none() && parts.contains(&missing.name);
        let name = match self.mentions.dotted.iter().find(is_written) {
            Some(parts) => parts.join("."),
            None => missing.qualifier.iter().chain([&missing.name]).cloned().collect::<Vec<_>>().join("."),
        };
        if let [first, .., last] = &missing.respellings()[..] {
            return Error::query(
                ErrorKind::Name,
                format!("{name} could be {first} or {last}; spell it as the file does"),
            );
        }
        let paths = self.schemas.iter().flat_map(|schema| spelling::paths(schema.fields()));
        let nested = paths.filter(|path| path.len() > 1).map(|path| path.join("."));
        let in_scope =
            missing.in_scope.iter().flatten().map(|column| match (&missing.qualifier, &column.relation) {
                (Some(_), Some(table)) if !table.table().contains(['.', '/', '*']) => {
                    format!("{}.{}", table.table(), column.name)
                }
                _ => column.name.clone(),
            });
        let candidates: Vec<String> = in_scope.chain(nested).filter(|candidate| *candidate != name).collect();
        Error::UnknownColumn {
            nearest: chunkmill_output::nearest(&name, candidates.iter().map(String::as_str))
                .map(str::to_owned),
            name,
        }
    }

    /// Adds why a column is text, which is the usual reason that a function refuses it.
    fn explain(&self, error: Error) -> Error {
        let Error::Query { kind, mut message } = error else { return error };
        for doubt in doubts::of_named_columns(self) {
            message = format!("{message}\n{doubt}");
        }
        Error::Query { kind, message }
    }
}

impl Missing {
    fn of(error: &DataFusionError) -> Option<Self> {
        let span = error.diagnostic().and_then(|diagnostic| diagnostic.span);
        let root = error.iter().next().unwrap_or(error).find_root();
        if let Some(SchemaError::FieldNotFound { field, valid_fields }) = cause(root) {
            let qualifier = field.relation.as_ref().map(|table| table.to_vec().join("."));
            return Some(Self {
                qualifier,
                name: field.name.clone(),
                in_scope: Some(valid_fields.clone()),
                span,
            });
        }
        let message = root.message();
        let name = message.split_once("Field ")?.1.split_once(" not found in struct")?.0.to_owned();
        Some(Self { qualifier: None, name, in_scope: None, span })
    }

    /// The other spellings of the name that are in scope.
    fn respellings(&self) -> Vec<String> {
        let is_of_table = |column: &&Column| {
            self.qualifier
                .as_ref()
                .is_none_or(|table| column.relation.as_ref().is_some_and(|it| it.table() == table))
        };
        let names = self.in_scope.iter().flatten().filter(is_of_table).map(|column| &column.name);
        let mut names: Vec<String> =
            names.filter(|it| same_name(it, &self.name) && **it != self.name).cloned().collect();
        names.sort();
        names.dedup();
        names
    }
}
