//! A sheet of an Excel workbook as the CSV of its cells, so that the rules for headers and types are those of text.

use std::fmt::Write;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};
use std::iter::Peekable;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use calamine::{Data, ExcelDateTime, Reader, SheetType, SheetVisible, Xls, XlsError, Xlsx, XlsxError};
use chrono::NaiveTime;
use self_cell::{MutBorrow, self_cell};
use zip::ZipArchive;

use super::frames::damage;
use super::magic::Content;
use crate::error::Shortage;
use crate::part::Sheet;
use crate::{Error, Input, ReadOptions, Result, Stream};

/// If these first cells span the columns that a sheet declares, the rest is not read to measure it.
const SAMPLED_CELLS: usize = 50_000;
/// How much more memory than its bytes an `.xls` file takes, which is parsed whole.
const XLS_EXPANSION: u64 = 16;
/// The same for the XML of the shared text and the styles of an `.xlsx` file.
const XML_EXPANSION: u64 = 2;
const PART_BYTES: usize = 32 << 10;

trait Bytes: Read + Seek + Send {}
impl<T: Read + Seek + Send> Bytes for T {}

enum Workbook {
    Xlsx(Box<Xlsx<Box<dyn Bytes>>>),
    Xls(Box<Xls<Box<dyn Bytes>>>),
}

/// A row, a column and a value, which is never empty.
type Cell = (u32, u32, Data);
type Cells<'a> = Peekable<Box<dyn Iterator<Item = io::Result<Cell>> + Send + 'a>>;

self_cell!(
    struct OpenSheet {
        owner: MutBorrow<Workbook>,
        #[not_covariant]
        dependent: Cells,
    }
);

/// Finds the sheet that `options` name, or the only one that shows data, and measures it.
pub(super) fn choose(input: &Input, options: &ReadOptions) -> Result<Sheet> {
    let failed = |cause| Error::io(input.name(), cause);
    let (content, mut bytes, loaded) = load(input, options, None)?;
    let held_bytes = loaded
        + match content {
            Content::Compound => bytes.seek(io::SeekFrom::End(0)).map_err(failed)? * XLS_EXPANSION,
            _ => check_parts(&mut bytes, options).map_err(failed)?,
        };
    if held_bytes > options.decoder_bytes as u64 {
        return Err(failed(Shortage { what: "the workbook", bytes: held_bytes }.into()));
    }
    let mut workbook = Workbook::new(input, content, bytes)?;
    let mut sheets = workbook.sheets();
    let position = match &options.sheet {
        Some(wanted) => (sheets.iter().position(|(name, _)| crate::same_name(name, wanted)))
            .or_else(|| wanted.parse::<usize>().ok()?.checked_sub(1).filter(|&at| at < sheets.len())),
        None => {
            let mut filled = Vec::new();
            for sheet in sheets.iter().filter(|(_, is_visible)| *is_visible) {
                if workbook.cells(&sheet.0).map_err(failed)?.1.next().is_some() {
                    filled.push(sheet.clone());
                }
            }
            let is_clear = filled.len() <= 1;
            if !filled.is_empty() {
                sheets = filled;
            }
            is_clear.then_some(0)
        }
    };
    let Some((name, _)) = position.and_then(|position| sheets.get(position)) else {
        let sheets = sheets.into_iter().map(|(name, _)| name).collect();
        return Err(Error::Sheet { file: input.name().to_owned(), wanted: options.sheet.clone(), sheets });
    };
    Ok(Sheet { name: name.clone(), columns: workbook.measure(name).map_err(failed)?, held_bytes })
}

pub(super) fn open(
    input: &Input,
    sheet: &Sheet,
    options: &ReadOptions,
    progress: Option<Arc<AtomicU64>>,
) -> Result<Stream> {
    let (content, bytes, _) = load(input, options, progress)?;
    let workbook = MutBorrow::new(Workbook::new(input, content, bytes)?);
    let cells = OpenSheet::try_new(workbook, |it| it.borrow_mut().cells(&sheet.name).map(|(_, cells)| cells));
    let cells = cells.map_err(|cause| Error::io(input.name(), cause))?;
    Ok(Box::new(Csv { cells, columns: sheet.columns.clone(), row: 0, text: Cursor::default() }))
}

