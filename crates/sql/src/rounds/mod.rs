//! A query that runs in rounds, each of which reads only the rows that are new.
//!
//! The plan is `cut` at each lowest aggregate over the sources that grow. What is below a cut must treat each new row
//! by itself. A round `split`s the aggregate into totals of the new rows, which are kept, and their merging.
//! The `lineage` of each kept column tells whether it still holds once a source's types have widened.

mod cut;
mod lineage;
mod split;

use datafusion::arrow::datatypes::FieldRef;
pub use lineage::Use;

use crate::bind::{self, Bound, Column};
use crate::error::error;
use crate::plan::{Operator, Plan, Scan, ScanColumn};
use crate::{Error, Options, Phase, Result, SourceId, Sources, Statement, rules};

/// Enough to change every part of a date and a time.
const LATER_MICROSECONDS: i64 = (((400 * 24 + 1) * 60 + 1) * 60 + 1) * 1_000_000 + 1_001;

/// How a query runs in rounds.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    /// The sources of which only the new rows are read.
    pub followed: Vec<SourceId>,
    /// Those that the new rows are joined to, and which therefore must not change.
    pub joined: Vec<SourceId>,
    /// With none, the result only gains rows.
    pub cuts: Vec<Cut>,
    /// Why it cannot run in rounds.
    pub obstacle: Option<Error>,
}

/// An aggregate whose state is kept from round to round.
#[derive(Clone, Debug, PartialEq)]
pub struct Cut {
    /// The columns of the state.
    pub kept: Vec<Kept>,
    /// The columns of the sources that go into it.
    pub uses: Vec<Use>,
}

/// A column of a state. Its name is the same whatever the types of the sources.
#[derive(Clone, Debug, PartialEq)]
pub struct Kept {
    /// As a result would have it.
    pub field: FieldRef,
    /// The [uses](Use::name) that it is made of.
    pub uses: Vec<String>,
    /// Those of them whose nulls add nothing to it.
    pub needs: Vec<String>,
}

/// Outlines `bound`, whose subqueries are unnested, and makes its plan that of `phase`.
pub(crate) fn apply(
    bound: &mut Bound,
    phase: Phase,
    (statement, options): (&Statement, &Options),
    sources: &mut dyn Sources,
) -> Result<Outline> {
    let found = cut::find(bound, sources);
    let mut outline = Outline { followed: found.followed, joined: found.joined, ..Outline::default() };
    let places = match found.places {
        _ if bound.is_question => Err(refusal("a PIVOT that does not list its values with IN")),
        Ok(places)
            if phase == Phase::Whole && asks_the_time(bound, &places, (statement, options), sources)? =>
        {
            Err(refusal("now() or current_date before an aggregate, or with none,"))
        }
        places => places,
    };
    let places = match places {
        Ok(places) => places,
        Err(obstacle) if phase == Phase::Whole => return Ok(Outline { obstacle: Some(obstacle), ..outline }),
        Err(obstacle) => return Err(obstacle),
    };
    let mut chosen = None;
    for (position, place) in places.iter().enumerate() {
        let aggregate = place.find(bound).clone();
        let lineage = lineage::Lineage::of(&aggregate, &bound.context, statement.divides_wholly());
        let split = split::Split::of(aggregate, &mut bound.context)?;
        let kept = lineage.describe(&split.columns, &bound.context);
        let columns: Vec<_> = (split.columns.iter().zip(&kept))
            .map(|(column, kept)| Column { name: kept.field.name().clone(), id: column.id })
            .collect();
        let mut state = || {
            let fields = kept.iter().map(|kept| kept.field.clone()).collect();
            let own = |column: &Column| ScanColumn {
                id: column.id,
                path: vec![column.name.clone()],
                is_spelled: false,
            };
            let (source, columns) = (sources.kept(position, fields)?, columns.iter().map(own).collect());
            let scan = Scan { source, label: "state".to_owned(), columns, ..Scan::default() };
            Result::<_>::Ok(Plan::leaf(Operator::Scan(scan.into())))
        };
        match phase {
            Phase::Part(cut) if cut == position => chosen = Some((split.part, columns)),
            Phase::Merge(cut) if cut == position => {
                let (plan, ids) = split.merge(state()?, &mut bound.context)?;
                let renamed = columns.iter().zip(ids).map(|(column, id)| Column { id, ..column.clone() });
                chosen = Some((plan, renamed.collect()));
            }
            Phase::Answer => *place.find_mut(bound) = split.answer(state()?, &mut bound.context)?,
            _ => {}
        }
        outline.cuts.push(Cut { kept, uses: lineage.uses });
    }
    if let Some(chosen) = chosen {
        (bound.plan, bound.columns) = chosen;
    }
    Ok(outline)
}

/// The time is a constant by now, so this binds the query at another time and looks for a difference.
fn asks_the_time(
    bound: &Bound,
    places: &[cut::Place],
    (statement, options): (&Statement, &Options),
    sources: &mut dyn Sources,
) -> Result<bool> {
    let options = Options { now: options.now + LATER_MICROSECONDS, ..options.clone() };
    let mut later = bind::bind(statement, sources, &options)?;
    rules::settle(&mut later.plan, &mut later.context, &options)?;
    let found = cut::find(&later, sources).places.unwrap_or_default();
    Ok(cut::expressions(bound, places) != cut::expressions(&later, &found))
}

fn refusal(what: &str) -> Error {
    error!(
        Unsupported,
        "{what} cannot be kept current, since it would not give what all the rows together give"
    )
}
