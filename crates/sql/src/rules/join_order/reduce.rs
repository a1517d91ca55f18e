//! Spares an aggregate the groups that its join will drop.
//!
//! A correlated subquery becomes an aggregate for all keys, though the query may ask for few. If a filtered table of the
//! run has those few, a semi join with a copy of it goes below the aggregate.

use chunkmill_functions::{ColumnId, Expr, Kind};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::Operator as Comparison;

use super::{Run, Table};
use crate::estimate::{Estimator, key_count};
use crate::plan::{Context, JoinKind, Operator, Plan};
use crate::rules::equalities::{Classes, operands};

/// The largest share of the groups for which reading the table again pays.
const FEW_GROUPS: f64 = 0.2;

pub(super) fn apply(run: &mut Run, context: &mut Context, estimator: &mut Estimator) {
    for at in 0..run.tables.len() {
        let mut plan = std::mem::take(&mut run.tables[at].plan);
        if let Some((keys, input)) = grouping(&mut plan)
            && let Some((key, table, column)) = best_filter(run, at, keys, input, context, estimator)
        {
            let (copy, columns) = context.duplicate(&run.tables[table].plan, &[column]);
            let on = Expr::new(
                Kind::Compare(Comparison::Eq),
                vec![key, context.column(columns[0])],
                DataType::Boolean,
            );
            input.update(|input| input.join(copy, JoinKind::Semi, vec![on]));
        }
        run.tables[at].plan = plan;
    }
}

/// The keys and the input of the aggregate whose groups are the rows of `plan`.
fn grouping(plan: &mut Plan) -> Option<(&[(ColumnId, Expr)], &mut Plan)> {
    match &plan.operator {
        Operator::Aggregate { keys, .. } => Some((keys, &mut plan.inputs[0])),
        Operator::Map(_) | Operator::Filter(_) => grouping(&mut plan.inputs[0]),
        _ => None,
    }
}

/// The key to filter by, and the table and column that have its values.
fn best_filter(
    run: &Run,
    at: usize,
    keys: &[(ColumnId, Expr)],
    input: &Plan,
    context: &Context,
    estimator: &mut Estimator,
) -> Option<(Expr, usize, ColumnId)> {
    // What holds for every row of the run's result.
    let is_filter = |table: &&Table| matches!(table.attachment, None | Some((JoinKind::Semi, _)));
    let of_semi_joins =
        run.tables.iter().filter(is_filter).flat_map(|table| &table.attachment).flat_map(|it| &it.1);
    let classes = Classes::new(run.terms.iter().chain(of_semi_joins));
    let own: Vec<_> = run.tables[at].attachment.iter().flat_map(|it| &it.1).filter_map(operands).collect();

    let (mut best, mut least, mut rows) = (None, FEW_GROUPS, None);
    for (id, key) in keys.iter().filter(|(_, key)| !key.can_fail() && !key.is_volatile()) {
        let column = context.column(*id);
        let partners = own.iter().filter(|pair| pair.contains(&&column)).flatten().copied();
        let equals =
            partners.chain([&column]).flat_map(|value| classes.of(value).iter().copied().chain([value]));
        for other in equals.filter_map(Expr::as_column) {
            let Some(&table) = run.table_of.get(&other).filter(|table| **table != at) else { continue };
            let plan = &run.tables[table].plan;
            let Some(read) = rows_read(plan, estimator).filter(|_| is_filter(&&run.tables[table])) else {
                continue;
            };
            let (rows, kept) =
                (*rows.get_or_insert_with(|| estimator.rows(input, context)), estimator.rows(plan, context));
            let values = [estimator.of(key, rows), estimator.of(&context.column(other), kept)];
            let share = values[1].distinct / key_count(&[values]);
            if read < rows && share < least {
                (best, least) = (Some((key.clone(), table, other)), share);
            }
        }
    }
    best
}

/// The rows that a copy of `plan` would read, if it is no more than a scan and sure to give the same rows.
fn rows_read(plan: &Plan, estimator: &Estimator) -> Option<f64> {
    match &plan.operator {
        operator if operator.is_volatile() => None,
        Operator::Scan(scan) => {
            Some(estimator.source(scan.source)).filter(|it| !it.is_pipe).map(|it| it.rows)
        }
        Operator::Map(_) | Operator::Filter(_) => rows_read(&plan.inputs[0], estimator),
        _ => None,
    }
}
