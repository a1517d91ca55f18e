//! How rows are recognised from one run to the next. Journals and servers remember these hashes, so
//! they must never change.

use std::fmt;

use twox_hash::XxHash3_128;
use uuid::Uuid;

use crate::value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key(pub(crate) [u8; 16]);

impl Key {
    pub(crate) fn of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut bytes = Vec::new();
        for part in parts {
            bytes.extend_from_slice(&(part.len() as u64).to_le_bytes());
            bytes.extend_from_slice(part);
        }
        Self(XxHash3_128::oneshot(&bytes).to_be_bytes())
    }

    /// Makes a setting a part of an effect's key. Those without it keep the keys that they have always had.
    pub(crate) fn with(self, setting: &str, value: Option<&str>) -> Self {
        value.map_or(self, |value| Self::of([&self.0[..], setting.as_bytes(), value.as_bytes()]))
    }

    /// The key of the `nth` row with this content, so that identical rows each get their call.
    pub(crate) fn occurrence(self, nth: i64) -> Self {
        Self::of([&self.0[..], &nth.to_le_bytes()])
    }
}

/// Laid out as a UUID (version 8), which is what many servers ask of an idempotency key.
impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Uuid::new_v8(self.0).fmt(formatter)
    }
}

/// A row's two identities.
#[derive(Clone, Copy)]
pub(crate) struct Keys {
    /// All of its content, and which of the identical rows it is.
    pub(crate) row: Key,
    /// Only the fields that the call uses.
    pub(crate) request: Key,
}

/// Hashes the text of some of a row's fields, by name. Column order and nulls play no part, since more input
/// can change the first and add the second.
#[derive(Clone)]
pub(crate) struct ContentHasher {
    effect: Key,
    columns: Vec<(String, usize)>,
}

impl ContentHasher {
    pub(crate) fn new(effect: Key, names: &[String], chosen: impl IntoIterator<Item = usize>) -> Self {
        let mut columns: Vec<_> = chosen.into_iter().map(|index| (names[index].clone(), index)).collect();
        columns.sort();
        columns.dedup();
        Self { effect, columns }
    }

    pub(crate) fn key(&self, values: &[Value]) -> Key {
        self.key_of_texts(|column| values[column].text())
    }

    pub(crate) fn key_of_texts<'a>(&'a self, text: impl Fn(usize) -> Option<&'a str>) -> Key {
        let fields = self.columns.iter().filter_map(|(name, index)| Some([name.as_str(), text(*index)?]));
        Key::of([&self.effect.0[..]].into_iter().chain(fields.flatten().map(str::as_bytes)))
    }
}
