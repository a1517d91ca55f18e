//! From the number of a row in a scan back to its file and line, by reading the files again.

use std::sync::Arc;

use chunkmill_scan::Reader;
use serde::{Deserialize, Serialize};

use crate::read::sniff;
use crate::{Content, Cut};

/// Where a row is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    /// The line on which it starts, or in a file of columns its number, from 1.
    pub line: u64,
    pub is_text: bool,
}

/// Finds rows among those of some cuts. Rows that are asked for in their order cost one pass in all.
pub struct Locator {
    content: Content,
    cuts: Vec<Cut>,
    /// The cut that is being read.
    reading: Option<(usize, Reader)>,
    /// The number of the first row of the last block that was read, and the line of each.
    first: u64,
    lines: Vec<u64>,
}

impl Locator {
    pub fn new(content: Content, cuts: Vec<Cut>) -> Self {
        Self { content, cuts, reading: None, first: 0, lines: Vec::new() }
    }

    /// `None` if the files can no longer be read as they were, or are a store.
    pub fn find(&mut self, mut row: u64) -> Option<Location> {
        let text = match &self.content {
            Content::Store(_) => return None,
            Content::Text(text) => text,
            Content::Parquet(files, footers) => {
                for &(position, _) in &self.cuts {
                    let Some(later) = row.checked_sub(footers.rows(position)?) else {
                        let file = files.inputs[position].name().to_owned();
                        return Some(Location { file, line: row + 1, is_text: false });
                    };
                    row = later;
                }
                return None;
            }
        };
        let start = |cut: usize| {
            let (position, range) = self.cuts.get(cut)?;
            let input = Some(&text.files.inputs[*position]).filter(|input| input.size().is_some())?;
            let mut reader = Reader::new(text.options.clone());
            reader
                .start(Arc::new(sniff(input, &text.options, &text.guess.header, false).ok()?), range.clone())
                .ok()?;
            Some((cut, reader))
        };
        let (mut cut, mut reader) = match self.reading.take().filter(|_| row >= self.first) {
            Some(reading) => reading,
            None => {
                (self.first, self.lines) = (0, Vec::new());
                start(0)?
            }
        };
        while row >= self.first + self.lines.len() as u64 {
            self.first += std::mem::take(&mut self.lines).len() as u64;
            match reader.next_block().ok()? {
                Some(block) if row < self.first + block.len() as u64 => self.lines = block.lines().ok()?,
                Some(block) => self.first += block.len() as u64,
                None => (cut, reader) = start(cut + 1)?,
            }
        }
        self.reading = Some((cut, reader));
        let file = text.files.inputs[self.cuts[cut].0].name().to_owned();
        Some(Location { file, line: self.lines[(row - self.first) as usize], is_text: true })
    }
}
