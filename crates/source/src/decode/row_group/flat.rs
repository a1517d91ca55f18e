//! A column that has one value or none in each row. Only the pages that hold wanted rows are read.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, UInt32Array, new_null_array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::FieldRef;
use datafusion::parquet::basic::Encoding;

use super::header::Kind;
use super::nulls::places;
use super::packed::{Runs, cut_short};
use super::pages::{Page, Pages, WHAT};
use super::values::{Encoded, Layout, gather};
use crate::decode::parquet::unsound;
use crate::decode::{Held, Values, conform};

/// Rows that are passed over are decoded no more than this many at a time.
const SKIPPED_ROWS: usize = 8192;
/// A dictionary with more numbers than this has few rows for each, so only those that are wanted are decoded.
const MOST_DECODED_NUMBERS: usize = 16 << 10;

pub(super) struct Flat {
    pub pages: Pages,
    layout: Layout,
    is_nullable: bool,
    field: FieldRef,
    dictionary_page: Option<Page>,
    dictionary: Option<Dictionary>,
    /// The pages whose headers have been seen, with their rows, from the current one on.
    seen: VecDeque<(Range<usize>, Page)>,
    seen_rows: usize,
    current: Option<Cursor>,
    /// Rows that were decoded so that the pages could be let go of, and the first of them.
    parked: Option<(usize, ArrayRef, Held)>,
}

/// A place in a page.
struct Cursor {
    row: usize,
    bytes: usize,
    levels: Option<Runs>,
    values: Content,
}

enum Dictionary {
    Decoded(ArrayRef, Held),
    /// A page with so many numbers.
    Stored(Bytes, usize),
}

enum Content {
    Codes(Runs),
    Values(Encoded),
}

impl Flat {
    pub fn new(pages: Pages, layout: Layout, is_nullable: bool, field: FieldRef) -> Self {
        Self {
            pages,
            layout,
            is_nullable,
            field,
            dictionary_page: None,
            dictionary: None,
            seen: VecDeque::new(),
            seen_rows: 0,
            current: None,
            parked: None,
        }
    }

    /// The memory that [`park`](Self::park) would free.
    pub fn held_bytes(&self) -> usize {
        let dictionary = self.dictionary.as_ref().map_or(0, |dictionary| match dictionary {
            Dictionary::Decoded(_, held) => held.bytes(),
            Dictionary::Stored(page, _) => page.len(),
        });
        dictionary + self.current.as_ref().map_or(0, |cursor| cursor.bytes) + self.pages.held_bytes()
    }

    pub fn is_parked_at(&self, row: usize) -> bool {
        self.parked.as_ref().is_some_and(|(first, values, _)| row < first + values.len())
    }

    /// Decodes `rows` for later reads, and lets go of the page and the dictionary.
    pub fn park(&mut self, rows: Range<usize>) -> io::Result<()> {
        self.parked = None;
        let values = self.read(rows.clone(), None)?.into_array().map_err(unsound)?;
        let values = values.as_string_view_opt().map_or(values.clone(), |texts| Arc::new(texts.gc()));
        (self.current, self.dictionary) = (None, None);
        self.pages.release();
        let held = self.pages.allowance.count(WHAT, values.get_buffer_memory_size() as u64)?;
        self.parked = Some((rows.start, values, held));
        Ok(())
    }

    /// Forgets the pages that end before `row`.
    fn pass(&mut self, row: usize) {
        while self.seen.front().is_some_and(|(rows, _)| rows.end <= row) {
            self.seen.pop_front();
            self.current = None;
        }
    }

    fn see_page(&mut self) -> io::Result<()> {
        let page = self.pages.next()?.ok_or_else(|| unsound("a column has fewer rows than its row group"))?;
        if !matches!(page.header.kind, Kind::Dictionary) {
            let first = self.seen_rows;
            self.seen_rows += page.header.values;
            self.seen.push_back((first..self.seen_rows, page));
        } else if self.dictionary_page.replace(page).is_some() {
            return Err(unsound("a column has two dictionaries"));
        }
        Ok(())
    }

