//! Why a column is text although it looks like something else.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::column::Type;
use crate::values::Kinds;
use crate::{Cause, Likeness, Place, ReadOptions, Remedy, Shape, same_name};

/// A column that was guessed to be text, and whose text does not sort as its values would.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Doubt {
    /// The column's name, or a field's path with dots.
    pub column: String,
    /// What most of its values look like.
    pub likeness: Likeness,
    /// What keeps it text.
    pub cause: Cause,
    /// The first value that shows the cause.
    pub value: String,
    /// Where that value's record is.
    pub place: Place,
}

impl Shape {
    /// The doubt about the column or field at `path`, or about its items if it is a list.
    pub fn doubt(&self, path: &[&str], options: &ReadOptions) -> Option<Doubt> {
        let column = path.first()?;
        if options.all_text
            || options.spelled
            || options.types.iter().any(|(name, _)| same_name(name, column))
        {
            return None;
        }
        let mut shape = self;
        for step in path {
            // A shape that was saved has no positions until it is added to.
            let searched = || shape.fields.iter().position(|(name, _)| name == step);
            shape = &shape.fields[shape.positions.get(*step).copied().or_else(searched)?].1;
            while let (Type::List(_), Some(item)) = (Type::fitting(shape.seen), &shape.item) {
                shape = item;
            }
        }
        let is_scalar = !shape.seen.has(Kinds::OBJECT | Kinds::ARRAY);
        if !is_scalar || !matches!(Type::fitting(shape.seen), Type::Text | Type::Json) {
            return None;
        }
        let (likeness, cause, example) = shape.tally.verdict(shape.seen)?;
        let (value, place) = (example.value.clone(), example.place.clone());
        Some(Doubt { column: path.join("."), likeness, cause, value, place })
    }
}

impl Doubt {
    /// For a column that is not guessed from records. `row` counts from 1.
    pub fn new(
        column: String,
        likeness: Likeness,
        cause: Cause,
        value: String,
        file: &str,
        row: u64,
    ) -> Self {
        Self { column, likeness, cause, value, place: Place { file: file.to_owned(), line: row } }
    }

    /// The option that would have the column read as what it looks like, if one would.
    pub fn remedy(&self) -> Option<Remedy> {
        Some(match self.cause {
            Cause::OddValue => Remedy::Null(self.value.clone()),
            Cause::DecimalMark => Remedy::DecimalSeparator,
            Cause::DayOrMonth | Cause::DateSpelling => Remedy::DateFormat,
            Cause::Unit | Cause::Duration => return None,
            _ => Remedy::Type(self.column.clone()),
        })
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { column, value, place, .. } = self;
        let likeness = match self.likeness {
            Likeness::Numbers => "numbers",
            Likeness::Dates => "dates",
            Likeness::Times => "times",
        };
        let cause = match self.cause {
            Cause::OddValue => "of",
            Cause::Unit => "of the unit or sign in",
            Cause::LeadingZero => "a number would not keep the start of",
            Cause::Quoted => "they may be identifiers, as",
            Cause::DecimalMark => "the file does not settle the decimal mark of",
            Cause::TooPrecise => "no one type keeps all the digits of its values, such as",
            Cause::DayOrMonth => "nothing settles whether the day or the month comes first in",
            Cause::DateSpelling => "no known spelling gives the century, month and day of",
            Cause::MixedZones => "only some of its values have a zone, as",
            Cause::MixedTypes => "the files give it different types, and no other one keeps",
            Cause::Duration => "no time of day is written as",
        };
        write!(f, "{column} is text, though it looks like {likeness}, because {cause} {value:?} ({place})")
    }
}
