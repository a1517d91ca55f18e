//! What the sources say of their columns, and the share of a scan's rows that pass its filters.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use chunkmill_functions::{ColumnId, Expr};
use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::compute::{and, cast};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::ident;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::physical_expr::create_physical_expr;

use super::values::VIEW_BYTES;
use super::{Estimator, Values};
use crate::plan::{ColumnSet, Context, Operator, Plan, Scan, ScanColumn, columns_of};
use crate::{SourceId, Sources, Statistics};

/// More columns of one source than this are not worth a look, nor more terms of one filter.
const MOST_COLUMNS: usize = 64;
const MOST_TERMS: usize = 64;
/// If no row of a sample passes, it is unlikely that more than this many in as many rows would.
const UNSEEN_ROWS: f64 = 3.0;

pub(super) struct Source {
    pub statistics: Statistics,
    columns: HashMap<Vec<String>, Column>,
    /// The memory that a text or nested value takes, if the source's are all of one size.
    text_bytes: f64,
}

struct Column {
    values: Values,
    sample: Option<ArrayRef>,
    picks_files: bool,
}

/// Each of `plans` comes before the definitions that it uses.
pub(super) fn survey(
    plans: &[&Plan],
    context: &Context,
    sources: &mut dyn Sources,
) -> HashMap<SourceId, Source> {
    let mut telling = ColumnSet::new();
    let mut wanted = BTreeMap::<SourceId, BTreeMap<&[String], &DataType>>::new();
    let mut text_columns = HashMap::new();
    for plan in plans {
        plan.for_each(&mut |node| {
            trace(&node.operator, &mut telling);
            let Operator::Scan(scan) = &node.operator else { return };
            let is_text = |it: &&ScanColumn| !context.info(it.id).data_type.is_primitive();
            text_columns
                .entry(scan.source)
                .or_insert_with(|| scan.columns.iter().take(scan.starred.len()).filter(is_text).count());
            let columns = scan.columns.iter().filter(|it| !it.is_spelled && telling.contains(&it.id));
            let columns = columns.map(|it| (&it.path[..], &context.info(it.id).data_type));
            wanted
                .entry(scan.source)
                .or_default()
                .extend(columns.filter(|it| !it.1.is_nested()).take(MOST_COLUMNS));
        });
    }
    let surveyed = wanted.into_iter().map(|(source, columns)| {
        let mut statistics = sources.statistics(source, &columns.keys().copied().collect::<Vec<_>>());
        statistics.rows = super::bounded(statistics.rows);
        let found = std::mem::take(&mut statistics.columns);
        let columns = columns.into_iter().zip(found).filter_map(|((path, data_type), found)| {
            let [sample, bounds] = [found.sample, found.bounds].map(|values| cast(&values?, data_type).ok());
            let is_known = sample.is_some() || bounds.is_some() || found.picks_files;
            let values = Values::observed(data_type, statistics.rows, sample.as_ref(), bounds.as_ref());
            is_known.then(|| (path.to_vec(), Column { values, sample, picks_files: found.picks_files }))
        });
        let text_bytes = VIEW_BYTES + statistics.row_bytes / text_columns[&source].max(1) as f64;
        (source, Source { columns: columns.collect(), text_bytes, statistics })
    });
    surveyed.collect()
}

/// Adds the columns that decide how many rows `operator` gives, and those from which it makes others that do.
fn trace(operator: &Operator, telling: &mut ColumnSet) {
    match operator {
        Operator::Scan(scan) => telling.extend(columns_of(&scan.filters)),
        Operator::Filter(terms) | Operator::Join(_, terms) => telling.extend(columns_of(terms)),
        Operator::Aggregate { keys, .. } => telling.extend(columns_of(keys.iter().map(|key| &key.1))),
        Operator::Map(columns) => {
            telling.extend(columns_of(columns.iter().filter(|it| telling.contains(&it.0)).map(|it| &it.1)));
        }
        Operator::Shared(_, pairs) => {
            telling
                .extend(pairs.iter().filter(|it| telling.contains(&it.0)).map(|it| it.1).collect::<Vec<_>>());
        }
        Operator::Union { columns, branches, .. } => {
            let positions: Vec<_> = (0..columns.len()).filter(|&at| telling.contains(&columns[at])).collect();
            telling.extend(branches.iter().flat_map(|branch| positions.iter().map(|&at| branch[at])));
        }
        _ => {}
    }
}

