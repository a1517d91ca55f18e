//! The guess at the columns of text files: first from a small sample, and then as much more as a query forces.

use std::sync::Arc;

use chunkmill_exec::Watch;
use chunkmill_scan::{self as scan, Format, Input, Layout, ReadOptions, Shape, same_name};

use super::ScanContext;
use super::files::Files;
use super::look::{Look, Looking};
use crate::Result;

const FIRST_FILE_BYTES: u64 = 256 << 10;
const OTHER_FILE_BYTES: u64 = 32 << 10;
const SAMPLED_FILES: usize = 4;
/// Each survey reads this many times more than the last, so that many surprises mean few restarts.
const GROWTH: u64 = 8;
/// Files looked at in one go, which bounds the looks held in memory.
const WAVE: usize = 256;

#[derive(Clone, Debug)]
pub struct Guess {
    pub shape: Shape,
    /// The names for files that have no header of their own.
    pub header: Vec<String>,
    /// The layouts of the first sample.
    pub layouts: Vec<Arc<Layout>>,
    /// The first thing that a sample found wrong.
    pub fault: Option<scan::Error>,
    /// Whether all the data has been seen, or all that can be.
    pub is_final: bool,
    /// The columns of files that have a header and no rows.
    unfilled: Shape,
    rows: u64,
    row_bytes: u64,
    text_bytes: u64,
    surveyed_bytes: u64,
    /// How many files, in order of likelihood, have had their header read.
    headers_read: usize,
    options: Arc<ReadOptions>,
    threads: usize,
    pub(crate) watch: Watch,
}

impl Guess {
    /// Samples the first file that has rows, and a few spread over the rest.
    pub fn new(files: &Files, options: &ReadOptions, at: &ScanContext) -> Result<Self> {
        let (threads, passes_faults) = (at.budget.threads, at.keeps_going);
        let mut options = options.clone();
        options.block_bytes = options.block_bytes.min(OTHER_FILE_BYTES as usize);
        let mut guess = Self {
            shape: Shape::default(),
            header: Vec::new(),
            layouts: Vec::new(),
            fault: None,
            is_final: false,
            unfilled: Shape::default(),
            rows: 0,
            row_bytes: 0,
            text_bytes: 0,
            surveyed_bytes: FIRST_FILE_BYTES,
            headers_read: 0,
            options: Arc::new(options),
            threads,
            watch: at.watch.clone(),
        };
        guess.shape.merge(files.earlier.shape.clone());
        guess.header.clone_from(&files.earlier.header);
        if guess.options.only_declared {
            guess.add_declared();
        }
        let (inputs, mut sampled) = (files.by_likelihood().collect::<Vec<_>>(), Vec::new());
        let mut finished = 0;
        for (position, &input) in inputs.iter().enumerate() {
            let look = guess.looking(None).at(input, 0);
            guess.watch.check()?;
            if look.is_finished && look.fault.is_none() {
                guess.absorb(look);
                finished += 1;
                continue;
            }
            let rest = inputs.get(position + 1..files.likely.len()).unwrap_or_default();
            let count = rest.len().min(SAMPLED_FILES - 1);
            sampled.push((input, FIRST_FILE_BYTES));
            sampled.extend((1..=count).map(|step| (rest[step * rest.len() / count - 1], OTHER_FILE_BYTES)));
            // Parts cut from a larger file have no header, and may sort before the one that has.
            let others = sampled[1..].iter().map(|(input, _)| guess.looking(None).at(input, 0));
            let mut layouts = std::iter::once(look).chain(others).filter_map(|look| look.layout);
            let headed = layouts.find(|layout| layout.has_header() && layout.has_rows());
            if let Some(layout) = headed.filter(|_| guess.header.is_empty()) {
                guess.header = layout.names().to_vec();
            }
            break;
        }
        for look in guess.looking(None).at_each(&sampled, threads) {
            finished += usize::from(look.is_finished);
            guess.layouts.extend(look.layout.clone());
            guess.absorb(look);
        }
        guess.threads = at.allowance().threads(threads, guess.decoder_bytes());
        guess.is_final = finished == inputs.len()
            || guess.options.format == Some(Format::Lines) && guess.options.log.is_none();
        if guess.options.sample_all {
            guess.survey(files, u64::MAX, None)?;
        }
        // A query needs some column to plan with, and it may take a while to find a sound record.
        while guess.shape.names().next().is_none()
            && (guess.fault.is_none() || passes_faults)
            && guess.grow(files, 0, None)?
        {}
        if guess.shape.names().next().is_none() {
            guess.shape = std::mem::take(&mut guess.unfilled);
        }
        if guess.shape.names().next().is_none() && guess.fault.is_none() {
            guess.options.types.iter().for_each(|(name, _)| guess.shape.add_column(name));
        }
        guess.add_declared();
        // Past the most keys that are noted, a key is found only by looking for it.
        guess.is_final &= !guess.shape.has_endless_keys();
        guess.watch.check()?;
        Ok(guess)
    }

