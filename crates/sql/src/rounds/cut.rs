//! Which sources are followed, and where the plan is cut.

use std::collections::{BTreeSet, HashMap};

use chunkmill_functions::Expr;

use super::refusal;
use crate::bind::Bound;
use crate::error::error;
use crate::plan::{Context, JoinKind, Operator, Plan};
use crate::rules::used_definitions;
use crate::{Growth, Result, SourceId, Sources};

/// An operator: within a definition or the query itself, the inputs that lead to it.
#[derive(Clone, Debug, Default)]
pub(super) struct Place(Option<usize>, Vec<usize>);

impl Place {
    pub fn find<'a>(&self, bound: &'a Bound) -> &'a Plan {
        let root = self.0.map_or(&bound.plan, |at| &bound.context.definitions[at].plan);
        self.1.iter().fold(root, |plan, &input| &plan.inputs[input])
    }

    pub fn find_mut<'a>(&self, bound: &'a mut Bound) -> &'a mut Plan {
        let root = self.0.map_or(&mut bound.plan, |at| &mut bound.context.definitions[at].plan);
        self.1.iter().fold(root, |plan, &input| &mut plan.inputs[input])
    }
}

pub(super) struct Found {
    pub followed: Vec<SourceId>,
    pub joined: Vec<SourceId>,
    /// Those of the aggregates.
    pub places: Result<Vec<Place>>,
}

/// What becomes of an operator's rows as the followed sources grow.
#[derive(Clone, Copy, PartialEq)]
enum Rows {
    Fixed,
    /// New rows of the sources give new rows here, and the old ones stay.
    Growing {
        is_sorted: bool,
    },
    /// Any may change, so they are made again in each round.
    Changing,
}

struct Walk<'a> {
    context: &'a Context,
    sources: &'a dyn Sources,
    followed: &'a [SourceId],
    places: Vec<Place>,
    definitions: HashMap<usize, Rows>,
    /// A source that must be followed too, since a union adds its rows to those of one that is.
    wanted: Option<SourceId>,
}

/// `plan`, and the definitions that it uses.
pub(super) fn with_definitions<'a>(
    plan: &'a Plan,
    context: &'a Context,
) -> impl DoubleEndedIterator<Item = &'a Plan> {
    let definitions = used_definitions(plan, context).into_iter().map(|at| &context.definitions[at].plan);
    [plan].into_iter().chain(definitions)
}

fn scanned(plan: &Plan, context: &Context) -> Vec<SourceId> {
    let mut sources = Vec::new();
    for plan in with_definitions(plan, context) {
        plan.for_each(&mut |node| {
            if let Operator::Scan(scan) = &node.operator {
                sources.push(scan.source);
            }
        });
    }
    sources
}

/// The first folder, glob or pipe, or else the first file.
fn likeliest(plan: &Plan, context: &Context, sources: &dyn Sources) -> Option<SourceId> {
    let files = scanned(plan, context).into_iter().filter(|&source| sources.growth(source) >= Growth::File);
    files.rev().max_by_key(|&source| sources.growth(source))
}

/// What a round computes from new rows: all that is below the cuts, or else the whole query.
fn lower_plans<'a>(bound: &'a Bound, places: &[Place]) -> Vec<&'a Plan> {
    let cuts = places.iter().map(|place| place.find(bound));
    cuts.chain(places.is_empty().then_some(&bound.plan)).collect()
}

pub(super) fn expressions<'a>(bound: &'a Bound, places: &[Place]) -> Vec<&'a Expr> {
    let mut all = Vec::new();
    for plan in lower_plans(bound, places).into_iter().flat_map(|plan| with_definitions(plan, &bound.context))
    {
        plan.for_each(&mut |node| {
            node.operator.for_each_expr(&mut |expr| all.push(expr));
            if let Operator::Values(_, rows) = &node.operator {
                all.extend(rows.iter().flatten());
            }
        });
    }
    all
}

