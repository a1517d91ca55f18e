//! Signal kernels on plain slices: Butterworth filters, wavelet denoising, and the spectra of many channels.
//!
//! Samples are `f64`, laid out `[channel, sample]`. Results follow SciPy's conventions. The widest SIMD
//! that the processor has is chosen at run time, and no thread is started.
//!
//! ```
//! use chunkmill_spectral::{Stft, Welch};
//!
//! // A 125 Hz tone, and the same tone a quarter of a turn later.
//! let angle = |n: i32| std::f64::consts::TAU * 125.0 * f64::from(n) / 1000.0;
//! let samples: Vec<f64> = (0..1024).map(|n| angle(n).cos()).chain((0..1024).map(|n| angle(n).sin())).collect();
//!
//! let welch = Welch::new(Stft::new(64, 1000.0)?, 2, &[(0, 1)])?;
//! let phase = welch.spectra(samples)?.cross_phase(&[(0, 1)])?;
//! assert!((phase[8] + std::f64::consts::FRAC_PI_2).abs() < 1e-12);
//! # Ok::<(), chunkmill_spectral::Error>(())
//! ```

mod bandpass;
mod butterworth;
mod daubechies;
mod error;
mod lanes;
mod measure;
mod parts;
mod product;
mod segments;
mod spectra;
mod stft;
mod wavelet;
mod welch;

pub use bandpass::Bandpass;
pub use error::Error;
#[doc(hidden)]
pub use lanes::all_finite;
pub use spectra::Spectra;
pub use stft::{Detrend, Stft, Window};
pub use wavelet::{Denoiser, Shrinkage, Threshold};
pub use welch::Welch;

/// A complex number of two `f64`.
pub type Complex = realfft::num_complex::Complex<f64>;

/// Two channel indices: the reference, then the channel compared with it.
pub type Pair = (usize, usize);
