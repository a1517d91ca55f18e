//! Comments among the rows.

use super::dialect::{Comments, Dialect};

impl Comments {
    /// Whether the row that starts `text` is all comment. It `fits` if it has as many fields as the others.
    pub(super) fn cover(self, text: &[u8], fits: bool) -> bool {
        match (self, text) {
            (Self::From(byte), _) => text.iter().find(|&&first| first != b' ') == Some(&byte),
            (Self::Spaced, [b'#', b' ' | b'#', ..]) => true,
            (Self::Spaced | Self::Misfits, [b'#', ..]) => !fits,
            _ => false,
        }
    }

    /// The byte that may start a comment in a row that otherwise fits.
    pub(super) fn starter(self) -> Option<u8> {
        match self {
            Self::From(byte) => Some(byte),
            Self::Spaced => Some(b'#'),
            Self::None | Self::Misfits => None,
        }
    }
}

/// Cuts a comment off the row whose fields begin at `start` and have these `ends`. Says how many fields are left.
pub(super) fn cut_trailing(text: &[u8], mut start: usize, ends: &mut [u32], dialect: Dialect) -> usize {
    let Comments::From(byte) = dialect.comments else { return ends.len() };
    for (index, end) in ends.iter_mut().enumerate() {
        let field = &text[start..*end as usize];
        let is_quoted = dialect.quoting && field.trim_ascii_start().first() == Some(&dialect.quote);
        let mut is_inside = false;
        let comment = field.iter().position(|&each| {
            is_inside ^= is_quoted && each == dialect.quote;
            each == byte && !is_inside
        });
        match comment.map(|at| field[..at].trim_ascii_end().len()) {
            Some(0) if dialect.aligned && index > 0 => return index,
            Some(length) => {
                *end = (start + length) as u32;
                return index + 1;
            }
            None => start = *end as usize + 1,
        }
    }
    ends.len()
}
