//! The table for people. Rows are laid out a page at a time; if a later page needs other widths, the header
//! is drawn again.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, IntervalUnit, Schema};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::cells::{Kind, cast};
use super::{Cells, Result, printable};

const PAGE_ROWS: usize = 1000;
const PAGE_BYTES: usize = 1 << 20;
/// Text is cut down to this before columns are left out.
const MIN_TEXT_WIDTH: usize = 12;
/// Without a width to fit, longer values stick out rather than pad every other row.
const MAX_PADDED_WIDTH: usize = 200;
/// A column's border and two spaces.
const COLUMN_MARGIN: usize = 3;
const ELLIPSIS: &str = "…";

pub(crate) struct Table {
    columns: Vec<Column>,
    width: Option<usize>,
    page: Vec<Vec<String>>,
    page_bytes: usize,
    /// The widths of the columns on show, once the header is drawn.
    drawn: Option<Vec<usize>>,
    rows: u64,
    left_out: u64,
}

struct Column {
    name: String,
    kind: Kind,
    widest_value: usize,
}

impl Column {
    fn wanted_width(&self) -> usize {
        self.widest_value.max(self.name.width()).max(1)
    }

    /// A number or date with its end cut off would read as another one.
    fn least_width(&self) -> usize {
        let uncut = if matches!(self.kind, Kind::Number | Kind::Plain) { self.widest_value } else { 0 };
        self.wanted_width().min(MIN_TEXT_WIDTH).max(uncut)
    }
}

impl Table {
    pub(crate) fn new(schema: &Schema, width: Option<usize>) -> Self {
        let column = |name: &str| Column { name: printable(name).into(), kind: Kind::Text, widest_value: 0 };
        let columns = schema.fields().iter().map(|field| column(field.name())).collect();
        Self { columns, width, page: Vec::new(), page_bytes: 0, drawn: None, rows: 0, left_out: 0 }
    }

    /// Adds a row to the page, and draws the page if that fills it.
    pub(crate) fn write_row(&mut self, columns: &[Cells], row: usize, out: &mut Vec<u8>) -> Result<()> {
        let mut values = Vec::with_capacity(columns.len());
        let mut text = Vec::new();
        for (column, cells) in self.columns.iter_mut().zip(columns) {
            text.clear();
            cells.write_text(row, &mut text)?;
            let mut value = if cells.is_null(row) {
                "NULL".into()
            } else {
                printable(&String::from_utf8_lossy(&text)).into_owned()
            };
            column.kind = cells.kind();
            if let (Some(width), Kind::Text | Kind::Nested) = (self.width, column.kind) {
                value = cut(&value, width);
            }
            column.widest_value = column.widest_value.max(value.width());
            self.page_bytes += size_of::<String>() + value.len();
            values.push(value);
        }
        self.page.push(values);
        self.rows += 1;
        if self.page.len() >= PAGE_ROWS || self.page_bytes >= PAGE_BYTES {
            self.flush(out);
        }
        Ok(())
    }

    /// Adds one row of dots that stands for so many.
    pub(crate) fn leave_out(&mut self, rows: u64) {
        self.page.push(vec!["⋮".to_owned(); self.columns.len()]);
        self.left_out += rows;
    }

    /// Draws the rows that wait.
    pub(crate) fn flush(&mut self, out: &mut Vec<u8>) {
        if !self.page.is_empty() {
            self.draw_page(out);
        }
    }

    pub(crate) fn finish(&mut self, out: &mut Vec<u8>) {
        let widths = self.draw_page(out);
        self.draw_rule(&widths, ["└", "┴", "┘"], out);
        let rows = self.rows + self.left_out;
        let mut footer = format!("{rows} {}", if rows == 1 { "row" } else { "rows" });
        if self.left_out > 0 {
            footer += &format!(" ({} shown)", self.rows);
        }
        if widths.len() < self.columns.len() {
            footer += &format!(", {} of {} columns (CSV shows all)", widths.len(), self.columns.len());
        }
        out.extend_from_slice(cut(&footer, self.width.unwrap_or(usize::MAX)).as_bytes());
        out.push(b'\n');
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        self.page_bytes
    }

