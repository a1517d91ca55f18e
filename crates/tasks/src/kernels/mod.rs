//! The built-in kernels.

mod command;
mod pairwise;
mod stats;

use chunkmill_spectral::Spectra;

use self::pairwise::Pairwise;
use crate::Registry;

/// The kernel that starts a program.
pub(crate) const COMMAND: &str = "command";

pub(crate) fn register(registry: Registry) -> Registry {
    registry
        .kernel("coherence", |setup| Pairwise::by_frequency(setup, Spectra::coherence))
        .kernel("cross_power", |setup| Pairwise::by_frequency(setup, Spectra::cross_power))
        .kernel("cross_phase", |setup| Pairwise::by_frequency(setup, Spectra::cross_phase))
        .kernel("phase_locking", |setup| Pairwise::by_frequency(setup, Spectra::phase_locking))
        .kernel("cross_correlation", |setup| Pairwise::by_lag(setup, Spectra::cross_correlation))
        .kernel("stats", |_| Ok(stats::Stats))
        .kernel(COMMAND, command::Command::new)
}
