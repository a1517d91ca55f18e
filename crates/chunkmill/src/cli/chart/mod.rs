//! A result as bars, lines or histograms, on the terminal or as SVG.

mod svg;
mod terminal;

use std::io::Write;
use std::path::Path;

use chunkmill::table::arrow::array::{ArrayRef, AsArray, RecordBatch};
use chunkmill::table::arrow::compute::{cast, concat_batches};
use chunkmill::table::arrow::datatypes::{DataType, Float64Type};
use chunkmill::table::output::{Cells, OutputFile, printable, type_name};
use chunkmill::table::{self, ErrorKind, Query, Table};

use super::Failure;
use super::args::terminal_width;
use super::stats::plot::{self, MOST_PANELS};
use super::stats::profile::Profile;

const MOST_BARS: usize = 500;
const MOST_POINTS: usize = 100_000;
const DEFAULT_WIDTH: usize = 80;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Kind {
    /// A bar for each row, as long as its last column
    Bar,
    /// The other columns against the first
    Line,
    /// The distribution of each column
    Histogram,
}

pub enum Chart {
    Bars { labels: Vec<String>, lengths: Series },
    Lines { along: Series, series: Vec<Series> },
    Histograms(Vec<Profile>),
}

/// A column. A value that is null or not finite is not drawn.
pub struct Series {
    name: String,
    values: Vec<Option<f64>>,
    texts: Vec<String>,
}

/// Where a chart goes: SVG for a file, and text for standard output.
pub struct Target {
    file: OutputFile,
    is_svg: bool,
}

fn refusal(message: String) -> table::Error {
    table::Error::Query { kind: ErrorKind::Value, message }
}

impl Chart {
    pub fn of(query: &Query, kind: Kind) -> table::Result<Self> {
        const ALL: &[&str] = &[];
        match kind {
            Kind::Bar => {
                let mut columns = columns(&rows(query, MOST_BARS)?, |at, width| at + 1 == width)?;
                let lengths = columns.remove(columns.len() - 1);
                let label = |row: usize| {
                    columns.iter().map(|column| &*column.texts[row]).collect::<Vec<_>>().join(" ")
                };
                Ok(Self::Bars { labels: (0..lengths.values.len()).map(label).collect(), lengths })
            }
            Kind::Line => {
                let mut series = columns(&rows(query, MOST_POINTS)?, |at, _| at > 0)?;
                if series.len() > svg::COLOURS.len() + 1 {
                    return Err(refusal(format!("a chart has at most {} lines", svg::COLOURS.len())));
                }
                Ok(Self::Lines { along: series.remove(0), series })
            }
            Kind::Histogram => {
                let profiles =
                    Table::of(query)?.profile(ALL, ALL).batches().map(|batch| Ok(Profile::of(&batch?)?));
                let profiles: Vec<_> =
                    profiles.collect::<table::Result<Vec<_>>>()?.into_iter().flatten().collect();
                if profiles.len() > MOST_PANELS {
                    return Err(refusal(format!(
                        "a chart has at most {MOST_PANELS} histograms; select fewer columns"
                    )));
                }
                Ok(Self::Histograms(profiles))
            }
        }
    }
}

fn rows(query: &Query, most: usize) -> table::Result<RecordBatch> {
    let (mut batches, mut rows) = (Vec::new(), 0);
    for batch in query.batches() {
        let batch = batch?;
        rows += batch.num_rows();
        if rows > most {
            return Err(refusal(format!("this chart draws at most {most} rows; group them, or add a LIMIT")));
        }
        batches.push(batch);
    }
    match batches.first().filter(|_| rows > 0) {
        Some(first) if first.num_columns() > 1 => Ok(concat_batches(first.schema_ref(), &batches)?),
        Some(_) => Err(refusal("this chart needs two columns: what to draw along, and a number".to_owned())),
        None => Err(refusal("there are no rows to draw".to_owned())),
    }
}

/// `is_drawn` says which columns must be numbers, by their position and the count of all.
fn columns(rows: &RecordBatch, is_drawn: fn(usize, usize) -> bool) -> table::Result<Vec<Series>> {
    let columns =
        rows.schema_ref().fields().iter().zip(rows.columns()).enumerate().map(|(at, (field, values))| {
            let (name, cells) = (printable(field.name()).into_owned(), Cells::new(field, values)?);
            if is_drawn(at, rows.num_columns()) && !values.data_type().is_numeric() {
                return Err(refusal(format!(
                    "only numbers can be drawn, and {name} is {}",
                    type_name(field)
                )));
            }
            let text = |row| -> table::Result<String> {
                let mut text = if cells.is_null(row) { b"NULL".to_vec() } else { Vec::new() };
                cells.write_text(row, &mut text)?;
                Ok(printable(&String::from_utf8_lossy(&text)).into_owned())
            };
            let texts = (0..rows.num_rows()).map(text).collect::<table::Result<_>>()?;
            Ok(Series { name, values: positions(values)?, texts })
        });
    columns.collect()
}

/// Numbers and times are where their values put them, and all else is evenly spaced.
fn positions(values: &ArrayRef) -> table::Result<Vec<Option<f64>>> {
    let numbers = match values.data_type() {
        number if number.is_numeric() => values.clone(),
        DataType::Date32 | DataType::Timestamp(..) | DataType::Time64(_) => cast(values, &DataType::Int64)?,
        _ => return Ok((0..values.len()).map(|row| Some(row as f64)).collect()),
    };
    let numbers = cast(&numbers, &DataType::Float64)?;
    // The difference of any two must be finite too.
    Ok(numbers
        .as_primitive::<Float64Type>()
        .iter()
        .map(|it| it.filter(|it| (it * 4.0).is_finite()))
        .collect())
}

impl Series {
    /// The rows that have a value, from the least.
    fn ascending(&self) -> Vec<(usize, f64)> {
        let mut rows: Vec<_> =
            self.values.iter().enumerate().filter_map(|(row, value)| Some((row, (*value)?))).collect();
        rows.sort_by(|a, b| a.1.total_cmp(&b.1));
        rows
    }
}

/// A range that holds all the values, and is not empty.
fn extent(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let ends = values.into_iter().map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    let (low, high) = ends.unwrap_or_default();
    (low, if high > low { high } else { low + low.abs().max(1.0) })
}

impl Target {
    pub fn at(path: &Path) -> Result<Self, Failure> {
        let is_svg = path != Path::new("-");
        if is_svg && path.extension().is_none_or(|extension| !extension.eq_ignore_ascii_case("svg")) {
            return Err(Failure::usage("a chart in a file is SVG; end the name with .svg"));
        }
        Ok(Self { file: OutputFile::create(path)?, is_svg })
    }

    pub fn draw(mut self, chart: &Chart) -> Result<(), Failure> {
        let drawing = match chart {
            _ if !self.is_svg => terminal::draw(chart, terminal_width().unwrap_or(DEFAULT_WIDTH)),
            Chart::Bars { labels, lengths } => svg::bars(labels, lengths)?,
            Chart::Lines { along, series } => svg::lines(along, series)?,
            Chart::Histograms(profiles) => plot::svg(profiles)?,
        };
        self.file.write_all(drawing.as_bytes())?;
        Ok(self.file.commit()?)
    }
}