    /// Where a batch of `rows` must end, to have no more than about `bytes` of this column's text.
    pub fn end_within(&mut self, rows: Range<usize>, mut bytes: usize) -> io::Result<usize> {
        if self.is_parked_at(rows.start) {
            return Ok(rows.end);
        }
        while self.seen_rows < rows.end {
            self.see_page()?;
        }
        self.pass(rows.start);
        for (own, Page { header, .. }) in self.seen.iter().take_while(|(own, _)| own.start < rows.end) {
            let (first, end) = (own.start.max(rows.start), own.end.min(rows.end));
            let each = if header.has_codes() { 0 } else { header.inflated_bytes / own.len().max(1) };
            match bytes.checked_sub(each * (end - first)) {
                Some(left) => bytes = left,
                None => return Ok((first + bytes / each).max(rows.start + 1)),
            }
        }
        Ok(rows.end)
    }

    /// The rows of `picks`, which count from the first of `rows`, or all. No later call may go back.
    pub fn read(&mut self, rows: Range<usize>, picks: Option<&[u32]>) -> io::Result<Values> {
        if let Some((first, values, _)) = self.parked.as_ref().filter(|_| self.is_parked_at(rows.start)) {
            let (start, end) = ((rows.start - first) as u32, (rows.end - first) as u32);
            let codes: Vec<u32> =
                picks.map_or_else(|| (start..end).collect(), |picks| gather(picks, None, |row| start + row));
            return Ok(Values::Coded { codes: codes.into(), dictionary: values.clone() });
        }
        self.parked = None;
        let (mut parts, mut row, mut picks) = (Vec::new(), rows.start, picks);
        while row < rows.end && picks.is_none_or(|picks| !picks.is_empty()) {
            row = picks.map_or(row, |picks| rows.start + picks[0] as usize);
            let (mut cursor, page_end) = self.seek(row)?;
            let mut end = page_end.min(rows.end);
            let within = picks.as_mut().map(|picks| {
                let count = picks.partition_point(|&pick| rows.start + (pick as usize) < end);
                let (here, later) = picks.split_at(count);
                (*picks, end) = (later, rows.start + here[count - 1] as usize + 1);
                gather(here, None, |pick| pick - here[0])
            });
            parts.push(self.decode(&mut cursor, end - row, within.as_deref())?);
            (self.current, row) = (Some(cursor), end);
        }
        Values::concat(parts, self.field.data_type()).map_err(unsound)
    }

    /// A cursor at `row`, and where its page ends.
    fn seek(&mut self, row: usize) -> io::Result<(Cursor, usize)> {
        self.pass(row);
        while self.seen.is_empty() {
            self.see_page()?;
            self.pass(row);
        }
        let (rows, page) = self.seen[0].clone();
        let mut cursor = self.current.take().map_or_else(|| self.open(&page, rows.start), Ok)?;
        while cursor.row < row {
            let step = (row - cursor.row).min(SKIPPED_ROWS);
            let count = cursor.next_nulls(step)?.map_or(step, |nulls| step - nulls.null_count());
            match &mut cursor.values {
                Content::Codes(codes) => codes.skip(count)?,
                Content::Values(values) => drop(values.read(&self.layout, count, Some(&[]), None)?),
            }
        }
        Ok((cursor, rows.end))
    }

    fn open(&mut self, page: &Page, row: usize) -> io::Result<Cursor> {
        let header = &page.header;
        if !header.has_codes() {
            // A writer that has given up its dictionary does not go back to it.
            self.dictionary = None;
        } else if self.dictionary.is_none() {
            self.dictionary = Some(self.load_dictionary()?);
        }
        let mut bytes = self.pages.load(page)?;
        let mut next =
            |count: usize| if count > bytes.len() { Err(cut_short()) } else { Ok(bytes.split_to(count)) };
        let levels = match header.kind {
            Kind::V2 { definition_bytes, repetition_bytes, .. } => {
                next(repetition_bytes)?;
                Some(Runs::new(next(definition_bytes)?, 1)?).filter(|_| self.is_nullable)
            }
            _ if !self.is_nullable => None,
            Kind::V1 { definitions: Encoding::RLE, .. } => {
                let length = next(4)?.get_u32_le();
                Some(Runs::new(next(length as usize)?, 1)?)
            }
            _ => Some(Runs::of_bits(next(header.values.div_ceil(8))?)),
        };
        let values = if header.has_codes() {
            let width = bytes.try_get_u8().unwrap_or(0);
            Content::Codes(Runs::new(bytes, width)?)
        } else {
            Content::Values(Encoded::new(bytes, header.encoding, &self.layout, &self.pages.allowance)?)
        };
        Ok(Cursor { row, bytes: header.inflated_bytes, levels, values })
    }

