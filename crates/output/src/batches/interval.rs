//! The text of intervals.

use arrow::datatypes::IntervalMonthDayNano;

/// An interval as DuckDB prints and reads it, such as `1 year 2 months 3 days 04:05:06.7`.
pub fn interval_text(interval: IntervalMonthDayNano) -> String {
    let IntervalMonthDayNano { months, days, nanoseconds } = interval;
    let counts = [(months / 12, "year"), (months % 12, "month"), (days, "day")];
    let spell = |(count, unit): (i32, &str)| {
        format!("{count} {unit}{}", if count.unsigned_abs() == 1 { "" } else { "s" })
    };
    let mut parts: Vec<String> = counts.into_iter().filter(|(count, _)| *count != 0).map(spell).collect();
    if nanoseconds != 0 || parts.is_empty() {
        let (sign, nanos) = (if nanoseconds < 0 { "-" } else { "" }, nanoseconds.unsigned_abs());
        let (seconds, fraction) = (nanos / 1_000_000_000, nanos % 1_000_000_000);
        let time =
            format!("{sign}{:02}:{:02}:{:02}.{fraction:09}", seconds / 3600, seconds / 60 % 60, seconds % 60);
        parts.push(time.trim_end_matches('0').trim_end_matches('.').to_owned());
    }
    parts.join(" ")
}
