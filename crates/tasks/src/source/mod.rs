//! Where samples come from.

mod access;
mod arrays;
mod arrow;
mod clock;
mod file;
mod hdf5;
mod listener;
mod live;
mod numpy;
mod protocol;
mod sender;
mod wav;

pub use self::arrow::ArrowSource;
pub use self::file::open_file;
pub use self::listener::Listener;
pub use self::sender::{Pace, Sender};
use crate::{Metadata, Result};

/// The most channels that a source may have.
pub(crate) const MAX_CHANNELS: usize = 1 << 16;

/// A signal of several channels, read from start to end.
pub trait Source: Send + 'static {
    /// What to call the source in messages.
    fn name(&self) -> &str;

    /// The name of each channel.
    fn channels(&self) -> &[String];

    /// The next `samples` samples of every channel, laid out `[channel, sample]`. Fewer mean that the signal
    /// has ended as it should, or has a [`gap`](Self::gap); one that breaks off is an error.
    fn read(&mut self, samples: usize) -> Result<Vec<f64>>;

    /// How many samples each channel has in all, if that is known beforehand.
    fn total_samples(&self) -> Option<u64> {
        None
    }

    /// Passes over the next `samples` samples.
    fn skip(&mut self, samples: usize) -> Result<()> {
        self.read(samples).map(drop)
    }

    /// Goes back to the first sample, and says whether it could. One that can also knows its `total_samples`.
    fn rewind(&mut self) -> bool {
        false
    }

    /// After a short `read`: how many samples were lost before the signal goes on, or 0 at its end.
    fn gap(&mut self) -> u64 {
        0
    }

    /// Hears that the run has all the samples that it wants.
    fn close(&mut self) {}

    /// What the source says of itself, which is stored with the results. A config may leave `sample_rate` and
    /// `start_time` to the entries of those names.
    fn metadata(&self) -> Metadata {
        Metadata::new()
    }

    /// The columns of a table that are not channels, because they are not numbers.
    fn ignored_columns(&self) -> &[String] {
        &[]
    }

    /// The columns or arrays that were left out unasked, because they count the time.
    fn time_columns(&self) -> &[String] {
        &[]
    }
}
