//! Telling the user where a file was read in a way that they may not expect.

use std::collections::HashSet;

use chunkmill_scan::{Cause, Doubt, Remedy, same_name};
use chunkmill_source::{Needs, Source, TextSource, Use};

use super::run::Run;
use crate::bind::spelling;
use crate::{Error, ErrorKind, Result};

/// The notes for a query that has succeeded.
pub(super) fn all(run: &Run) -> Vec<String> {
    let texts = || run.sources.iter().filter_map(Source::text);
    let titled = texts().flat_map(|text| text.guess.layouts.iter().find(|layout| layout.title_lines() > 0));
    let titles = titled.map(|layout| {
        let lines = if layout.title_lines() == 1 {
            "line 1".into()
        } else {
            format!("lines 1 to {}", layout.title_lines())
        };
        let note = format!("{}: {lines} taken for a title above the header", layout.input().name());
        run.settings.with_hint(note, Some(Remedy::Skip))
    });
    let typed = texts().flat_map(|text| &text.options.types).chain(&run.settings.options.types);
    let is_there = |name: &str| {
        let mut schemas = run.sources.iter().zip(&run.schemas).filter(|(source, _)| source.text().is_some());
        schemas.any(|(_, schema)| schema.fields().iter().any(|field| same_name(field.name(), name)))
    };
    let unused = typed.filter(|(name, _)| !is_there(name));
    let unused =
        unused.map(|(name, _)| format!("a type is given for {name}, but no text file has that column"));
    titles.chain(unused).chain(of_named_columns(run)).collect()
}

/// Why the columns that the query uses are text, one line for each cause.
pub(super) fn of_named_columns(run: &Run) -> Vec<String> {
    let (mut lines, mut values) = (Vec::new(), HashSet::new());
    for (position, source) in run.sources.iter().enumerate() {
        let Some(text) = source.text() else { continue };
        for (_, doubt) in doubted(text, run.needs.get(position), &run.mentions.names) {
            lines.push(match doubt.remedy() {
                Some(Remedy::Null(value)) if !values.insert(value.clone()) => continue,
                remedy => run.settings.with_hint(&doubt, remedy),
            });
        }
    }
    lines
}

/// The doubts about what is needed, or, if planning did not get that far, about what is named.
fn doubted(text: &TextSource, needs: Option<&Needs>, names: &[String]) -> Vec<(Vec<String>, Doubt)> {
    let paths: Vec<Vec<String>> = match needs {
        // A column that is only matched as text was meant as text.
        Some(needs) => {
            let is_textual = |how: &Use| matches!(how, Use::Quoted | Use::EqualsWord | Use::Matched);
            needs
                .uses
                .iter()
                .filter(|(_, uses)| !uses.iter().all(is_textual))
                .map(|(path, _)| path.clone())
                .collect()
        }
        None => {
            let fields = text.columns().iter().map(|column| column.field()).collect();
            let is_named = |step: &String| names.iter().any(|name| same_name(name, step));
            spelling::paths(&fields).into_iter().filter(|path| path.iter().all(is_named)).collect()
        }
    };
    paths.into_iter().filter_map(|path| text.doubt(&path).map(|doubt| (path, doubt))).collect()
}

pub(super) fn has_unclear_dates(text: &TextSource, needs: Option<&Needs>, names: &[String]) -> bool {
    doubted(text, needs, names).iter().any(|(_, doubt)| doubt.cause == Cause::DayOrMonth)
}

/// Compared as text, `01/02/2024` would quietly fall on the wrong side of a date.
pub(super) fn refuse_unclear_dates(run: &Run) -> Result<()> {
    for (source, needs) in run.sources.iter().zip(&run.needs) {
        let compared = needs
            .uses
            .iter()
            .filter(|(_, uses)| uses.contains(&Use::Ranged) || uses.contains(&Use::EqualsDate));
        for (path, _) in compared {
            if source.text().and_then(|text| text.doubt(path)).is_some_and(|it| it.cause == Cause::DayOrMonth)
            {
                return Err(Error::query(
                    ErrorKind::Type,
                    format!("{} cannot be compared as a date", path.join(".")),
                ));
            }
        }
    }
    Ok(())
}
