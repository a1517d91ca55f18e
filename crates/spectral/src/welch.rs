use std::sync::Arc;

use fearless_simd::Level;

use crate::error::check_index;
use crate::product::Tiling;
use crate::{Error, Pair, Stft};

/// A plan for estimating the cross-spectra of chosen channel pairs by Welch's method.
///
/// Make it once and apply it to every chunk. Clones share it, and with it the memory of the cross-spectra that
/// have been dropped, which later ones reuse.
#[derive(Debug, Clone)]
pub struct Welch {
    pub(crate) stft: Stft,
    pub(crate) channels: usize,
    pub(crate) tiling: Arc<Tiling>,
    pub(crate) level: Level,
}

impl Welch {
    /// Plans for signals of `channels` channels. `pairs` may repeat, and each covers its reverse too.
    pub fn new(stft: Stft, channels: usize, pairs: &[Pair]) -> Result<Self, Error> {
        pairs.iter().try_for_each(|&(a, b)| check_index("channel", a.max(b), channels))?;
        Ok(Self { stft, channels, tiling: Arc::new(Tiling::new(channels, pairs)), level: Level::new() })
    }
}
