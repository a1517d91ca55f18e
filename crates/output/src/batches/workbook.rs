//! Writes one sheet of an Excel workbook. Text is always text, and so is a number or date that a cell would change.

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime};
use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};
use unicode_width::UnicodeWidthStr;

use super::shared::Sink;
use super::{Cells, OutputError, Result};

const MOST_ROWS: u32 = 1 << 20;
const MOST_COLUMNS: usize = 1 << 14;
const MOST_CHARACTERS: usize = 32_767;
/// Excel keeps no more of a number.
const MOST_DIGITS: usize = 15;
const WIDEST_COLUMN: usize = 60;
const MILLISECONDS_A_DAY: f64 = 86_400_000.0;
const DAY_ZERO: NaiveDate = NaiveDate::from_ymd_opt(1899, 12, 30).expect("it is a date");
/// From 1 March 1900, since Excel takes that year for a leap year, to the end of 9999.
const DAYS: std::ops::Range<f64> = 61.0..2_958_466.0;

pub(crate) struct WorkbookWriter {
    sink: Sink,
    schema: SchemaRef,
    workbook: Workbook,
    /// Its rows wait in a temporary file.
    sheet: Worksheet,
    rows: u32,
    widths: Vec<usize>,
    styles: Styles,
}

struct Styles {
    date: Format,
    time: Format,
    timestamp: Format,
}

enum Cell<'a> {
    Text,
    Boolean(bool),
    Number(f64),
    Moment(f64, &'a Format),
}

impl WorkbookWriter {
    pub(crate) fn new(sink: Sink, schema: SchemaRef) -> Result<Self> {
        if schema.fields().len() > MOST_COLUMNS {
            return Err(OutputError::Encode(format!("a sheet holds at most {MOST_COLUMNS} columns")));
        }
        let mut workbook = Workbook::new();
        let mut sheet = workbook.new_worksheet_with_constant_memory()?;
        let bold = Format::new().set_bold();
        for (column, field) in (0..).zip(schema.fields()) {
            sheet.write_string_with_format(0, column, field.name(), &bold)?;
        }
        sheet.set_freeze_panes(1, 0)?;
        let widths = schema.fields().iter().map(|field| field.name().width()).collect();
        let [date, time, timestamp] = ["yyyy-mm-dd", "hh:mm:ss", "yyyy-mm-dd hh:mm:ss"]
            .map(|pattern| Format::new().set_num_format(pattern));
        Ok(Self { sink, schema, workbook, sheet, rows: 1, widths, styles: Styles { date, time, timestamp } })
    }

    pub(crate) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if self.rows as usize + batch.num_rows() > MOST_ROWS as usize {
            let most = MOST_ROWS - 1;
            return Err(OutputError::Encode(format!(
                "a sheet holds at most {most} rows; write CSV or Parquet"
            )));
        }
        let fields = self.schema.fields();
        let columns = fields.iter().zip(batch.columns()).map(|(field, values)| Cells::new(field, values));
        let (columns, mut text) = (columns.collect::<Result<Vec<_>>>()?, Vec::new());
        guarded(|| {
            for row in 0..batch.num_rows() {
                for (at, cells) in columns.iter().enumerate().filter(|(_, cells)| !cells.is_null(row)) {
                    text.clear();
                    cells.write_present(row, &mut text)?;
                    let (text, column) = (String::from_utf8_lossy(&text), at as u16);
                    self.widths[at] = self.widths[at].max(text.len());
                    match self.styles.cell(fields[at].data_type(), &text) {
                        Cell::Text if text.encode_utf16().count() > MOST_CHARACTERS => {
                            return Err(OutputError::Encode(format!(
                                "a cell holds at most {MOST_CHARACTERS} characters, and row {} of {} has more",
                                self.rows,
                                fields[at].name()
                            )));
                        }
                        Cell::Text => self.sheet.write_string(self.rows, column, text),
                        Cell::Boolean(value) => self.sheet.write_boolean(self.rows, column, value),
                        Cell::Number(value) => self.sheet.write_number(self.rows, column, value),
                        Cell::Moment(days, style) => {
                            self.sheet.write_number_with_format(self.rows, column, days, style)
                        }
                    }?;
                }
                self.rows += 1;
            }
            Ok(())
        })
    }

    /// Returns the number of bytes written in all.
    pub(crate) fn finish(mut self) -> Result<u64> {
        for (column, width) in (0..).zip(&self.widths) {
            self.sheet.set_column_width(column, (width + 2).min(WIDEST_COLUMN) as f64)?;
        }
        self.workbook.push_worksheet(self.sheet);
        let mut sink = io::BufWriter::new(self.sink);
        guarded(|| Ok(self.workbook.save_to_writer(&mut sink)?))?;
        sink.flush()?;
        Ok(sink.get_ref().bytes)
    }
}

impl Styles {
    /// What to make of a value, by the `text` that every format has for it. An instant is the time on its zone's clocks.
    fn cell(&self, data_type: &DataType, text: &str) -> Cell<'_> {
        let digits = || text.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
        let days = |moment: NaiveDateTime| {
            (moment - NaiveDateTime::from(DAY_ZERO)).num_milliseconds() as f64 / MILLISECONDS_A_DAY
        };
        let dated = |moment, style| {
            Some(days(moment)).filter(|it| DAYS.contains(it)).map(|it| Cell::Moment(it, style))
        };
        let cell = match data_type {
            DataType::Boolean => Some(Cell::Boolean(text == "true")),
            number if number.is_floating() || number.is_numeric() && digits() <= MOST_DIGITS => {
                text.parse().ok().filter(|value: &f64| value.is_finite()).map(Cell::Number)
            }
            DataType::Date32 => text.parse::<NaiveDate>().ok().and_then(|day| dated(day.into(), &self.date)),
            DataType::Timestamp(..) => NaiveDateTime::parse_and_remainder(text, "%Y-%m-%dT%H:%M:%S%.f")
                .ok()
                .and_then(|(moment, _)| dated(moment, &self.timestamp)),
            DataType::Time32(_) | DataType::Time64(_) => text
                .parse::<NaiveTime>()
                .ok()
                .map(|time| Cell::Moment(days(DAY_ZERO.and_time(time)), &self.time)),
            _ => None,
        };
        cell.unwrap_or(Cell::Text)
    }
}

/// rust_xlsxwriter panics when its temporary file cannot be written.
fn guarded(work: impl FnOnce() -> Result<()>) -> Result<()> {
    let failed = |_| Err(io::Error::other("there is no room for the sheet in the temporary folder").into());
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(failed)
}

impl From<XlsxError> for OutputError {
    fn from(error: XlsxError) -> Self {
        match error {
            XlsxError::IoError(cause) => cause.into(),
            XlsxError::ZipError(cause) => io::Error::from(cause).into(),
            other => Self::Encode(other.to_string()),
        }
    }
}
