//! Text files, with all that the attempts at a query have shown about them.

use std::collections::HashSet;
use std::sync::Arc;

use chunkmill_scan::{self as scan, Column, Doubt, Projection, ReadOptions, Type};

use super::ScanContext;
use super::files::Files;
use super::guess::Guess;
use super::text::{Cutting, TextTable};
use crate::Result;
use crate::needs::{Needs, Order, Twin};
use crate::read::{Reading, ScanFailure, sniff};

pub const RAW: &str = "raw";
/// A restart costs less than a survey, until there have been this many.
const SURPRISES_BEFORE_SURVEY: usize = 2;
/// A file of longer records is not read ahead, since each of its small splits would read a whole one to find its start.
const LONG_RECORD_BYTES: usize = 128 << 10;
/// About how many times a thread has a record in memory: to sniff, to cut, to parse, and in the batches on their way.
const RECORD_COPIES: u64 = 8;

#[derive(Clone, Debug)]
pub struct TextSource {
    pub files: Files,
    pub guess: Guess,
    pub options: Arc<ReadOptions>,
    checks_quotes: bool,
    is_unsplittable: bool,
    surprises: usize,
}

impl TextSource {
    pub(super) fn new(files: Files, mut options: ReadOptions, at: &ScanContext) -> Result<Self> {
        options.log = files.earlier.log.clone().or(options.log);
        // A format that is known needs no line of the log to be settled.
        let stand_in = files.earlier.log.as_ref().map(|_| scan::Input::ranged("", Arc::new(b"-\n".to_vec())));
        for input in stand_in.iter().chain(files.by_likelihood()).take(if options.log.is_some() {
            usize::MAX
        } else {
            0
        }) {
            if sniff(input, &options, &[], false)?.settle_log(&mut options) {
                break;
            }
        }
        let guess = Guess::new(&files, &options, at)?;
        if let Some(fault) = guess.fault.clone().filter(|_| guess.shape.names().next().is_none())
            && (!at.keeps_going || !matches!(fault, scan::Error::Broken { .. }))
        {
            return Err(fault.into());
        }
        let options = Arc::new(options);
        Ok(Self { files, guess, options, checks_quotes: false, is_unsplittable: false, surprises: 0 })
    }

    pub fn columns(&self) -> Vec<Column> {
        self.guess.shape.columns(&self.options)
    }

    pub(super) fn table(
        &self,
        source: usize,
        needs: &Needs,
        with_filename: bool,
        at: &ScanContext,
    ) -> Result<TextTable> {
        let constants = self
            .files
            .constants(|name| self.guess.has(name), with_filename && !self.guess.has(super::FILENAME))?;
        let mut available = Projection::default();
        available.known = self.guess.shape.names().map(str::to_owned).collect();
        let is_only_raw = self.options.format == Some(scan::Format::Lines) && self.options.log.is_none();
        let with_raw = needs.selection.get(RAW).is_some() || is_only_raw;
        available.raw = (with_raw && !self.guess.has(RAW)).then(|| RAW.to_owned());
        available.columns = self.columns();
        available.columns.retain(|column| !constants.has(column.name()));
        let mut checked = Projection::default();
        checked.known = available.known.clone();
        checked.is_whole = needs.is_whole;
        let known: HashSet<_> = available.known.iter().map(|name| name.to_lowercase()).collect();
        checked.watched =
            needs.watched.iter().filter(|name| !known.contains(&name.to_lowercase())).cloned().collect();
        let twins = needs.twins.iter().filter_map(|Twin { name, column, selection }| {
            Some(available.columns.iter().find(|it| it.name() == column)?.twin(name, selection))
        });
        let twins: Vec<_> = twins.collect();
        for column in &mut available.columns {
            let Some(selection) = needs.selection.get(column.name()) else { continue };
            *column = column.pruned(selection);
            checked.columns.push(column.clone());
        }
        available.columns.extend(twins);
        // A cut inside a quoted field is noticed only when the piece before it ends, which a LIMIT may not wait for.
        let may_be_miscut = needs.stops_early && self.guess.layouts.iter().any(|it| it.dialect().is_some());
        let cutting = match needs.order {
            Order::OfAllFiles => Cutting::OnePartition,
            _ if self.is_unsplittable || self.checks_quotes || at.rejects.is_some() || may_be_miscut => {
                Cutting::InOrder
            }
            Order::OfOneFile => Cutting::InOrderIfAlone,
            Order::Any => Cutting::Freely,
        };
        let budget = at.budget;
        let reading = Reading {
            source,
            options: self.options.clone(),
            projection: Arc::new(checked),
            header: self.guess.header.clone(),
            checks_quotes: self.checks_quotes,
            inflate_bytes: if needs.stops_early { 0 } else { budget.inflate_bytes() },
            threads: if self.guess.record_bytes() > LONG_RECORD_BYTES { 1 } else { budget.threads },
            record_bytes: self.guess.record_bytes() as u64,
            is_swept: self.files.is_swept,
            folders: self.files.checked_keys(&self.options).map(str::to_owned).collect(),
        };
        Ok(TextTable {
            inputs: self.files.inputs.clone(),
            constants,
            reading,
            available,
            cutting,
            rows_per_byte: self.guess.rows_per_byte(),
            watch: at.watch.clone(),
            allowance: at.allowance(),
            decoder_bytes: self.guess.decoder_bytes() + RECORD_COPIES * self.guess.record_bytes() as u64,
            rejects: at.rejects.cloned(),
        })
    }

