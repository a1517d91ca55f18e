//! Reads a source once for all its scans, where holding the rows costs less than parsing them again.

use std::collections::{BTreeMap, HashMap};

use chunkmill_functions::{ColumnId, Expr};

use super::terms::in_common;
use crate::estimate::Estimator;
use crate::plan::{Context, Operator, Plan, Scan, ScanColumn, columns_of, rename};
use crate::{Order, SourceId, Statistics};

/// Passing over this many bytes of text takes as long as parsing one more into memory, or onto the disk.
const HOLDING: f64 = 3.0;
const SPILLING: f64 = 12.0;
/// Less than this is read again before its rows could be shared.
const LEAST_SAVED_BYTES: f64 = 1e6;
/// How often a scan in a recursive query is taken to run.
const ROUNDS: usize = 10;

/// What stands for some scans: a definition, its column for each path, and the terms that its rows have passed.
struct Reading {
    definition: usize,
    columns: HashMap<(Vec<String>, bool), ColumnId>,
    passed: Vec<Expr>,
}

pub(super) fn apply(plan: &mut Plan, context: &mut Context, estimator: &mut Estimator) {
    let (definitions, mut scans) = (super::used_definitions(plan, context), BTreeMap::new());
    for plan in definitions.iter().map(|&at| &context.definitions[at].plan).chain([&*plan]) {
        gather(plan, 1, context, estimator, &mut scans);
    }
    let mut readings = HashMap::new();
    for (source, (scans, runs)) in scans.into_iter().filter(|(_, (_, runs))| *runs > 1) {
        let (scan, columns) = united(&scans, context);
        let (passed, order) = (scan.filters.clone(), scan.order);
        let united = Plan::leaf(Operator::Scan(scan.into()));
        let rows = estimator.rows(&united, context);
        let bytes = rows * estimator.row_bytes(&united.outputs(), context);
        let Statistics { is_pipe, parsed_bytes, shared_bytes, .. } = *estimator.source(source);
        let cost = bytes * if bytes <= shared_bytes { HOLDING } else { SPILLING };
        if is_pipe || (runs - 1) as f64 * parsed_bytes > cost.max(LEAST_SAVED_BYTES) {
            let definition = context.define(united, true);
            (context.definitions[definition].order, context.definitions[definition].rows) = (order, rows);
            readings.insert(source, Reading { definition, columns, passed });
        }
    }
    for definition in definitions {
        let mut own = std::mem::take(&mut context.definitions[definition].plan);
        replace(&mut own, &readings, context, estimator);
        context.definitions[definition].plan = own;
    }
    replace(plan, &readings, context, estimator);
}

/// A scan that may end early or skip files would read more if it were shared.
fn can_share(scan: &Scan, context: &Context, estimator: &Estimator) -> bool {
    let source = estimator.source(scan.source);
    let reads_all = || columns_of(&scan.filters).iter().all(|&id| context.info(id).is_guessed);
    source.shared_bytes > 0.0
        && !scan.stops_early
        && (source.is_pipe || scan.order == Order::Any && reads_all())
}

fn gather(
    plan: &Plan,
    runs: usize,
    context: &Context,
    estimator: &Estimator,
    scans: &mut BTreeMap<SourceId, (Vec<Scan>, usize)>,
) {
    if let Operator::Scan(scan) = &plan.operator
        && can_share(scan, context, estimator)
    {
        let (all, total) = scans.entry(scan.source).or_default();
        all.push((**scan).clone());
        *total += runs;
    }
    for (position, input) in plan.inputs.iter().enumerate() {
        let runs = if position > 0 && plan.operator.is_recursion() { ROUNDS } else { runs };
        crate::deeper(|| gather(input, runs, context, estimator, scans));
    }
}

/// One scan with the columns and rows of all, and its column for each path.
fn united(scans: &[Scan], context: &mut Context) -> (Scan, HashMap<(Vec<String>, bool), ColumnId>) {
    let (mut columns, mut ids, mut filters) = (Vec::new(), HashMap::new(), Vec::new());
    for scan in scans {
        for column in &scan.columns {
            ids.entry((column.path.clone(), column.is_spelled)).or_insert_with(|| {
                columns.push(ScanColumn { id: context.copy(column.id), ..column.clone() });
                columns[columns.len() - 1].id
            });
        }
        let (renamed, mut terms) = (pairs(scan, &ids).collect(), scan.filters.clone());
        terms.iter_mut().for_each(|term| rename(term, &renamed));
        filters.push(terms);
    }
    let (Scan { source, label, starred, .. }, filters) = (scans[0].clone(), in_common(&filters));
    let order = scans.iter().map(|scan| scan.order).max().unwrap_or_default();
    (Scan { source, label, starred, columns, filters, order, ..Scan::default() }, ids)
}

/// The columns of `scan`, each with the shared one.
fn pairs(
    scan: &Scan,
    ids: &HashMap<(Vec<String>, bool), ColumnId>,
) -> impl Iterator<Item = (ColumnId, ColumnId)> {
    scan.columns.iter().map(|column| (column.id, ids[&(column.path.clone(), column.is_spelled)]))
}

fn replace(plan: &mut Plan, readings: &HashMap<SourceId, Reading>, context: &Context, estimator: &Estimator) {
    plan.inputs.iter_mut().for_each(|input| crate::deeper(|| replace(input, readings, context, estimator)));
    let Operator::Scan(scan) = &plan.operator else { return };
    let Some(reading) = readings.get(&scan.source).filter(|_| can_share(scan, context, estimator)) else {
        return;
    };
    let (mut pairs, kept): (Vec<_>, _) = (pairs(scan, &reading.columns).collect(), plan.outputs());
    let (renamed, mut terms) = (pairs.iter().copied().collect(), scan.filters.clone());
    terms.retain(|term| {
        let mut term = term.clone();
        rename(&mut term, &renamed);
        !reading.passed.contains(&term)
    });
    let tested = columns_of(&terms);
    pairs.retain(|(own, _)| tested.contains(own) || !scan.dropped.contains(own));
    let is_wider = pairs.len() > kept.len();
    *plan = Plan::leaf(Operator::Shared(reading.definition, pairs)).filter(terms);
    if is_wider {
        let columns = kept.into_iter().map(|id| (id, context.column(id))).collect();
        plan.update(|plan| plan.then(Operator::Project(columns)));
    }
}
