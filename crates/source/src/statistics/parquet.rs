//! Ranges from the footers of a few Parquet files, and a sample of the columns that have none and are quick to decode.

use chunkmill_scan::Input;
use chunkmill_store::Store;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::concat;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderMetadata;
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;

use super::{ColumnStatistics, Statistics, descend, total_bytes};
use crate::decode;

const SAMPLE_ROWS: usize = 1024;
/// Some writers make one page of a row group's values, all of which must be inflated to see the first.
const MOST_SAMPLED_BYTES: i64 = 512 << 10;
/// What a value is taken to need in a file that has no footer to ask.
const VALUE_BYTES: f64 = 8.0;

pub(super) fn of_store(store: &Store, paths: &[&[String]]) -> Statistics {
    let chunks: Vec<_> = store.chunks().collect();
    let is_local = !store.folder.absolute().contains("://");
    let path = |name: &str| format!("{}/{name}", store.folder.absolute());
    let inputs =
        spread(&chunks).filter(|_| is_local).map(|it| Input::file(it.name(), path(it.name()), it.bytes()));
    let inputs: Vec<_> = inputs.collect();
    Statistics {
        rows: store.rows() as f64,
        ..of_files(&inputs.iter().map(|it| (it, None)).collect::<Vec<_>>(), 0, paths)
    }
}

/// Each file comes with its footer, if that has been kept.
pub(super) fn of_files(
    files: &[(&Input, Option<&ArrowReaderMetadata>)],
    width: usize,
    paths: &[&[String]],
) -> Statistics {
    let inputs: &[&Input] = &files.iter().map(|file| file.0).collect::<Vec<_>>();
    let plain = spread(files).filter(|(input, _)| input.size().is_some() && input.part().is_none());
    let footers = plain.filter_map(|&(input, kept)| {
        Some((input, kept.cloned().or_else(|| decode::parquet::footer(input).ok()?)?))
    });
    let footers: Vec<_> = footers.collect();
    let rows: f64 =
        footers.iter().map(|(_, footer)| footer.metadata().file_metadata().num_rows() as f64).sum();
    let groups = footers.iter().flat_map(|(_, footer)| footer.metadata().row_groups());
    let row_bytes = groups.map(|group| group.total_byte_size() as f64).sum::<f64>() / rows.max(1.0);
    let rows = match total_bytes(&footers.iter().map(|it| it.0).collect::<Vec<_>>()) {
        0.0 => total_bytes(inputs) / (VALUE_BYTES * width.max(1) as f64),
        seen => (total_bytes(inputs) / seen * rows).round(),
    };
    let bounds: Vec<_> = paths.iter().map(|path| bounds(&footers, path)).collect();
    let unbounded =
        paths.iter().zip(&bounds).filter(|(_, bounds)| bounds.is_none()).map(|(path, _)| &path[0]);
    let sample = footers.first().and_then(|(input, footer)| sample(input, footer, unbounded));
    let column = |(path, bounds): (&&[String], _)| ColumnStatistics {
        sample: sample.as_ref().and_then(|rows| descend(rows.column_by_name(&path[0])?, &path[1..])),
        bounds,
        picks_files: false,
    };
    Statistics {
        rows,
        row_bytes,
        columns: paths.iter().zip(bounds).map(column).collect(),
        ..Statistics::default()
    }
}

/// The first and the last, which have the ends of a column that the files are sorted by.
fn spread<T>(items: &[T]) -> impl Iterator<Item = &T> {
    items.first().into_iter().chain(items.last().filter(|_| items.len() > 1))
}

/// The least and greatest number, date or time of each row group.
fn bounds(footers: &[(&Input, ArrowReaderMetadata)], path: &[String]) -> Option<ArrayRef> {
    let ([name], mut ends) = (path, Vec::new()) else { return None };
    for (_, footer) in footers {
        let converter = StatisticsConverter::try_new(name, footer.schema(), footer.parquet_schema()).ok()?;
        let (data_type, groups) = (converter.arrow_field().data_type(), footer.metadata().row_groups());
        if !data_type.is_numeric() && !data_type.is_temporal() {
            return None;
        }
        ends.extend([converter.row_group_mins(groups).ok()?, converter.row_group_maxes(groups).ok()?]);
    }
    concat(&ends.iter().map(AsRef::as_ref).collect::<Vec<_>>())
        .ok()
        .filter(|all| all.null_count() < all.len())
}

fn sample<'a>(
    input: &Input,
    footer: &ArrowReaderMetadata,
    names: impl Iterator<Item = &'a String>,
) -> Option<RecordBatch> {
    let (leaves, group) = (footer.parquet_schema(), footer.metadata().row_groups().first()?);
    let bytes = |column: usize| {
        let own = (0..leaves.num_columns()).filter(|&leaf| leaves.get_column_root_idx(leaf) == column);
        own.map(|leaf| group.column(leaf).uncompressed_size()).fold(0, i64::saturating_add)
    };
    let columns = names.filter_map(|name| footer.schema().index_of(name).ok());
    let columns: Vec<_> = columns.filter(|&column| bytes(column) <= MOST_SAMPLED_BYTES).collect();
    columns.first()?;
    decode::parquet::read(input.clone(), footer.clone(), columns, SAMPLE_ROWS).ok()?.next()?.ok()
}
