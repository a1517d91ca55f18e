//! The loop: plan for the current guess, run, and start again if the failure has taught something.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use chunkmill_exec::{Joins, Watch};
use chunkmill_scan::{Selection, same_name};
use chunkmill_source::read::Rejects;
use chunkmill_source::{Constants, Needs, Source};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::{Result, TableReference, internal_datafusion_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, Projection};
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::{Ident, Statement};

use super::attempt::{Scope, Stage};
use super::compose::Additions;
use super::{Attempt, Query, doubts};
use crate::bind::{self, Mentions, spelling};
use crate::session::Settings;
use crate::{Error, ErrorKind};

pub(super) struct Run<'a> {
    pub settings: &'a Settings,
    pub watch: &'a Watch,
    pub statement: Statement,
    additions: &'a Additions,
    pub mentions: Mentions,
    pub sources: Vec<Source>,
    /// For each source, its columns and what is needed of them, as of the last planning.
    pub schemas: Vec<SchemaRef>,
    pub needs: Vec<Needs>,
    pub joins: Joins,
    pub state: SessionState,
    /// How often the sources have been searched for the sake of a name or a type.
    pub searches: usize,
}

impl<'a> Run<'a> {
    pub fn new(query: &'a Query, watch: &'a Watch) -> crate::Result<Self> {
        let settings = &*query.session.0;
        let mut statement = query.statement.clone();
        let additions = &query.additions;
        let mut requests = bind::name_tables(&mut statement, &settings.options)?;
        requests.retain(|request| additions.providers.iter().all(|(name, _)| *name != request.table));
        let mut mentions = Mentions::of(&mut statement);
        mentions.names.extend_from_slice(&additions.names);
        let state = settings.planner(Joins::Hashed)?;
        let at = settings.scan_context(&state, watch, None);
        let sources = requests.into_iter().map(|mut request| {
            let stdin =
                request.paths.iter().any(|path| path == "-").then(|| settings.stdin(watch)).transpose()?;
            request.paths = request.paths.iter().map(|path| settings.locate(path)).collect();
            let likely_files = |constants: &Constants| mentions.likely_files(constants, &state);
            Ok(Source::open(request, stdin, likely_files, &at)?)
        });
        let sources = sources.collect::<crate::Result<_>>();
        watch.check()?;
        let (schemas, needs, joins) = (Vec::new(), Vec::new(), Joins::Hashed);
        Ok(Self {
            settings,
            watch,
            statement,
            additions,
            mentions,
            sources: sources?,
            schemas,
            needs,
            joins,
            state,
            searches: 0,
        })
    }

    pub fn until_settled<T>(mut self, mut work: impl FnMut(&Attempt) -> Result<T>) -> crate::Result<T> {
        loop {
            let scope = Scope::new(self.settings, self.watch, &self.sources);
            let watch = &scope.watch;
            let rejects = self.settings.on_reject.as_ref().map(|_| Rejects::new(&self.settings.scratch));
            let rejects =
                rejects.transpose().map_err(datafusion::common::DataFusionError::from)?.map(Arc::new);
            let stage = Cell::new(Stage::Planning);
            let outcome = self.plan(watch, rejects.as_ref()).and_then(|plan| {
                let Self { settings, state, sources, .. } = &self;
                watch.reset_progress();
                work(&Attempt { settings, state, sources, plan, watch, stage: &stage })
            });
            drop(scope);
            match outcome {
                Ok(value) => {
                    doubts::all(&self).into_iter().for_each(|note| self.watch.note(note));
                    if let Some((rejects, handler)) = rejects.zip(self.settings.on_reject.as_ref()) {
                        rejects.replay(handler)?;
                    }
                    return Ok(value);
                }
                Err(error) => self.recover(error, stage.get())?,
            }
            if stage.get() > Stage::Planning {
                self.state = self.settings.planner(self.joins)?;
            }
        }
    }

    /// Plans twice: with all columns to learn what is needed, and then with just that.
    fn plan(&mut self, watch: &Watch, rejects: Option<&Arc<Rejects>>) -> Result<LogicalPlan> {
        loop {
            self.needs.clear();
            self.register(watch, rejects)?;
            let paths: Vec<_> =
                self.schemas.iter().flat_map(|schema| spelling::paths(schema.fields())).collect();
            spelling::respell(
                &mut self.statement,
                paths.iter().filter_map(|path| path.last()),
                &self.mentions.aliases,
            );
            let plan = self.plan_statement()?;
            if self.sources.iter().all(|source| source.text().is_none()) {
                return Ok(plan);
            }
            self.needs = self.needs_of(Needs::of(&plan)?);
            if !self.complete_stars()? {
                doubts::refuse_unclear_dates(self)?;
                self.size_batches()?;
                self.register(watch, rejects)?;
                return self.plan_statement();
            }
        }
    }

