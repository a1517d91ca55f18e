//! Estimates for the planner, from samples of `text` and from the footers of `parquet` files.
//!
//! They cost a few small reads whatever the size of the source. What cannot be read is left for the scan to report.

mod parquet;
mod text;

use chunkmill_scan::Input;
use datafusion::arrow::array::{ArrayRef, AsArray};

use crate::files::Files;
use crate::{Content, FILENAME, Source};

/// What a pipe is taken to hold, so that it is never the side of a join that is kept in memory.
const PIPE_ROWS: f64 = 1e10;

#[derive(Debug, Default)]
pub struct Statistics {
    /// Those of the files that the query seems to want.
    pub rows: f64,
    /// The length of a row before it is compressed.
    pub row_bytes: f64,
    /// How much plain text takes as long to read.
    pub parsed_bytes: f64,
    pub is_pipe: bool,
    /// One for each path that was asked for.
    pub columns: Vec<ColumnStatistics>,
}

#[derive(Clone, Debug, Default)]
pub struct ColumnStatistics {
    /// Of the same rows for all columns.
    pub sample: Option<ArrayRef>,
    /// Some values, among which are about the least and the greatest.
    pub bounds: Option<ArrayRef>,
    /// Whether it comes from the paths of the files.
    pub picks_files: bool,
}

impl Source {
    /// Estimates of the source, and of the columns or fields at `paths`.
    pub fn statistics(&self, paths: &[&[String]]) -> Statistics {
        let (files, mut statistics) = match &self.content {
            Content::Store(store) => return parquet::of_store(store, paths),
            Content::Parquet(files, footers) => {
                let inputs: Vec<_> =
                    files.likely.iter().map(|&at| (&files.inputs[at], footers.kept(at))).collect();
                (files, parquet::of_files(&inputs, footers.fields.len(), paths))
            }
            Content::Text(text) => (&text.files, text::of(text, &likely(&text.files), paths)),
        };
        if !files.inputs.iter().all(|input| input.size().is_some()) {
            (statistics.rows, statistics.is_pipe) = (PIPE_ROWS, true);
        }
        for (column, path) in statistics.columns.iter_mut().zip(paths) {
            column.picks_files = files.has_folder(&path[0]) || path[0] == FILENAME && column.sample.is_none();
        }
        statistics
    }
}

fn likely(files: &Files) -> Vec<&Input> {
    files.likely.iter().map(|&position| &files.inputs[position]).collect()
}

fn total_bytes(inputs: &[&Input]) -> f64 {
    inputs.iter().filter_map(|input| input.size()).sum::<u64>() as f64
}

/// The field of `column` that the steps lead to.
fn descend(column: &ArrayRef, steps: &[String]) -> Option<ArrayRef> {
    steps.iter().try_fold(column, |values, step| values.as_struct_opt()?.column_by_name(step)).cloned()
}