/// The workbook's bytes, and how many of them are in memory because they were compressed.
fn load(
    input: &Input,
    options: &ReadOptions,
    progress: Option<Arc<AtomicU64>>,
) -> Result<(Content, Box<dyn Bytes>, u64)> {
    let (signature, stream) = super::open(input, options, None)?;
    if signature.layers == 0 {
        return Ok((signature.content, Box::new(BufReader::new(input.stored(0..u64::MAX, progress)?)), 0));
    }
    let (mut bytes, limit) = (Vec::new(), options.decoder_bytes as u64 / 2);
    let size =
        stream.take(limit).read_to_end(&mut bytes).map_err(|cause| Error::io(input.name(), cause))? as u64;
    if size == limit {
        return Err(Error::io(input.name(), Shortage { what: "the workbook", bytes: 2 * limit }.into()));
    }
    Ok((signature.content, Box::new(Cursor::new(bytes)), size))
}

/// Reads through the parts of an `.xlsx` file, and says how much memory those take that are held whole.
///
/// calamine buffers a value however long it is, and stops short of a part's checksum.
fn check_parts(bytes: &mut Box<dyn Bytes>, options: &ReadOptions) -> io::Result<u64> {
    let mut archive = ZipArchive::new(bytes)?;
    let mut held = 0;
    for index in 0..archive.len() {
        let part = archive.by_index(index)?;
        let name = part.name()?.to_ascii_lowercase();
        let is_held =
            ["sharedstrings.xml", "styles.xml", "workbook.xml", ".rels"].iter().any(|it| name.ends_with(it));
        if !is_held && !name.contains("worksheets/") {
            continue;
        }
        let (mut part, mut since_tag) = (BufReader::with_capacity(PART_BYTES, part), 0);
        while let xml @ [_, ..] = part.fill_buf()? {
            let count = xml.len();
            since_tag = memchr::memrchr(b'<', xml).map_or(since_tag + count, |at| count - at);
            if since_tag > options.max_record_bytes {
                return Err(damage(&format!("a cell is longer than {} bytes", options.max_record_bytes)));
            }
            held += if is_held { count as u64 * XML_EXPANSION } else { 0 };
            part.consume(count);
        }
    }
    Ok(held)
}

fn unsound(error: impl std::fmt::Display) -> io::Error {
    damage(&format!("not a sound Excel workbook: {error}"))
}

impl Workbook {
    fn new(input: &Input, content: Content, mut bytes: Box<dyn Bytes>) -> Result<Self> {
        let failed = |cause| Error::io(input.name(), cause);
        let locked = || Error::Format {
            file: input.name().to_owned(),
            found: "a workbook with a password",
            advice: "save it without one",
        };
        bytes.rewind().map_err(failed)?;
        // A newer workbook with a password is wrapped in the container of the old ones.
        if content == Content::Compound && !matches!(Xlsx::new(&mut bytes), Err(XlsxError::Password)) {
            bytes.rewind().map_err(failed)?;
            return match Xls::new(bytes) {
                Ok(workbook) => Ok(Self::Xls(Box::new(workbook))),
                Err(XlsError::Password) => Err(locked()),
                Err(error) => Err(failed(unsound(error))),
            };
        }
        match Xlsx::new(bytes) {
            Ok(workbook) => Ok(Self::Xlsx(Box::new(workbook))),
            Err(XlsxError::Password) => Err(locked()),
            Err(error) => Err(failed(unsound(error))),
        }
    }

    /// The name of each worksheet, and whether it is visible.
    fn sheets(&self) -> Vec<(String, bool)> {
        let sheets = match self {
            Self::Xlsx(workbook) => workbook.sheets_metadata(),
            Self::Xls(workbook) => workbook.sheets_metadata(),
        };
        let worksheets = sheets.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        worksheets.map(|sheet| (sheet.name.clone(), sheet.visible == SheetVisible::Visible)).collect()
    }

    /// The columns that a sheet declares, and its cells row by row.
    fn cells(&mut self, name: &str) -> io::Result<(Range<u32>, Cells<'_>)> {
        let (declared, cells): (_, Box<dyn Iterator<Item = io::Result<Cell>> + Send>) = match self {
            Self::Xlsx(workbook) => {
                let mut reader = workbook.worksheet_cells_reader(name).map_err(unsound)?;
                let declared = reader.dimensions().start.1..reader.dimensions().end.1.saturating_add(1);
                let cells = std::iter::from_fn(move || reader.next_cell().transpose()).map(|cell| {
                    let cell = cell.map_err(unsound)?;
                    let (row, column) = cell.get_position();
                    Ok((row, column, Data::from(cell.get_value().clone())))
                });
                (declared, Box::new(cells))
            }
            Self::Xls(workbook) => {
                let range = workbook.worksheet_range(name).map_err(unsound)?;
                let (top, left) = range.start().unwrap_or_default();
                let cell = |(row, column, value): (usize, usize, &Data)| {
                    Ok((top + row as u32, left + column as u32, value.clone()))
                };
                (0..0, Box::new(range.used_cells().map(cell).collect::<Vec<_>>().into_iter()))
            }
        };
        let is_blank = |value: &Data| matches!(value, Data::Empty) || value == "";
        let filled: Box<dyn Iterator<Item = _> + Send> =
            Box::new(cells.filter(move |cell| !cell.as_ref().is_ok_and(|(.., value)| is_blank(value))));
        Ok((declared, filled.peekable()))
    }