    fn looking<'a>(&'a self, named: Option<&'a [String]>) -> Looking<'a> {
        Looking { options: &self.options, header: &self.header, named, watch: &self.watch }
    }

    fn add_declared(&mut self) {
        self.options.declared.iter().for_each(|name| self.shape.add_column(name));
    }

    fn absorb(&mut self, look: Look) {
        if let Some(layout) = look.layout.filter(|layout| !layout.has_rows()) {
            self.unfilled.add_header(&layout);
        }
        self.shape.merge(look.shape);
        (self.rows, self.row_bytes) = (self.rows + look.rows, self.row_bytes + look.row_bytes);
        self.text_bytes += look.text_bytes;
        self.fault = self.fault.take().or(look.fault);
    }

    pub fn has(&self, column: &str) -> bool {
        self.shape.names().any(|name| same_name(name, column))
    }

    /// About how many rows a stored byte holds.
    pub fn rows_per_byte(&self) -> f64 {
        self.rows as f64 / self.row_bytes.max(1) as f64
    }

    /// The most memory that a sampled file's decoder takes.
    pub fn decoder_bytes(&self) -> u64 {
        self.layouts.iter().map(|layout| layout.decoder_bytes()).max().unwrap_or(0)
    }

    /// The length of an average record.
    pub fn record_bytes(&self) -> usize {
        (self.text_bytes / self.rows.max(1)) as usize
    }

    /// Whether the sample met a format in which any record may bring a new column.
    pub fn has_json(&self) -> bool {
        self.layouts.iter().any(|layout| layout.has_keys())
    }

    /// Adds the columns in the headers of the `count` most likely files. Says whether any header was unread.
    pub fn read_headers(&mut self, files: &Files, count: usize) -> Result<bool> {
        if self.is_final || self.headers_read >= count || self.layouts.iter().all(|it| it.dialect().is_none())
        {
            return Ok(false);
        }
        let unread: Vec<_> =
            files.by_likelihood().take(count).skip(self.headers_read).map(|it| (it, 0)).collect();
        // A fresh shape puts the columns in the order of the files, whichever of them were sampled.
        let (mut ordered, mut last) = (Shape::default(), Vec::new());
        files.earlier.shape.names().for_each(|name| ordered.add_column(name));
        for wave in unread.chunks(WAVE) {
            for look in self.looking(None).at_each(wave, self.threads) {
                match look.layout.clone().filter(|layout| layout.has_rows()) {
                    Some(layout) if layout.names() == last => {}
                    Some(layout) => {
                        ordered.add_header(&layout);
                        last = layout.names().to_vec();
                        let known: foldhash::HashSet<&str> = self.shape.names().collect();
                        if !last.iter().all(|name| known.contains(name.as_str()) || self.has(name)) {
                            self.absorb(self.looking(None).at(layout.input(), OTHER_FILE_BYTES));
                        }
                    }
                    None => self.absorb(look),
                }
            }
            self.watch.check()?;
        }
        if std::mem::replace(&mut self.headers_read, count) == 0 {
            ordered.merge(std::mem::take(&mut self.shape));
            self.shape = ordered;
        }
        Ok(true)
    }

    /// Adds `column` although no row has it, if a header-only file names it or it is given a type.
    pub fn adopt_unfilled(&mut self, column: &str) -> bool {
        let is_there = self.unfilled.names().any(|name| same_name(name, column));
        if is_there {
            self.shape.merge(std::mem::take(&mut self.unfilled));
        }
        let typed = self.options.types.iter().find(|(name, _)| same_name(name, column) && !self.has(name));
        typed.inspect(|(name, _)| self.shape.add_column(name)).is_some() || is_there
    }

    /// Surveys several times more than it has, or than a scan has read. Says whether there was more to see.
    pub fn grow(&mut self, files: &Files, bytes_read: u64, named: Option<&[String]>) -> Result<bool> {
        if self.is_final {
            return Ok(false);
        }
        self.survey(files, self.surveyed_bytes.max(bytes_read).saturating_mul(GROWTH), named).map(|()| true)
    }

    fn survey(&mut self, files: &Files, bytes: u64, named: Option<&[String]>) -> Result<()> {
        let (mut left, mut jobs) = (bytes, Vec::<(&Input, u64)>::new());
        self.watch.reset_progress();
        for input in files.by_likelihood() {
            let size = input.size().unwrap_or(0);
            jobs.push((input, if size <= left { u64::MAX } else { left }));
            self.watch.expect_bytes(size.min(left));
            left = left.saturating_sub(size.max(1));
            if left == 0 {
                break;
            }
        }
        self.is_final = jobs.len() == files.inputs.len();
        for wave in jobs.chunks(WAVE) {
            for look in self.looking(named).at_each(wave, self.threads) {
                self.is_final &= look.is_finished;
                self.absorb(look);
            }
            self.watch.check()?;
        }
        self.surveyed_bytes = bytes;
        Ok(())
    }
}