    fn draw_page(&mut self, out: &mut Vec<u8>) -> Vec<usize> {
        let widths = self.layout();
        if self.drawn.as_ref() != Some(&widths) {
            if let Some(previous) = self.drawn.replace(widths.clone()) {
                self.draw_rule(&previous, ["└", "┴", "┘"], out);
            }
            self.draw_rule(&widths, ["┌", "┬", "┐"], out);
            self.draw_row(&widths, self.columns.iter().map(|column| &column.name), out);
            self.draw_rule(&widths, ["├", "┼", "┤"], out);
        }
        for values in std::mem::take(&mut self.page) {
            self.draw_row(&widths, values.iter(), out);
        }
        self.page_bytes = 0;
        widths
    }

    /// The widths of as many leading columns as fit.
    fn layout(&self) -> Vec<usize> {
        let Some(width) = self.width else {
            return self.columns.iter().map(|column| column.wanted_width().min(MAX_PADDED_WIDTH)).collect();
        };
        let mut widths: Vec<_> = self.columns.iter().map(Column::least_width).collect();
        let mut used = 1 + widths.iter().map(|width| width + COLUMN_MARGIN).sum::<usize>();
        if used > width && widths.len() > 1 {
            used += ELLIPSIS.width() + COLUMN_MARGIN;
            while used > width && widths.len() > 1 {
                used -= widths.pop().map_or(0, |dropped| dropped + COLUMN_MARGIN);
            }
        }
        for _ in used..width {
            let still_cut =
                widths.iter_mut().zip(&self.columns).filter(|(has, column)| **has < column.wanted_width());
            let Some(narrowest) = still_cut.map(|(has, _)| has).min() else { break };
            *narrowest += 1;
        }
        widths
    }

    fn draw_rule(&self, widths: &[usize], [left, middle, right]: [&str; 3], out: &mut Vec<u8>) {
        let more = (widths.len() < self.columns.len()).then_some(ELLIPSIS.width());
        let lines: Vec<_> = widths.iter().copied().chain(more).map(|width| "─".repeat(width + 2)).collect();
        out.extend_from_slice(format!("{left}{}{right}\n", lines.join(middle)).as_bytes());
    }

    fn draw_row<'a>(&self, widths: &[usize], values: impl Iterator<Item = &'a String>, out: &mut Vec<u8>) {
        let mut line = String::from("│");
        for ((value, column), &width) in values.zip(&self.columns).zip(widths) {
            let value = cut(value, if self.width.is_some() { width } else { usize::MAX });
            let padding = " ".repeat(width.saturating_sub(value.width()));
            let (left, right) =
                if column.kind == Kind::Number { (&padding, &value) } else { (&value, &padding) };
            line.extend([" ", left, right, " │"]);
        }
        if widths.len() < self.columns.len() {
            line.extend([" ", ELLIPSIS, " │"]);
        }
        line.push('\n');
        out.extend_from_slice(line.as_bytes());
    }
}

/// The columns of a batch, in which a duration is written as an interval is.
pub(crate) fn cells(schema: &Schema, batch: &RecordBatch) -> Result<Vec<Cells>> {
    let columns = schema.fields().iter().zip(batch.columns()).map(|(field, values)| {
        let is_duration = matches!(values.data_type(), DataType::Duration(_));
        let interval =
            is_duration.then(|| cast(values, &DataType::Interval(IntervalUnit::MonthDayNano)).ok());
        Cells::new(field, interval.flatten().as_ref().unwrap_or(values))
    });
    columns.collect()
}

/// `text`, or as much of it as fits in `width` cells with an ellipsis.
fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = 0;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used < width
    };
    let mut kept: String = text.chars().take_while(fits).collect();
    // Some emoji sequences are wider than the sum of their characters.
    while kept.width() >= width && kept.pop().is_some() {}
    kept + ELLIPSIS
}
