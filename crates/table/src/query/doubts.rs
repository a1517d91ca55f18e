//! Telling the user where a file was read in a way that they may not expect.

use std::collections::{BTreeSet, HashSet};

use chunkmill_scan::{LogFormat, Remedy};
use chunkmill_source::Source;
use chunkmill_sql::Origin;

use super::run::Run;

/// The notes for a query that has succeeded.
pub(super) fn all(run: &Run) -> Vec<String> {
    let texts = || run.opened.sources.iter().filter_map(Source::text);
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
    let unused = typed.filter(|(name, _)| !run.opened.sources.iter().any(|source| source.takes_type(name)));
    let unused = unused.map(|(name, _)| format!("a type is given for {name}, but no file has that column"));
    // A column that the query itself treats as text was meant as text.
    let used = run.scans.used.iter().filter(|column| !run.textual.contains(column));
    titles.chain(unused).chain(of_columns(run, used)).collect()
}

/// Why these columns are text, one line for each cause.
pub(super) fn of_columns<'a>(run: &Run, columns: impl IntoIterator<Item = &'a Origin>) -> Vec<String> {
    let doubt = |column: &Origin| {
        let source = run.opened.sources.get(column.source)?;
        let is_syslog = source.text().is_some_and(|text| text.options.log == Some(LogFormat::Syslog));
        Some((source.doubt(&column.path)?, is_syslog))
    };
    let (mut lines, mut values) = (Vec::new(), HashSet::new());
    for (doubt, is_syslog) in columns.into_iter().collect::<BTreeSet<_>>().into_iter().filter_map(doubt) {
        lines.push(match doubt.remedy() {
            Some(Remedy::Null(value)) if !values.insert(value.clone()) => continue,
            Some(Remedy::DateFormat) if is_syslog => run.settings.with_hint(&doubt, Some(Remedy::LogUntil)),
            remedy => run.settings.with_hint(&doubt, remedy),
        });
    }
    lines
}
