//! A query's sources, as the binder sees them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chunkmill_exec::{SharedTable, Watch};
use chunkmill_output::collision::lands_on;
use chunkmill_scan::{Cause, Input, Selection};
use chunkmill_source::read::Rejects;
use chunkmill_source::store::StoreTable;
use chunkmill_source::{self as source, Constants, Content, InOrder, ScanContext, Source, Twin};
use chunkmill_sql::{
    ColumnStatistics, Doubt, EDITED_ROWS, Growth, Needs, Order, Origin, Request, SourceId, Sources,
    Statistics, Table, spelled_name,
};
use chunkmill_store::folder::Folder;
use chunkmill_store::{Chunk, Store, schema};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{FieldRef, Schema, SchemaRef};
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::attempt::launcher;
use super::options;
use super::produced::{ProducedTable, Producer, Production};
use crate::session::Settings;
use crate::{Error, ErrorKind, Result, Session};

/// A table that is run once may keep this fraction of the pool.
const SHARED_FRACTION: usize = 16;
/// Tables in memory are numbered from here, after any number of sources.
const FIRST_PROVIDED: SourceId = usize::MAX / 2;

/// Has a say in how a query's files are opened.
pub(crate) trait Opener {
    /// `None` leaves the source at this position to be opened as it is.
    fn open(&self, position: SourceId, request: &source::Request, at: &ScanContext)
    -> Result<Option<Source>>;

    /// Whether the source is followed, once that has been settled.
    fn is_followed(&self, position: SourceId) -> Option<bool>;
}

/// Chunks that the query reads under no path: the states of its cuts, or the rows that a `DELETE` is asked about.
pub(crate) struct Kept {
    pub folder: Folder,
    /// Those of a store. A state has the columns that the query now gives it.
    pub schema: Option<SchemaRef>,
    pub chunks: Vec<Vec<Chunk>>,
}

/// The sources that a query has opened. They keep what they have learnt from one attempt to the next.
#[derive(Default)]
pub(super) struct Opened {
    requests: Vec<Request>,
    pub sources: Vec<Source>,
    /// How each was opened.
    pub located: Vec<source::Request>,
    pub kept: Option<Kept>,
    pub productions: Vec<(String, Production)>,
    /// Set if the query is only checked: the files and folders that an earlier statement is yet to write.
    pub unwritten: Option<Vec<PathBuf>>,
}

/// What ends the checking of a query that cannot be planned without reading rows.
pub(super) fn pending() -> Error {
    let message = "this depends on rows that have not been read";
    chunkmill_sql::Error::new(chunkmill_sql::ErrorKind::Unsupported, message)
        .because(chunkmill_sql::Cause::Pending)
        .into()
}

/// Whether a source at `path`, which may be a glob, could hold something of what is written to `output`.
fn may_read(path: &str, output: &Path) -> bool {
    let is_fixed = |start: &&Path| !start.to_string_lossy().contains(['*', '?', '[']);
    let fixed = Path::new(".").join(Path::new(path).ancestors().find(is_fixed).unwrap_or(Path::new("")));
    path.starts_with('~') || lands_on(&fixed, output) || lands_on(output, &fixed)
}

/// What one planning has asked of the sources.
#[derive(Default)]
pub(super) struct Scans {
    pub all: Vec<(SourceId, source::Needs)>,
    /// The columns and fields that are parsed.
    pub used: BTreeSet<Origin>,
    /// The scans that may yet meet a wider type, each with whether a `LIMIT` may end it.
    pub guessed: Vec<(Arc<dyn TableProvider>, bool)>,
    /// Whether a source has gained columns since the query was bound.
    pub is_stale: bool,
}

pub(super) struct Catalog<'a> {
    pub settings: &'a Settings,
    pub state: &'a SessionState,
    /// The query's, for the sources, which outlive an attempt.
    pub query: &'a Watch,
    /// The attempt's, for its scans.
    pub attempt: &'a Watch,
    pub rejects: Option<&'a Arc<Rejects>>,
    pub provided: Vec<(String, Arc<dyn TableProvider>)>,
    pub opened: &'a mut Opened,
    pub opener: Option<&'a dyn Opener>,
    pub session: &'a Session,
    pub producers: &'a [(String, Arc<dyn Producer>)],
    pub scans: Scans,
    /// The error that ended the planning, which the binder can only carry as text.
    pub failure: Option<Error>,
}

