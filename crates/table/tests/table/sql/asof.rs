//! `ASOF JOIN` beyond one batch.

use super::{builder, integers};

#[test]
fn each_row_meets_the_row_that_a_search_finds() {
    let mut random = fastrand::Rng::with_seed(4);
    let trades: Vec<(u32, u32)> = (0..9000).map(|_| (random.u32(..4), random.u32(..50_000))).collect();
    let mut quotes: Vec<(u32, u32)> =
        (0..9000).map(|_| (random.u32(1..5), random.u32(100..50_000))).collect();
    quotes.sort();
    quotes.dedup();
    let folder = tempfile::tempdir().unwrap();
    for (name, table) in [("trades.csv", &trades), ("quotes.csv", &quotes)] {
        let lines: String =
            table.iter().enumerate().map(|(id, (key, time))| format!("{id},{key},{time}\n")).collect();
        std::fs::write(folder.path().join(name), format!("id,key,time\n{lines}")).unwrap();
    }
    let latest = |trade: &(u32, u32)| {
        let found = quotes.partition_point(|quote| quote <= trade).checked_sub(1);
        found.filter(|&quote| quotes[quote].0 == trade.0).map_or(-1, |quote| quote as i128)
    };
    let sql = "SELECT coalesce(q.id, -1) FROM 'trades.csv' t ASOF LEFT JOIN 'quotes.csv' q
               ON t.key = q.key AND t.time >= q.time ORDER BY t.id";
    let session = builder(3).base_dir(folder.path()).build().unwrap();
    assert_eq!(integers(&session, sql), trades.iter().map(latest).collect::<Vec<_>>());
}

#[test]
fn a_table_larger_than_the_memory_pool_is_joined() {
    let sql = "SELECT count(*), count_if(right(quote, 5)::INT <> tick)
               FROM (SELECT range AS tick, range * 2 + 1 AS time FROM range(60000))
               ASOF JOIN (SELECT range * 2 AS time, repeat('0', 400) || range AS quote FROM range(60000)) USING (time)";
    assert_eq!(integers(&builder(1).memory_limit(100_000_000).build().unwrap(), sql), [60_000, 0]);
}

#[test]
fn a_match_beyond_the_tolerance_is_none() {
    let session = builder(2).build().unwrap();
    let matches = |join: &str, time: &str, on: &str| {
        let sql = format!(
            "SELECT coalesce(q.n, -1) FROM (SELECT n, {time} AS t FROM (VALUES (5), (10), (13), (14), (21)) v (n)) l
             {join} (SELECT n, {time} AS t FROM (VALUES (10), (20)) v (n)) q ON {on} ORDER BY l.n"
        );
        integers(&session, &sql)
    };
    let moment = "TIMESTAMP '2024-01-01' + n * INTERVAL 1 SECOND";
    for (time, on) in [
        ("n", "l.t >= q.t AND l.t - q.t <= 3"),
        ("n", "4 > l.t - q.t AND q.t <= l.t"),
        ("n", "q.t BETWEEN l.t - 3 AND l.t"),
        (moment, "l.t >= q.t AND l.t - q.t <= INTERVAL 3 SECOND"),
        (moment, "l.t <= q.t + INTERVAL 3 SECOND AND l.t >= q.t"),
    ] {
        assert_eq!(matches("ASOF LEFT JOIN", time, on), [-1, 10, 10, -1, 20], "{on}");
        assert_eq!(matches("ASOF JOIN", time, on), [10, 10, 20], "{on}");
    }
    assert_eq!(matches("ASOF LEFT JOIN", "n", "l.t < q.t AND q.t - l.t <= 6"), [10, -1, -1, 20, -1]);
}
