//! Chooses batch sizes from how long batches take.

use std::time::{Duration, Instant};

/// Long enough to hide a thread's wake-up, short enough that work stays evenly spread.
const TARGET: Duration = Duration::from_micros(1000);

/// Starts at one item and grows only while full batches come back quickly, so slow items go one at a time.
/// Time spent waiting for a slow consumer counts too, which keeps the run-ahead short.
pub(crate) struct BatchSizer {
    size: usize,
    max: usize,
    in_progress: Option<(Instant, usize)>,
}

impl BatchSizer {
    pub(crate) fn new(max: usize) -> Self {
        Self { size: 1, max, in_progress: None }
    }

    /// The most that the next batch should hold, given that the last one is now done.
    pub(crate) fn next_size(&mut self) -> usize {
        if let Some((started, items)) = self.in_progress.take() {
            let elapsed = started.elapsed();
            if elapsed > TARGET * 4 {
                self.size = self.size.div_ceil(4);
            } else if elapsed > TARGET {
                self.size = self.size.div_ceil(2);
            } else if elapsed < TARGET / 2 && items >= self.size {
                self.size = self.size.saturating_mul(2).min(self.max);
            }
        }
        self.size
    }

    /// Notes the batch that has been at work since `started`.
    pub(crate) fn record(&mut self, started: Instant, items: usize) {
        self.in_progress = Some((started, items));
    }
}
