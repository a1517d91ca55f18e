//! The rows of one Parquet row group, a batch at a time, with each column decoded only where it is asked for.
//!
//! A column's `pages` come from the `stored` file, each with its `header`, through a `codec` such as `snappy`. We decode
//! the `values`, `nulls` and `packed` integers of `flat` columns, and the `parquet` crate those of `nested` ones.

mod codec;
mod flat;
mod header;
mod nested;
mod nulls;
mod packed;
mod pages;
mod snappy;
mod stored;
mod values;

use std::io;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::new_null_array;
use datafusion::arrow::datatypes::FieldRef;
use datafusion::parquet::basic::Type as Physical;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use flat::Flat;
use nested::Nested;
use pages::Pages;
pub use stored::ParquetFile;
use values::Layout;

use super::parquet::unsound;
use super::{Allowance, Values, conform};

/// How much of a column is read at once, from a disk and from a bucket.
const DISK_READ_BYTES: Range<usize> = 4 << 10..256 << 10;
const BUCKET_READ_BYTES: Range<usize> = 16 << 10..16 << 20;
/// Each part of a row group reads the dictionaries again, so only a large group is shared among threads.
const PART_BYTES: i64 = 48 << 20;
/// However many columns there are, a batch may have this much of each, since each has its overhead.
const COLUMN_BYTES: usize = 1 << 10;

/// A column of the table, and the field of a file that it is read from, if the file has it.
#[derive(Clone)]
pub struct Wanted {
    pub field: FieldRef,
    pub source: Option<usize>,
}

pub struct RowGroup {
    columns: Vec<Column>,
    nested: Option<Nested>,
    /// The columns of text so large that its pages decide where a batch ends.
    bulky: Vec<usize>,
    batch: Range<usize>,
    end: usize,
    batch_rows: usize,
    batch_bytes: usize,
    /// What the flat columns hold, and how much they may before others are parked.
    held_bytes: usize,
    room: usize,
    /// How many rows a parked column decodes at once.
    parked_rows: usize,
}

enum Column {
    Absent(FieldRef),
    Flat(Box<Flat>),
    /// Its place among the nested ones.
    Nested(usize, FieldRef),
}

impl ParquetFile {
    /// The row groups that a `range` of the file's `size` bytes stands for, each with its rows.
    /// Ranges that meet give every row once.
    pub fn groups_in(&self, range: &Range<u64>, size: u64, wanted: &[Wanted]) -> Vec<(usize, Range<usize>)> {
        let groups = self.footer.metadata().row_groups();
        let rows_of = |group: &RowGroupMetaData| group.num_rows().max(0) as u128;
        let total: u128 = groups.iter().map(rows_of).sum();
        let row_at = |offset: u64| total * u128::from(offset.min(size)) / u128::from(size.max(1));
        let (own, mut before, mut found) = (row_at(range.start)..row_at(range.end), 0, Vec::new());
        for (index, group) in groups.iter().enumerate() {
            let (first, rows) = (before, rows_of(group));
            before += rows;
            if first >= own.end || before <= own.start {
                continue;
            }
            let is_flat = |it: &Wanted| it.source.is_none() || self.layout(group, it).is_some();
            let bytes = group.columns().iter().map(|it| it.compressed_size()).fold(0, i64::saturating_add);
            let is_cut = bytes > PART_BYTES && wanted.iter().all(is_flat);
            let parts = if is_cut { (bytes.min(size as i64) / PART_BYTES + 1) as u128 } else { 1 };
            let parts = (0..parts).map(|part| rows * part / parts..rows * (part + 1) / parts);
            let parts = parts.filter(|part| !part.is_empty() && own.contains(&(first + part.start)));
            let rows = parts.reduce(|first, last| first.start..last.end);
            found.extend(rows.map(|rows| (index, rows.start as usize..rows.end as usize)));
        }
        found
    }

    /// How the column is decoded, if we do that ourselves.
    fn layout(&self, group: &RowGroupMetaData, wanted: &Wanted) -> Option<Layout> {
        let chunk = group.column(self.leaves[wanted.source?].start);
        let in_file = self.footer.schema().field(wanted.source?).data_type();
        let layout = Layout::of(chunk.column_descr(), in_file, wanted.field.data_type())?;
        chunk.encodings().all(|encoding| layout.takes(encoding)).then_some(layout)
    }
}

/// About how much memory a column of a row group takes once it is decoded.
fn decoded_bytes(chunk: &ColumnChunkMetaData) -> usize {
    let (values, stored) = (chunk.num_values().max(0) as usize, chunk.uncompressed_size().max(0) as usize);
    let (each, rest) = match chunk.column_type() {
        Physical::BOOLEAN => (1, 0),
        Physical::INT32 | Physical::FLOAT => (4, 0),
        Physical::INT64 | Physical::DOUBLE | Physical::INT96 => (8, 0),
        Physical::FIXED_LEN_BYTE_ARRAY => (chunk.column_descr().type_length().max(16) as usize, 0),
        Physical::BYTE_ARRAY => {
            (16, stored.max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0).max(0) as usize))
        }
    };
    // The crate holds two levels for each value of a list.
    let levels = if chunk.column_descr().max_rep_level() > 0 { 4 } else { 0 };
    values.saturating_mul(each + levels).saturating_add(rest)
}

