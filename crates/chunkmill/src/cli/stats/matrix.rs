//! Draws matrices of correlations, on a terminal and as SVG.

use std::io::{self, Write};

use chunkmill::table::arrow::array::{AsArray, RecordBatch};
use chunkmill::table::arrow::datatypes::Float64Type;
use chunkmill::table::output::{Cells, OutputError, printable};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use unicode_width::UnicodeWidthStr;

use super::profile::shortened;

const MOST_PLOTTED: usize = 12;
const LONGEST_NAME: usize = 24;
/// From no correlation to a perfect one, of either sign.
const SHADES: [char; 5] = [' ', '░', '▒', '▓', '█'];

/// One group's correlations. They are NaN where there is none.
#[derive(Default)]
pub struct Matrix {
    title: String,
    names: Vec<String>,
    rows: Vec<Vec<f64>>,
}

/// Takes the rows of `--correlations`: the keys, the column's name, the count, and then the correlations.
pub struct Matrices {
    keys: usize,
    arriving: Matrix,
    pub plotted: Vec<Matrix>,
    pub count: usize,
}

impl Matrices {
    pub fn after_keys(keys: usize) -> Self {
        Self { keys, arriving: Matrix::default(), plotted: Vec::new(), count: 0 }
    }

    pub fn add(&mut self, batch: &RecordBatch, on_terminal: bool) -> Result<(), OutputError> {
        let fields = batch.schema_ref().fields();
        let text = |column: usize, row: usize| -> Result<String, OutputError> {
            let mut text = Vec::new();
            Cells::new(&fields[column], batch.column(column))?.write_text(row, &mut text)?;
            Ok(printable(&String::from_utf8_lossy(&text)).into_owned())
        };
        for row in 0..batch.num_rows() {
            let values = batch.columns()[self.keys + 2..]
                .iter()
                .map(|it| it.as_primitive::<Float64Type>().slice(row, 1));
            self.arriving
                .rows
                .push(values.map(|it| it.iter().flatten().next().unwrap_or(f64::NAN)).collect());
            self.arriving.names.push(shortened(&text(self.keys, row)?, LONGEST_NAME));
            if self.arriving.rows.len() < self.arriving.rows[0].len() {
                continue;
            }
            let keys = (0..self.keys)
                .map(|key| Ok(format!("{} = {}, ", printable(fields[key].name()), text(key, row)?)));
            let title = keys.collect::<Result<String, OutputError>>()? + &text(self.keys + 1, row)? + " rows";
            let matrix = Matrix { title, ..std::mem::take(&mut self.arriving) };
            if on_terminal {
                let width = terminal_size::terminal_size().map_or(usize::MAX, |(width, _)| width.0.into());
                let gap = if self.count > 0 { "\n" } else { "" };
                write!(io::stdout(), "{gap}{}", matrix.to_text(width))?;
            }
            self.count += 1;
            self.plotted.extend((self.count <= MOST_PLOTTED).then_some(matrix));
        }
        Ok(())
    }
}

impl Matrix {
    /// Columns are headed by the number of their row. Those that do not fit `width` go on below.
    fn to_text(&self, width: usize) -> String {
        const CELL: usize = 8;
        let labels: Vec<String> =
            self.names.iter().zip(1..).map(|(name, number)| format!("{number:>2} {name}")).collect();
        let margin = labels.iter().map(|label| label.width()).max().unwrap_or(0);
        let cell = |&value: &f64| match value {
            _ if value.is_nan() => format!("{:>6}  ", "-"),
            _ => format!("{value:>6.2}{0}{0}", SHADES[((value.abs() * 5.0) as usize).min(4)]),
        };
        let mut lines = vec![self.title.clone()];
        let across = (width.saturating_sub(margin) / CELL).clamp(1, labels.len());
        for first in (0..labels.len()).step_by(across) {
            let columns = first..labels.len().min(first + across);
            lines.push(
                " ".repeat(margin)
                    + &columns.clone().map(|at| format!("{:>6}  ", at + 1)).collect::<String>(),
            );
            for (label, row) in labels.iter().zip(&self.rows) {
                let cells: String = row[columns.clone()].iter().map(cell).collect();
                lines.push(format!("{label}{}{cells}", " ".repeat(margin - label.width())));
            }
        }
        lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
    }
}

/// One heat map below the other: red for positive, and blue for negative.
pub fn svg(matrices: &[Matrix]) -> io::Result<String> {
    let names = matrices.first().map_or(&[][..], |matrix| &matrix.names);
    let (count, longest) =
        (names.len() as i32, names.iter().map(|name| name.width() as i32).max().unwrap_or(0));
    let (cell, margin) = ((900 / count.max(1)).clamp(14, 64), 28 + 7 * longest);
    let (width, height) = ((margin + count * cell + 20).max(420), 48 + count * cell + margin);
    let font = |size: i32, colour: &'static RGBColor, across| {
        ("sans-serif", size).into_font().color(colour).pos(Pos::new(across, VPos::Center))
    };
    let mut svg = String::new();
    let page =
        SVGBackend::with_string(&mut svg, (width as u32, height as u32 * matrices.len().max(1) as u32));
    let page = page.into_drawing_area();
    let draw = || {
        page.fill(&WHITE)?;
        for (matrix, top) in matrices.iter().zip((48..).step_by(height as usize)) {
            page.draw_text(
                &format!("correlations: {}", matrix.title),
                &font(21, &BLACK, HPos::Left),
                (14, top - 24),
            )?;
            for ((name, values), row) in matrix.names.iter().zip(&matrix.rows).zip(0..) {
                let (y, middle) = (top + row * cell, row * cell + cell / 2);
                page.draw_text(name, &font(15, &BLACK, HPos::Right), (margin - 6, top + middle))?;
                let upright = font(15, &BLACK, HPos::Right).transform(FontTransform::Rotate270);
                page.draw_text(name, &upright, (margin + middle, top + count * cell + 6))?;
                for (&value, x) in values.iter().zip((margin..).step_by(cell as usize)) {
                    page.draw(&Rectangle::new(
                        [(x, y), (x + cell - 1, y + cell - 1)],
                        colour(value).filled(),
                    ))?;
                    if cell >= 40 && !value.is_nan() {
                        let ink = font(16, if value.abs() > 0.6 { &WHITE } else { &BLACK }, HPos::Center);
                        page.draw_text(
                            &format!("{value:.2}").replace("-0.00", "0.00"),
                            &ink,
                            (x + cell / 2, y + cell / 2),
                        )?;
                    }
                }
            }
        }
        page.present()
    };
    draw().map_err(io::Error::other)?;
    drop(page);
    Ok(svg)
}

fn colour(correlation: f64) -> RGBColor {
    let full = if correlation < 0.0 { [20.0, 60.0, 130.0] } else { [160.0, 20.0, 40.0] };
    let [red, green, blue] = full.map(|part: f64| (250.0 + (part - 250.0) * correlation.abs()) as u8);
    if correlation.is_nan() { RGBColor(190, 190, 190) } else { RGBColor(red, green, blue) }
}
