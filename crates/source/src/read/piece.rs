//! Reading one range of one text file as filtered batches.

use std::ops::Range;
use std::sync::Arc;

use chunkmill_exec::{Watch, compact};
use chunkmill_scan::{
    self as scan, Input, Layout, Precedent, ReadOptions, Reader, Role, Rows, Scanner, WHOLE_FILE, same_name,
};
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion::physical_expr::utils::collect_columns;
use futures::{Stream, stream};
use parking_lot::Mutex;

use super::rejects::Pass;
use super::sieve::{Deferred, Sieve};
use super::{Piece, Relay, ScanFailure, TextScan};
use crate::decode::{Held, Values};
use crate::folders::{FolderValue, stray};

/// The pieces of a file are read at about the same time.
const KNOWN_LAYOUTS: usize = 16;

pub fn sniff(
    input: &Input,
    options: &ReadOptions,
    header: &[String],
    literal_quotes: bool,
) -> scan::Result<Layout> {
    let mut precedent = Precedent::default();
    (precedent.names, precedent.literal_quotes) = (header, literal_quotes);
    Layout::sniff(input, options, precedent)
}

/// One partition of a scan, with the buffers that it reuses from piece to piece.
pub(super) struct Partition {
    pub scan: TextScan,
    idle: Mutex<Vec<Parser>>,
}

struct Parser {
    scanner: Scanner,
    sieve: Sieve,
    /// It has no filter, and picks the columns of what the first has passed.
    passed: Sieve,
}

/// A file whose layout is known.
#[derive(Clone)]
pub(super) struct OpenFile {
    partition: Arc<Partition>,
    layout: Arc<Layout>,
    constants: Arc<[ScalarValue]>,
    pass: Option<Pass>,
}

/// The batches of one range.
pub(super) struct Batches {
    file: OpenFile,
    /// Gone at the end, and after an error.
    parser: Option<Parser>,
    folders: Vec<FolderValue>,
    _held: [Held; 2],
}

impl Partition {
    pub fn new(scan: TextScan) -> Self {
        Self { scan, idle: Mutex::default() }
    }

    fn layout(&self, piece: &Piece) -> Result<Arc<Layout>> {
        let (reading, is_cut) = (&self.scan.reading, piece.range != WHOLE_FILE);
        let is_its = |known: &&Arc<Layout>| is_cut && known.input().name() == piece.input.name();
        if let Some(known) = self.scan.layouts.lock().iter().find(is_its) {
            return Ok(known.clone());
        }
        let sniff = |literal_quotes| {
            let layout = sniff(&piece.input, &reading.options, &reading.header, literal_quotes);
            layout.map(Arc::new).map_err(|error| ScanFailure {
                origin: reading.source,
                error,
                doubts_quotes: false,
            })
        };
        let mut layout = sniff(false)?;
        if reading.checks_quotes && self.has_literal_quotes(&layout)? {
            layout = sniff(true)?;
        }
        if is_cut {
            let mut known = self.scan.layouts.lock();
            known.push_front(layout.clone());
            known.truncate(KNOWN_LAYOUTS);
        }
        Ok(layout)
    }

    pub fn open(self: &Arc<Self>, piece: &Piece) -> Result<OpenFile> {
        let (reading, name, layout) = (&self.scan.reading, piece.input.name(), self.layout(piece)?);
        let is_known = |name: &String| reading.header.iter().any(|known| same_name(known, name));
        if layout.has_header()
            && layout.has_rows()
            && !reading.header.is_empty()
            && !layout.names().iter().any(is_known)
        {
            if reading.is_swept {
                let error = stray(name, "the other files");
                return Err(ScanFailure { origin: reading.source, error, doubts_quotes: false }.into());
            }
            self.scan
                .watch
                .note(format!("{name} shares no column with the first file, and its rows are read too"));
        }
        let pass = self.scan.rejects.as_ref().map(|rejects| rejects.begin_pass(&piece.input));
        Ok(OpenFile { partition: self.clone(), layout, constants: piece.constants[..].into(), pass })
    }

    fn reader(&self) -> Reader {
        Reader::new(self.scan.reading.options.clone()).keep_going(self.scan.rejects.is_some())
    }

