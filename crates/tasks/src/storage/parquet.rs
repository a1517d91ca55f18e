//! A result as a table that explains itself: every record carries its chunk, its channels and its coordinate.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, Float64Array, Int64Array, RecordBatch};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::files::{Precision, write_whole};
use crate::{BoxError, ChunkMeta, Error, Output, Result, Rows, TaskInfo, ipc};

const VALUE: &str = "value";
const BATCH_RECORDS: usize = 64 * 1024;

pub(super) fn store(
    path: &Path,
    task: &TaskInfo,
    chunk: &ChunkMeta,
    output: &Output,
    precision: Precision,
) -> Result<()> {
    let table = Table { task, chunk, output, precision };
    write_whole(path, |out| table.write(out).map_err(io::Error::other))
}

/// Named columns stay columns. Otherwise each value is a record, so that SQL can filter on the axis.
struct Table<'a> {
    task: &'a TaskInfo,
    chunk: &'a ChunkMeta,
    output: &'a Output,
    precision: Precision,
}

impl Table<'_> {
    fn write(&self, out: impl io::Write + Send) -> Result<(), BoxError> {
        let schema = self.batch(0..0)?.schema();
        let mut names = HashSet::new();
        if let Some(field) = schema.fields().iter().find(|field| !names.insert(field.name())) {
            return Err(format!("two columns would be named `{}`", field.name()).into());
        }
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            // Measured values hardly repeat, and hardly compress.
            .set_column_dictionary_enabled(VALUE.into(), false)
            .set_column_compression(VALUE.into(), Compression::UNCOMPRESSED);
        let mut writer = ArrowWriter::try_new(out, schema, Some(properties.build()))?;
        let records = self.output.shape().0 * self.records_per_row();
        for start in (0..records).step_by(BATCH_RECORDS) {
            writer.write(&self.batch(start..records.min(start + BATCH_RECORDS))?)?;
        }
        Ok(writer.close().map(drop)?)
    }

    fn records_per_row(&self) -> usize {
        if self.output.names().is_some() { 1 } else { self.output.shape().1 }
    }

    fn batch(&self, records: Range<usize>) -> Result<RecordBatch, BoxError> {
        let (per_row, width, values) = (self.records_per_row(), self.output.shape().1, self.output.values());
        let rows = || records.clone().map(|record| record / per_row);
        let inner = self.output.dimensions().get(1..).unwrap_or_default();
        let index_names: Vec<String> = (1..=inner.len())
            .map(|place| if place == inner.len() { "column_index".into() } else { format!("index_{place}") })
            .collect();
        let mut columns = vec![
            ("chunk", integers(records.clone().map(|_| self.chunk.index as usize))),
            ("time", floats(records.clone().map(|_| self.chunk.start_time), Precision::Float64)),
        ];
        match self.task.layout.rows {
            Rows::Pairs => {
                let pairs = self.task.pairs();
                columns.push(("ref_channel", integers(rows().map(|row| pairs[row].0))));
                columns.push(("cmp_channel", integers(rows().map(|row| pairs[row].1))));
            }
            Rows::Channels => columns.push(("channel", integers(rows().map(|row| self.task.channels[row])))),
            Rows::Free => columns.push(("row_index", integers(rows()))),
        }
        if let Some(names) = self.output.names() {
            for (column, name) in names.iter().enumerate() {
                columns.push((name, floats(rows().map(|row| values[row * width + column]), self.precision)));
            }
        } else {
            let layout = &self.task.layout;
            for (place, (&extent, name)) in inner.iter().zip(&index_names).enumerate() {
                let stride: usize = inner[place + 1..].iter().product();
                let positions = records.clone().map(|record| record / stride % extent);
                columns.push(match layout.axes().nth(place) {
                    Some(axis) => {
                        (&axis.name, floats(positions.map(|at| axis.values[at]), Precision::Float64))
                    }
                    None => (name, integers(positions)),
                });
            }
            columns.push((VALUE, floats(values[records].iter().copied(), self.precision)));
        }
        Ok(RecordBatch::try_from_iter(columns)?)
    }
}

fn integers(values: impl Iterator<Item = usize>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values.map(|value| value as i64)))
}

fn floats(values: impl Iterator<Item = f64>, precision: Precision) -> ArrayRef {
    match precision {
        Precision::Float64 => Arc::new(Float64Array::from_iter_values(values)),
        Precision::Float32 => Arc::new(Float32Array::from_iter_values(values.map(|value| value as f32))),
    }
}

pub(super) fn read_row(path: &Path, row: usize, rows: usize, width: usize) -> Result<Vec<f64>> {
    let read = || -> Result<_, BoxError> {
        let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?;
        let records = reader.metadata().file_metadata().num_rows() as usize;
        if row >= rows || records.checked_rem(rows * width) != Some(0) {
            return Err("it has other records than run.json describes".into());
        }
        let width = records / rows;
        let column = ProjectionMask::roots(reader.parquet_schema(), [reader.schema().index_of(VALUE)?]);
        let mut values = Vec::with_capacity(width);
        for batch in reader.with_projection(column).with_offset(row * width).with_limit(width).build()? {
            values.extend_from_slice(ipc::to_floats(batch?.column(0))?.values());
        }
        Ok(values)
    };
    read().map_err(|error| Error::results(path, error))
}
