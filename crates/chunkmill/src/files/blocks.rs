//! Reading one split, and folding each block of its records with the caller's closure.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::Record;
use super::splits::Split;
use crate::flow::{BoxError, Error, Result};
use crate::scan::{self, Block, Layout, ReadOptions, Reader};

pub(super) type ErrorHandler = Box<dyn Fn(Error) + Send + Sync>;

/// What all the splits of a source share.
pub(super) struct Folder<I, F> {
    pub options: Arc<ReadOptions>,
    pub on_error: Option<ErrorHandler>,
    pub init: I,
    pub fold: F,
}

/// Faults that a query gets past by starting again, which a flow cannot do.
#[derive(Debug, thiserror::Error)]
enum NeedsSetting {
    #[error("a quoted field holds lines that look like rows; read files whole with split_size(u64::MAX)")]
    WholeFiles,
    #[error("a quoted field does not end at a closing quote; if quotes are plain text, set quoting to false")]
    LiteralQuotes,
}

impl<S, I: Fn() -> S, F: Fn(&mut S, Record<'_>) -> Result<(), BoxError>> Folder<I, F> {
    fn start(&self, Split { layout, range }: Split) -> Result<Reading> {
        let mut reader = Reader::new(Arc::clone(&self.options)).keep_going(self.on_error.is_some());
        reader.start(Arc::clone(&layout), range).map_err(|error| self.explain(error, &layout))?;
        Ok(Reading { reader, layout })
    }

    /// The state of the next block, and whether all its records went into it.
    fn next_state(&self, Reading { reader, layout }: &mut Reading) -> Result<Option<(S, Result<()>)>> {
        let Some(block) = reader.next_block().map_err(|error| self.explain(error, layout))? else {
            return Ok(None);
        };
        let mut state = (self.init)();
        let outcome = self.fold_block(&mut state, &block);
        if let Some(handler) = &self.on_error {
            for reject in reader.take_rejects() {
                handler(Error::failed(reject.fault).at(reject.place));
            }
        }
        Ok(Some((state, outcome)))
    }

    fn fold_block(&self, state: &mut S, block: &Block) -> Result<()> {
        let mut rows = 0..block.len();
        loop {
            let fold_rest = || rows.try_for_each(|row| (self.fold)(state, Record { block, row }));
            let (error, handler) = match catch_unwind(AssertUnwindSafe(fold_rest)) {
                Ok(Ok(())) => return Ok(()),
                Ok(Err(error)) => (Error::failed(error), self.on_error.as_ref()),
                Err(panic) => (Error::panicked(panic), None),
            };
            let place = block.place(rows.start - 1).map_err(|error| self.explain(error, block.layout()))?;
            match handler {
                Some(handler) => handler(error.at(place)),
                None => return Err(error.at(place)),
            }
        }
    }

    fn explain(&self, error: scan::Error, layout: &Layout) -> Error {
        match error {
            scan::Error::Unsplittable { file } => Error::failed(NeedsSetting::WholeFiles).at(file),
            scan::Error::Broken { place, fault } if layout.may_be_unquoted(&fault, &self.options) => {
                Error::failed(NeedsSetting::LiteralQuotes).at(place)
            }
            error => located(error),
        }
    }
}

fn located(error: scan::Error) -> Error {
    match error {
        scan::Error::Broken { place, fault } => Error::failed(fault).at(place),
        error => Error::failed(error),
    }
}

struct Reading {
    reader: Reader,
    layout: Arc<Layout>,
}

/// The states of a split's blocks. An error comes last, after the state of the records before it.
pub(super) struct BlockStates<I, F> {
    folder: Arc<Folder<I, F>>,
    next: Option<Result<Reading>>,
}

impl<S, I: Fn() -> S, F: Fn(&mut S, Record<'_>) -> Result<(), BoxError>> BlockStates<I, F> {
    pub fn new(split: scan::Result<Split>, folder: Arc<Folder<I, F>>) -> Self {
        Self { next: Some(split.map_err(located).and_then(|split| folder.start(split))), folder }
    }
}

impl<S, I: Fn() -> S, F: Fn(&mut S, Record<'_>) -> Result<(), BoxError>> Iterator for BlockStates<I, F> {
    type Item = Result<S>;

    fn next(&mut self) -> Option<Result<S>> {
        let next = self.next.take()?.and_then(|mut reading| {
            let Some((state, outcome)) = self.folder.next_state(&mut reading)? else { return Ok(None) };
            self.next = Some(outcome.map(|()| reading));
            Ok(Some(state))
        });
        next.transpose()
    }
}
