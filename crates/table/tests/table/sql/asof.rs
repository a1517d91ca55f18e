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
