//! The loop: plan for the current guess, run, and start again if the failure has taught something.

use std::cell::Cell;
use std::sync::Arc;
use std::time::SystemTime;

use chunkmill_exec::Watch;
use chunkmill_source::read::Rejects;
use chunkmill_sql::{Options, Origin, Outline};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::common::{DataFusionError, Result};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};

use super::attempt::{Scope, Stage};
use super::catalog::{Catalog, Opened, Opener, Scans, pending};
use super::{Attempt, Query, doubts};
use crate::session::Settings;

/// The least that a value of a result takes. A pivot is far wider than the rows that it reads.
const CELL_BYTES: usize = 8;

/// When the sources are first read through for their types, so that the query will not have to start again.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Settling {
    /// If it calls a function of the caller's, which must see no row twice.
    ForFunctions,
    /// Also if its rows have no order, so that those which were given cannot be passed over the next time.
    IfUnordered,
    /// Also unless a `LIMIT` may end the scan.
    UnlessLimited,
}

pub(super) struct Run<'a> {
    pub settings: &'a Settings,
    pub watch: &'a Watch,
    query: &'a Query,
    pub options: Options,
    pub opener: Option<&'a dyn Opener>,
    /// Every word that may name a column or a nested field.
    pub names: Vec<String>,
    pub opened: Opened,
    /// As of the last planning.
    pub scans: Scans,
    pub textual: Vec<Origin>,
    pub outline: Outline,
    pub settling: Settling,
    pub state: SessionState,
    /// How often the sources have been searched for the sake of a name or a type.
    pub searches: usize,
}

/// In microseconds since 1970.
pub(super) fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as i64)
}

impl<'a> Run<'a> {
    pub fn new(query: &'a Query, watch: &'a Watch) -> crate::Result<Self> {
        let settings = &*query.session.0;
        let output = query.additions.output.clone();
        Ok(Self {
            settings,
            watch,
            query,
            names: query.statement.words().iter().cloned().chain(output.words()).collect(),
            options: Options {
                output,
                now: now(),
                keeps_order: query.additions.keeps_order,
                skips_optional_rules: settings.skips_optional_rules,
                ..Options::default()
            },
            opened: Opened::default(),
            scans: Scans::default(),
            textual: Vec::new(),
            outline: Outline::default(),
            opener: None,
            settling: Settling::ForFunctions,
            state: settings.planner()?,
            searches: 0,
        })
    }

    pub fn until_settled<T>(&mut self, mut work: impl FnMut(&Attempt) -> Result<T>) -> crate::Result<T> {
        loop {
            let mut scope = Scope::new(self.watch);
            let rejects = self.settings.on_reject.as_ref().map(|_| Rejects::new(&self.settings.scratch));
            let rejects = rejects.transpose().map_err(DataFusionError::from)?.map(Arc::new);
            let stage = Cell::new(Stage::Planning);
            let outcome = self.plan(&scope.watch, rejects.as_ref()).and_then(|plan| {
                let Self { settings, state, opened: Opened { sources, .. }, .. } = &*self;
                scope.allow_for(settings, sources);
                // A producer's own scans count from its start.
                if self.opened.productions.is_empty() {
                    scope.watch.reset_progress();
                }
                work(&Attempt { settings, state, sources, plan, watch: &scope.watch, stage: &stage })
            });
            drop(scope);
            match outcome {
                Ok(value) => {
                    doubts::all(self).into_iter().for_each(|note| self.watch.note(note));
                    if let Some((rejects, handler)) = rejects.zip(self.settings.on_reject.as_ref()) {
                        rejects.replay(handler)?;
                    }
                    return Ok(value);
                }
                Err(error) => self.recover(error, stage.get())?,
            }
            if stage.get() > Stage::Planning {
                self.state = self.settings.planner()?;
            }
        }
    }

    /// A plan for scans under `watch`, once planning has no more to learn.
    pub fn settled_plan(&mut self, watch: &Watch) -> crate::Result<LogicalPlan> {
        loop {
            match self.plan(watch, None) {
                Ok(plan) => return Ok(plan),
                Err(error) => self.recover(error, Stage::Planning)?,
            }
        }
    }

    /// Binds the query to the columns as they are now guessed, opening the sources that it has not yet.
    fn plan(&mut self, attempt: &Watch, rejects: Option<&Arc<Rejects>>) -> Result<LogicalPlan> {
        // With wider types, a pivot may have other values.
        self.options.answers.clear();
        let planned = loop {
            let mut catalog = Catalog {
                settings: self.settings,
                state: &self.state,
                query: self.watch,
                attempt,
                rejects,
                provided: self.query.additions.providers.clone(),
                opened: &mut self.opened,
                opener: self.opener,
                session: &self.query.session,
                producers: &self.query.additions.producers,
                scans: Scans::default(),
                failure: None,
            };
            let planned = chunkmill_sql::plan(&self.query.statement, &mut catalog, &self.options);
            let Catalog { scans, failure, .. } = catalog;
            self.scans = scans;
            match (planned, failure) {
                (_, Some(failure)) => return Err(failure.into()),
                _ if self.scans.is_stale => {}
                (Ok(planned), None) if planned.is_question => {
                    let answer = self.answer(planned.plan, attempt)?;
                    self.options.answers.push(answer);
                }
                (planned, None) => break planned.map_err(crate::Error::Sql)?,
            }
        };
        let is_needed = planned.is_external || self.settling != Settling::ForFunctions && !planned.is_ordered;
        for (table, stops_early) in std::mem::take(&mut self.scans.guessed) {
            let is_wanted = is_needed || self.settling == Settling::UnlessLimited && !stops_early;
            if is_wanted && self.opened.unwritten.is_none() {
                let rows = LogicalPlanBuilder::scan("settled", provider_as_source(table), Some(Vec::new()))?;
                let count = chunkmill_functions::count_rows().lower(&|_| Ok(lit(1)))?;
                self.answer(rows.aggregate(Vec::<Expr>::new(), [count])?.build()?, attempt)?;
            }
        }
        (self.textual, self.outline) = (planned.textual, planned.outline);
        self.fit_to_scans(&planned.plan)?;
        self.query.additions.last_step.iter().try_fold(planned.plan, |plan, step| step(plan))
    }

    /// The few rows of a query that the binder needs.
    fn answer(&mut self, plan: LogicalPlan, watch: &Watch) -> Result<RecordBatch> {
        if self.opened.unwritten.is_some() {
            return Err(pending().into());
        }
        self.fit_to_scans(&plan)?;
        let (stage, sources) = (Cell::new(Stage::Planning), &self.opened.sources);
        let attempt =
            Attempt { settings: self.settings, state: &self.state, sources, plan, watch, stage: &stage };
        let (rows, mut batches) = (attempt.execute(attempt.physical(&attempt.plan)?), Vec::new());
        let schema = rows.schema.clone();
        rows.for_each(|batch| {
            batches.push(batch);
            Ok(())
        })?;
        Ok(concat_batches(&schema, &batches)?)
    }

    fn fit_to_scans(&mut self, plan: &LogicalPlan) -> Result<()> {
        let scans =
            || self.scans.all.iter().map(|(source, needs)| (self.opened.sources[*source].text(), needs));
        let widths = scans().filter_map(|(text, needs)| Some(text?.row_bytes(needs)));
        let rows = self
            .settings
            .budget
            .batch_rows(widths.fold(CELL_BYTES * plan.schema().fields().len(), usize::max));
        let options = self.state.config_mut().options_mut();
        options.set("datafusion.execution.batch_size", &rows.to_string())
    }
}