impl Estimator {
    pub(super) fn scan(&mut self, scan: &Scan, context: &Context) -> f64 {
        let source = &self.sources[&scan.source];
        let known = scan.columns.iter().filter(|column| !column.is_spelled);
        let known: BTreeMap<ColumnId, &Column> =
            known.filter_map(|column| Some((column.id, source.columns.get(&column.path)?))).collect();
        let rows = source.statistics.rows;
        for ScanColumn { id, .. } in &scan.columns {
            let data_type = &context.info(*id).data_type;
            if !data_type.is_primitive() && *data_type != DataType::Boolean {
                self.values
                    .insert(*id, Values { bytes: source.text_bytes, ..Values::unknown(data_type, rows) });
            }
        }
        self.values.extend(known.iter().map(|(id, column)| (*id, column.values)));
        if scan.filters.is_empty() {
            return rows;
        }
        // The source's rows are those of the files that such terms pick.
        let picks_files = |id: &ColumnId| known.get(id).is_some_and(|column| column.picks_files);
        let terms = scan.filters.iter().map(|term| (term, columns_of([term])));
        let terms: Vec<_> =
            terms.filter(|(_, used)| used.is_empty() || !used.iter().all(picks_files)).collect();
        let share =
            self.shares.get(&scan.filters).copied().unwrap_or_else(|| self.measure(&terms, &known, rows));
        let filtered = known.iter().map(|(id, column)| {
            let own = terms.iter().filter(|(_, used)| used.iter().eq([id])).map(|(term, _)| *term);
            (*id, column.values.filtered(self.share(own, rows).max(share).max(1.0 / rows), share))
        });
        let filtered: Vec<_> = filtered.collect();
        self.values.extend(filtered);
        self.shares.insert(scan.filters.clone(), share);
        rows * share
    }

    /// Counts the rows of the sample that pass the terms that it can judge together, since they may depend on each other.
    fn measure(&self, terms: &[(&Expr, ColumnSet)], known: &BTreeMap<ColumnId, &Column>, rows: f64) -> f64 {
        let (mut measured, mut others, mut passing) = (Vec::new(), Vec::new(), None::<BooleanArray>);
        for (term, used) in terms {
            let passes = (measured.len() < MOST_TERMS).then(|| evaluate(term, used, known)).flatten();
            let together =
                passes.and_then(|own| passing.as_ref().map_or(Ok(own.clone()), |all| and(all, &own)).ok());
            if together.is_some() { &mut measured } else { &mut others }.push(*term);
            passing = together.or(passing);
        }
        let share =
            passing.map_or(1.0, |passing| match (passing.true_count() as f64, passing.len() as f64) {
                (0.0, sampled) => self.share(measured, rows).min(UNSEEN_ROWS / sampled),
                (passed, sampled) => passed / sampled,
            });
        share * self.share(others, rows)
    }
}

/// `None` also if the term fails on some row, which its guard may keep from it.
fn evaluate(
    term: &Expr,
    used: &BTreeSet<ColumnId>,
    known: &BTreeMap<ColumnId, &Column>,
) -> Option<BooleanArray> {
    let columns = used.iter().map(|id| Some((id.0.to_string(), known.get(id)?.sample.clone()?)));
    let sample = RecordBatch::try_from_iter(columns.collect::<Option<Vec<_>>>()?).ok()?;
    let (term, schema) =
        (term.lower(&|id| Ok(ident(id.0.to_string()))).ok()?, DFSchema::try_from(sample.schema()).ok()?);
    let test =
        create_physical_expr(&term, &schema, &ExecutionProps::new(), &PhysicalPlanningContext::default());
    let passes = test.ok()?.evaluate(&sample).ok()?.into_array(sample.num_rows()).ok()?;
    passes.as_boolean_opt().cloned()
}
