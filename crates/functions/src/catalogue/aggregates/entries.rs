//! The aggregates of the catalogue.

use super::binding::{Call, settled};
use super::models::automatic_bins;
use super::sum::Total;
use crate::Class::Aggregate;
use crate::catalogue::apply;
use crate::signature::declared;
use crate::types::TEXT;
use crate::{Expr, Function, Result, cast};

pub(super) struct Entry {
    pub function: Function,
    pub bind: fn(Call) -> Result<Expr>,
}

pub(super) const fn entry(function: Function, bind: fn(Call) -> Result<Expr>) -> Entry {
    Entry { function, bind }
}

pub(super) static ENTRIES: &[Entry] = &[
    entry(
        Function::new(Aggregate, "The values that are not null, or with `*` the rows.", "count(x)", &[declared("count(any?) -> integer")]).also(&["count_star"]),
        |call| call.count(),
    ),
    entry(
        Function::new(Aggregate, "The rows for which a condition is true.", "count_if(x > 1)", &[declared("count_if(boolean) -> hugeint")]).also(&["countif"]),
        sum,
    ),
    entry(
        Function::new(Aggregate, "The total, which is exact but for floats.", "sum(x)", &[declared("sum(whole) -> hugeint"), declared("sum(decimal) -> decimal"), declared("sum(float) -> float"), declared("sum(boolean) -> hugeint"), declared("sum(interval) -> interval")]),
        sum,
    ),
    entry(
        Function::new(Aggregate, "The mean.", "avg(x)", &[declared("avg(number) -> float"), declared("avg(boolean) -> float"), declared("avg(moment) -> moment"), declared("avg(time) -> time"), declared("avg(interval) -> interval")]).also(&["mean"]),
        |mut call| call.total(Total::Average, call.args[0].clone()),
    ),
    entry(
        Function::new(Aggregate, "The least value, or a list of so many. NaN is greater than every number.", "min(x)", &[declared("min(any) -> any"), declared("min(any, integer) -> any[]")]).ordering(|place| place == 0),
        |call| call.extreme(false),
    ),
    entry(
        Function::new(Aggregate, "The value on the row where the second argument is least, or a list of so many. Rows with a null are skipped, and ties go to the least value.", "arg_min(-x, x)", &[declared("arg_min(any, any) -> any"), declared("arg_min(any, any, integer) -> any[]")]).also(&["argmin", "min_by"]).ordering(|place| place == 1),
        |call| call.arg_extreme(false, &[0, 1]),
    ),
    entry(
        Function::new(Aggregate, "Like `arg_min`, but the value may be null.", "arg_min_null(nullif(x, 3), x)", &[declared("arg_min_null(any, any) -> any")]).ordering(|place| place == 1),
        |call| call.arg_extreme(false, &[1]),
    ),
    entry(
        Function::new(Aggregate, "Like `arg_min_null`, but rows whose second argument is null come last.", "arg_min_nulls_last(x, nullif(x, 1))", &[declared("arg_min_nulls_last(any, any) -> any"), declared("arg_min_nulls_last(any, any, integer) -> any[]")]).ordering(|place| place == 1),
        |call| call.arg_extreme(false, &[]),
    ),
    entry(
        Function::new(Aggregate, "The greatest value, or a list of so many. NaN is greater than every number.", "max(x)", &[declared("max(any) -> any"), declared("max(any, integer) -> any[]")]).ordering(|place| place == 0),
        |call| call.extreme(true),
    ),
    entry(
        Function::new(Aggregate, "The value on the row where the second argument is greatest, or a list of so many. Rows with a null are skipped, and ties go to the least value.", "arg_max(-x, x)", &[declared("arg_max(any, any) -> any"), declared("arg_max(any, any, integer) -> any[]")]).also(&["argmax", "max_by"]).ordering(|place| place == 1),
        |call| call.arg_extreme(true, &[0, 1]),
    ),
    entry(
        Function::new(Aggregate, "Like `arg_max`, but the value may be null.", "arg_max_null(nullif(x, 3), x)", &[declared("arg_max_null(any, any) -> any")]).ordering(|place| place == 1),
        |call| call.arg_extreme(true, &[1]),
    ),
    entry(
        Function::new(Aggregate, "Like `arg_max_null`, but rows whose second argument is null come last.", "arg_max_nulls_last(x, nullif(x, 1))", &[declared("arg_max_nulls_last(any, any) -> any"), declared("arg_max_nulls_last(any, any, integer) -> any[]")]).ordering(|place| place == 1),
        |call| call.arg_extreme(true, &[]),
    ),
    entry(
        Function::new(Aggregate, "The value on the first row, null or not.", "first(x ORDER BY x)", &[declared("first(any) -> any")]).also(&["arbitrary"]),
        |call| call.pick("earliest"),
    ),
    entry(
        Function::new(Aggregate, "The value on the last row, null or not.", "last(x ORDER BY x)", &[declared("last(any) -> any")]),
        |call| call.pick("latest"),
    ),
    entry(
        Function::new(Aggregate, "The first value that is not null.", "any_value(x ORDER BY x)", &[declared("any_value(any) -> any")]),
        |mut call| {
call.skip_nulls(0);
call.pick("earliest")
},
    ),
    entry(
        Function::new(Aggregate, "All the values, nulls too.", "list(x ORDER BY x DESC)", &[declared("list(any) -> any[]")]).also(&["array_agg"]),
        |mut call| call.in_order("list", call.args.clone()),
    ),
    entry(
        Function::new(Aggregate, "The values as one text, with a separator or else commas.", "string_agg(x, '-' ORDER BY x)", &[declared("string_agg(any, text?) -> text")]).also(&["group_concat", "listagg"]),
        |call| call.string_agg(),
    ),
    entry(
        Function::new(Aggregate, "The values as a JSON array.", "json_group_array(x ORDER BY x)", &[declared("json_group_array(any) -> json")]),
        |call| {
let item = json_text(call.args[0].clone())?;
call.json_group(["[", "]"], item)
},
    ),
    entry(
        Function::new(Aggregate, "The keys and values as a JSON object.", "json_group_object(x, x * x ORDER BY x)", &[declared("json_group_object(text, any) -> json")]),
        json_group_object,
    ),
    entry(
        Function::new(Aggregate, "Whether all are true.", "bool_and(x > 1)", &[declared("bool_and(boolean) -> boolean")]),
        |call| call.idempotent(),
    ),
    entry(
        Function::new(Aggregate, "Whether any is true.", "bool_or(x > 1)", &[declared("bool_or(boolean) -> boolean")]),
        |call| call.idempotent(),
    ),
    entry(
        Function::new(Aggregate, "The bits that are set in all.", "bit_and(x)", &[declared("bit_and(whole) -> whole")]),
        |call| call.idempotent(),
    ),
    entry(
        Function::new(Aggregate, "The bits that are set in any.", "bit_or(x)", &[declared("bit_or(whole) -> whole")]),
        |call| call.idempotent(),
    ),
    entry(
        Function::new(Aggregate, "The bits that are set in an odd number of values.", "bit_xor(x)", &[declared("bit_xor(whole) -> whole")]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "The product.", "product(x)", &[declared("product(float) -> float")]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "The total, compensated for rounding.", "fsum(x)", &[declared("fsum(float) -> float")]).also(&["kahan_sum", "sumkahan"]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "The mean, compensated for rounding.", "favg(x)", &[declared("favg(float) -> float")]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "The geometric mean.", "geomean(x)", &[declared("geomean(float) -> float")]).also(&["geometric_mean"]),
        |mut call| apply("exp", [call.total(Total::Average, apply("ln", call.args.clone())?)?]),
    ),
    entry(
        Function::new(Aggregate, "The mean, with the second argument as weights.", "weighted_avg(x, x)", &[declared("weighted_avg(number, number) -> float")]).also(&["wavg"]),
        weighted_avg,
    ),
    entry(
        Function::new(Aggregate, "The variance of a sample.", "var_samp(x)", &[declared("var_samp(float) -> float")]).also(&["variance"]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "The variance of a population.", "var_pop(x)", &[declared("var_pop(float) -> float")]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "The standard deviation of a sample.", "stddev_samp(x)", &[declared("stddev_samp(float) -> float")]).also(&["stddev"]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "The standard deviation of a population.", "stddev_pop(x)", &[declared("stddev_pop(float) -> float")]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "The standard error of the mean: `stddev_pop` over the root of the count.", "sem(x)", &[declared("sem(float) -> float")]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "The skewness, corrected for bias.", "skewness(x)", &[declared("skewness(float) -> float")]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "The excess kurtosis, corrected for bias.", "kurtosis(x)", &[declared("kurtosis(float) -> float")]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "The excess kurtosis of a population.", "kurtosis_pop(x)", &[declared("kurtosis_pop(float) -> float")]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "Pearson's correlation, which is NaN if either side does not vary.", "corr(x * x, x)", &[declared("corr(float, float) -> float")]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "The covariance of a sample.", "covar_samp(x * x, x)", &[declared("covar_samp(float, float) -> float")]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "The covariance of a population.", "covar_pop(x * x, x)", &[declared("covar_pop(float, float) -> float")]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "The slope of the least-squares line through the pairs (y, x).", "regr_slope(x * x, x)", &[declared("regr_slope(float, float) -> float")]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "The y of the least-squares line where x is 0.", "regr_intercept(x * x, x)", &[declared("regr_intercept(float, float) -> float")]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "The share of the variance of y that the least-squares line explains.", "regr_r2(x * x, x)", &[declared("regr_r2(float, float) -> float")]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "The pairs (y, x) that have no null.", "regr_count(x * x, x)", &[declared("regr_count(float, float) -> integer")]),
        |call| call.regr_count(),
    ),
    entry(
        Function::new(Aggregate, "The mean x of the pairs (y, x) that have no null.", "regr_avgx(x * x, x)", &[declared("regr_avgx(float, float) -> float")]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "The mean y of the pairs (y, x) that have no null.", "regr_avgy(x * x, x)", &[declared("regr_avgy(float, float) -> float")]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "The sum of the squared deviations of x, in the pairs (y, x).", "regr_sxx(x * x, x)", &[declared("regr_sxx(float, float) -> float")]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "The sum of the squared deviations of y, in the pairs (y, x).", "regr_syy(x * x, x)", &[declared("regr_syy(float, float) -> float")]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "The sum of the products of the deviations of y and x.", "regr_sxy(x * x, x)", &[declared("regr_sxy(float, float) -> float")]),
        |call| call.plain(),
    ),
    entry(
        Function::new(Aggregate, "The middle value: as `quantile_cont` gives it for numbers and times, and else as `quantile_disc` does.", "median(x)", &[declared("median(any) -> any")]).ordering(|place| place == 0),
        |call| call.quantile(),
    ),
    entry(
        Function::new(Aggregate, "The exact quantile of a share from 0 to 1, between the two nearest values. Whole numbers give a float. A negative share, or `ORDER BY ... DESC`, counts from the top.", "percentile_cont(0.25) WITHIN GROUP (ORDER BY x)", &[declared("quantile_cont(number, float) -> number"), declared("quantile_cont(moment, float) -> moment"), declared("quantile_cont(time, float) -> time"), declared("quantile_cont(interval, float) -> interval"), declared("quantile_cont(number, float[]) -> number[]"), declared("quantile_cont(moment, float[]) -> moment[]"), declared("quantile_cont(time, float[]) -> time[]"), declared("quantile_cont(interval, float[]) -> interval[]")]).also(&["percentile_cont"]).ordering(|place| place == 0),
        |call| call.quantile(),
    ),
    entry(
        Function::new(Aggregate, "The least value that this share of the values, or else half, does not exceed.", "quantile_disc(x, [0.25, 0.75])", &[declared("quantile_disc(any, float?) -> any"), declared("quantile_disc(any, float[]) -> any[]")]).also(&["percentile_disc", "quantile"]).ordering(|place| place == 0),
        |call| call.discrete_quantile(),
    ),
    entry(
        Function::new(Aggregate, "The median of the distances from the median.", "mad(x)", &[declared("mad(number) -> number"), declared("mad(moment) -> interval"), declared("mad(time) -> interval")]).ordering(|place| place == 0),
        |call| call.mad(),
    ),
    entry(
        Function::new(Aggregate, "The most frequent value. Ties go to the least, or to the first in the order given.", "mode(x // 2)", &[declared("mode(any) -> any")]),
        |call| call.mode(),
    ),
    entry(
        Function::new(Aggregate, "The entropy of the values, in bits.", "entropy(x)", &[declared("entropy(any) -> float")]),
        |call| call.entropy(),
    ),
    entry(
        Function::new(Aggregate, "How often each value occurs, or how many values there are up to and including each bound. Given a number, the `low`, `high` and `count` of at most so many bins of equal width, which hold their low edge.", "histogram(x, [1, 5])", &[declared("histogram(any) -> map"), declared("histogram(number, number[]) -> map"), declared("histogram(number, integer) -> struct[]")]),
        |call| if call.args.get(1).is_some_and(|it| it.data_type.is_integer()) { automatic_bins(call) } else { call.histogram() },
    ),
    entry(
        Function::new(Aggregate, "An estimate of the number of different values, in little memory.", "approx_count_distinct(x)", &[declared("approx_count_distinct(any) -> integer")]).also(&["approx_distinct"]),
        |call| call.approx_count_distinct(),
    ),
    entry(
        Function::new(Aggregate, "An estimate of a quantile, in little memory for numbers.", "approx_quantile(x, 0.5)", &[declared("approx_quantile(any, float) -> any"), declared("approx_quantile(any, float[]) -> any[]")]).ordering(|place| place == 0),
        |call| call.approx_quantile(),
    ),
    entry(
        Function::new(Aggregate, "An estimate of the most frequent values, in little memory.", "approx_top_k(x // 2, 1)", &[declared("approx_top_k(any, integer) -> any[]")]),
        |call| call.picking(),
    ),
    entry(
        Function::new(Aggregate, "So many of the values, drawn at random.", "len(reservoir_sample(x, 2))", &[declared("reservoir_sample(any, integer) -> any[]")]),
        |call| call.picking(),
    ),
];

fn sum(mut call: Call) -> Result<Expr> {
    call.total(Total::Sum, call.args[0].clone())
}

fn weighted_avg(mut call: Call) -> Result<Expr> {
    let (value, weight) = (call.args[0].clone(), call.args[1].clone());
    let weighted = call.total(Total::Sum, apply("*", [value.clone(), weight.clone()])?)?;
    let zero = cast(Expr::literal(0_i64), &weight.data_type)?;
    apply("/", [weighted, call.total(Total::Sum, Expr::case([(value.is_null(), zero)], weight))?])
}

fn text(text: &str) -> Expr {
    settled(Expr::quoted(text))
}

fn json_text(value: Expr) -> Result<Expr> {
    Ok(Expr::case([(value.clone().is_null(), text("null"))], cast(apply("to_json", [value])?, &TEXT)?))
}

fn json_group_object(call: Call) -> Result<Expr> {
    let (name, value) = (call.args[0].clone(), call.args[1].clone());
    let refusal = cast(apply("error", [text("the key of a JSON object cannot be null")])?, &TEXT)?;
    let name = Expr::case([(name.clone().is_null(), refusal)], json_text(name)?);
    call.json_group(["{", "}"], apply("concat", [name, text(":"), json_text(value)?])?)
}
