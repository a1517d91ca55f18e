//! One date or timestamp, outside any column.

use crate::values::{Kinds, Value, temporal};

/// The seconds and nanoseconds since 1970 of a date or timestamp in any spelling that a file may have, and whether
/// it names a zone.
///
/// `01/02/2024` has none, since only other values could tell its day from its month.
pub fn read_moment(text: &str) -> Option<(i64, u32, bool)> {
    let read = |month_first| match temporal::read(text.as_bytes(), month_first)? {
        (kinds, Value::Moment { seconds, nanos }) => Some((seconds, nanos, kinds.has(Kinds::ZONED_TIME))),
        _ => None,
    };
    match (read(false), read(true)) {
        (Some(day_first), Some(month_first)) => (day_first == month_first).then_some(day_first),
        (day_first, month_first) => day_first.or(month_first),
    }
}
