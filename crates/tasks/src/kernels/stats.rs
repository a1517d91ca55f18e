use chunkmill_stats::{Extrema, Kurtosis, Mean, Skewness, Statistic, Variance};

use crate::{BoxError, Chunk, Kernel, Layout, Output, Rows, TaskInfo};

const COLUMNS: [&str; 7] = ["count", "mean", "stddev", "min", "max", "skewness", "kurtosis"];

/// Summary statistics of each channel. One that is undefined is NaN.
pub(crate) struct Stats;

impl Kernel for Stats {
    fn layout(&self) -> Layout {
        Layout::new(Rows::Channels)
    }

    fn calculate(&self, chunk: &Chunk, task: &TaskInfo) -> Result<Output, BoxError> {
        Output::named(
            COLUMNS,
            task.channels().iter().flat_map(|&index| summarise(chunk.channel(index))).collect(),
        )
    }
}

fn summarise(samples: &[f64]) -> [f64; COLUMNS.len()] {
    let mut state = (Mean::new(), Variance::new(), Extrema::new(), Skewness::new(), Kurtosis::new());
    state.update_all(samples);
    let (mean, variance, extrema, skewness, kurtosis) = state;
    let (min, max) = extrema.value().unzip();
    let count = Some(samples.len() as f64);
    [count, mean.value(), variance.stddev(), min, max, skewness.population(), kurtosis.population()]
        .map(|value| value.unwrap_or(f64::NAN))
}
