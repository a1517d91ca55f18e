//! Where in a source something is.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A physical line of a file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Place {
    /// The file's name as it was listed.
    pub file: String,
    /// Counted from 1, including headers, blank lines and breaks inside quotes.
    pub line: u64,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.file, self.line)
    }
}
