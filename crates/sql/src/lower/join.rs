//! Joins: which terms are keys, and which are tested on each pair.

use std::collections::HashSet;
use std::sync::Arc;

use chunkmill_functions::{Expr, Kind, opaque};
use datafusion::common::{Column, JoinConstraint, JoinType, NullEquality};
use datafusion::logical_expr::{self as logical, Join, LogicalPlan, Operator as Comparison, Projection};

use super::{Lowering, all, extend, fields_of, schema};
use crate::Result;
use crate::plan::{ColumnSet, JoinKind, Plan, columns_of, equality};

impl Lowering<'_> {
    /// DataFusion's left input is the one that is held in memory, so a flipped join has ours the other way round.
    pub(super) fn join(
        &mut self,
        [left, right]: [&Plan; 2],
        kind: JoinKind,
        on: &[Expr],
        is_flipped: bool,
    ) -> Result<LogicalPlan> {
        let sides = [left, right].map(|side| side.outputs().into_iter().collect::<ColumnSet>());
        let (left, right) = (self.plan(left)?, self.plan(right)?);
        let kept = match kind.gives_right() {
            true => [fields_of(&left), fields_of(&right)].concat(),
            false => fields_of(&left),
        };
        let (mut keys, mut others) = (Vec::new(), Vec::new());
        for term in on {
            match key(term, &sides, &others) {
                Some(pair) => keys.push((pair, term.kind != Kind::Compare(Comparison::Eq))),
                None => others.push(term.clone()),
            }
        }
        // DataFusion lets nulls match in all keys or in none.
        let matches_nulls = keys.iter().any(|(_, matches_nulls)| *matches_nulls);
        let strict = keys.iter().filter(|(_, own)| matches_nulls && !own);
        others.extend(strict.map(|([left, _], _)| (*left).clone().is_null().negated()));

        // It plans a join again if a key is not a plain column, and takes time for each column of both sides to do so.
        let (mut inputs, mut columns) = (Vec::new(), [Vec::new(), Vec::new()]);
        for (side, input) in [left, right].into_iter().enumerate() {
            let mut computed = Vec::new();
            for (pair, _) in &keys {
                columns[side].push(match self.expr(pair[side])? {
                    column @ logical::Expr::Column(_) => column,
                    value => {
                        let name = self.label("#key");
                        computed.push((value, name.clone(), pair[side].data_type.clone()));
                        logical::ident(name)
                    }
                });
            }
            inputs.push(Arc::new(if computed.is_empty() { input } else { extend(input.into(), computed)? }));
        }
        let join_type = match kind {
            JoinKind::Inner => JoinType::Inner,
            JoinKind::Left => JoinType::Left,
            JoinKind::Full => JoinType::Full,
            JoinKind::Semi => JoinType::LeftSemi,
            JoinKind::Anti => JoinType::LeftAnti,
            JoinKind::Mark(_) => JoinType::LeftMark,
        };
        let join_type = if is_flipped { join_type.swap() } else { join_type };
        if is_flipped {
            inputs.reverse();
            columns.reverse();
        }
        let ([left_keys, right_keys], right, left) = (columns, inputs.swap_remove(1), inputs.swap_remove(0));
        let join = LogicalPlan::Join(Join::try_new(
            left,
            right,
            left_keys.into_iter().zip(right_keys).collect(),
            all(Expr::lower_filter(&others, &|id| self.column(id))?),
            join_type,
            JoinConstraint::On,
            if matches_nulls { NullEquality::NullEqualsNull } else { NullEquality::NullEqualsNothing },
            false,
        )?);
        let padded: Vec<_> = match kind {
            JoinKind::Left => sides[1].iter().copied().collect(),
            JoinKind::Full => sides.iter().flatten().copied().collect(),
            _ => Vec::new(),
        };
        if padded.is_empty() && join.schema().fields().len() == kept.len() {
            return Ok(join);
        }
        let hidden: HashSet<_> = padded.iter().filter_map(|id| self.names.get(id)).cloned().collect();
        let column = |(table, field): &super::QualifiedField| Column::new(table.clone(), field.name());
        let mut fields: Vec<_> = kept.into_iter().filter(|field| !hidden.contains(&column(field))).collect();
        let mut exprs: Vec<_> = fields.iter().map(|field| logical::Expr::Column(column(field))).collect();
        for &id in &padded {
            exprs.push(self.expr(&opaque(self.context.column(id)))?.alias(self.name(id)));
        }
        fields.extend(self.define(padded));
        if let (JoinKind::Mark(id), Some(mark)) = (kind, fields_of(&join).last()) {
            exprs.push(logical::Expr::Column(column(mark)).alias(self.name(id)));
            fields.extend(self.define([id]));
        }
        Ok(LogicalPlan::Projection(Projection::try_new_with_schema(exprs, join.into(), schema(fields)?)?))
    }
}

/// The left and right operands of an equality between the two sides. A key is computed for every row, so one that can
/// fail is no key if an earlier term may be there to guard it.
fn key<'a>(term: &'a Expr, sides: &[ColumnSet; 2], earlier: &[Expr]) -> Option<[&'a Expr; 2]> {
    let [first, second] = equality(term)?;
    let is_guarded =
        |operand: &Expr| operand.can_fail() && !columns_of([operand]).is_disjoint(&columns_of(earlier));
    let is_of = |operand: &Expr, side: &ColumnSet| {
        let columns = columns_of([operand]);
        !columns.is_empty() && columns.is_subset(side) && !operand.is_volatile() && !is_guarded(operand)
    };
    [[first, second], [second, first]]
        .into_iter()
        .find(|[left, right]| is_of(left, &sides[0]) && is_of(right, &sides[1]))
}
