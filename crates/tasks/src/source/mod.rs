//! Where samples come from.

mod access;
mod arrow;
mod npy;
mod tcp;

pub use self::arrow::ArrowSource;
pub use self::npy::NpySource;
pub use self::tcp::{Listener, Pace, Sender};
use crate::Result;

/// The most channels that a source may have.
pub(crate) const MAX_CHANNELS: usize = 1 << 16;

/// A signal of several channels, read from start to end.
pub trait Source: Send + 'static {
    /// What to call the source in messages.
    fn name(&self) -> &str;

    /// The name of each channel.
    fn channels(&self) -> &[String];

    /// The next `samples` samples of every channel, laid out `[channel, sample]`. Fewer mean that the signal
    /// has ended as it should; one that breaks off is an error.
    fn read(&mut self, samples: usize) -> Result<Vec<f64>>;

    /// How many samples each channel has in all, if that is known beforehand.
    fn total_samples(&self) -> Option<u64> {
        None
    }

    /// Passes over the next `samples` samples.
    fn skip(&mut self, samples: usize) -> Result<()> {
        self.read(samples).map(drop)
    }

    /// The columns of a table that are not channels, because they are not numbers.
    fn ignored_columns(&self) -> &[String] {
        &[]
    }
}
