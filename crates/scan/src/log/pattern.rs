//! Lines that a regular expression describes.

use regex::bytes::{Regex, RegexBuilder};

use super::Fields;
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct Pattern {
    general: Regex,
    /// The same for a line of ASCII that matches from its start. Then the regex crate can mostly do with one pass.
    quick: Option<Regex>,
    /// The numbers of the named groups.
    groups: Vec<usize>,
}

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self> {
        let invalid = |fault| Error::InvalidOption(format!("the pattern of a log is not valid: {fault}"));
        // That for text refuses a pattern which could match half of a character.
        regex::Regex::new(pattern).map_err(invalid)?;
        let general = Regex::new(pattern).map_err(invalid)?;
        let named = general.capture_names().enumerate().filter(|(_, name)| name.is_some());
        let groups: Vec<_> = named.map(|(group, _)| group).collect();
        if groups.is_empty() {
            let advice = r"the pattern of a log needs a named group for each column, as in (?<level>\w+)";
            return Err(Error::InvalidOption(advice.to_owned()));
        }
        let quick = RegexBuilder::new(&format!("^(?:{pattern})")).unicode(false).build().ok();
        Ok(Self { general, quick, groups })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.general.capture_names().flatten()
    }

    pub fn splitter(&self) -> impl FnMut(&[u8], &mut Fields) -> Option<()> {
        let mut general = self.general.capture_locations();
        let mut quick = self.quick.as_ref().map(|regex| (regex, regex.capture_locations()));
        move |line, fields| {
            let quick = quick.as_mut().filter(|_| line.is_ascii());
            let found =
                match quick.and_then(|(regex, found)| regex.captures_read(found, line).map(|_| &*found)) {
                    Some(found) => found,
                    None => self.general.captures_read(&mut general, line).map(|_| &general)?,
                };
            let range = |&group: &usize| found.get(group).filter(|(start, end)| start < end);
            fields
                .extend(self.groups.iter().map(|group| range(group).map_or(0..0, |(start, end)| start..end)));
            Some(())
        }
    }
}
