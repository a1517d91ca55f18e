//! A sample of text files: a few runs of records, spread over the files that the guess has looked at.

use std::ops::Range;
use std::sync::Arc;

use chunkmill_scan::{Compression, Input, Layout, Projection, Reader, Scanner, Selection, WHOLE_FILE};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;

use super::{ColumnStatistics, Statistics, descend, total_bytes};
use crate::TextSource;

const RUNS: u64 = 8;
const RUN_ROWS: usize = 96;
const MOST_RUN_BYTES: u64 = 64 << 10;
/// Inflating a byte takes about as long as passing over this many of plain text.
const INFLATING: f64 = 4.0;

pub(super) fn of(text: &TextSource, inputs: &[&Input], paths: &[&[String]]) -> Statistics {
    let (guess, (sample, is_whole)) = (&text.guess, sample(text, paths).unzip());
    let counted = sample.as_ref().filter(|_| is_whole == Some(true)).map(RecordBatch::num_rows);
    let rows = counted.map_or(total_bytes(inputs) * guess.rows_per_byte(), |rows| rows as f64);
    let is_packed = guess.layouts.iter().any(|layout| layout.compression() != Compression::None);
    let column = |path: &&[String]| ColumnStatistics {
        sample: sample.as_ref().and_then(|rows| descend(rows.column_by_name(&path[0])?, &path[1..])),
        ..ColumnStatistics::default()
    };
    Statistics {
        rows,
        row_bytes: guess.record_bytes() as f64,
        parsed_bytes: rows * guess.record_bytes() as f64 * if is_packed { INFLATING } else { 1.0 },
        is_pipe: false,
        columns: paths.iter().map(column).collect(),
    }
}

/// Some rows, and whether they are all that there are.
fn sample(text: &TextSource, paths: &[&[String]]) -> Option<(RecordBatch, bool)> {
    let mut selection = Selection::default();
    paths.iter().for_each(|path| selection.add(&path.iter().map(String::as_str).collect::<Vec<_>>()));
    let (mut projection, columns) = (Projection::default(), text.columns());
    projection.known = text.guess.shape.names().map(str::to_owned).collect();
    projection.columns = columns.iter().filter_map(|it| Some(it.pruned(selection.get(it.name())?))).collect();
    // A pipe cannot spare its rows, and a workbook would load all its text again.
    let layouts = text.guess.layouts.iter();
    let layouts: Vec<_> =
        layouts.filter(|it| it.input().size().is_some() && it.input().sheet().is_none()).collect();
    if projection.columns.is_empty() || layouts.is_empty() {
        return None;
    }
    let run_bytes = ((RUN_ROWS * text.guess.record_bytes()) as u64).clamp(1, MOST_RUN_BYTES);
    let mut options = (*text.options).clone();
    options.block_bytes = options.block_bytes.min(MOST_RUN_BYTES as usize);
    let (options, projection) = (Arc::new(options), Arc::new(projection));
    let new_scanner = || {
        Scanner::new(Reader::new(options.clone()), projection.clone()).batch_rows(RUNS as usize * RUN_ROWS)
    };

    let (mut scanner, mut batches) = (new_scanner(), Vec::new());
    let mut is_whole = layouts.len() == text.files.inputs.len();
    for layout in &layouts {
        for range in runs(layout, RUNS.div_ceil(layouts.len() as u64), run_bytes) {
            is_whole &= range == WHOLE_FILE && layout.is_splittable() && is_small(layout, run_bytes);
            match scanner.start(Arc::clone(layout), range).and_then(|()| scanner.next_batch()) {
                Ok(batch) => batches.extend(batch),
                Err(_) => (scanner, is_whole) = (new_scanner(), false),
            }
            is_whole = is_whole && matches!(scanner.next_batch(), Ok(None));
        }
    }
    let rows = concat_batches(&projection.schema(), &batches).ok()?;
    (rows.num_rows() > 0).then_some((rows, is_whole))
}

fn is_small(layout: &Layout, run_bytes: u64) -> bool {
    layout.input().size().is_some_and(|size| size <= 2 * RUNS * run_bytes)
}

/// The first and the last run are at the ends, where a sorted column has its least and its greatest value.
fn runs(layout: &Layout, count: u64, run_bytes: u64) -> Vec<Range<u64>> {
    // Each run of an object would take several requests.
    if !layout.is_splittable() || layout.input().version().is_some() || is_small(layout, run_bytes) {
        return vec![WHOLE_FILE];
    }
    let last = layout.input().size().unwrap_or(0) - run_bytes;
    (0..count).map(|run| last / (count - 1).max(1) * run).map(|start| start..start + run_bytes).collect()
}
