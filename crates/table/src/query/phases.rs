//! Several plans of one query, on the same sources and with all that each has taught about them.

use chunkmill_source::{Request, ScanContext, Source};
use chunkmill_sql::{Outline, Output, Phase, SourceId};
use datafusion::logical_expr::LogicalPlan;

use super::run::Run;
use super::{Attempt, Kept, Settling};
use crate::{QueryHandle, Result};

pub(crate) struct Phases<'a> {
    pub(super) run: Run<'a>,
    pub(super) handle: &'a QueryHandle,
}

impl Phases<'_> {
    /// Calls `work` with a plan for the guessed columns, and again whenever its failure improves the guess.
    pub fn run<T>(
        &mut self,
        phase: Option<Phase>,
        mut work: impl FnMut(&Attempt) -> datafusion::common::Result<T>,
    ) -> Result<T> {
        self.run.options.phase = phase;
        self.run.until_settled(|attempt| {
            self.handle.set_schema(attempt.plan.schema().inner().clone());
            work(attempt)
        })
    }

    /// Plans the query without running it, and so opens its sources.
    pub fn plan(&mut self, phase: Option<Phase>) -> Result<LogicalPlan> {
        self.run.options.phase = phase;
        self.run.settled_plan(&self.handle.watch)
    }

    /// As of the last plan that had a phase.
    pub fn outline(&self) -> &Outline {
        &self.run.outline
    }

    pub fn sources(&self) -> &[Source] {
        &self.run.opened.sources
    }

    pub fn sources_mut(&mut self) -> &mut [Source] {
        &mut self.run.opened.sources
    }

    /// How each source was opened.
    pub fn requests(&self) -> &[Request] {
        &self.run.opened.located
    }

    /// Puts what `open` gives in the place of a source.
    pub fn reopen(
        &mut self,
        position: SourceId,
        open: impl FnOnce(&Request, &ScanContext) -> Result<Option<Source>>,
    ) -> Result<()> {
        let Run { settings, state, watch, opened, .. } = &mut self.run;
        if let Some(source) = open(&opened.located[position], &settings.scan_context(state, watch, None))? {
            opened.sources[position] = source;
        }
        Ok(())
    }

    pub fn set_kept(&mut self, kept: Kept) {
        self.run.opened.kept = Some(kept);
    }

    pub fn set_settling(&mut self, settling: Settling) {
        self.run.settling = settling;
    }

    pub fn set_output(&mut self, output: Output) {
        self.run.options.output = output;
    }

    pub fn note(&self, note: String) {
        self.handle.watch.note(note);
    }
}
