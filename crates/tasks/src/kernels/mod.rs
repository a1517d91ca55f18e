//! The built-in kernels.

mod command;
mod pairwise;
mod segments;
mod stats;

pub(crate) use self::command::Command;
pub(crate) use self::pairwise::Pairwise;
pub(crate) use self::segments::{bicoherence, power_spectrum, skw, spectrogram};
pub(crate) use self::stats::Stats;

/// The kernel that starts a program.
pub(crate) const COMMAND: &str = "command";
