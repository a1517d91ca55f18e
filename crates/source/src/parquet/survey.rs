//! Looking at the values of a column, where its type in a file does not settle a question.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use chunkmill_scan::{self as scan, Input, ReadOptions, Shape, WHOLE_FILE, lattice};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, new_empty_array};
use datafusion::arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderMetadata;
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::parquet::file::statistics::Statistics;

use crate::decode::{self, ColumnFile, Columns, Decoding, conform};
use crate::folders::{Dispute, FolderValue};

const BATCH_ROWS: usize = 4096;

pub(super) fn position(fields: &Fields, name: &str) -> Option<usize> {
    lattice::positions(fields, &[name]).iter().position(Option::is_some)
}

/// The values at `path` within a column of a canonical type. The items of a list take no step.
fn descend(array: &ArrayRef, path: &[String]) -> Option<ArrayRef> {
    match (array.data_type(), path) {
        (DataType::List(_), _) => descend(array.as_list::<i32>().values(), path),
        (_, []) => Some(array.clone()),
        (DataType::Map(..), _) => descend(&(Arc::new(array.as_map().entries().clone()) as _), path),
        (DataType::Struct(members), [name, rest @ ..]) => {
            descend(array.as_struct().column(position(members, name)?), rest)
        }
        _ => None,
    }
}

/// The column in which `path` starts, and the type of the values at its end.
pub(super) fn type_at(fields: &Fields, path: &[String]) -> Option<(usize, DataType)> {
    let column = position(fields, path.first()?)?;
    let values = descend(&new_empty_array(fields[column].data_type()), &path[1..])?;
    Some((column, values.data_type().clone()))
}

/// For each column, whether statistics show that floats hold its integers, or that nanoseconds hold its dates.
pub(super) fn modest_columns(footer: &ArrowReaderMetadata) -> Vec<bool> {
    let (columns, fields) = (footer.parquet_schema(), footer.schema().fields());
    let mut modest = vec![false; fields.len()];
    // A group without columns has no field, and would put the others out of step.
    for leaf in
        (0..columns.num_columns()).filter(|_| columns.root_schema().get_fields().len() == fields.len())
    {
        let root = columns.get_column_root_idx(leaf);
        let within = |nanos_each: i64| -(i64::MAX / nanos_each)..i64::MAX / nanos_each;
        let range = match fields[root].data_type() {
            DataType::Int64 => 1 - (1 << 53)..1 << 53,
            DataType::UInt64 => 0..1 << 53,
            DataType::Date32 => within(86_400_000_000_000),
            DataType::Timestamp(TimeUnit::Millisecond, _) => within(1_000_000),
            DataType::Timestamp(TimeUnit::Microsecond, _) => within(1_000),
            _ => continue,
        };
        modest[root] = footer.metadata().row_groups().iter().all(|group| {
            let ends = match group.column(leaf).statistics() {
                Some(all) if all.null_count_opt() == Some(group.num_rows() as u64) => return true,
                Some(Statistics::Int32(ends)) => {
                    [ends.min_opt(), ends.max_opt()].map(|end| end.map(|&it| it.into()))
                }
                Some(Statistics::Int64(ends)) => [ends.min_opt().copied(), ends.max_opt().copied()],
                _ => return false,
            };
            ends.iter().all(|end| end.is_some_and(|end| range.contains(&end)))
        });
    }
    modest
}

pub(super) fn holds_modest(own: &DataType, candidate: &DataType) -> bool {
    match candidate {
        DataType::Float64 => own.is_integer(),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => own.is_temporal(),
        _ => false,
    }
}

/// Hands `look` the values of a column, with its canonical type, until it breaks off.
fn look_at<T>(
    input: &Input,
    column: usize,
    decoding: Decoding,
    mut look: impl FnMut(ArrayRef) -> io::Result<ControlFlow<T>>,
) -> scan::Result<Option<T>> {
    let Some(file) = decoding.open(input)? else { return Ok(None) };
    let field = decode::canonical(file.schema().fields())[column].clone();
    let read = || {
        for batch in file.read(vec![column], WHOLE_FILE, BATCH_ROWS, decoding.allowance)? {
            decoding.watch.check().map_err(io::Error::other)?;
            if let ControlFlow::Break(found) = look(conform(batch?.column(0), &field)?)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    };
    read().map_err(|cause| scan::Error::io(input.name(), cause))
}

/// The first value at `path` within a column that `candidate` would not keep, and its position from 1.
///
/// Text counts as what it would be in a CSV file.
pub(super) fn misfit(
    input: &Input,
    column: usize,
    path: &[String],
    candidate: &DataType,
    decoding: Decoding,
) -> scan::Result<Option<(String, u64)>> {
    let to = |data_type: DataType| Field::new("", data_type, true);
    let keeps = |values: ArrayRef| {
        let Some(texts) = values.as_string_view_opt() else {
            return conform(&values, &to(candidate.clone())).is_ok();
        };
        let mut shape = Shape::default();
        texts.iter().flatten().for_each(|text| shape.add_value("", text));
        let Some(column) = shape.columns(&ReadOptions::default()).pop() else { return true };
        let guessed = column.kind().data_type();
        guessed.is_numeric() == candidate.is_numeric()
            && guessed != DataType::Utf8View
            && conform(&values, &to(candidate.clone())).is_ok()
            && conform(&values, &to(guessed))
                .and_then(|typed| conform(&typed, &to(candidate.clone())))
                .is_ok()
    };
    let mut seen = 0;
    look_at(input, column, decoding, |values| {
        let Some(values) = descend(&values, path) else { return Ok(ControlFlow::Continue(())) };
        if keeps(values.clone()) {
            seen += values.len();
            return Ok(ControlFlow::Continue(()));
        }
        let row = (0..values.len()).find(|&row| !keeps(values.slice(row, 1))).unwrap_or(0);
        let value = array_value_to_string(&values, row).map_err(io::Error::other)?;
        Ok(ControlFlow::Break((value[..value.floor_char_boundary(60)].to_owned(), (seen + row + 1) as u64)))
    })
}

/// A value of the file's own column `key` that is not that of its folder.
pub(super) fn dispute(
    input: &Input,
    file: &ColumnFile,
    key: &str,
    decoding: Decoding,
) -> scan::Result<Option<Dispute>> {
    let schema = file.schema();
    let Some(column) = position(schema.fields(), key) else { return Ok(None) };
    let (mut folder, text) = (FolderValue::new(input.name(), key), Field::new(key, DataType::Utf8View, true));
    if let Columns::Parquet(_, footer) = &file.content
        && !schema.field(column).data_type().is_floating()
        && let Ok(statistics) =
            StatisticsConverter::try_new(schema.field(column).name(), &schema, footer.parquet_schema())
    {
        let groups = footer.metadata().row_groups();
        let mut agree = |ends: ArrayRef| {
            ends.null_count() == 0
                && conform(&ends, &text).is_ok_and(|ends| folder.check(ends.as_string_view()).is_ok())
        };
        if statistics.row_group_mins(groups).is_ok_and(&mut agree)
            && statistics.row_group_maxes(groups).is_ok_and(agree)
        {
            return Ok(None);
        }
    }
    look_at(input, column, decoding, |values| {
        let checked = match conform(&values, &text) {
            Ok(texts) => folder.check(texts.as_string_view()),
            Err(_) => Err(folder.dispute("that is not text")),
        };
        Ok(checked.map_or_else(ControlFlow::Break, ControlFlow::Continue))
    })
}