impl Catalog<'_> {
    fn keep<T>(&mut self, outcome: Result<T>) -> chunkmill_sql::Result<T> {
        outcome.map_err(|error| match error {
            Error::Sql(error) => error,
            other => chunkmill_sql::Error::new(
                chunkmill_sql::ErrorKind::Name,
                self.failure.insert(other).to_string(),
            ),
        })
    }

    fn shared_bytes(&self) -> usize {
        self.settings.budget.pool_bytes / SHARED_FRACTION
    }

    fn provided_table(&self, at: usize) -> Table {
        let columns = self.provided[at].1.schema().fields().to_vec();
        Table { source: FIRST_PROVIDED + at, columns, hidden: Vec::new(), spelled: 0 }
    }

    fn kept_table(&mut self, position: usize, schema: SchemaRef) -> Result<Table> {
        let Kept { folder, chunks, .. } = self.opened.kept.as_ref().ok_or_else(pending)?;
        let store = Store::of_chunks(folder, schema, chunks.get(position).map_or(&[], Vec::as_slice));
        let at = self.settings.scan_context(self.state, self.attempt, None);
        // Floats that are added up in the same order give the same total, so a group that is as it was looks so.
        self.provided.push((
            "\0".to_owned(),
            Arc::new(InOrder(Arc::new(StoreTable::new(store, FIRST_PROVIDED, &at)))),
        ));
        Ok(self.provided_table(self.provided.len() - 1))
    }

    fn table(&mut self, request: &Request, conditions: &dyn Fn(&Schema) -> Vec<Vec<Expr>>) -> Result<Table> {
        if let Some(at) = self.provided.iter().position(|(name, _)| request.paths == [name.as_str()]) {
            return Ok(self.provided_table(at));
        }
        if let Some((name, producer)) =
            self.producers.iter().find(|(name, _)| request.paths == [name.as_str()])
        {
            let productions = &mut self.opened.productions;
            if productions.iter().all(|(started, _)| started != name) {
                productions.push((name.clone(), Production::start(&**producer, self.session, self.query)?));
            }
            let tables = productions.iter().filter(|(started, _)| started == name).map(|(_, it)| it.table());
            self.provided.extend(tables.map(|table| (name.clone(), Arc::new(table) as _)));
            return Ok(self.provided_table(self.provided.len() - 1));
        }
        if request.paths == [EDITED_ROWS] {
            let schema =
                self.opened.kept.as_ref().and_then(|kept| kept.schema.clone()).ok_or_else(pending)?;
            return self.kept_table(0, schema);
        }
        let at = self.settings.scan_context(self.state, self.query, None);
        let source = match self.opened.requests.iter().position(|known| known == request) {
            Some(known) => known,
            None => {
                let mut own = options::of(request, &self.settings.options)?;
                let is_piped = own.paths.iter().any(|path| path == "-");
                own.paths = own.paths.iter().map(|path| self.settings.locate(path)).collect();
                let is_special = |path| std::fs::metadata(path).is_ok_and(|it| !it.is_file() && !it.is_dir());
                if let Some(unwritten) = &self.opened.unwritten
                    && (is_piped
                        || own
                            .paths
                            .iter()
                            .any(|path| is_special(path) || unwritten.iter().any(|it| may_read(path, it))))
                {
                    return Err(pending());
                }
                let position = self.opened.sources.len();
                let source = match self.opener.map(|it| it.open(position, &own, &at)).transpose()?.flatten() {
                    Some(source) => source,
                    None => {
                        let stdin = is_piped.then(|| self.settings.stdin(self.query)).transpose()?;
                        let likely = |constants: &Constants| likely_files(constants, conditions, self.state);
                        Source::open(own.clone(), stdin, likely, self.settings.recent.as_ref(), &at)?
                    }
                };
                self.opened.sources.push(source);
                self.opened.located.push(own);
                self.opened.requests.push(request.clone());
                self.opened.sources.len() - 1
            }
        };
        let source::Columns { shown, hidden, parsed } = self.opened.sources[source].columns(&at)?;
        Ok(Table { source, columns: shown, hidden, spelled: parsed })
    }

    fn provider(&mut self, position: SourceId, needs: &Needs) -> Result<Arc<dyn TableProvider>> {
        if let Some(at) = position.checked_sub(FIRST_PROVIDED) {
            let table = &self.provided[at].1;
            let Some(produced) = table.downcast_ref::<ProducedTable>() else { return Ok(table.clone()) };
            let table = Arc::new(produced.for_scan(needs));
            self.scans.guessed.push((table.clone(), needs.stops_early));
            return Ok(table);
        }
        let source = &mut self.opened.sources[position];
        let label = source.table.clone();
        if let Some(text) = source.text_mut().filter(|_| needs.is_whole) {
            if text.guess.shape.has_endless_keys() {
                let advice = "name the keys that you want, or select raw";
                let message = format!("the records of {label} have too many different keys for *; {advice}");
                return Err(Error::query(ErrorKind::Unsupported, message));
            }
            self.scans.is_stale |= text.guess.read_headers(&text.files, text.files.likely.len())?;
        }
        let own = of_source(needs);
        let table = source.provider(
            position,
            &own,
            &self.settings.scan_context(self.state, self.attempt, self.rejects),
        )?;
        let can_be_read_twice = source.inputs().iter().all(|input| input.size().is_some());
        if can_be_read_twice && source.text().is_some_and(|text| !text.guess.is_final) {
            self.scans.guessed.push((table.clone(), needs.stops_early));
        }
        self.scans
            .used
            .extend(needs.typed.iter().map(|path| Origin { source: position, path: path.clone() }));
        self.scans.all.push((position, own));
        Ok(table)
    }
}

