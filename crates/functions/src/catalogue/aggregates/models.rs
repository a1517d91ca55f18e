//! The catalogue's aggregates with weights, and those of many columns.

use datafusion::arrow::datatypes::DataType;

use super::binding::Call;
use super::entries::{Entry, entry};
use crate::Class::Aggregate;
use crate::catalogue::apply;
use crate::signature::declared;
use crate::{Expr, Function, Result, cast};

pub(super) static ENTRIES: &[Entry] = &[
    entry(
        Function::new(
            Aggregate,
            "The variance of a sample in which each value occurs as often as the second argument says. A negative weight gives NaN.",
            "weighted_var_samp(x, x)",
            &[declared("weighted_var_samp(float, float) -> float")],
        ),
        of_all_arguments,
    ),
    entry(
        Function::new(
            Aggregate,
            "The weighted mean of the squared distances from the weighted mean.",
            "weighted_var_pop(x, 2)",
            &[declared("weighted_var_pop(float, float) -> float")],
        ),
        of_all_arguments,
    ),
    entry(
        Function::new(
            Aggregate,
            "The least value with which a share of the weight is reached. It takes the value, the weight and the share.",
            "weighted_quantile(x, x * x, 0.5)",
            &[
                declared("weighted_quantile(float, float, float) -> float"),
                declared("weighted_quantile(float, float, float[]) -> float[]"),
            ],
        ),
        weighted_quantile,
    ),
    entry(
        Function::new(
            Aggregate,
            "An estimate of `weighted_quantile`, in little memory.",
            "approx_weighted_quantile(x, x * x, [0.25, 0.5])",
            &[
                declared("approx_weighted_quantile(float, float, float) -> float"),
                declared("approx_weighted_quantile(float, float, float[]) -> float[]"),
            ],
        ),
        weighted_quantile,
    ),
    entry(
        Function::new(
            Aggregate,
            "An estimate of `mad`, in little memory.",
            "approx_mad(x)",
            &[declared("approx_mad(float) -> float")],
        ),
        |call| call.plain(),
    ),
    entry(
        Function::new(
            Aggregate,
            "The mean with exponential weights. In `ewm_avg(x, alpha)`, each value weighs 1 - alpha times as much as the next. In `ewm_avg(x, time, half_life)`, weights halve with each half-life before the latest time.",
            "round(ewm_avg(x, 0.5 ORDER BY x), 4)",
            &[
                declared("ewm_avg(float, float) -> float"),
                declared("ewm_avg(float, float, float) -> float"),
                declared("ewm_avg(float, moment, interval) -> float"),
            ],
        ),
        |call| exponential(call, "decaying_avg"),
    ),
    entry(
        Function::new(
            Aggregate,
            "The variance with the weights of `ewm_avg`, corrected for bias.",
            "round(ewm_var(x, x, 1), 4)",
            &[
                declared("ewm_var(float, float) -> float"),
                declared("ewm_var(float, float, float) -> float"),
                declared("ewm_var(float, moment, interval) -> float"),
            ],
        ),
        |call| exponential(call, "decaying_var"),
    ),
    entry(
        Function::new(
            Aggregate,
            "`covar_samp` of every two arguments, over the rows that have no null.",
            "covar_matrix(x, -2 * x)",
            &[declared("covar_matrix(float, float...) -> float[][]")],
        ),
        of_all_arguments,
    ),
    entry(
        Function::new(
            Aggregate,
            "`corr` of every two arguments, over the rows that have no null.",
            "corr_matrix(x, -2 * x)",
            &[declared("corr_matrix(float, float...) -> float[][]")],
        ),
        of_all_arguments,
    ),
    entry(
        Function::new(
            Aggregate,
            "The least-squares fit of the first argument to the others, over the rows that have no null: `intercept`, `coefficients`, their standard errors `intercept_error` and `errors`, `r2` and `count`. It is null if the rows do not determine it.",
            "round(linear_regression(1 + x + 2 * x * x, x, x * x).coefficients[2], 6)",
            &[declared("linear_regression(float, float, float...) -> struct")],
        ),
        |mut call| call.emit("regression", vec![row(&call.args)?, Expr::literal(0.0)]),
    ),
    entry(
        Function::new(
            Aggregate,
            "`linear_regression` of the other arguments, with the first as a penalty on the sum of the squared coefficients.",
            "ridge_regression(2, 4 * x, x).coefficients",
            &[declared("ridge_regression(float, float, float, float...) -> struct")],
        ),
        |mut call| {
            let penalty = Expr::literal(call.constant(0, "the penalty")?);
            call.emit("regression", vec![row(&call.args[1..])?, penalty])
        },
    ),
];

fn row(numbers: &[Expr]) -> Result<Expr> {
    apply("list_value", numbers.to_vec())
}

fn of_all_arguments(mut call: Call) -> Result<Expr> {
    call.emit(call.name, vec![row(&call.args)?])
}

fn weighted_quantile(mut call: Call) -> Result<Expr> {
    let weight = call.args.remove(1);
    let operands = vec![row(&[call.args[0].clone(), weight])?, call.shares(0.0)?];
    call.emit(call.name, operands)
}

/// `by_time` names the primitive for a call with a time.
fn exponential(mut call: Call, by_time: &str) -> Result<Expr> {
    if call.args.len() == 2 {
        let operands = vec![call.args[0].clone(), Expr::literal(call.constant(1, "alpha")?)];
        return call.in_order(call.name, operands);
    }
    for place in [1, 2] {
        if call.args[place].data_type.is_temporal() {
            call.args[place] = cast(apply("epoch", [call.args[place].clone()])?, &DataType::Float64)?;
        }
    }
    let half_life = Expr::literal(call.constant(2, "the half-life")?);
    call.emit(by_time, vec![row(&call.args[..2])?, half_life])
}

/// `histogram(x, bins)`.
pub(super) fn automatic_bins(mut call: Call) -> Result<Expr> {
    let bins = Expr::literal(call.constant(1, "the number of bins")?);
    call.emit("auto_histogram", vec![row(&[cast(call.args[0].clone(), &DataType::Float64)?])?, bins])
}
