//! Nested columns, and the rarer types and encodings. The `parquet` crate decodes them from our pages.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use datafusion::parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use datafusion::parquet::column::page::{self, PageIterator, PageMetadata, PageReader};
use datafusion::parquet::errors::{ParquetError, Result};
use datafusion::parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use foldhash::HashMap;
use parking_lot::Mutex;

use super::ParquetFile;
use super::header::Kind;
use super::pages::{Page, Pages};
use crate::decode::parquet::unsound;

/// The crate would make text of our errors, so they wait here.
type Failure = Arc<Mutex<Option<io::Error>>>;

pub(super) struct Nested {
    reader: ParquetRecordBatchReader,
    failure: Failure,
    /// The last batch, and its rows.
    batch: Option<RecordBatch>,
    rows: Range<usize>,
}

impl Nested {
    /// Reads the fields that have these `leaves`, `batch_rows` at a time.
    pub fn new(
        file: &ParquetFile,
        group: usize,
        leaves: Vec<(usize, Pages)>,
        batch_rows: usize,
    ) -> io::Result<Self> {
        let (footer, failure) = (&file.footer, Failure::default());
        let mask = ProjectionMask::leaves(footer.parquet_schema(), leaves.iter().map(|leaf| leaf.0));
        let levels =
            parquet_to_arrow_field_levels(footer.parquet_schema(), mask, Some(footer.schema().fields()));
        let leaves = Mutex::new(leaves.into_iter().collect());
        let group = Group { footer: footer.metadata(), group, leaves, failure: &failure };
        let reader = ParquetRecordBatchReader::try_new_with_row_groups(
            &levels.map_err(unsound)?,
            &group,
            batch_rows,
            None,
        );
        Ok(Self { reader: reader.map_err(unsound)?, failure, batch: None, rows: 0..0 })
    }

    /// One of the fields in `rows`, which lie within one batch. No later call may go back.
    pub fn read(&mut self, field: usize, rows: Range<usize>) -> io::Result<ArrayRef> {
        while self.rows.end <= rows.start {
            self.batch = None;
            let batch = self.reader.next().ok_or_else(too_few_rows)?;
            let batch =
                batch.map_err(|error| self.failure.lock().take().unwrap_or_else(|| unsound(error)))?;
            self.rows = self.rows.end..self.rows.end + batch.num_rows();
            self.batch = Some(batch);
        }
        let batch = self.batch.as_ref().filter(|_| rows.end <= self.rows.end).ok_or_else(too_few_rows)?;
        Ok(batch.column(field).slice(rows.start - self.rows.start, rows.len()))
    }
}

fn too_few_rows() -> io::Error {
    unsound("a column has fewer rows than its row group")
}

struct Group<'a> {
    footer: &'a ParquetMetaData,
    group: usize,
    leaves: Mutex<HashMap<usize, Pages>>,
    failure: &'a Failure,
}

impl RowGroups for Group<'_> {
    fn num_rows(&self) -> usize {
        self.footer.row_group(self.group).num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        let pages = self.leaves.lock().remove(&leaf);
        Ok(Box::new(Chunks(pages.map(|pages| Leaf { pages, peeked: None, failure: self.failure.clone() }))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.footer.row_group(self.group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.footer
    }
}

struct Chunks(Option<Leaf>);

impl PageIterator for Chunks {}

impl Iterator for Chunks {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(Ok(Box::new(self.0.take()?)))
    }
}

struct Leaf {
    pages: Pages,
    peeked: Option<Page>,
    failure: Failure,
}

impl Leaf {
    fn fail(&self, error: io::Error) -> ParquetError {
        let message = error.to_string();
        *self.failure.lock() = Some(error);
        ParquetError::General(message)
    }

    fn take(&mut self) -> Result<Option<Page>> {
        self.peeked
            .take()
            .map_or_else(|| self.pages.next().map_err(|error| self.fail(error)), |it| Ok(Some(it)))
    }
}

impl Iterator for Leaf {
    type Item = Result<page::Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for Leaf {
    fn get_next_page(&mut self) -> Result<Option<page::Page>> {
        let Some(page) = Leaf::take(self)? else { return Ok(None) };
        let buf = self.pages.load(&page).map_err(|error| self.fail(error))?;
        let (num_values, encoding, statistics) = (page.header.values as u32, page.header.encoding, None);
        Ok(Some(match page.header.kind {
            Kind::V1 { definitions: def_level_encoding, repetitions: rep_level_encoding } => {
                page::Page::DataPage {
                    buf,
                    num_values,
                    encoding,
                    def_level_encoding,
                    rep_level_encoding,
                    statistics,
                }
            }
            Kind::V2 { nulls, rows, definition_bytes, repetition_bytes, is_compressed } => {
                page::Page::DataPageV2 {
                    buf,
                    num_values,
                    encoding,
                    num_nulls: nulls as u32,
                    num_rows: rows as u32,
                    def_levels_byte_len: definition_bytes as u32,
                    rep_levels_byte_len: repetition_bytes as u32,
                    is_compressed,
                    statistics,
                }
            }
            Kind::Dictionary | Kind::Other => {
                page::Page::DictionaryPage { buf, num_values, encoding, is_sorted: false }
            }
        }))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.peeked = Leaf::take(self)?;
        Ok(self.peeked.as_ref().map(|Page { header, .. }| {
            let is_dict = matches!(header.kind, Kind::Dictionary);
            let num_rows = if let Kind::V2 { rows, .. } = header.kind { Some(rows) } else { None };
            PageMetadata { num_rows, num_levels: (!is_dict).then_some(header.values), is_dict }
        }))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        Leaf::take(self).map(drop)
    }

    /// A list may go on in the next page, unless that counts its rows.
    fn at_record_boundary(&mut self) -> Result<bool> {
        Ok(self.peek_next_page()?.is_none_or(|page| page.num_rows.is_some()))
    }
}
