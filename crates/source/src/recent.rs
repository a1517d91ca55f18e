//! The first guesses at the sources that were opened last, for as long as their files stay as they were.

use std::collections::VecDeque;

use chunkmill_scan::Input;
use parking_lot::Mutex;

use crate::Request;
use crate::files::Files;

const MOST_SOURCES: usize = 8;

/// It keeps no more than the first sample showed, since what a query learns later is only of that query's columns.
#[derive(Debug)]
pub struct Recent<T>(Mutex<VecDeque<(Request, Files, T)>>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Recent<T> {
    /// What was made of the same files.
    pub(crate) fn find(&self, request: &Request, files: &Files) -> Option<T> {
        let kept = self.0.lock();
        let (_, known, content) = kept.iter().find(|(known, ..)| known == request)?;
        let is_same = known.likely == files.likely
            && known.inputs.len() == files.inputs.len()
            && known.inputs.iter().zip(files.inputs.iter()).all(|(then, now)| is_unchanged(then, now));
        is_same.then(|| content.clone())
    }

    pub(crate) fn keep(&self, request: Request, files: Files, content: &T) {
        let mut kept = self.0.lock();
        kept.retain(|(known, ..)| *known != request);
        if files.inputs.iter().all(|input| is_unchanged(input, input)) {
            kept.push_front((request, files, content.clone()));
            kept.truncate(MOST_SOURCES);
        }
    }
}

/// Never for a pipe, which has no version.
fn is_unchanged(then: &Input, now: &Input) -> bool {
    let has_version = now.file_version().is_some() || now.version().is_some();
    then.name() == now.name()
        && match (then.part(), now.part()) {
            (Some((then, _)), Some((now, _))) => is_unchanged(then, now),
            _ => has_version && (then.file_version(), then.version()) == (now.file_version(), now.version()),
        }
}
