//! Dates such as `2024-01-31`, gathered and then read side by side.

use std::ops::Range;

use super::digits::RUN;
use crate::kernel::{Lanes, Pass};
use crate::values::temporal::{date_words, iso_date_in};

/// Stands for a value that is no such date.
pub(super) const NO_DATE: i32 = i32::MIN;

/// Appends a value for each of `ranges`, and says whether all were dates. It stops at a run that has none.
pub(super) struct IsoDates<'a, I> {
    pub text: &'a [u8],
    pub ranges: I,
    pub values: &'a mut Vec<i32>,
}

impl<I: ExactSizeIterator<Item = Range<usize>>> Pass for IsoDates<'_, I> {
    type Output = bool;

    #[inline(always)]
    fn run<L: Lanes>(self, _: L) -> bool {
        let Self { text, mut ranges, values } = self;
        let ([mut years, mut months, mut days], mut dates) = ([[0; RUN]; 3], [NO_DATE; RUN]);
        let mut are_dates = true;
        while ranges.len() > 0 {
            let count = ranges.len().min(RUN);
            for (index, range) in (0..RUN).zip(&mut ranges) {
                let written = text.get(range).and_then(|it| it.try_into().ok());
                [years[index], months[index], days[index]] = written.map_or([0; 3], date_words);
            }
            let mut declined = 0_u32;
            for index in 0..count {
                dates[index] = iso_date_in([years[index], months[index], days[index]]).unwrap_or(NO_DATE);
                declined += u32::from(dates[index] == NO_DATE);
            }
            values.extend_from_slice(&dates[..count]);
            are_dates &= declined == 0;
            if declined as usize == RUN {
                break;
            }
        }
        are_dates
    }
}
