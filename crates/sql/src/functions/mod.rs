//! What operators and functions mean: exact arithmetic, and DuckDB's everyday functions.
//!
//! Everything here is a named function without hidden state, so a plan that uses it runs on any worker that
//! called [`install`].

mod arg_extreme;
mod arithmetic;
mod calendar;
mod carry_forward;
mod checked;
mod common_type;
mod date_format;
mod exact_totals;
mod float_window;
mod guards;
mod hash;
mod intervals;
mod json;
mod opaque;
mod operators;
mod patterns;
mod scalar;
mod spread;
mod sum;
mod tally;
mod text;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};

pub(crate) use arg_extreme::{ArgExtreme, SORT_KEY};
pub(crate) use carry_forward::CarryForward;
pub use common_type::choose_types;
pub(crate) use hash::HASH;
pub(crate) use intervals::in_utc;
pub(crate) use operators::REPLACED_BY;

/// Adds our functions and rules to a builder that already has DataFusion's default features.
pub fn install(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    // Functions are registered in order, so ours replace DataFusion's of the same name.
    builder.scalar_functions().get_or_insert_default().extend(scalars());

    let aggregates: [AggregateUDF; 8] = [
        sum::Total::Sum.into(),
        sum::Total::Average.into(),
        sum::Total::CountIf.into(),
        ArgExtreme::Max.into(),
        ArgExtreme::Min.into(),
        tally::Pick::Mode.into(),
        tally::Pick::Quantile.into(),
        CarryForward.into(),
    ];
    builder
        .aggregate_functions()
        .get_or_insert_default()
        .extend(aggregates.into_iter().chain(spread::functions()).map(Arc::new));

    builder.expr_planners().get_or_insert_default().insert(0, Arc::new(operators::Operators));

    // One rule steers DataFusion's type coercion, and the other needs its outcome.
    let rules = &mut builder.analyzer().get_or_insert_default().rules;
    rules.insert(0, Arc::new(common_type::CommonType));
    rules.push(Arc::new(checked::Checked));
    builder
}

/// Our functions of one row.
pub(crate) fn scalars() -> impl Iterator<Item = Arc<ScalarUDF>> {
    static OTHERS: &[&scalar::Scalar] = &[&HASH, &opaque::OPAQUE, &SORT_KEY];
    let families = [
        arithmetic::FUNCTIONS,
        calendar::FUNCTIONS,
        date_format::FUNCTIONS,
        intervals::FUNCTIONS,
        json::FUNCTIONS,
        patterns::FUNCTIONS,
        text::FUNCTIONS,
        OTHERS,
    ];
    families.into_iter().flatten().map(|function| function.udf())
}
