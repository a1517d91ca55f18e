//! A value, and the kinds of value that a column has been seen to hold.

use std::ops::{BitOr, BitOrAssign};

use serde::{Deserialize, Serialize};

/// A value under the conventions of its column.
#[derive(Debug, Clone, Copy, PartialEq)]
#[cfg_attr(not(feature = "arrow"), allow(dead_code, reason = "the sniffer needs only the kinds"))]
pub(crate) enum Value {
    Null,
    Boolean(bool),
    Integer(i128),
    Float(f64),
    /// Since 1970, in UTC if the text names a zone.
    Moment {
        seconds: i64,
        nanos: u32,
    },
    /// Microseconds since midnight.
    Clock(i64),
    Text,
}

/// A set of observations. It only grows, so guessing again always comes to an end.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Kinds(u32);

#[cfg_attr(not(feature = "arrow"), allow(dead_code, reason = "the sniffer needs only some"))]
impl Kinds {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u32::MAX);
    /// `NA` and its like: null among typed values, text among text.
    pub const NULL_WORD: Self = Self(1);
    pub const TEXT: Self = Self(1 << 1);
    /// Digits that a number would not keep as they are: `007` or `+4930123456`.
    pub const CODE: Self = Self(1 << 2);
    pub const BOOLEAN: Self = Self(1 << 3);
    pub const INTEGER: Self = Self(1 << 4);
    /// An integer that a float would round.
    pub const WIDE: Self = Self(1 << 5);
    /// An integer beyond 64 bits.
    pub const BIG: Self = Self(1 << 6);
    pub const FLOAT: Self = Self(1 << 7);
    /// `NaN` or `inf`: a float among numbers, text otherwise.
    pub const NON_FINITE: Self = Self(1 << 8);

    /// An integer among numbers, and else an identifier: `"12"` in JSON, or `555 123 456`.
    pub const DIGITS: Self = Self(1 << 9);

    // In files whose decimal mark is not certain.
    /// Shows a decimal point: `1.5`, `0.123` or `1,234,567`.
    pub const POINT: Self = Self(1 << 10);
    pub const COMMA: Self = Self(1 << 11);
    /// Shows another mark than its file does, so that the column goes by its own values.
    pub const OTHER_MARK: Self = Self(1 << 12);
    /// `1.234` or `1,234`.
    pub const EITHER_MARK: Self = Self(1 << 13);
    /// The same, in a file that does not settle it.
    pub const UNMARKED: Self = Self(1 << 14);

    pub const DATE: Self = Self(1 << 15);
    pub const LOCAL_TIME: Self = Self(1 << 16);
    pub const ZONED_TIME: Self = Self(1 << 17);
    pub const NANOS: Self = Self(1 << 18);
    /// Too far from 1970 to count in nanoseconds.
    pub const FAR: Self = Self(1 << 19);
    pub const DAY_FIRST: Self = Self(1 << 20);
    pub const MONTH_FIRST: Self = Self(1 << 21);
    pub const EITHER_FIRST: Self = Self(1 << 22);

    // What JSON calls the value.
    pub const STRING: Self = Self(1 << 23);
    pub const LITERAL: Self = Self(1 << 24);
    pub const OBJECT: Self = Self(1 << 25);
    pub const ARRAY: Self = Self(1 << 26);
    /// An object with too many keys, or a value nested too deep, to make columns of.
    pub const SHAPELESS: Self = Self(1 << 27);

    /// A time of day.
    pub const CLOCK: Self = Self(1 << 28);
    /// `--`, `?` and their like: text, which says nothing of what the column holds.
    pub const PLACEHOLDER: Self = Self(1 << 29);

    pub const NUMBER: Self = Self(Self::INTEGER.0 | Self::FLOAT.0);
    pub const MOMENT: Self = Self(Self::DATE.0 | Self::LOCAL_TIME.0 | Self::ZONED_TIME.0);
    pub const TYPED: Self =
        Self(Self::NUMBER.0 | Self::DIGITS.0 | Self::MOMENT.0 | Self::CLOCK.0 | Self::BOOLEAN.0);

    /// Whether any of `kinds` is here.
    #[inline]
    pub fn has(self, kinds: Self) -> bool {
        self.0 & kinds.0 != 0
    }

    #[inline]
    pub fn has_all(self, kinds: Self) -> bool {
        self.0 & kinds.0 == kinds.0
    }

    pub fn only(self, kinds: Self) -> Self {
        Self(self.0 & kinds.0)
    }

    #[inline]
    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }

    pub fn without(self, kinds: Self) -> Self {
        Self(self.0 & !kinds.0)
    }

    /// The same, for an integer that may be an identifier.
    pub fn as_digits(self) -> Self {
        if self.has(Self::FLOAT) {
            self
        } else {
            self.without(Self::INTEGER) | Self::DIGITS.when(self.has(Self::INTEGER))
        }
    }

    /// Whether there is a number, date, time or boolean.
    pub fn is_typed(self) -> bool {
        self.has(Self::TYPED)
    }

    /// Whether there are such values, and no text.
    pub fn is_all_typed(self) -> bool {
        self.is_typed() && !self.has(Self::TEXT)
    }

    /// Whether the like of `1,234` is left to the column's other values to settle.
    pub fn needs_own_mark(self) -> bool {
        self.has(Self::UNMARKED) || self.has_all(Self::EITHER_MARK | Self::OTHER_MARK)
    }

    /// Whether they then show no decimal mark, or both.
    pub fn mark_is_unknown(self) -> bool {
        self.needs_own_mark() && self.has(Self::POINT) == self.has(Self::COMMA)
    }

    pub fn order_is_unknown(self) -> bool {
        let (day, month) = (self.has(Self::DAY_FIRST), self.has(Self::MONTH_FIRST));
        day && month || self.has(Self::EITHER_FIRST) && !day && !month
    }

    pub fn mixes_zones(self) -> bool {
        self.has(Self::ZONED_TIME) && self.has(Self::DATE | Self::LOCAL_TIME)
    }

    pub fn each() -> impl Iterator<Item = Self> {
        (0..u32::BITS).map(|bit| Self(1 << bit))
    }
}

impl BitOr for Kinds {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Kinds {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
