//! The kernels that use each segment's spectrum.

use std::f64::consts::TAU;

use serde::Deserialize;

use super::pairwise::{need_segments, undefined_for_one_segment};
use crate::{BoxError, Layout, Output, Rows, Setup, Task};

fn by_frequency(setup: &Setup, rows: Rows) -> Result<(Layout, usize), BoxError> {
    let stft = setup.stft()?;
    Ok((Layout::new(rows).axis("frequency", "Hz", stft.frequencies()), stft.bins()))
}

pub(crate) fn power_spectrum(setup: &Setup) -> Result<Task, BoxError> {
    let (layout, bins) = by_frequency(setup, Rows::Channels)?;
    Ok(Task::with_dispatch(layout, move |job| {
        job.store(&Output::new(bins, job.chunk.spectra()?.power_spectrum(job.task.channels())?)?)
    }))
}

pub(crate) fn spectrogram(setup: &Setup) -> Result<Task, BoxError> {
    const MAX_SEGMENTS: usize = 1 << 24;
    let ((layout, bins), size) = (by_frequency(setup, Rows::Channels)?, setup.config.chunk_size());
    if setup.stft()?.segments(size) > MAX_SEGMENTS {
        return Err("a chunk has over 2^24 segments; lower chunk_size".into());
    }
    Ok(Task::with_dispatch(layout.outer_axis("offset", "s", setup.stft()?.times(size)), move |job| {
        let (spectra, channels) = (job.chunk.spectra()?, job.task.channels());
        job.store(&Output::with_shape(
            vec![channels.len(), spectra.segments(), bins],
            spectra.spectrogram(channels)?,
        )?)
    }))
}

pub(crate) fn bicoherence(setup: &Setup) -> Result<Task, BoxError> {
    need_segments(setup)?;
    let stft = setup.stft()?;
    let layout = Layout::new(Rows::Pairs).outer_axis("f1", "Hz", stft.signed_frequencies());
    let plane = [stft.nfft(), stft.bins()];
    Ok(Task::with_dispatch(layout.axis("f2", "Hz", stft.frequencies()), move |job| {
        let (spectra, pairs) = (job.chunk.spectra()?, job.task.pairs());
        let values = undefined_for_one_segment(spectra, spectra.bicoherence(pairs)?);
        job.store(&Output::with_shape(vec![pairs.len(), plane[0], plane[1]], values)?)
    }))
}

pub(crate) fn skw(setup: &Setup) -> Result<Task, BoxError> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Params {
        distance: Option<f64>,
        bins: Option<u16>,
    }
    let Params { distance, bins } = setup.params()?;
    let (unit, bins) =
        (if distance.is_some() { "rad per unit of distance" } else { "rad" }, bins.unwrap_or(64).into());
    let distance = Some(distance.unwrap_or(1.0))
        .filter(|it| *it > 0.0 && it.is_finite())
        .ok_or("distance must be above 0")?;
    if bins < 2 {
        return Err("bins must be at least 2".into());
    }
    let centre = |bin: usize| (bin as f64 - (bins / 2) as f64) * TAU / bins as f64 / distance;
    let (layout, width) = by_frequency(setup, Rows::Pairs)?;
    Ok(Task::with_dispatch(
        layout.outer_axis("wavenumber", unit, (0..bins).map(centre).collect()),
        move |job| {
            let pairs = job.task.pairs();
            job.store(&Output::with_shape(
                vec![pairs.len(), bins, width],
                job.chunk.spectra()?.wavenumber_spectrum(pairs, bins)?,
            )?)
        },
    ))
}