impl Sources for Catalog<'_> {
    fn open(
        &mut self,
        request: &Request,
        conditions: &dyn Fn(&Schema) -> Vec<Vec<Expr>>,
    ) -> chunkmill_sql::Result<Table> {
        let table = self.table(request, conditions);
        self.keep(table)
    }

    fn adopt(&mut self, rows: Arc<dyn TableProvider>) -> chunkmill_sql::Result<Table> {
        // No path has this name.
        self.provided.push(("\0".to_owned(), rows));
        Ok(self.provided_table(self.provided.len() - 1))
    }

    fn doubt(&self, column: &Origin) -> Option<Doubt> {
        let doubt = self.opened.sources.get(column.source)?.doubt(&column.path)?;
        Some(if matches!(doubt.cause, Cause::DayOrMonth | Cause::DateSpelling) {
            Doubt::Dates
        } else {
            Doubt::Order
        })
    }

    fn scan(&mut self, source: SourceId, needs: &Needs) -> chunkmill_sql::Result<Arc<dyn TableProvider>> {
        let table = self.provider(source, needs);
        self.keep(table)
    }

    fn statistics(&mut self, source: SourceId, paths: &[&[String]]) -> Statistics {
        if let Some(at) = source.checked_sub(FIRST_PROVIDED) {
            return statistics_in_memory(&*self.provided[at].1);
        }
        let source::Statistics { rows, row_bytes, parsed_bytes, is_pipe, columns } =
            self.opened.sources[source].statistics(paths);
        let column = |source::ColumnStatistics { sample, bounds, picks_files }| ColumnStatistics {
            sample,
            bounds,
            picks_files,
        };
        // Shared rows would all go through the client, and a value that one scan rejects would cost the others its row.
        let can_share = self.settings.remote.is_none() && self.rejects.is_none();
        let shared_bytes = if can_share { self.shared_bytes() as f64 } else { 0.0 };
        let columns = columns.into_iter().map(column).collect();
        Statistics { rows, row_bytes, parsed_bytes, shared_bytes, is_pipe, is_held: false, columns }
    }

    fn sorted_by(&self, source: SourceId) -> &[String] {
        match self.opened.sources.get(source).map(|source| &source.content) {
            // A cluster cuts a scan into tasks that end in any order.
            Some(Content::Store(store)) if self.settings.remote.is_none() => store.index(),
            _ => &[],
        }
    }

    fn growth(&self, position: SourceId) -> Growth {
        let Some((source, request)) =
            self.opened.sources.get(position).zip(self.opened.located.get(position))
        else {
            return Growth::Held;
        };
        let is_named = |input: &Input| input.size().is_some() && request.paths == [input.name()];
        match (self.opener.and_then(|opener| opener.is_followed(position)), source.inputs()) {
            _ if matches!(source.content, Content::Store(_)) => Growth::Store,
            (Some(false), _) => Growth::File,
            (None, [only]) if is_named(only) || only.part().is_some_and(|(whole, _)| is_named(whole)) => {
                Growth::File
            }
            _ => Growth::Files,
        }
    }

    fn kept(&mut self, cut: usize, columns: Vec<FieldRef>) -> chunkmill_sql::Result<SourceId> {
        let table = schema::stored(&Schema::new(columns))
            .map_err(Error::from)
            .and_then(|it| self.kept_table(cut, it));
        Ok(self.keep(table)?.source)
    }

    fn share(&mut self, plan: LogicalPlan, is_dealt: bool) -> chunkmill_sql::Result<Arc<dyn TableProvider>> {
        Ok(Arc::new(SharedTable::new(
            plan,
            launcher(self.settings, self.attempt),
            self.shared_bytes(),
            is_dealt,
        )))
    }

    fn check(&self) -> chunkmill_sql::Result<()> {
        self.query.check().map_err(chunkmill_sql::Error::other)
    }
}