    fn size_batches(&mut self) -> Result<()> {
        let widths = self
            .sources
            .iter()
            .zip(&self.needs)
            .filter_map(|(source, needs)| Some(source.text()?.row_bytes(needs)));
        let rows = self.settings.budget.batch_rows(widths.max().unwrap_or(0));
        self.state.config_mut().options_mut().set("datafusion.execution.batch_size", &rows.to_string())
    }

    fn register(&mut self, watch: &Watch, rejects: Option<&Arc<Rejects>>) -> Result<()> {
        let at = self.settings.scan_context(&self.state, watch, rejects);
        self.schemas.clear();
        for (position, source) in self.sources.iter().enumerate() {
            let table = source.provider(position, self.needs.get(position), &at)?;
            self.schemas.push(table.schema());
            self.provide(&source.table, table)?;
        }
        self.additions.providers.iter().try_for_each(|(name, table)| self.provide(name, table.clone()))
    }

    fn provide(&self, name: &str, table: Arc<dyn TableProvider>) -> Result<()> {
        let catalog = self.state.schema_for_ref(TableReference::bare(name))?;
        catalog.deregister_table(name)?;
        catalog.register_table(name.to_owned(), table).map(drop)
    }

    fn plan_statement(&self) -> Result<LogicalPlan> {
        let mut statement = self.statement.clone();
        bind::hide_from_stars(&mut statement, &self.sources);
        let planning = async {
            match self.whole_table(&statement) {
                // DataFusion plans a select list in time that grows with the square of its length.
                Some(name) => {
                    let table = self.state.schema_for_ref(TableReference::bare(name))?.table(name).await?;
                    let table = table.ok_or_else(|| internal_datafusion_err!("{name} is not registered"))?;
                    let scan = LogicalPlanBuilder::scan(
                        TableReference::bare(name),
                        provider_as_source(table),
                        None,
                    )?
                    .build()?;
                    let columns = scan.schema().clone();
                    Ok(LogicalPlan::Projection(Projection::new_from_schema(Arc::new(scan), columns)))
                }
                None => self.state.statement_to_plan(parser::Statement::Statement(statement.into())).await,
            }
        };
        let plan = self.settings.runtime.block_on(planning)?;
        self.additions.last_step.iter().try_fold(plan, |plan, step| step(plan))
    }

    /// The source, if the statement is no more than `SELECT * FROM` it.
    fn whole_table(&self, statement: &Statement) -> Option<&str> {
        let [source] = &self.sources[..] else { return None };
        let whole = format!("SELECT * FROM {}", Ident::with_quote('"', &source.table));
        (statement.to_string() == whole).then_some(&source.table)
    }

    /// A star wants columns that are yet to be seen only if all that it stands for now is used.
    fn needs_of(&self, mut by_table: HashMap<String, Needs>) -> Vec<Needs> {
        let for_source = |source: &Source| {
            let mut needs = by_table.remove(&source.table).unwrap_or_default();
            let is_left_out = |name| self.mentions.left_out.iter().any(|it| same_name(it, name));
            let is_used = |name| needs.selection.get(name) == Some(&Selection::Whole) || is_left_out(name);
            needs.is_whole = self.mentions.starred.contains(&source.table)
                && source.text().is_some_and(|text| text.guess.shape.names().all(is_used));
            needs
        };
        self.sources.iter().map(for_source).collect()
    }

    /// Reads the headers of the files under a star. Says whether that may have changed the columns.
    fn complete_stars(&mut self) -> Result<bool> {
        let mut has_changed = false;
        for (source, _) in self.sources.iter_mut().zip(&self.needs).filter(|(_, needs)| needs.is_whole) {
            let table = source.table.clone();
            let Some(text) = source.text_mut() else { continue };
            if text.guess.shape.has_endless_keys() {
                let advice = "name the keys that you want, or select raw";
                return Err(Error::query(
                    ErrorKind::Unsupported,
                    format!("the records of {table} have too many different keys for *; {advice}"),
                )
                .into());
            }
            has_changed |= text.guess.read_headers(&text.files, text.files.likely.len())?;
        }
        Ok(has_changed)
    }
}