    fn load_dictionary(&mut self) -> io::Result<Dictionary> {
        let page = self.dictionary_page.as_ref().ok_or_else(lacks_dictionary)?;
        let (count, bytes): (_, Bytes) = (page.header.values, self.pages.load(page)?);
        if count > MOST_DECODED_NUMBERS && !matches!(self.layout, Layout::Text) {
            return Ok(Dictionary::Stored(bytes, count));
        }
        let size = self.field.data_type().primitive_width().map_or(16 * count + bytes.len(), |it| it * count);
        let held = self.pages.allowance.count(WHAT, size as u64)?;
        let values = conform(&Encoded::Plain(bytes).read(&self.layout, count, None, None)?, &self.field)?;
        Ok(Dictionary::Decoded(values, held))
    }

    /// The next `rows` of a page, or those of `picks` among them.
    fn decode(&self, cursor: &mut Cursor, rows: usize, picks: Option<&[u32]>) -> io::Result<Values> {
        let Some(nulls) = cursor.next_nulls(rows)? else {
            return self.decode_values(&mut cursor.values, rows, picks, None);
        };
        let count = rows - nulls.null_count();
        if count == 0 {
            return Ok(Values::Plain(new_null_array(
                self.field.data_type(),
                picks.map_or(rows, <[u32]>::len),
            )));
        }
        let (places, nulls) = places(&nulls, picks);
        self.decode_values(
            &mut cursor.values,
            count,
            Some(&places),
            Some(nulls).filter(|it| it.null_count() > 0),
        )
    }

    /// Goes on by `count` values, and gives those at `places`, or all, but for the rows that are `nulls`.
    fn decode_values(
        &self,
        values: &mut Content,
        count: usize,
        places: Option<&[u32]>,
        nulls: Option<NullBuffer>,
    ) -> io::Result<Values> {
        let values = match values {
            Content::Values(values) => values.read(&self.layout, count, places, nulls)?,
            Content::Codes(codes) => {
                let codes = codes.read(count, places)?;
                let dictionary = self.dictionary.as_ref().ok_or_else(lacks_dictionary)?;
                let size = match dictionary {
                    Dictionary::Decoded(values, _) => values.len(),
                    Dictionary::Stored(_, size) => *size,
                };
                if codes.iter().fold(false, |is_outside, &code| is_outside | (code >= size as u32)) {
                    return Err(unsound("a code lies outside its dictionary"));
                }
                match dictionary {
                    Dictionary::Decoded(values, _) => {
                        let codes = UInt32Array::new(codes.into(), nulls);
                        return Ok(Values::Coded { codes, dictionary: values.clone() });
                    }
                    Dictionary::Stored(page, _) => {
                        Encoded::Plain(page.clone()).read(&self.layout, size, Some(&codes), nulls)?
                    }
                }
            }
        };
        conform(&values, &self.field).map(Values::Plain)
    }
}

fn lacks_dictionary() -> io::Error {
    unsound("a column lacks its dictionary")
}

impl Cursor {
    /// Which of the next `rows` are null, if any is.
    fn next_nulls(&mut self, rows: usize) -> io::Result<Option<NullBuffer>> {
        self.row += rows;
        let Some(levels) = &mut self.levels else { return Ok(None) };
        if levels.skip_repeats(1, rows)? {
            return Ok(None);
        }
        let nulls = NullBuffer::new(levels.read_bits(rows)?);
        Ok((nulls.null_count() > 0).then_some(nulls))
    }
}