/// A table that states its rows has been broadcast.
fn statistics_in_memory(table: &dyn TableProvider) -> Statistics {
    if let Some(produced) = table.downcast_ref::<ProducedTable>() {
        return Statistics { rows: produced.likely_rows(), ..Statistics::default() };
    }
    let held = table.statistics().and_then(|it| it.num_rows.get_value().copied());
    let batches = table.downcast_ref::<MemTable>().into_iter().flat_map(|table| &table.batches);
    let listed =
        batches.filter_map(|it| Some(it.try_read().ok()?.iter().map(RecordBatch::num_rows).sum::<usize>()));
    Statistics {
        rows: held.unwrap_or_else(|| listed.sum()) as f64,
        is_held: held.is_some(),
        ..Statistics::default()
    }
}

fn of_source(needs: &Needs) -> source::Needs {
    let add = |selection: &mut Selection, path: &[String]| {
        selection.add(&path.iter().map(String::as_str).collect::<Vec<_>>())
    };
    let (mut selection, mut twins) = (Selection::default(), BTreeMap::<&String, Selection>::new());
    needs.typed.iter().for_each(|path| add(&mut selection, path));
    needs.spelled.iter().for_each(|path| add(twins.entry(&path[0]).or_default(), &path[1..]));
    let twin = |(column, selection): (&String, _)| Twin {
        name: spelled_name(column),
        column: column.clone(),
        selection,
    };
    source::Needs {
        selection,
        twins: twins.into_iter().map(twin).collect(),
        watched: needs.watched.clone(),
        order: match needs.order {
            Order::Any => source::Order::Any,
            Order::Preferred => source::Order::OfOneFile,
            Order::Required => source::Order::OfAllFiles,
        },
        stops_early: needs.stops_early,
        is_whole: needs.is_whole,
    }
}

/// The files that some `WHERE` clause picks by their paths, or else all. Never none, since columns must come from
/// somewhere.
fn likely_files(
    constants: &Constants,
    conditions: &dyn Fn(&Schema) -> Vec<Vec<Expr>>,
    state: &SessionState,
) -> Vec<usize> {
    let all = 0..constants.0.num_rows();
    if all.len() <= 1 {
        return all.collect();
    }
    let conditions = conditions(constants.0.schema_ref()).into_iter().filter(|terms| !terms.is_empty());
    let picks: Vec<Vec<usize>> =
        conditions.filter_map(|terms| constants.matching(state, &terms).ok()).collect();
    match picks.iter().flatten().copied().collect::<BTreeSet<_>>() {
        _ if picks.is_empty() => all.collect(),
        none if none.is_empty() => vec![0],
        some => some.into_iter().collect(),
    }
}
