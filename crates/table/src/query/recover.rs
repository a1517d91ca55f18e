//! What a failed attempt teaches: a wider type, another column, or nothing.

use std::sync::Arc;

use chunkmill_exec::cause;
use chunkmill_scan as scan;
use chunkmill_source::read::ScanFailure;
use chunkmill_source::{RAW, Source, TextSource, UnreadFooter};
use chunkmill_sql::{Cause, Origin, SourceId};
use datafusion::common::DataFusionError;

use super::attempt::Stage;
use super::doubts;
use super::produced::Widened;
use super::run::Run;
use crate::{Error, Result};

/// The first searches are quick. Before a longer one, the user hears what it is for.
const QUIET_SEARCHES: usize = 2;

impl Run<'_> {
    /// Prepares for another attempt, or returns the error for the user.
    pub fn recover(&mut self, error: DataFusionError, stage: Stage) -> Result<()> {
        self.watch.check()?;
        let mut texts = self.opened.sources.iter().filter_map(Source::text);
        let can_restart = stage != Stage::Committed && texts.all(TextSource::can_rewind);
        if let Some(failure) = cause::<ScanFailure>(&error).filter(|_| can_restart) {
            let is_whole =
                self.scans.all.iter().any(|(source, needs)| *source == failure.origin && needs.is_whole);
            let named = Some(&self.names[..]).filter(|_| !is_whole);
            let text = self.opened.sources.get_mut(failure.origin).and_then(Source::text_mut);
            if text.map_or(Ok(false), |text| text.learn(failure, self.watch.progress().bytes_read, named))? {
                return Ok(());
            }
        }
        if can_restart && cause::<UnreadFooter>(&error).is_some() && self.read_all_footers()? {
            return Ok(());
        }
        if can_restart && cause::<Widened>(&error).is_some() {
            return Ok(());
        }
        match Error::from(error) {
            Error::Sql(refusal) if stage == Stage::Planning && self.read_on_produced(&refusal)? => Ok(()),
            Error::Sql(refusal) => match refusal.cause().clone() {
                Cause::UnknownName { name, sources, .. } if can_restart && self.find(&name, &sources)? => {
                    Ok(())
                }
                Cause::UnknownName { nearest, sources, .. } => {
                    Err(self.missing(refusal, nearest.is_some(), &sources))
                }
                Cause::Columns(columns) => self.widen(refusal, &columns, can_restart),
                Cause::DoubtfulOrder(column) => self.widen(refusal, &[column], can_restart),
                // The value may have failed because its column was kept as text.
                _ if refusal.kind() == chunkmill_sql::ErrorKind::Value => {
                    Err(self.with_doubts(refusal, &self.scans.used))
                }
                _ => Err(refusal.into()),
            },
            other => Err(other),
        }
    }

    /// The first rows that are produced may lack a column, or any value of it.
    fn read_on_produced(&self, refusal: &chunkmill_sql::Error) -> Result<bool> {
        let may_help = matches!(refusal.cause(), Cause::UnknownName { .. } | Cause::Columns(_));
        let mut productions = self.opened.productions.iter().filter(|_| may_help);
        productions.try_fold(false, |has_widened, (_, production)| Ok(has_widened || production.read_on()?))
    }

    fn read_all_footers(&mut self) -> Result<bool> {
        let at = self.settings.scan_context(&self.state, self.watch, None);
        self.opened.sources.iter_mut().try_fold(false, |any, source| Ok(source.read_all_footers(&at)? || any))
    }

    /// Surveys the sources whose guesses may be what the binder refused. Otherwise adds why those columns are text.
    fn widen(&mut self, refusal: chunkmill_sql::Error, columns: &[Origin], can_restart: bool) -> Result<()> {
        for Origin { source, path } in columns.iter().filter(|_| can_restart) {
            let Some(text) = self.opened.sources.get_mut(*source).and_then(Source::text_mut) else {
                continue;
            };
            if text.may_change(path) {
                if self.searches >= QUIET_SEARCHES {
                    self.watch.note(
                        "the types seen so far do not fit the query; reading on, in case they widen".into(),
                    );
                }
                self.searches += 1;
                return Ok(text.guess.grow(&text.files, 0, Some(&self.names)).map(drop)?);
            }
        }
        Err(self.with_doubts(refusal, columns))
    }

    fn with_doubts<'a>(
        &self,
        refusal: chunkmill_sql::Error,
        columns: impl IntoIterator<Item = &'a Origin>,
    ) -> Error {
        doubts::of_columns(self, columns).into_iter().fold(refusal, chunkmill_sql::Error::explained).into()
    }

    /// Looks further for a name in these sources. Says whether there was anywhere left to look.
    fn find(&mut self, name: &str, sources: &[SourceId]) -> Result<bool> {
        for &source in sources {
            let Some(text) = self.opened.sources.get_mut(source).and_then(Source::text_mut) else { continue };
            if self.searches >= QUIET_SEARCHES && text.guess.has_json() && !text.guess.is_final {
                self.watch
                    .note(format!("so far there is no column {name} (reading on, in case it comes later)"));
            }
            for part in name.split('.').chain([name]) {
                if text.look_for(part, &self.names)? {
                    self.searches += 1;
                    return Ok(true);
                }
            }
        }
        self.read_all_footers()
    }

    /// The error for a name that is nowhere.
    fn missing(&self, refusal: chunkmill_sql::Error, has_nearest: bool, sources: &[SourceId]) -> Error {
        let texts = || sources.iter().filter_map(|&source| self.opened.sources.get(source)?.text());
        // The name may be in a part of a file that could not be read.
        if let Some(fault) = texts().find_map(|text| text.guess.fault.clone())
            && !has_nearest
            && self.settings.on_reject.is_none()
        {
            return fault.into();
        }
        let is_plain_log = |layout: &&Arc<scan::Layout>| {
            layout.format() == Some(scan::Format::Lines)
                && layout.names().iter().all(|name| name == RAW)
                && !layout.has_keys()
        };
        if let Some(layout) = texts().flat_map(|text| &text.guess.layouts).find(is_plain_log) {
            let file = layout.input().name();
            return refusal
                .explained(format!("the lines of {file} are one column, {RAW}; read_log splits them"))
                .into();
        }
        let headless = texts().filter(|text| text.guess.header.is_empty());
        let Some(layout) = headless.flat_map(|text| &text.guess.layouts).find(|it| it.dialect().is_some())
        else {
            return refusal.into();
        };
        let reason = format!("{} is read as c1, c2, ...", layout.input().name());
        refusal.explained(self.settings.with_hint(reason, Some(scan::Remedy::Header))).into()
    }
}
