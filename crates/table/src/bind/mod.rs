//! Tying a parsed query to its sources: which files it names, how it spells their columns, and what it needs of them.

mod mentions;
mod options;
pub(crate) mod spelling;
mod tables;

pub(crate) use mentions::Mentions;
pub(crate) use tables::{hide_from_stars, name_tables};