impl RowGroup {
    /// Reads `rows` of the group at `index`, in batches of up to `most_rows`.
    pub fn open(
        file: &Arc<ParquetFile>,
        (index, rows): (usize, Range<usize>),
        wanted: &[Wanted],
        most_rows: usize,
        allowance: &Arc<Allowance>,
    ) -> io::Result<Self> {
        let group = file.footer.metadata().row_group(index);
        let leaves = || wanted.iter().filter_map(|it| it.source).flat_map(|field| file.leaves[field].clone());
        let (width, share) = (leaves().count().max(1), allowance.share());
        let all_bytes = leaves().map(|leaf| decoded_bytes(group.column(leaf))).fold(0, usize::saturating_add);
        let row_bytes = (all_bytes / group.num_rows().max(1) as usize).max(1);
        let batch_bytes = allowance.batch_bytes().max(width * COLUMN_BYTES);
        let batch_rows = (batch_bytes / row_bytes).clamp(1, most_rows.max(1));
        let reads = if file.is_remote() { BUCKET_READ_BYTES } else { DISK_READ_BYTES };
        let ahead = (share / 4 / width).clamp(reads.start, reads.end) as u64;
        let pages = |leaf: usize| Pages::new(file, group.column(leaf), ahead, allowance);

        let layouts: Vec<_> = wanted.iter().map(|it| file.layout(group, it)).collect();
        let others = wanted.iter().zip(&layouts).filter(|(_, layout)| layout.is_none());
        let mut others: Vec<usize> = others.filter_map(|(it, _)| it.source).collect();
        others.sort_unstable();
        let (mut columns, mut bulky) = (Vec::new(), Vec::new());
        for (Wanted { field, source }, layout) in wanted.iter().zip(layouts) {
            columns.push(match (*source, layout) {
                (None, _) => Column::Absent(field.clone()),
                (Some(source), None) => {
                    Column::Nested(others.partition_point(|&it| it < source), field.clone())
                }
                (Some(source), Some(layout)) => {
                    let leaf = file.leaves[source].start;
                    let chunk = group.column(leaf);
                    if matches!(layout, Layout::Text) && chunk.uncompressed_size() as usize > 4 * batch_bytes
                    {
                        bulky.push(columns.len());
                    }
                    let is_nullable = chunk.column_descr().max_def_level() > 0;
                    Column::Flat(Flat::new(pages(leaf)?, layout, is_nullable, field.clone()).into())
                }
            });
        }
        let others = others.into_iter().flat_map(|field| file.leaves[field].clone());
        let mut others = others.map(|leaf| Ok((leaf, pages(leaf)?))).collect::<io::Result<Vec<_>>>()?;
        let mut held_bytes = 0;
        if file.is_remote() {
            let flat = columns.iter_mut().filter_map(Column::as_flat).map(|flat| &mut flat.pages);
            Pages::fetch_starts(flat.chain(others.iter_mut().map(|(_, pages)| pages)).collect())?;
            held_bytes = columns.iter_mut().filter_map(Column::as_flat).map(|flat| flat.held_bytes()).sum();
        }
        Ok(Self {
            columns,
            nested: (!others.is_empty()).then(|| Nested::new(file, index, others, batch_rows)).transpose()?,
            bulky,
            batch: rows.start..rows.start,
            end: rows.end,
            batch_rows,
            batch_bytes,
            held_bytes,
            room: share / 3,
            parked_rows: (share / 3 / row_bytes / batch_rows).max(1) * batch_rows,
        })
    }

    /// Goes on to the next batch, and says how many rows it has.
    pub fn next_batch(&mut self) -> io::Result<Option<usize>> {
        let start = self.batch.end;
        if start == self.end {
            return Ok(None);
        }
        let mut end = (start + 1).next_multiple_of(self.batch_rows).min(self.end);
        for &column in &self.bulky {
            if let Some(flat) = self.columns[column].as_flat() {
                self.held_bytes -= flat.held_bytes();
                end = flat.end_within(start..end, 2 * self.batch_bytes)?;
                self.held_bytes += flat.held_bytes();
            }
        }
        self.batch = start..end;
        Ok(Some(end - start))
    }

    /// One of the wanted columns, in the batch's rows of `picks` or else in all. Each may be read once a batch.
    pub fn column(&mut self, column: usize, picks: Option<&[u32]>) -> io::Result<Values> {
        let rows = self.batch.clone();
        match (&mut self.columns[column], &mut self.nested) {
            (Column::Flat(flat), _) => {
                self.held_bytes -= flat.held_bytes();
                // With more columns than there is room for their pages, the others take turns.
                if self.held_bytes > self.room && !flat.is_parked_at(rows.start) {
                    flat.park(rows.start..rows.end.next_multiple_of(self.parked_rows).min(self.end))?;
                }
                let values = flat.read(rows, picks)?;
                self.held_bytes += flat.held_bytes();
                Ok(values)
            }
            (Column::Nested(place, field), Some(nested)) => {
                let values = Values::Plain(nested.read(*place, rows)?);
                let values = values.pick(picks).and_then(Values::into_array).map_err(unsound)?;
                conform(&values, field).map(Values::Plain)
            }
            (Column::Absent(field) | Column::Nested(_, field), _) => {
                Ok(Values::Plain(new_null_array(field.data_type(), picks.map_or(rows.len(), <[u32]>::len))))
            }
        }
    }
}

impl Column {
    fn as_flat(&mut self) -> Option<&mut Flat> {
        match self {
            Self::Flat(flat) => Some(flat),
            _ => None,
        }
    }
}
