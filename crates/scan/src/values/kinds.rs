//! The kinds of value that a column has been seen to hold.

use std::ops::{BitOr, BitOrAssign};

use serde::{Deserialize, Serialize};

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

    // In files that may have decimal commas: `1.5`, `1.234`, `1,234.5`, and their mirror images.
    pub const POINT: Self = Self(1 << 9);
    pub const POINT_OR_GROUP: Self = Self(1 << 10);
    pub const POINT_GROUPED: Self = Self(1 << 11);
    pub const COMMA: Self = Self(1 << 12);
    pub const COMMA_OR_GROUP: Self = Self(1 << 13);
    pub const COMMA_GROUPED: Self = Self(1 << 14);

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

    pub const NUMBER: Self = Self(Self::INTEGER.0 | Self::FLOAT.0);
    pub const MOMENT: Self = Self(Self::DATE.0 | Self::LOCAL_TIME.0 | Self::ZONED_TIME.0);
    pub const POINTS: Self = Self(Self::POINT.0 | Self::POINT_OR_GROUP.0 | Self::POINT_GROUPED.0);
    pub const COMMAS: Self = Self(Self::COMMA.0 | Self::COMMA_OR_GROUP.0 | Self::COMMA_GROUPED.0);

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

    /// Whether this could not be a column's name.
    pub fn is_typed(self) -> bool {
        self.has(Self::NUMBER | Self::MOMENT | Self::BOOLEAN | Self::CODE)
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
