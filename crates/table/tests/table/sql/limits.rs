//! Deep and huge queries are answered or refused, on the small stack of a test's thread.

use super::{builder, integers, rows};

fn nested(before: &str, after: &str, levels: usize) -> String {
    format!("SELECT {}1{}", before.repeat(levels), after.repeat(levels))
}

#[test]
fn queries_past_a_limit_are_refused() {
    let doubled =
        |define: fn(usize) -> String, between| (1..=40).map(define).collect::<Vec<_>>().join(between);
    let views = doubled(|n| format!("CREATE VIEW v{n} AS FROM v{0} a, v{0} b", n - 1), ";");
    let withs = doubled(|n| format!("v{n} AS (FROM v{0} a, v{0} b)", n - 1), ",");
    let aliases = doubled(|n| format!("v{n} AS w{n}, w{n} + w{n} AS v{}", n + 1), ",");
    let session = builder(1).build().unwrap();
    for (sql, cause) in [
        (nested("(", ")", 50_000), "nested too deeply"),
        (nested("", " + 1", 50_000), "nested too deeply"),
        (nested("", " + 1", 9_000), "nested too deeply"),
        (nested("NOT ", "", 9_000), "syntax error"),
        (nested("", "::INT", 9_000), "nested too deeply"),
        (nested("", "[1]", 9_000), "nested too deeply"),
        (nested("(SELECT ", ")", 30), "nested too deeply"),
        (nested("(", " BETWEEN 0 AND 1)", 30), "nested too deeply"),
        (nested("CAST(", " AS", 40), "syntax error"),
        (nested("1 UNION ALL SELECT ", "", 2_000), "more than 1000 tables"),
        (format!("{views}; FROM v40"), "more than 1000 tables"),
        (format!("WITH {withs} FROM v40"), "more than 1000 tables"),
        (format!("SELECT 1 AS v1, {aliases}"), "too long to use again"),
        (format!("SELECT 1 GROUP BY CUBE ({})", doubled(|n| format!("c{n}"), ",")), "at most 12 columns"),
    ] {
        let error = rows(&session, &sql).unwrap_err().to_string();
        assert!(error.contains(cause), "{}: {error}", &sql[..40]);
    }
}

#[test]
fn queries_within_the_limits_are_answered() {
    let session = builder(1).build().unwrap();
    assert_eq!(integers(&session, &nested("", " + 1", 250)), [251]);
    assert_eq!(integers(&session, &nested("* FROM (SELECT ", ")", 60)), [1]);
    let any: Vec<_> = (0..1000).map(|number| format!("n = {number}")).collect();
    assert_eq!(integers(&session, &format!("SELECT count(*) FROM 't.csv' WHERE {}", any.join(" OR "))), [4]);
}
