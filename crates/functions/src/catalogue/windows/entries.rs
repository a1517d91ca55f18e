//! The window functions of the catalogue.

use crate::Class::Window;
use crate::Function;
use crate::signature::declared;

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new(
        Window,
        "The row's place in its partition, from 1.",
        "row_number() OVER (ORDER BY x DESC)",
        &[declared("row_number() -> integer")],
    ),
    Function::new(
        Window,
        "The place of the first row that ties with this one.",
        "rank() OVER (ORDER BY x // 2 DESC)",
        &[declared("rank() -> integer")],
    ),
    Function::new(
        Window,
        "Like `rank`, without gaps after ties.",
        "dense_rank() OVER (ORDER BY x // 2 DESC)",
        &[declared("dense_rank() -> integer")],
    )
    .also(&["rank_dense"]),
    Function::new(
        Window,
        "The rank on a scale from 0 to 1.",
        "percent_rank() OVER (ORDER BY x)",
        &[declared("percent_rank() -> float")],
    ),
    Function::new(
        Window,
        "The share of the rows that come before this one or tie with it.",
        "cume_dist() OVER (ORDER BY x)",
        &[declared("cume_dist() -> float")],
    ),
    Function::new(
        Window,
        "The row's bucket, of so many that are as equal as can be.",
        "ntile(2) OVER (ORDER BY x)",
        &[declared("ntile(integer) -> integer")],
    ),
    Function::new(
        Window,
        "The value so many rows earlier, or one. Where there is no such row, the third argument.",
        "lag(x, 1, 0) OVER (ORDER BY x)",
        &[declared("lag(any, integer?, any?) -> any")],
    ),
    Function::new(
        Window,
        "The value so many rows later, or one. Where there is no such row, the third argument.",
        "lead(x) OVER (ORDER BY x)",
        &[declared("lead(any, integer?, any?) -> any")],
    ),
    Function::new(
        Window,
        "The value on the first row of the frame.",
        "first_value(x) OVER (ORDER BY x ROWS 1 PRECEDING)",
        &[declared("first_value(any) -> any")],
    ),
    Function::new(
        Window,
        "The value on the last row of the frame.",
        "last_value(nullif(x, 2) IGNORE NULLS) OVER (ORDER BY x)",
        &[declared("last_value(any) -> any")],
    ),
    Function::new(
        Window,
        "The value on that row of the frame, from 1.",
        "nth_value(x, 2) OVER (ORDER BY x)",
        &[declared("nth_value(any, integer) -> any")],
    ),
];