    /// Whether the file is tab-separated and cannot be read as quoted text. Other faults are left for the scan.
    fn has_literal_quotes(&self, layout: &Arc<Layout>) -> Result<bool> {
        let mut reader = self.reader();
        let is_tabbed = layout.dialect().is_some_and(|dialect| dialect.delimiter == b'\t' && dialect.quoting);
        if !is_tabbed || reader.start(layout.clone(), WHOLE_FILE).is_err() {
            return Ok(false);
        }
        loop {
            self.scan.watch.check()?;
            match reader.next_block() {
                Ok(Some(_)) => drop(reader.take_rejects()),
                Ok(None) => return Ok(false),
                Err(error) => return Ok(doubts_quotes(layout, &error, &self.scan.reading.options)),
            }
        }
    }

    fn parser(&self) -> Result<Parser> {
        if let Some(parser) = self.idle.lock().pop() {
            return Ok(parser);
        }
        let (scan, reading) = (&self.scan, &self.scan.reading);
        let reader = self.reader().count_bytes(scan.watch.counter());
        let reader = match reading.threads {
            1 => reader.inflate_within(reading.inflate_bytes),
            _ => reader.read_ahead(Relay::of_file),
        };
        let scanner = Scanner::new(reader, reading.projection.clone()).batch_rows(scan.batch_rows);
        let sieve = |filter, hints, kept| Sieve::new(filter, hints, &scan.row_schema, kept);
        // A bad value makes a reject of its row, whether or not that passes. So every value is parsed first.
        Ok(if scan.rejects.is_some() {
            Parser {
                scanner,
                sieve: sieve(None, &[], &[])?,
                passed: sieve(scan.filter.as_ref(), &[], &scan.output)?,
            }
        } else {
            let (first, passed) = (sieve(scan.filter.as_ref(), &scan.hints, &[])?, sieve(None, &[], &[])?);
            Parser { scanner: scanner.with_roles(self.roles()), sieve: first, passed }
        })
    }

    /// The scanner's columns that are the files' own values for the keys of their folders.
    fn folder_columns(&self) -> Range<usize> {
        let end = self.scan.reading.projection.columns.len();
        end - self.scan.reading.folders.len()..end
    }

    /// The scanner's column for one of the scan's. Only `raw` comes after those of the folders.
    fn in_scanner(&self, column: usize) -> usize {
        let folders = self.folder_columns();
        if column < folders.start { column } else { column + folders.len() }
    }

    fn roles(&self) -> Vec<Role> {
        let (scan, projection) = (&self.scan, &self.scan.reading.projection);
        let count = projection.columns.len() + usize::from(projection.raw.is_some());
        // A column that is neither handed on nor tested is there because the query relies on its type.
        let mut roles = vec![Role { is_kept: false, is_checked: true }; count];
        for &column in &scan.output {
            if let Some(role) = roles.get_mut(self.in_scanner(column)) {
                *role = Role { is_kept: true, is_checked: false };
            }
        }
        // Which rows pass must not depend on the order of the filters, as it could by a type that widens or not.
        for column in scan.filter.iter().flat_map(collect_columns) {
            if let Some(role) = roles.get_mut(self.in_scanner(column.index())) {
                role.is_checked = !scan.row_schema.field(column.index()).data_type().is_string();
            }
        }
        roles
    }
}

/// The records of a block, for a sieve.
struct Unparsed<'a, 'b> {
    rows: &'a mut Rows<'b>,
    partition: &'a Partition,
}

impl Deferred for Unparsed<'_, '_> {
    fn column(&mut self, column: usize, picks: Option<&[u32]>) -> crate::Result<Values> {
        let column = self.partition.in_scanner(column);
        if !self.rows.is_checked(column) {
            return Ok(Values::Plain(self.rows.column(column, picks)?));
        }
        Ok(Values::Plain(self.rows.column(column, None)?).pick(picks).map_err(DataFusionError::from)?)
    }
}

fn doubts_quotes(layout: &Layout, error: &scan::Error, options: &ReadOptions) -> bool {
    matches!(error, scan::Error::Broken { fault, .. } if layout.may_be_unquoted(fault, options))
}