pub(super) fn find(bound: &Bound, sources: &dyn Sources) -> Found {
    let context = &bound.context;
    let mut followed = Vec::from_iter(likeliest(&bound.plan, context, sources));
    let places = loop {
        let (places, definitions) = Default::default();
        let mut walk = Walk { context, sources, followed: &followed, places, definitions, wanted: None };
        break match (walk.visit(&bound.plan, &mut Place::default()), walk.wanted) {
            (_, Some(source)) => {
                followed.push(source);
                continue;
            }
            (Ok(Rows::Fixed), _) => Err(error!(Unsupported, "the query reads no file that could grow")),
            (Ok(Rows::Growing { is_sorted: true }), _) => Err(refusal("ORDER BY with no aggregate")),
            (rows, _) => rows.map(|_| walk.places),
        };
    };
    let lower = places.as_ref().map_or(Vec::new(), |places| lower_plans(bound, places));
    let mut joined: BTreeSet<_> = lower.iter().flat_map(|plan| scanned(plan, context)).collect();
    joined.retain(|source| !followed.contains(source));
    let places = places.and_then(|places| match () {
        () if expressions(bound, &places).into_iter().any(Expr::is_volatile) => {
            Err(refusal("random(), uuid() or a sample before an aggregate, or with none,"))
        }
        () if joined.iter().any(|&source| sources.growth(source) == Growth::Held) => {
            Err(refusal("a join to a temporary table").explained("a view or a file can take its place"))
        }
        () => Ok(places),
    });
    Found { followed, joined: joined.into_iter().collect(), places }
}

impl Walk<'_> {
    fn visit(&mut self, plan: &Plan, place: &mut Place) -> Result<Rows> {
        let mut inputs = Vec::new();
        for (position, input) in plan.inputs.iter().enumerate() {
            place.1.push(position);
            inputs.push(crate::deeper(|| self.visit(input, place))?);
            place.1.pop();
        }
        let growing = Rows::Growing { is_sorted: false };
        let Some(&rows) = inputs.iter().find(|rows| matches!(rows, Rows::Growing { .. })) else {
            return Ok(match &plan.operator {
                Operator::Scan(scan) if self.followed.contains(&scan.source) => growing,
                Operator::Shared(definition, _) => self.definition(*definition)?,
                Operator::WorkTable(..) => Rows::Changing,
                _ if inputs.contains(&Rows::Changing) => Rows::Changing,
                _ => Rows::Fixed,
            });
        };
        match (&plan.operator, &inputs[..]) {
            (Operator::Aggregate { .. }, _) => {
                self.places.push(place.clone());
                Ok(Rows::Changing)
            }
            (Operator::Map(_) | Operator::Filter(_) | Operator::Unnest { .. }, _) => Ok(rows),
            (Operator::Sort { .. }, _) => Ok(Rows::Growing { is_sorted: true }),
            (Operator::Join(kind, _), [_, Rows::Fixed]) if *kind != JoinKind::Full => Ok(growing),
            (Operator::Join(JoinKind::Inner, _), [Rows::Fixed, _]) => Ok(growing),
            (Operator::Join(..), [Rows::Fixed, _] | [_, Rows::Fixed]) => {
                Err(refusal("an outer join or a subquery that tests other rows against those that grow"))
            }
            (Operator::Join(..), _) => {
                Err(refusal("a join of the rows that grow to themselves, or to their aggregate,"))
            }
            (Operator::Union { .. }, _) if plan.operator.is_recursion() => Err(refusal("a recursive query")),
            (Operator::Union { .. }, _) => {
                let Some(other) = inputs.iter().position(|rows| !matches!(rows, Rows::Growing { .. })) else {
                    return Ok(inputs.iter().copied().find(|&rows| rows != growing).unwrap_or(growing));
                };
                let source = likeliest(&plan.inputs[other], self.context, self.sources);
                self.wanted = source.filter(|source| !self.followed.contains(source));
                Err(refusal("a union of rows that grow with other rows"))
            }
            (Operator::Number(_), _) => Err(refusal(
                "first, last, any_value, list, string_agg or OVER () with no ORDER BY of its own",
            )),
            (Operator::Limit { .. }, _) => Err(refusal("LIMIT before an aggregate, or with none,")),
            _ => {
                Err(refusal("a window function, DISTINCT ON or ASOF JOIN before an aggregate, or with none,"))
            }
        }
    }

    fn definition(&mut self, definition: usize) -> Result<Rows> {
        if let Some(&rows) = self.definitions.get(&definition) {
            return Ok(rows);
        }
        let plan = &self.context.definitions[definition].plan;
        let rows = crate::deeper(|| self.visit(plan, &mut Place(Some(definition), Vec::new())))?;
        self.definitions.insert(definition, rows);
        Ok(rows)
    }
}
