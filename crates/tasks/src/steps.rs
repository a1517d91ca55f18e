//! Takes a chunk's samples through the steps before `stft`.

use std::collections::BTreeMap;

use chunkmill_spectral::all_finite;

use crate::config::{Preprocess, Stage, Step};
use crate::normalize::{self, Offset};
use crate::program::{self, Program};
use crate::{BoxError, ChunkMeta, Config, Flaw, Metadata, Result};

/// The programs of the `command` steps, by the place of their step.
pub(crate) struct Programs(BTreeMap<usize, Program>);

impl Programs {
    pub fn start(config: &Config) -> Result<Self> {
        let sections = config.document.root()?.take("preprocess").elements();
        let mut programs = BTreeMap::new();
        for (place, (step, section)) in config.preprocess.steps.iter().zip(sections).enumerate() {
            if let Step::Command { .. } = step {
                let program = Program::start(section.parse()?, config.folder());
                programs.insert(place, program.map_err(|error| section.error(format!("command: {error}")))?);
            }
        }
        Ok(Self(programs))
    }
}

/// What a `command` step is told beside the samples.
pub(crate) struct Context<'a> {
    pub programs: &'a Programs,
    pub names: &'a [String],
    pub metadata: &'a Metadata,
}

/// The steps, with the state that they carry along one signal.
pub(crate) struct Steps {
    at_rest: Preprocess,
    stages: Vec<Stage>,
    offsets: Vec<Option<Offset>>,
}

impl Steps {
    pub fn new(config: &Config, offsets: Vec<Option<Offset>>) -> Self {
        Self { at_rest: config.preprocess.clone(), stages: config.preprocess.stages.clone(), offsets }
    }

    /// For a chunk that does not follow the one before.
    pub fn restart(&mut self) {
        self.stages.clone_from(&self.at_rest.stages);
    }

    /// Normalises the samples if the config says so, and lists the channels with something wrong.
    pub fn inspect(&self, meta: &ChunkMeta, values: &mut [f64]) -> Vec<(usize, Flaw)> {
        let inspect = |(index, channel): (usize, &mut [f64])| {
            let is_finite = all_finite(channel);
            let flaw = self
                .at_rest
                .normalize()
                .and_then(|step| normalize::apply(step, self.offsets[index], channel));
            if is_finite { flaw } else { Some(Flaw::NotFinite) }.map(|flaw| (index, flaw))
        };
        values.chunks_mut(meta.samples).enumerate().filter_map(inspect).collect()
    }

    /// Applies the other steps. If no task needs the chunk, it goes only as far as a later chunk depends on it.
    pub fn filter(
        &mut self,
        meta: &ChunkMeta,
        values: &mut [f64],
        is_needed: bool,
        context: &Context,
    ) -> Result<(), BoxError> {
        let carried = self
            .stages
            .iter()
            .rposition(|stage| matches!(stage, Stage::Causal(_)))
            .map_or(0, |last| last + 1);
        let (count, channels) = (if is_needed { self.stages.len() } else { carried }, context.names.len());
        for place in 0..count {
            match &mut self.stages[place] {
                Stage::Causal(filter) => filter.apply(values, channels)?,
                Stage::ZeroPhase(filter) => filter.apply_zero_phase(values, channels)?,
                Stage::Denoise(denoiser) => denoiser.apply(values, channels)?,
                &mut Stage::Command(step) => {
                    if let Err(error) = self.command(step, meta, values, context) {
                        self.stages[place..].clone_from_slice(&self.at_rest.stages[place..]);
                        return Err(format!("the `command` step: {error}").into());
                    }
                }
            }
        }
        Ok(())
    }

    fn command(
        &self,
        step: usize,
        meta: &ChunkMeta,
        values: &mut [f64],
        context: &Context,
    ) -> Result<(), BoxError> {
        let Step::Command { params } = &self.at_rest.steps[step] else { return Ok(()) };
        let metadata = program::request_metadata(meta, params, context.metadata);
        let reply =
            context.programs.0[&step].ask(context.names.iter(), values.chunks(meta.samples), metadata)?;
        let (given, got) = ((meta.samples, context.names.len()), (reply.rows(), reply.columns.len()));
        if given != got {
            return Err(format!("it was given {given:?} rows and columns, but replied with {got:?}").into());
        }
        values
            .chunks_mut(meta.samples)
            .zip(&reply.columns)
            .for_each(|(channel, new)| channel.copy_from_slice(new));
        Ok(())
    }
}