impl OpenFile {
    pub fn threads(&self) -> usize {
        self.partition.scan.reading.threads
    }

    pub fn watch(&self) -> &Watch {
        &self.partition.scan.watch
    }

    pub fn size(&self) -> u64 {
        self.layout.input().size().unwrap_or(0)
    }

    /// Rejects know their lines only when a file is read from its start.
    pub fn can_be_read_ahead(&self, range: &Range<u64>) -> bool {
        let scan = &self.partition.scan;
        self.threads() > 1 && *range == WHOLE_FILE && self.layout.is_splittable() && scan.rejects.is_none()
    }

    pub fn read(&self, range: Range<u64>) -> Result<Batches> {
        let (scan, name) = (&self.partition.scan, self.layout.input().name());
        // The decoder itself fails if it comes to need more than the options allow.
        let window = self.layout.decoder_bytes().min(scan.reading.options.decoder_bytes as u64);
        let allowance = scan.allowance()?;
        let decoder = allowance
            .hold("decoding it beside other files", if range.start == 0 { window } else { 0 })
            .and_then(|decoder| {
                Ok([decoder, allowance.hold("holding a record", 3 * scan.reading.record_bytes)?])
            });
        let _held = decoder.map_err(|cause| self.failure(scan::Error::io(name, cause)))?;
        let folders = scan.reading.folders.iter().map(|key| FolderValue::new(name, key)).collect();
        let mut parser = self.partition.parser()?;
        parser.scanner.start(self.layout.clone(), range).map_err(|error| self.failure(error))?;
        Ok(Batches { file: self.clone(), parser: Some(parser), folders, _held })
    }

    fn failure(&self, error: scan::Error) -> DataFusionError {
        let reading = &self.partition.scan.reading;
        let doubts_quotes = doubts_quotes(&self.layout, &error, &reading.options);
        ScanFailure { origin: reading.source, error, doubts_quotes }.into()
    }

    /// `None` at the end, and within that for a batch of which no row is left.
    fn next_batch(
        &self,
        parser: &mut Parser,
        folders: &mut [FolderValue],
    ) -> Result<Option<Option<RecordBatch>>> {
        let (partition, Parser { scanner, sieve, passed }) = (&*self.partition, parser);
        let scan = &partition.scan;
        scan.watch.check()?;
        let batch = scanner.next_sifted(|rows| -> crate::Result<_> {
            for (folder, column) in folders.iter_mut().zip(partition.folder_columns()) {
                folder.check(rows.column(column, None)?.as_string_view()).map_err(scan::Error::from)?;
            }
            let (count, mut unparsed) = (rows.count(), Unparsed { rows, partition });
            Ok(sieve.sift(&mut scan.with_constants(&mut unparsed, count, &self.constants), count)?.picks)
        });
        let batch = batch.map_err(|error| match error {
            crate::Error::Read(error) => self.failure(error),
            other => other.into(),
        })?;
        if let Some((rejects, pass)) = scan.rejects.as_ref().zip(self.pass) {
            rejects.add(pass, &scanner.take_rejects())?;
        }
        let Some((_, mut columns, rows)) = batch.map(RecordBatch::into_parts) else { return Ok(None) };
        columns.drain(partition.folder_columns());
        let kept = scan.select(passed, &mut &columns[..], rows, &self.constants)?;
        Ok(Some(kept.map(|kept| if kept.num_rows() < rows { compact(&kept) } else { Ok(kept) }).transpose()?))
    }
}

impl Batches {
    /// The next batch that has rows.
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        while let Some(mut parser) = self.parser.take() {
            let Some(batch) = self.file.next_batch(&mut parser, &mut self.folders)? else {
                self.file.partition.idle.lock().push(parser);
                break;
            };
            self.parser = Some(parser);
            if batch.is_some() {
                return Ok(batch);
            }
            // The rows before a pause in a pipe may be waiting for this thread.
            tokio::task::yield_now().await;
        }
        Ok(None)
    }

    pub fn into_stream(self) -> impl Stream<Item = Result<RecordBatch>> {
        stream::try_unfold(self, |mut batches| async {
            Ok(batches.next().await?.map(|batch| (batch, batches)))
        })
    }
}
