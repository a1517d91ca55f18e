//! Runs an aggregate once that a query spells out several times, as if it were a `WITH` query.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};

use chunkmill_functions::ColumnId;

use crate::plan::{Context, Operator, Plan};

/// Each aggregate within another is looked at again, so this bounds the work.
const MOST_OPERATORS: usize = 64;

/// A plan whose columns are numbered in the order in which it makes them, so that its repeats are equal to it.
struct Shape(Plan);

/// How often a shape is met, and once it has been replaced, its definition with that one's columns.
type Uses = (usize, Option<(usize, Vec<ColumnId>)>);

pub(super) fn apply(plan: &mut Plan, context: &mut Context) {
    let mut aggregates = Vec::new();
    plan.for_each(&mut |node| aggregates.extend(is_candidate(node).then_some(node)));
    if aggregates.len() < 2 {
        return;
    }
    let mut shapes = HashMap::<Shape, Uses>::new();
    aggregates.into_iter().for_each(|node| shapes.entry(Shape::of(node)).or_default().0 += 1);
    shapes.retain(|_, (count, _)| *count > 1);
    if !shapes.is_empty() {
        share(plan, &mut shapes, context);
    }
}

fn is_candidate(plan: &Plan) -> bool {
    fn fits(plan: &Plan, room: &mut usize) -> bool {
        let is_plain = plan.operator.is_like(&plan.operator) && !plan.operator.is_volatile();
        is_plain
            && room.checked_sub(1).map(|left| *room = left).is_some()
            && plan.inputs.iter().all(|it| fits(it, room))
    }
    matches!(plan.operator, Operator::Aggregate { .. }) && fits(plan, &mut { MOST_OPERATORS })
}

fn share(plan: &mut Plan, shapes: &mut HashMap<Shape, Uses>, context: &mut Context) {
    let Some((_, shared)) = is_candidate(plan).then(|| shapes.get_mut(&Shape::of(plan))).flatten() else {
        return plan.inputs.iter_mut().for_each(|input| crate::deeper(|| share(input, shapes, context)));
    };
    let own = plan.outputs();
    let (definition, theirs) = shared.get_or_insert_with(|| {
        let (copy, columns) = context.duplicate(plan, &own);
        (context.define(copy, true), columns)
    });
    *plan = Plan::leaf(Operator::Shared(*definition, own.into_iter().zip(theirs.iter().copied()).collect()));
}

impl Shape {
    fn of(plan: &Plan) -> Self {
        let (mut plan, mut numbers) = (plan.clone(), HashMap::new());
        plan.for_each(&mut |node| {
            for id in node.operator.own_columns() {
                // From the top, where no real column is.
                let next = ColumnId(usize::MAX - numbers.len());
                numbers.entry(id).or_insert(next);
            }
        });
        plan.replace_columns(&numbers);
        Self(plan)
    }
}

impl PartialEq for Shape {
    fn eq(&self, other: &Self) -> bool {
        fn are_alike(own: &Plan, other: &Plan) -> bool {
            own.operator.is_like(&other.operator)
                && own.inputs.iter().zip(&other.inputs).all(|(a, b)| are_alike(a, b))
        }
        are_alike(&self.0, &other.0)
    }
}

impl Eq for Shape {}

impl Hash for Shape {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.for_each(&mut |node| {
            if let Operator::Scan(scan) = &node.operator {
                scan.source.hash(state);
                scan.columns.iter().for_each(|column| column.path.hash(state));
            }
            node.operator.for_each_expr(&mut |expr| expr.hash(state));
        });
    }
}

impl Operator {
    /// False for the kinds that are never shared.
    fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Scan(own), Self::Scan(other)) => own == other,
            (Self::Shared(own, pairs), Self::Shared(other, others)) => (own, pairs) == (other, others),
            (Self::Map(own), Self::Map(other)) => own == other,
            (Self::Filter(own), Self::Filter(other)) => own == other,
            (Self::Join(own, on), Self::Join(other, others)) => (own, on) == (other, others),
            (Self::Aggregate { keys, calls }, Self::Aggregate { keys: others, calls: other_calls }) => {
                (keys, calls) == (others, other_calls)
            }
            _ => false,
        }
    }
}
