//! Weights, matrices and fits, against the figures that were recorded for the statistics themselves.

use serde_json::Value;

use super::{builder, texts};

/// The numbers in a printed list or struct.
fn numbers(text: &str) -> Vec<f64> {
    text.split(|c: char| "[]{},: ".contains(c)).filter_map(|word| word.parse().ok()).collect()
}

#[test]
fn each_agrees_with_its_reference_however_the_rows_are_cut() {
    let recorded: Value =
        serde_json::from_str(include_str!("../../../../stats/tests/stats/recorded.json")).unwrap();
    let rows: Vec<Vec<f64>> = serde_json::from_value(recorded["rows"].clone()).unwrap();
    let fit = |call: &str| {
        format!("{call}.intercept, {call}.coefficients, {call}.r2, {call}.intercept_error, {call}.errors")
    };
    let moment = "TIMESTAMP '1970-01-01' + (2 * t)::INT * INTERVAL 1 HOUR, INTERVAL 14 HOUR";
    let cases = [
        ("weighted_moments", 1..2, "weighted_var_samp(a, w)".to_owned()),
        ("weighted_moments", 3..4, "weighted_var_pop(a, w)".into()),
        ("weighted_quantiles", 0..5, "weighted_quantile(b, w, [0, 0.1, 0.5, 0.77, 1])".into()),
        ("weighted_quantiles", 2..3, "approx_weighted_quantile(b, w, 0.5)".into()),
        ("exponential", 0..2, "ewm_avg(a, 0.1), ewm_var(a, 0.1 ORDER BY n)".into()),
        ("decaying", 0..2, format!("ewm_avg(a, t, 7), ewm_var(a, {moment})")),
        ("covariances", 0..16, "covar_matrix(y, a, b, c)".into()),
        ("correlations", 0..16, "corr_matrix(y, a, b, c)".into()),
        ("regression", 0..9, fit("linear_regression(y, a, b, c)")),
        ("ridge", 0..5, fit("ridge_regression(25, y, a, b, c)")),
        ("mad", 0..1, "approx_mad(b)".into()),
    ];
    for (threads, rows_in_a_file, grouping) in [(1, 80, ""), (3, 7, ""), (3, 11, "GROUP BY n // 1000")] {
        let folder = tempfile::tempdir().unwrap();
        for (file, rows) in rows.chunks(rows_in_a_file).enumerate() {
            let mut text = "n,y,a,b,c,w,t\n0,1.0,,,,,\n".to_owned();
            for (row, n) in rows.iter().zip(file * rows_in_a_file..) {
                text += &format!("{n},{}\n", row.iter().map(f64::to_string).collect::<Vec<_>>().join(","));
            }
            std::fs::write(folder.path().join(format!("{file:02}.csv")), text).unwrap();
        }
        let session = builder(threads).base_dir(folder.path()).build().unwrap();
        for (name, part, calls) in &cases {
            let printed = texts(&session, &format!("SELECT {calls} FROM '*.csv' {grouping}"))
                .unwrap()
                .concat()
                .join(" ");
            let (actual, expected) =
                (numbers(&printed), &numbers(&recorded[*name].to_string())[part.clone()]);
            let agree = actual.iter().zip(expected).all(|(a, e)| (a - e).abs() <= 1e-9 * e.abs());
            assert!(agree && actual.len() == expected.len(), "{calls}: {printed} is not {expected:?}");
        }
    }
}

#[test]
fn windows_long_inputs_and_empty_ones_have_their_values() {
    let session = builder(2).build().unwrap();
    for (sql, expected) in [
        (
            "SELECT round(ewm_avg(3 * range, 0.5) OVER (ORDER BY range), 3) FROM range(3) ORDER BY range",
            &[0.0, 2.0, 4.286][..],
        ),
        (
            "SELECT weighted_var_pop(range * range, 1) OVER (ORDER BY range ROWS 1 PRECEDING) FROM range(3)",
            &[0.0, 0.25, 2.25],
        ),
        ("SELECT round(ewm_avg(range, 0.5 ORDER BY range DESC), 9) FROM range(50000)", &[1.0]),
        (
            "SELECT histogram(x, 4) FROM (VALUES (1), (2), (3), (NULL), (7)) t (x)",
            &[0., 2., 1., 2., 4., 2., 4., 6., 0., 6., 8., 1.],
        ),
        (
            "SELECT corr_matrix(range), linear_regression(range, 1), ewm_avg(range, 1), histogram(range, 2) FROM range(0)",
            &[],
        ),
        ("SELECT linear_regression(range, range, 2 * range) FROM range(9)", &[]),
    ] {
        assert_eq!(numbers(&texts(&session, sql).unwrap().concat().join(" ")), expected, "{sql}");
    }
}
