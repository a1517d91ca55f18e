//! Data that a guess did not foresee.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::place::Place;
use crate::remedy::Remedy;
use crate::shape::Shape;

/// Data that the guess did not foresee.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Surprise {
    /// Where it is.
    pub place: Place,
    /// What was seen around there. Merged into the guess, it makes the data fit.
    pub shape: Shape,
    pub(crate) what: String,
    pub(crate) column: Option<String>,
}

impl Surprise {
    pub(crate) fn remedy(&self) -> Remedy {
        Remedy::SampleAll(self.column.clone())
    }
}

impl fmt::Display for Surprise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}, and it is too late to start again", self.place, self.what)
    }
}
