//! From a source to the parts of files that workers take.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::vec;

use crate::scan::{self, Input, Layout, Precedent, ReadOptions};

pub(super) struct Split {
    pub layout: Arc<Layout>,
    pub range: Range<u64>,
}

/// Lists the files at the first `next`, and sniffs each when its turn comes. Ends after an error.
pub(super) struct Splits {
    unlisted: Option<PathBuf>,
    inputs: vec::IntoIter<Input>,
    options: Arc<ReadOptions>,
    split_bytes: u64,
    /// The first header seen, which names the columns of later files that have none.
    header: Vec<String>,
    /// A file that is partly handed out, and where the rest starts.
    rest: Option<(Arc<Layout>, u64)>,
}

impl Splits {
    pub fn new(source: PathBuf, options: Arc<ReadOptions>, split_bytes: u64) -> Self {
        Self {
            unlisted: Some(source),
            inputs: vec::IntoIter::default(),
            options,
            split_bytes: split_bytes.max(1),
            header: Vec::new(),
            rest: None,
        }
    }

    fn next_split(&mut self) -> scan::Result<Option<Split>> {
        if let Some(source) = self.unlisted.take() {
            self.inputs =
                scan::find(&source.to_string_lossy(), &self.options, scan::list)?.inputs.into_iter();
        }
        let (layout, start) = match self.rest.take() {
            Some(rest) => rest,
            None => match self.inputs.next() {
                Some(input) => (Arc::new(self.sniff(&input)?), 0),
                None => return Ok(None),
            },
        };
        let cut = self.cut_after(&layout, start)?;
        self.rest = cut.map(|cut| (Arc::clone(&layout), cut));
        Ok(Some(Split { layout, range: start..cut.unwrap_or(u64::MAX) }))
    }

    fn sniff(&mut self, input: &Input) -> scan::Result<Layout> {
        let mut precedent = Precedent::default();
        precedent.names = &self.header;
        let layout = Layout::sniff(input, &self.options, precedent)?;
        if self.header.is_empty() && layout.has_header() {
            self.header = layout.names().to_vec();
        }
        Ok(layout)
    }

    /// Records that a closure has seen cannot be taken back, so a doubtful cut is passed over.
    fn cut_after(&self, layout: &Layout, start: u64) -> scan::Result<Option<u64>> {
        let Some(size) = layout.input().size().filter(|_| layout.is_splittable()) else { return Ok(None) };
        let mut length = self.split_bytes;
        while length < size - start {
            if layout.is_clear_cut(start + length, &self.options)? {
                return Ok(Some(start + length));
            }
            // Doubling keeps the search short in a file that has no clear cut at all.
            length *= 2;
        }
        Ok(None)
    }
}

impl Iterator for Splits {
    type Item = scan::Result<Split>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_split().inspect_err(|_| self.inputs = vec::IntoIter::default()).transpose()
    }
}
