//! The names that rotating a log gives it.

use std::fs;
use std::path::Path;

use chunkmill_scan::Compression;

/// Any more digits are a date.
const COUNT_DIGITS: usize = 5;

/// A path taken apart, as `app.log.2.gz` is into `app.log` and `2`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rotation<'a> {
    /// The path that is written to.
    pub live: &'a str,
    /// A count or a date.
    pub number: Option<&'a str>,
    pub is_compressed: bool,
}

impl<'a> Rotation<'a> {
    pub fn of(path: &'a str) -> Self {
        let plain = path.rsplit_once('.').filter(|(_, ending)| Compression::is_extension(ending));
        let (plain, is_compressed) = (plain.map_or(path, |(plain, _)| plain), plain.is_some());
        let suffix = plain.trim_end_matches(|sign: char| sign.is_ascii_digit() || "._-".contains(sign)).len();
        let starts_number = |&(at, _): &(usize, &str)| {
            plain[suffix + at + 1..].starts_with(|sign: char| sign.is_ascii_digit())
        };
        match plain[suffix..].match_indices(['.', '-']).find(starts_number) {
            Some((at, _)) if !plain[..suffix + at].ends_with('/') => {
                Self { live: &plain[..suffix + at], number: Some(&plain[suffix + at + 1..]), is_compressed }
            }
            _ => Self { live: plain, number: None, is_compressed },
        }
    }

    /// Whether this was rotated after `other`: counts rise with age, and dates fall.
    pub fn is_newer_than(self, other: Self) -> bool {
        match self.number.zip(other.number).filter(|_| self.live == other.live) {
            Some((own, other)) if own.len() <= COUNT_DIGITS => (own.len(), own) < (other.len(), other),
            Some((own, other)) => own > other,
            None => false,
        }
    }
}

/// The files in `folder` whose names are rotations of a path that `is_live`.
pub(crate) fn rotated_in(folder: &Path, is_live: impl Fn(&str) -> bool) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let paths = entries.map(|entry| entry.path().display().to_string());
    paths
        .filter(|path| {
            let Rotation { live, .. } = Rotation::of(path);
            live != path && is_live(live)
        })
        .collect()
}
