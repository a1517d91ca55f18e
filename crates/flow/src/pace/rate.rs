use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use crate::{Error, Result};

/// The most calls to start in any period of some length. They are spread evenly over it.
///
/// ```
/// # use chunkmill_flow::Rate;
/// # use std::time::Duration;
/// assert_eq!("30/m".parse::<Rate>()?, Rate::new(30, Duration::from_secs(60))?);
/// # Ok::<(), chunkmill_flow::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    pub(super) calls: NonZeroU32,
    pub(super) period: Duration,
}

impl Rate {
    /// At most `calls`, which must not be 0, in any `period`.
    pub fn new(calls: u32, period: Duration) -> Result<Self> {
        match NonZeroU32::new(calls) {
            Some(calls) => Ok(Self { calls, period }),
            None => Err(Error::Invalid("a rate must allow at least one call".into())),
        }
    }
}

impl FromStr for Rate {
    type Err = Error;

    /// Reads `N/s`, `N/m`, `N/h` or `N/d`.
    fn from_str(text: &str) -> Result<Self> {
        let (calls, unit) = text.split_once('/').unwrap_or_default();
        let seconds = match unit.trim() {
            "s" | "sec" | "second" => Some(1),
            "m" | "min" | "minute" => Some(60),
            "h" | "hour" => Some(3600),
            "d" | "day" => Some(86_400),
            _ => None,
        };
        match (calls.trim().parse(), seconds) {
            (Ok(calls), Some(seconds)) => Self::new(calls, Duration::from_secs(seconds)),
            _ => Err(Error::Invalid(format!(
                "'{text}' is not a rate; write a whole number per s, m, h or d, such as 100/s"
            ))),
        }
    }
}
