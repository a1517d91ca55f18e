//! Integer sums are exact, however the input is cut.

use super::{builder, integers, rows};

#[test]
fn sums_past_64_bits_are_exact_on_any_number_of_threads() {
    let mut random = fastrand::Rng::with_seed(9);
    let values: Vec<i64> =
        (0..30_000).map(|row| if row % 3 == 0 { random.i64(..) } else { i64::MAX - row }).collect();
    let folder = tempfile::tempdir().unwrap();
    for (file, part) in values.chunks(10_000).enumerate() {
        let lines: String = part.iter().map(|value| format!("{},{value}\n", value.rem_euclid(5))).collect();
        std::fs::write(folder.path().join(format!("{file}.csv")), format!("k,v\n{lines}")).unwrap();
    }
    let total = |keep: &dyn Fn(i64) -> bool| {
        values.iter().filter(|&&v| keep(v)).map(|&v| i128::from(v)).sum::<i128>()
    };
    let groups: Vec<_> = (0..5).map(|key| total(&|value| value.rem_euclid(5) == key)).collect();

    for threads in [1, 3] {
        let session = builder(threads).base_dir(folder.path()).build().unwrap();
        let whole =
            integers(&session, "SELECT sum(v), sum(v) FILTER (WHERE v < 0), sum(nullif(k, 1)) FROM '*.csv'");
        let keys = values.iter().map(|value| i128::from(value.rem_euclid(5))).filter(|&key| key != 1).sum();
        assert_eq!(whole, [total(&|_| true), total(&|value| value < 0), keys]);
        assert_eq!(integers(&session, "SELECT sum(v) FROM '*.csv' GROUP BY k ORDER BY k"), groups);
    }
}

/// With nearly a group for each row, the first stage gives up grouping and passes rows on as they are.
#[test]
fn sums_of_very_many_groups_mind_nulls_and_filters() {
    let sql = "SELECT sum(total), count(total), sum(odd), sum(mean)::BIGINT FROM (
        SELECT sum(v) AS total, count_if(v % 2 = 1) FILTER (WHERE v < 10) AS odd, avg(v) AS mean
        FROM (SELECT range AS k, nullif(range, 7) AS v FROM range(150000) UNION ALL SELECT -1, NULL) GROUP BY k)";
    let all = 150_000 * 149_999 / 2 - 7;
    assert_eq!(integers(&builder(2).build().unwrap(), sql), [all, 149_999, 4, all]);
}

#[test]
fn one_overflow_among_many_small_products_fails_the_query() {
    let sql = "SELECT sum(v * v) FROM (SELECT if(range = 20000, 3037000500, range) AS v FROM range(30000))";
    let error = rows(&builder(1).build().unwrap(), sql).unwrap_err().to_string();
    assert!(error.starts_with("integer overflow in 3037000500 * 3037000500"), "{error}");
}
