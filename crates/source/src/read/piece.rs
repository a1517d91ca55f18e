//! Reading one range of one file as filtered batches.

use std::ops::Range;
use std::sync::Arc;

use chunkmill_exec::Watch;
use chunkmill_scan::{
    self as scan, Input, Layout, Precedent, ReadOptions, Reader, Scanner, WHOLE_FILE, same_name,
};
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::common::{DataFusionError, Result, ScalarValue};
use futures::{Stream, stream};
use parking_lot::Mutex;

use super::rejects::Pass;
use super::{Relay, ScanFailure, TextScan};
use crate::decode::Held;
use crate::folders::{FolderValue, stray};

/// A file, or one of its [`split_ranges`](chunkmill_scan::split_ranges).
#[derive(Clone, Debug)]
pub struct Piece {
    pub input: Input,
    pub range: Range<u64>,
}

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
    idle: Mutex<Vec<Scanner>>,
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
    scanner: Option<Scanner>,
    folders: Vec<FolderValue>,
    _decoder: Held,
}

impl Partition {
    pub fn new(scan: TextScan) -> Self {
        Self { scan, idle: Mutex::default() }
    }

    pub fn open(self: &Arc<Self>, piece: &Piece, constants: Vec<ScalarValue>) -> Result<OpenFile> {
        let (reading, name) = (&self.scan.reading, piece.input.name());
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
        Ok(OpenFile { partition: self.clone(), layout, constants: constants.into(), pass })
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

    fn scanner(&self) -> Scanner {
        self.idle.lock().pop().unwrap_or_else(|| {
            let reading = &self.scan.reading;
            let reader = self.reader().count_bytes(self.scan.watch.counter());
            let reader = match reading.threads {
                1 => reader.inflate_within(reading.inflate_bytes),
                _ => reader.read_ahead(Relay::of_file),
            };
            Scanner::new(reader, reading.projection.clone()).batch_rows(self.scan.batch_rows)
        })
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
        let decoder = scan
            .allowance()?
            .hold("decoding it beside other files", if range.start == 0 { window } else { 0 });
        let _decoder = decoder.map_err(|cause| self.failure(scan::Error::io(name, cause)))?;
        let folders = scan.reading.folders.iter().map(|key| FolderValue::new(name, key)).collect();
        let mut scanner = self.partition.scanner();
        scanner.start(self.layout.clone(), range).map_err(|error| self.failure(error))?;
        Ok(Batches { file: self.clone(), scanner: Some(scanner), folders, _decoder })
    }

    fn failure(&self, error: scan::Error) -> DataFusionError {
        let reading = &self.partition.scan.reading;
        let doubts_quotes = doubts_quotes(&self.layout, &error, &reading.options);
        ScanFailure { origin: reading.source, error, doubts_quotes }.into()
    }

    fn next_batch(&self, scanner: &mut Scanner, folders: &mut [FolderValue]) -> Result<Option<RecordBatch>> {
        let scan = &self.partition.scan;
        scan.watch.check()?;
        let batch = scanner.next_batch().map_err(|error| self.failure(error))?;
        if let Some((rejects, pass)) = scan.rejects.as_ref().zip(self.pass) {
            rejects.add(pass, &scanner.take_rejects())?;
        }
        let Some((_, mut columns, rows)) = batch.map(RecordBatch::into_parts) else { return Ok(None) };
        let end = scan.reading.projection.columns.len();
        for (folder, own) in folders.iter_mut().zip(columns.drain(end - scan.reading.folders.len()..end)) {
            folder.check(own.as_string_view()).map_err(|dispute| self.failure(dispute.into()))?;
        }
        scan.select(columns, rows, &self.constants).map(Some)
    }
}

impl Batches {
    /// The next batch that has rows.
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        while let Some(mut scanner) = self.scanner.take() {
            let Some(batch) = self.file.next_batch(&mut scanner, &mut self.folders)? else {
                self.file.partition.idle.lock().push(scanner);
                break;
            };
            self.scanner = Some(scanner);
            if batch.num_rows() > 0 {
                return Ok(Some(batch));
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
