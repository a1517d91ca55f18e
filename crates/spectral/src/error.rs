use crate::Pair;

/// Why a filter or transform cannot be built or applied.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of range.
    #[error("{name} must be {expected}, not {value}")]
    Setting {
        /// The setting, as the constructor names it.
        name: &'static str,
        /// The values that it may take.
        expected: String,
        /// The value given.
        value: f64,
    },
    /// The samples cannot be cut into channels of one length.
    #[error("{values} values are not {channels} channels of equal length")]
    Shape {
        /// How many values were given.
        values: usize,
        /// How many channels were expected.
        channels: usize,
    },
    /// The channels are shorter than one segment.
    #[error("{samples} samples do not hold one segment of {nfft}")]
    TooShort {
        /// Samples per channel.
        samples: usize,
        /// Samples per segment.
        nfft: usize,
    },
    /// An index is past the end.
    #[error("there is no {what} {index}: there are {count}, numbered from 0")]
    OutOfRange {
        /// `"channel"` or `"segment"`.
        what: &'static str,
        /// The index given.
        index: usize,
        /// How many there are.
        count: usize,
    },
    /// A pair was asked for that was not given to [`Welch::new`](crate::Welch::new).
    #[error("the pair {0:?} is not among those that the cross-spectrum covers")]
    UnplannedPair(Pair),
}

pub(crate) fn require(holds: bool, name: &'static str, expected: &str, value: f64) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Setting { name, expected: expected.to_owned(), value }) }
}

pub(crate) fn check_sample_rate(rate: f64) -> Result<(), Error> {
    require(rate.is_finite() && rate > 0.0, "sample_rate", "above 0", rate)
}

pub(crate) fn check_index(what: &'static str, index: usize, count: usize) -> Result<(), Error> {
    if index < count { Ok(()) } else { Err(Error::OutOfRange { what, index, count }) }
}

pub(crate) fn samples_per_channel(values: usize, channels: usize) -> Result<usize, Error> {
    match values.checked_rem(channels) {
        Some(0) => Ok(values / channels),
        _ => Err(Error::Shape { values, channels }),
    }
}
