//! One row of the result, as people read it.

use chunkmill::table::arrow::array::{Array, AsArray, RecordBatch};
use chunkmill::table::arrow::datatypes::{Float64Type, UInt64Type};
use chunkmill::table::output::{Cells, OutputError, printable};

/// The last columns of a profile, which describe its histogram.
pub const DRAWING_COLUMNS: usize = 4;
/// Those from `column_name` to `approximate`.
const TABULAR_COLUMNS: usize = 14;

pub struct Profile {
    /// The name and value of each key.
    pub group: Vec<(String, String)>,
    pub name: String,
    pub kind: String,
    pub count: u64,
    pub nulls: u64,
    pub distinct: u64,
    pub min: String,
    pub max: String,
    pub mean: Option<f64>,
    pub stddev: Option<f64>,
    pub quartiles: [Option<f64>; 3],
    pub top: String,
    pub is_approximate: bool,
    /// Of equal bins if there are no `labels`, and else of those values.
    pub bars: Vec<u64>,
    pub labels: Vec<String>,
    /// For numbers, where the first bin starts and the last one ends.
    pub span: Option<(f64, f64)>,
}

impl Profile {
    pub fn of(batch: &RecordBatch) -> Result<Vec<Self>, OutputError> {
        let (fields, keys) =
            (batch.schema_ref().fields(), batch.num_columns() - TABULAR_COLUMNS - DRAWING_COLUMNS);
        let cells = fields.iter().zip(batch.columns()).map(|(field, values)| Cells::new(field, values));
        let cells = cells.collect::<Result<Vec<_>, _>>()?;
        let profile = |row| {
            let shown = |column: usize| -> Result<String, OutputError> {
                let mut text = Vec::new();
                cells[column].write_text(row, &mut text)?;
                Ok(printable(&String::from_utf8_lossy(&text)).into_owned())
            };
            let text = |name| shown(batch.schema_ref().index_of(name)?);
            let count = |name| batch[name].as_primitive::<UInt64Type>().value(row);
            let number = |name| {
                let numbers = batch[name].as_primitive::<Float64Type>();
                numbers.is_valid(row).then(|| numbers.value(row))
            };
            let key = |key: usize| {
                let value = if cells[key].is_null(row) { "null".to_owned() } else { shown(key)? };
                Ok((printable(fields[key].name()).into_owned(), value))
            };
            let [bars, labels] = ["histogram", "labels"].map(|name| batch[name].as_list::<i32>().value(row));
            Ok(Self {
                group: (0..keys).map(key).collect::<Result<_, OutputError>>()?,
                name: text("column_name")?,
                kind: text("column_type")?,
                count: count("count"),
                nulls: count("nulls"),
                distinct: count("distinct"),
                min: text("min")?,
                max: text("max")?,
                mean: number("mean"),
                stddev: number("stddev"),
                quartiles: ["p25", "median", "p75"].map(number),
                top: text("top")?,
                is_approximate: batch["approximate"].as_boolean().value(row),
                bars: bars.as_primitive::<UInt64Type>().values().to_vec(),
                labels: labels
                    .as_string_view()
                    .iter()
                    .flatten()
                    .map(|it| printable(it).into_owned())
                    .collect(),
                span: number("histogram_from").zip(number("histogram_to")),
            })
        };
        (0..batch.num_rows()).map(profile).collect()
    }

    /// Puts `~` before a figure that may be an estimate.
    pub fn estimate(&self, figure: String) -> String {
        if self.is_approximate && !figure.is_empty() { format!("~{figure}") } else { figure }
    }
}

/// A number to about four significant digits, with all those before its point.
pub fn rounded(number: f64) -> String {
    let magnitude = if number == 0.0 { 0.0 } else { number.abs().log10().floor() };
    if !(-4.0..9.0).contains(&magnitude) {
        return scientific(number);
    }
    let digits = format!("{number:.*}", (3.0 - magnitude).max(0.0) as usize);
    if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.').to_owned() } else { digits }
}

/// Such as `2.5e11`.
pub fn scientific(number: f64) -> String {
    format!("{:e}", format!("{number:.3e}").parse().unwrap_or(number))
}

/// Cuts text to `most` characters.
pub fn shortened(text: &str, most: usize) -> String {
    match text.chars().count() > most {
        true => text.chars().take(most - 1).chain(['…']).collect(),
        false => text.to_owned(),
    }
}
