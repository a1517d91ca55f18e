//! Any aggregate over the frames of one partition.

use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, UInt64Array};
use datafusion::arrow::compute::{concat, filter, take};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Accumulator;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use super::frames::{Chosen, Frames};
use crate::aggregates::{array_of, counted_rows, holds_values};

/// How many rows, or states of the level below, each state of the tree covers.
const FAN_OUT: usize = 32;
/// Single values are large, so this many are made into an array.
const RESULTS_AT_ONCE: usize = 4096;

fn sliced(columns: &[ArrayRef], rows: Range<usize>) -> Vec<ArrayRef> {
    columns.iter().map(|column| column.slice(rows.start, rows.len())).collect()
}

/// A segment tree. Its first level is the rows, and each other holds the partial states of the one below.
struct Tree(Vec<Vec<ArrayRef>>);

impl Tree {
    fn grow(&mut self, call: &AggregateFunctionExpr) -> Result<()> {
        while let nodes @ 2.. = self.0[self.0.len() - 1][0].len() / FAN_OUT {
            let mut columns: Vec<Vec<ScalarValue>> = Vec::new();
            for node in 0..nodes {
                let mut accumulator = call.create_accumulator()?;
                self.feed(&mut *accumulator, self.0.len() - 1, node * FAN_OUT..(node + 1) * FAN_OUT)?;
                let state = accumulator.state()?;
                columns.resize_with(state.len(), Vec::new);
                columns.iter_mut().zip(state).for_each(|(column, part)| column.push(part));
            }
            self.0.push(columns.into_iter().map(ScalarValue::iter_to_array).collect::<Result<_>>()?);
        }
        Ok(())
    }

    fn feed(&self, accumulator: &mut dyn Accumulator, level: usize, nodes: Range<usize>) -> Result<()> {
        match level {
            _ if nodes.is_empty() => Ok(()),
            0 => accumulator.update_batch(&sliced(&self.0[0], nodes)),
            _ => accumulator.merge_batch(&sliced(&self.0[level], nodes)),
        }
    }

    /// Feeds the rows under `nodes` in their order, through as few states as can be.
    fn cover(&self, accumulator: &mut dyn Accumulator, level: usize, nodes: Range<usize>) -> Result<()> {
        let above = nodes.start.div_ceil(FAN_OUT)..nodes.end / FAN_OUT;
        if level + 1 == self.0.len() || above.is_empty() {
            return self.feed(accumulator, level, nodes);
        }
        self.feed(accumulator, level, nodes.start..above.start * FAN_OUT)?;
        self.cover(accumulator, level + 1, above.clone())?;
        self.feed(accumulator, level, above.end * FAN_OUT..nodes.end)
    }
}

pub(super) fn evaluate(
    call: &AggregateFunctionExpr,
    operands: &[ArrayRef],
    condition: Option<&BooleanArray>,
    frames: &Frames,
) -> Result<ArrayRef> {
    let chosen = Chosen::new(condition.and_then(|it| counted_rows(it, Some(it))).as_ref());
    let kept = |operand: &ArrayRef| condition.map_or_else(|| Ok(operand.clone()), |it| filter(operand, it));
    let mut tree = Tree(vec![operands.iter().map(kept).collect::<Result<_, _>>()?]);
    // One accumulator serves all the frames if rows need only be added to it, or it can take them out.
    let mut running = match frames.only_advance() {
        true if frames.have_one_start() => Some(call.create_accumulator()?),
        true => call.create_sliding_accumulator().ok(),
        false => None,
    };
    if running.is_none() && !holds_values(call) {
        tree.grow(call)?;
    }

    let result_type = call.field().data_type().clone();
    let (mut arrays, mut results, mut places) = (Vec::new(), Vec::new(), Vec::with_capacity(frames.rows()));
    let (mut last, mut held) = (None, 0..0);
    for row in 0..frames.rows() {
        let pieces = chosen.among(frames.of(row));
        if last.as_ref() != Some(&pieces) {
            if results.len() == RESULTS_AT_ONCE {
                arrays.push(array_of(std::mem::take(&mut results), &result_type)?);
            }
            results.push(match (&mut running, &pieces[0]) {
                (Some(accumulator), rows) if !rows.is_empty() => {
                    let gone = held.start..held.end.min(rows.start);
                    if !gone.is_empty() {
                        accumulator.retract_batch(&sliced(&tree.0[0], gone))?;
                    }
                    tree.feed(&mut **accumulator, 0, held.end.max(rows.start)..rows.end)?;
                    held = rows.clone();
                    accumulator.evaluate()?
                }
                _ => {
                    let mut accumulator = call.create_accumulator()?;
                    pieces.iter().try_for_each(|rows| tree.cover(&mut *accumulator, 0, rows.clone()))?;
                    accumulator.evaluate()?
                }
            });
            last = Some(pieces);
        }
        places.push((arrays.len() * RESULTS_AT_ONCE + results.len() - 1) as u64);
    }
    arrays.push(array_of(results, &result_type)?);
    let results = concat(&arrays.iter().map(|array| array as &dyn Array).collect::<Vec<_>>())?;
    Ok(take(&results, &UInt64Array::from(places), None)?)
}
