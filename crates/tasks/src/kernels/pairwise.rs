use chunkmill_spectral::{Pair, Spectra};

use crate::{BoxError, Chunk, Kernel, Layout, Output, Rows, Setup, TaskInfo};

type Measure = fn(&Spectra, &[Pair]) -> Result<Vec<f64>, chunkmill_spectral::Error>;

/// A measure of the chunk's shared cross-spectrum, with a row per pair.
pub(crate) struct Pairwise {
    layout: Layout,
    width: usize,
    measure: Measure,
}

impl Pairwise {
    pub fn by_frequency(setup: &Setup, measure: Measure) -> Result<Self, BoxError> {
        Ok(Self::new("frequency", "Hz", setup.stft()?.frequencies(), measure))
    }

    pub fn by_lag(setup: &Setup, measure: Measure) -> Result<Self, BoxError> {
        Ok(Self::new("lag", "s", setup.stft()?.lags(), measure))
    }

    fn new(name: &str, unit: &str, axis: Vec<f64>, measure: Measure) -> Self {
        Self { width: axis.len(), layout: Layout::new(Rows::Pairs).axis(name, unit, axis), measure }
    }
}

impl Kernel for Pairwise {
    fn layout(&self) -> Layout {
        self.layout.clone()
    }

    fn calculate(&self, chunk: &Chunk, task: &TaskInfo) -> Result<Output, BoxError> {
        Output::new(self.width, (self.measure)(chunk.spectra()?, task.pairs())?)
    }
}
