//! Text files, with all that the attempts at a query have shown about them.

use std::sync::Arc;

use chunkmill_scan::{self as scan, Column, Doubt, Projection, ReadOptions, Selection, Type, same_name};

use super::ScanContext;
use super::files::Files;
use super::guess::Guess;
use super::text::{Cutting, TextTable};
use crate::Result;
use crate::needs::{Needs, Use};
use crate::read::{Reading, ScanFailure};

pub const RAW: &str = "raw";
/// A restart costs less than a survey, until there have been this many.
const SURPRISES_BEFORE_SURVEY: usize = 2;

#[derive(Debug)]
pub struct TextSource {
    pub files: Files,
    pub guess: Guess,
    pub options: Arc<ReadOptions>,
    checks_quotes: bool,
    is_unsplittable: bool,
    surprises: usize,
}

impl TextSource {
    pub(super) fn new(files: Files, options: ReadOptions, at: &ScanContext) -> Result<Self> {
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
        needs: Option<&Needs>,
        with_filename: bool,
        with_raw: bool,
        at: &ScanContext,
    ) -> Result<TextTable> {
        let constants = self
            .files
            .constants(|name| self.guess.has(name), with_filename && !self.guess.has(super::FILENAME))?;
        let mut available = Projection::default();
        available.known = self.guess.shape.names().map(str::to_owned).collect();
        let with_raw = with_raw || self.options.format == Some(scan::Format::Lines);
        available.raw = (with_raw && !self.guess.has(RAW)).then(|| RAW.to_owned());
        available.columns = self.columns();
        available.columns.retain(|column| !constants.has(column.name()));
        let mut checked = Projection::default();
        checked.known = available.known.clone();
        if let Some(needs) = needs {
            checked.is_whole = needs.is_whole;
            for column in &mut available.columns {
                let Some(selection) = needs.selection.get(column.name()) else { continue };
                *column = fitted(column, selection, needs);
                checked.columns.push(column.clone());
            }
        }
        // A cut inside a quoted field is noticed only when the piece before it ends, which a LIMIT may not wait for.
        let may_be_miscut = needs.is_some_and(|needs| needs.stops_early)
            && self.guess.layouts.iter().any(|it| it.dialect().is_some());
        let cutting = match needs {
            _ if self.is_unsplittable || self.checks_quotes || at.rejects.is_some() || may_be_miscut => {
                Cutting::InOrder
            }
            Some(needs) if !needs.keeps_order => Cutting::Freely,
            _ => Cutting::InOrderIfAlone,
        };
        let budget = at.budget;
        let reading = Reading {
            source,
            options: self.options.clone(),
            projection: Arc::new(checked),
            header: self.guess.header.clone(),
            checks_quotes: self.checks_quotes,
            inflate_bytes: if needs.is_some_and(|needs| needs.stops_early) {
                0
            } else {
                budget.inflate_bytes()
            },
            threads: budget.threads,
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
            decoder_bytes: self.guess.decoder_bytes(),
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

    /// Whether one of the `named` columns or fields has a type that `complaint` speaks of, and that may yet widen.
    pub fn may_answer(&self, complaint: &str, named: &[String]) -> bool {
        fn is_meant(column: &Column, complaint: &str, named: &[String]) -> bool {
            let members = match column.kind() {
                Type::Text | Type::Json => return false,
                Type::Struct { fields, .. } => fields.as_slice(),
                Type::List(item) => std::slice::from_ref(&**item),
                _ => &[],
            };
            let is_named = column.name() == "item" || named.iter().any(|name| same_name(name, column.name()));
            let is_spoken_of = members.is_empty() && complaint.contains(&column.kind().to_string());
            is_named && (is_spoken_of || members.iter().any(|member| is_meant(member, complaint, named)))
        }
        let complaint = complaint.to_lowercase();
        !self.guess.is_final && self.columns().iter().any(|column| is_meant(column, &complaint, named))
    }

    /// Why the column or field at `path` is text, if that may be unexpected.
    pub fn doubt(&self, path: &[String]) -> Option<Doubt> {
        let steps: Vec<&str> = path.iter().map(String::as_str).collect();
        self.guess.shape.doubt(&steps, &self.options)
    }
}

/// A column with only the fields that are needed, and as text where the query treats it as text.
fn fitted(column: &Column, selection: &Selection, needs: &Needs) -> Column {
    let mut column = column.pruned(selection);
    let own = needs.uses.range(vec![column.name().to_owned()]..);
    let name = column.name().to_owned();
    for (path, uses) in own.take_while(|(path, _)| path[0] == name) {
        // Sorting or adding up a column shows that it is meant as a number, whatever it is compared with.
        let is_typed = uses.contains(&Use::Computed) || uses.contains(&Use::Ranged);
        let is_quoted = uses.contains(&Use::Quoted) || uses.contains(&Use::Matched);
        if uses.contains(&Use::EqualsWord) || is_quoted && !is_typed {
            let steps: Vec<&str> = path[1..].iter().map(String::as_str).collect();
            column.read_as_text(
                &steps,
                uses.contains(&Use::Matched) && !is_typed && !uses.contains(&Use::EqualsDate),
            );
        }
    }
    column
}