    /// The columns that have values. Those that a sheet declares may be missing, or count cells that are only styled.
    fn measure(&mut self, name: &str) -> io::Result<Range<u32>> {
        let (declared, cells) = self.cells(name)?;
        let mut columns: Option<Range<u32>> = None;
        for (count, cell) in cells.enumerate() {
            let (_, column, _) = cell?;
            let Range { start, end } = columns.unwrap_or(column..column);
            columns = Some(start.min(column)..end.max(column.saturating_add(1)));
            if count == SAMPLED_CELLS && columns.as_ref() == Some(&declared) {
                break;
            }
        }
        Ok(columns.unwrap_or(0..0))
    }
}

/// A line for each row, blank ones too, so that a line's number is that of its row.
struct Csv {
    cells: OpenSheet,
    columns: Range<u32>,
    row: u32,
    text: Cursor<String>,
}

impl Read for Csv {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let Self { cells, columns, row, text } = self;
        if text.position() == text.get_ref().len() as u64 {
            text.set_position(0);
            let text = text.get_mut();
            text.clear();
            cells.with_dependent_mut(|_, cells| {
                while text.len() < PART_BYTES && cells.peek().is_some() {
                    write_row(cells, *row, columns, text)?;
                    *row = row.saturating_add(1);
                }
                Ok::<_, io::Error>(())
            })?;
        }
        text.read(into)
    }
}

fn write_row(cells: &mut Cells, row: u32, columns: &Range<u32>, text: &mut String) -> io::Result<()> {
    let mut last = None;
    let skip = |text: &mut String, count: u32| text.extend(std::iter::repeat_n(',', count as usize));
    while let Some(cell) = cells.next_if(|cell| !cell.as_ref().is_ok_and(|cell| cell.0 > row)) {
        let (at, column, value) = cell?;
        if at < row || last >= Some(column) || !columns.contains(&column) {
            let place = format!("row {}, column {}", u64::from(at) + 1, u64::from(column) + 1);
            return Err(unsound(format!("the cell in {place} is out of order, or outside its sheet")));
        }
        skip(text, column - last.replace(column).unwrap_or(columns.start));
        write_value(&value, text).map_err(io::Error::other)?;
    }
    skip(text, last.map_or(0, |last| columns.end - 1 - last));
    text.push('\n');
    Ok(())
}

/// The stored value, whatever its cell shows of it.
fn write_value(value: &Data, text: &mut String) -> std::fmt::Result {
    const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;
    match value {
        Data::Float(number) if number.fract() == 0.0 && number.abs() <= EXACT_INTEGERS => {
            write!(text, "{}", *number as i64)
        }
        Data::Float(number) => write!(text, "{number:?}"),
        Data::DateTime(moment) => write_moment(moment, text),
        Data::String(words) if words.contains([',', '"', '\r', '\n']) => {
            write!(text, "\"{}\"", words.replace('"', "\"\""))
        }
        other => write!(text, "{other}"),
    }
}

fn write_moment(moment: &ExcelDateTime, text: &mut String) -> std::fmt::Result {
    const DAY_MILLIS: f64 = 86_400_000.0;
    /// The day after 9999-12-31, where Excel's dates end.
    const END_OF_DAYS: f64 = 2_958_466.0;
    let days = moment.as_f64();
    if !(-END_OF_DAYS..END_OF_DAYS).contains(&days) {
        return write!(text, "{days:?}");
    }
    match moment.as_datetime().filter(|_| moment.is_datetime() && !(0.0..1.0).contains(&days)) {
        Some(day) if day.time() == NaiveTime::MIN => write!(text, "{}", day.date()),
        Some(moment) => write!(text, "{moment}"),
        // A time of day, or a duration in hours.
        None => {
            let (sign, millis) =
                (if days < 0.0 { "-" } else { "" }, (days.abs() * DAY_MILLIS).round() as u64);
            let seconds = millis / 1000;
            write!(text, "{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
            if millis % 1000 == 0 { Ok(()) } else { write!(text, ".{:03}", millis % 1000) }
        }
    }
}
