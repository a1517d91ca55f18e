use chunkmill_spectral::{Pair, Spectra};

use crate::{BoxError, Chunk, Kernel, Layout, Output, Rows, Setup, TaskInfo};

type Measure = fn(&Spectra, &[Pair]) -> Result<Vec<f64>, chunkmill_spectral::Error>;

/// A measure of the chunk's shared cross-spectrum, with a row per pair.
pub(crate) struct Pairwise {
    layout: Layout,
    width: usize,
    measure: Measure,
    compares_segments: bool,
}

impl Pairwise {
    pub fn by_frequency(setup: &Setup, measure: Measure) -> Result<Self, BoxError> {
        Ok(Self::new("frequency", "Hz", setup.stft()?.frequencies(), measure))
    }

    /// For a measure of how steady the phase is from segment to segment.
    pub fn across_segments(setup: &Setup, measure: Measure) -> Result<Self, BoxError> {
        need_segments(setup)?;
        Ok(Self { compares_segments: true, ..Self::by_frequency(setup, measure)? })
    }

    pub fn by_lag(setup: &Setup, measure: Measure) -> Result<Self, BoxError> {
        Ok(Self::new("lag", "s", setup.stft()?.lags(), measure))
    }

    fn new(name: &str, unit: &str, axis: Vec<f64>, measure: Measure) -> Self {
        Self {
            width: axis.len(),
            layout: Layout::new(Rows::Pairs).axis(name, unit, axis),
            measure,
            compares_segments: false,
        }
    }
}

impl Kernel for Pairwise {
    fn layout(&self) -> Layout {
        self.layout.clone()
    }

    fn calculate(&self, chunk: &Chunk, task: &TaskInfo) -> Result<Output, BoxError> {
        let spectra = chunk.spectra()?;
        let values = (self.measure)(spectra, task.pairs())?;
        Output::new(
            self.width,
            if self.compares_segments { undefined_for_one_segment(spectra, values) } else { values },
        )
    }
}

pub(super) fn need_segments(setup: &Setup) -> Result<(), BoxError> {
    match setup.stft()?.segments(setup.config.chunk_size()) {
        ..2 => {
            Err("a chunk holds one segment, of which this is always 1; lower nfft, or raise chunk_size"
                .into())
        }
        _ => Ok(()),
    }
}

/// One segment agrees with itself perfectly, which would read as an event.
pub(super) fn undefined_for_one_segment(spectra: &Spectra, mut values: Vec<f64>) -> Vec<f64> {
    if spectra.segments() < 2 {
        values.fill(f64::NAN);
    }
    values
}
