//! What `run` and `send` say of a source, and of how a run went.

use std::collections::BTreeMap;
use std::ops::Range;

use chunkmill::table::output::printable;
use chunkmill::tasks::{BadChannel, Config, Flaw, Report, ShortChunk, Source};

use super::progress::{counted, say};

/// So many ranges, names or notes of one kind are printed. The report has the rest.
const MAX_PRINTED: usize = 20;

pub fn note(text: &str) {
    say(&format!("note: {}", printable(text)));
}

pub fn of_columns(source: &dyn Source) {
    if !source.ignored_columns().is_empty() {
        let names = source.ignored_columns().join(", ");
        note(&format!("these columns are not all numbers, so they are not channels: {names}"));
    }
    for name in source.time_columns() {
        note(&format!("`{name}` counts the time, so it is not a channel; `time_column = false` keeps it"));
    }
}

pub fn of_source(source: &dyn Source, config: &Config) {
    of_columns(source);
    if let Some(stated) = config.overruled_sample_rate(&source.metadata()) {
        note(&format!(
            "the source says {stated} Hz, but the config's sample_rate of {} is used",
            config.sample_rate()
        ));
    }
}

pub fn of_report(report: &Report) {
    if report.unused_samples > 0 {
        let unused = counted(report.unused_samples, "sample");
        note(&format!("left out the last {unused} of each channel, too few for one segment"));
    }
    if let Some(ShortChunk { chunk, segments, of, .. }) = report.short_chunk {
        let effect = if segments == 1 { "are NaN" } else { "are biased upwards" };
        let segments = counted(segments as u64, "segment");
        note(&format!(
            "the last chunk, {chunk}, has {segments} where the others have {of}, so its coherences {effect}"
        ));
    }
    if !report.dropped.is_empty() {
        note(&format!("the queue was full, so the run dropped {}", chunks(&report.dropped)));
    }
    if !report.gaps.is_empty() {
        note(&format!("the signal has a gap of {}", chunks(&report.gaps)));
    }
    // Channels that share a fate share a line, as all do before the signal begins.
    let mut alike: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for BadChannel { name, flaw, chunks, .. } in &report.bad_channels {
        alike.entry((*flaw, ranges(chunks))).or_default().push(name.clone());
    }
    for ((flaw, chunks), names) in alike.iter().take(MAX_PRINTED) {
        let what = match flaw {
            Flaw::NotFinite => "NaN or infinite samples",
            Flaw::Flat => "a flat signal",
            _ => "a signal too weak to normalize",
        };
        let plural = |is_plural: bool| if is_plural { "s" } else { "" };
        let (several, many) = (plural(chunks.contains([',', '-'])), plural(names.len() > 1));
        note(&format!(
            "{what} in chunk{several} {chunks} of channel{many} {}",
            listed(names.iter().cloned())
        ));
    }
    if alike.len() > MAX_PRINTED {
        note("the report lists more bad channels");
    }
}

fn chunks(all: &[Range<u64>]) -> String {
    format!("{}: {}", counted(all.iter().map(|range| range.end - range.start).sum(), "chunk"), ranges(all))
}

fn ranges(all: &[Range<u64>]) -> String {
    listed(all.iter().map(|range| match range.end - 1 {
        last if last == range.start => last.to_string(),
        last => format!("{}-{last}", range.start),
    }))
}

fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = (items.len() > MAX_PRINTED).then(|| "...".to_owned());
    items.take(MAX_PRINTED).chain(more).collect::<Vec<_>>().join(", ")
}