    /// About how much memory the needed part of a row takes.
    pub fn row_bytes(&self, needs: &Needs) -> usize {
        const VIEW_BYTES: usize = 16;
        let columns = self.guess.shape.names().count().max(1);
        let needed = self.guess.shape.names().filter(|name| needs.selection.get(name).is_some()).count();
        let raw = needs.selection.get(RAW).map_or(0, |_| self.guess.record_bytes());
        raw + needed * (self.guess.record_bytes() / columns).max(VIEW_BYTES)
    }

    pub fn can_rewind(&self) -> bool {
        self.files.inputs.iter().all(scan::Input::can_rewind)
    }

    /// Learns from what stopped a scan after `bytes_read`. Says whether another attempt will get further.
    pub fn learn(
        &mut self,
        failure: &ScanFailure,
        bytes_read: u64,
        named: Option<&[String]>,
    ) -> Result<bool> {
        match &failure.error {
            scan::Error::Surprise(surprise) => {
                let before = (self.columns(), self.guess.shape.has_endless_keys());
                self.guess.shape.merge(surprise.shape.clone());
                self.surprises += 1;
                if self.surprises > SURPRISES_BEFORE_SURVEY {
                    self.guess.grow(&self.files, bytes_read, named)?;
                }
                Ok(before != (self.columns(), self.guess.shape.has_endless_keys()))
            }
            scan::Error::Unsplittable { .. } => Ok(!std::mem::replace(&mut self.is_unsplittable, true)),
            _ => Ok(failure.doubts_quotes && !std::mem::replace(&mut self.checks_quotes, true)),
        }
    }

    /// Looks further for a column that the query names. Says whether there was anywhere left to look.
    pub fn look_for(&mut self, name: &str, named: &[String]) -> Result<bool> {
        let guess = &mut self.guess;
        Ok(guess.read_headers(&self.files, self.files.likely.len())?
            || guess.read_headers(&self.files, self.files.inputs.len())?
            || guess.has_json() && guess.grow(&self.files, 0, Some(named))?
            || guess.adopt_unfilled(name))
    }

    /// Whether more of the data could give the column or field at `path` another type.
    pub fn may_change(&self, path: &[String]) -> bool {
        fn kind_at<'a>(columns: &'a [Column], path: &[String]) -> Option<&'a Type> {
            let column = columns.iter().find(|column| column.name() == path[0] && !column.is_forced())?;
            match column.kind() {
                Type::Struct { fields, .. } if path.len() > 1 => kind_at(fields, &path[1..]),
                kind => Some(kind),
            }
        }
        let lacks_evidence =
            |doubt: Doubt| matches!(doubt.cause, scan::Cause::DayOrMonth | scan::Cause::DecimalMark);
        let is_open = |kind: &Type| {
            !matches!(kind, Type::Text | Type::Json) || self.doubt(path).is_some_and(lacks_evidence)
        };
        !self.guess.is_final && kind_at(&self.columns(), path).is_some_and(is_open)
    }

    /// Why the column or field at `path` is text, if that may be unexpected.
    pub fn doubt(&self, path: &[String]) -> Option<Doubt> {
        let steps: Vec<&str> = path.iter().map(String::as_str).collect();
        self.guess.shape.doubt(&steps, &self.options)
    }
}
