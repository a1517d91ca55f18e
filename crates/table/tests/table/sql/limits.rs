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
    let session = builder(1).build().unwrap();
    for (sql, cause) in [
        (nested("(", ")", 50_000), "nested too deeply"),
        (nested("", " + 1", 50_000), "tokens with no comma"),
        (nested("", " OR true", 100_000), "tokens with no comma"),
        (nested("", " + 1", 9_000), "nested too deeply"),
        (nested("NOT ", "", 9_000), "nested too deeply"),
        (nested("CASE WHEN true THEN ", " END", 3_000), "nested too deeply"),
        (nested("", "::INT", 9_000), "nested too deeply"),
        (nested("", "[1]", 9_000), "tokens with no comma"),
        (nested("(SELECT ", ")", 70), "nested too deeply"),
        (nested("CAST(", " AS", 40), "syntax error"),
        (nested("1 UNION ALL SELECT ", "", 2_000), "more than 1000 tables"),
        (format!("CREATE VIEW v0 AS SELECT 1; {views}; FROM v40"), "at most 100000 columns"),
        (format!("WITH v0 AS (SELECT 1), {withs} FROM v40"), "at most 100000 columns"),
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
    assert_eq!(integers(&session, &nested("(SELECT ", ")", 30)), [1]);
    let any: Vec<_> = (0..1000).map(|number| format!("n = {number}")).collect();
    assert_eq!(integers(&session, &format!("SELECT count(*) FROM 't.csv' WHERE {}", any.join(" OR "))), [4]);
}

/// Each of these would take longer than anyone waits if a step's expression were written out at its uses.
#[test]
fn steps_that_use_the_last_one_twice_do_not_double() {
    let session = builder(2).build().unwrap();
    let steps = |step: &str| {
        let named = (1..=40).map(|n| format!("c{n} AS ({})", step.replace("LAST", &format!("c{}", n - 1))));
        format!("WITH c0 AS (SELECT id + 40 AS a FROM 't.csv'), {}", named.collect::<Vec<_>>().join(", "))
    };
    let chain = steps("SELECT CASE WHEN a > 0 THEN a - 1 ELSE a END AS a FROM LAST");
    assert_eq!(integers(&session, &format!("{chain} SELECT a FROM c40 WHERE a > 5")), [6]);
    assert_eq!(integers(&session, &format!("{chain} SELECT a FROM c40 ORDER BY a LIMIT 1")), [1]);
    let joins = steps("SELECT a FROM LAST x JOIN LAST y USING (a)");
    assert_eq!(integers(&session, &format!("{joins} SELECT count(*) FROM c40")), [6]);
    let aliases: Vec<_> = (1..=40).map(|n| format!("v{0} + v{0} AS v{n}", n - 1)).collect();
    let sql = format!("SELECT v40 FROM (SELECT id AS v0, {} FROM 't.csv' WHERE id = 1)", aliases.join(", "));
    assert_eq!(integers(&session, &sql), [1 << 40]);
}
