//! Under the smallest memory limit, state spills and the answers stay the same.

use crate::harness::{Folder, binary, lines};

const ROWS: usize = 120_000;

/// Keys so long that a few of them outgrow the limit. Each occurs twice.
fn folder() -> Folder {
    let padding = "k".repeat(300);
    let rows = lines(ROWS, |row| format!("{},{padding}{}", row, row * 7919 % (ROWS / 2)));
    Folder::with([("t.csv", format!("id,key\n{rows}")), ("spill/kept", String::new())])
}

fn run(folder: &Folder, query: &str) -> crate::harness::Ran {
    folder.run(&["sql", query, "--memory-limit", "100MB", "--tmp-dir", "spill"])
}

#[test]
fn groups_sorts_and_joins_spill() {
    let folder = folder();
    let groups = "SELECT count(*) AS n, sum(s) AS s, max(c) AS c FROM (SELECT sum(id) s, count(*) c FROM 't.csv' GROUP BY key)";
    assert_eq!(run(&folder, groups).ok(), format!("n,s,c\n{},{},2\n", ROWS / 2, ROWS * (ROWS - 1) / 2));
    let plan = run(&folder, &format!("EXPLAIN ANALYZE {groups}")).ok();
    assert!(plan.contains("spill_count=1"), "{plan}");

    let disorder = "SELECT count(*) AS n FROM (SELECT key < lag(key) OVER (ORDER BY key, id) AS bad FROM 't.csv') WHERE NOT bad";
    assert_eq!(run(&folder, disorder).ok(), format!("n\n{}\n", ROWS - 1));
    let pairs = "SELECT count(*) AS n FROM 't.csv' a FULL JOIN 't.csv' b ON a.key = b.key";
    assert_eq!(run(&folder, pairs).ok(), format!("n\n{}\n", 2 * ROWS));
    // With two threads, rows also spill on their way from one to the other.
    let shared =
        folder.run(&["sql", pairs, "--memory-limit", "160MB", "--threads", "2", "--tmp-dir", "spill"]);
    assert_eq!(shared.ok(), format!("n\n{}\n", 2 * ROWS));
    assert_eq!(folder.names("spill"), ["kept"]);
}

#[cfg(unix)]
#[test]
fn a_full_spill_disk_is_named_and_leaves_nothing() {
    let folder = folder();
    for query in [
        "FROM 't.csv' ORDER BY key",
        "SELECT key, count(*) FROM 't.csv' GROUP BY key",
        "SELECT count(*) FROM 't.csv' a JOIN 't.csv' b USING (key)",
        "WITH t AS (SELECT *, row_number() OVER () FROM 't.csv') SELECT max(key) FROM t UNION SELECT min(key) FROM t",
    ] {
        let script = "trap '' XFSZ; ulimit -f 8; exec \"$0\" sql \"$1\" -o spill/out.parquet --memory-limit 100MB --tmp-dir spill";
        let mut shell = std::process::Command::new("sh");
        let ran = shell.args(["-c", script, binary(), query]).current_dir(folder.root()).output().unwrap();
        let message = String::from_utf8_lossy(&ran.stderr);
        assert_eq!(ran.status.code(), Some(1), "{query}: {message}");
        assert!(
            message.contains("cannot use spill for temporary files") && message.contains("--tmp-dir"),
            "{query}: {message}"
        );
        assert_eq!(folder.names("spill"), ["kept"]);
    }
}

#[test]
fn a_window_may_be_larger_than_memory() {
    let folder = folder();
    for size in [1, 7, 1000, ROWS] {
        let query = format!(
            "SELECT count(key) AS n FROM (SELECT key, id // {size} AS part, count(*) OVER w AS c, min(id) OVER w AS first \
             FROM 't.csv' WINDOW w AS (PARTITION BY id // {size})) WHERE first = part * {size} AND c = {size}"
        );
        assert_eq!(run(&folder, &query).ok(), format!("n\n{}\n", ROWS / size * size));
    }
}

#[test]
fn the_first_rows_of_a_sort_take_only_their_own_room() {
    let query =
        "SELECT id FROM (FROM 't.csv' ORDER BY id * 7919 % 120000, key LIMIT 3000) WHERE length(key) > 300";
    let ids = run(&folder(), query).ok();
    let mut places: Vec<usize> =
        ids.lines().skip(1).map(|id| id.parse::<usize>().unwrap() * 7919 % ROWS).collect();
    places.sort_unstable();
    assert_eq!(places, Vec::from_iter(0..3000));
}

#[test]
fn distinct_texts_are_counted_in_few_groups_and_in_many() {
    let folder = folder();
    // Row `id` and row `id + 60000` have the same key.
    for (group, groups) in [("id % 100", 100), ("id % 60000", 60_000)] {
        let query = format!(
            "SELECT count(*) AS g, sum(n) AS n, sum(every) AS every, sum(odd) AS odd, sum(even) AS even FROM (\
             SELECT count(*) n, count(DISTINCT key) every, count(DISTINCT key) FILTER (WHERE id % 2 = 1) odd, \
             count(DISTINCT CASE WHEN id % 2 = 0 THEN key END) even FROM 't.csv' GROUP BY {group})"
        );
        let expected = format!("g,n,every,odd,even\n{groups},120000,60000,30000,30000\n");
        assert_eq!(run(&folder, &query).ok(), expected);
        assert_eq!(folder.run(&["sql", &query, "--threads", "3", "--memory-limit", "300MB"]).ok(), expected);
    }
}

#[test]
fn heavy_groups_pass_between_threads_a_few_at_a_time() {
    let folder = folder();
    let query = "SELECT sum(len(keys)) AS n, sum(m) AS m FROM (\
                 SELECT array_agg(key) keys, median(id)::BIGINT m FROM 't.csv' GROUP BY id % 200)";
    let run = |query: &str| folder.run(&["sql", query, "--memory-limit", "160MB", "--threads", "2"]).ok();
    // Group `g` has 600 ids, whose middle is `g + 59900`.
    assert_eq!(run(query), format!("n,m\n{ROWS},{}\n", (0..200).map(|group| group + 59_900).sum::<usize>()));

    // The groups hold 36 MB between them, which must not travel as one batch for each thread.
    let plan = run(&format!("EXPLAIN ANALYZE {query}"));
    let exchange = plan.lines().find(|line| line.contains("ExchangeExec")).expect(&plan);
    let batches = exchange.split("output_batches=").nth(1).unwrap().split(',').next().unwrap();
    assert!(batches.parse::<usize>().unwrap() >= 20, "{exchange}");
}

#[test]
fn one_group_may_be_larger_than_memory() {
    let query = "SELECT mode(key)[300:] AS mode, median(key)[300:] AS middle, count(DISTINCT key) AS keys, \
                 count(DISTINCT id) AS ids, length(string_agg(id, '' ORDER BY key)) AS digits FROM 't.csv'";
    let mut keys: Vec<_> = (0..ROWS / 2).map(|key| format!("k{key}")).collect();
    keys.sort();
    let digits: usize = (0..ROWS).map(|id| id.to_string().len()).sum();
    let expected =
        format!("mode,middle,keys,ids,digits\nk0,{},{},{ROWS},{digits}\n", keys[ROWS / 4 - 1], ROWS / 2);
    assert_eq!(run(&folder(), query).ok(), expected);
}

#[test]
fn a_join_with_one_hot_key_may_be_larger_than_memory_and_read_from_a_pipe() {
    let folder = folder();
    let query = "SELECT count(*) AS n, max(a.key || b.key) IS NOT NULL AS read FROM 't.csv' a FULL JOIN '-' b \
                 ON (CASE WHEN a.id > 1 THEN -1 ELSE a.id END) = (CASE WHEN b.id > 1 THEN b.id ELSE -1 END)";
    let flags = ["sql", query, "--memory-limit", "100MB", "--tmp-dir", "spill"];
    // All but two rows of each side: those of `a` match the other two of `b`, and those of `b` nothing.
    let expected = format!("n,read\n{},true\n", 2 * (ROWS - 2) + 2 + (ROWS - 2));
    assert_eq!(folder.run_with_stdin(&flags, folder.read("t.csv")).ok(), expected);
}

#[test]
fn what_cannot_spill_names_the_step_and_the_flag() {
    run(&folder(), "SELECT max(key) OVER (ORDER BY id ROWS 1 PRECEDING EXCLUDE CURRENT ROW) FROM 't.csv'")
        .ends(1, &["window", "--memory-limit"]);
    run(&folder(), "SELECT string_agg(key, ',') FROM 't.csv'").ends(1, &["aggregate", "--memory-limit"]);
}

#[test]
fn keys_of_every_kind_group_as_they_sort() {
    let key = |row: usize| match row % 5 {
        0 => String::new(),
        1 => format!("s{}", row % 9000),
        _ => format!("a key too long for a view {}", row % 30_000),
    };
    let folder =
        Folder::with([("t.csv", format!("id,key\n{}", lines(ROWS, |row| format!("{row},{}", key(row)))))]);
    for key in ["key", "nullif(id % 50000, 7) - 100", "key, id % 3"] {
        let totals = |groups: String| {
            folder
                .run(&["sql", &format!("SELECT count(*), sum(s * s) FROM ({groups})"), "--threads", "3"])
                .ok()
        };
        let hashed = format!("SELECT sum(id) FILTER (WHERE id % 2 = 0) AS s FROM 't.csv' GROUP BY {key}");
        let sorted = format!(
            "SELECT sum(id) FILTER (WHERE id % 2 = 0) OVER (PARTITION BY {key}) AS s FROM 't.csv' \
             QUALIFY row_number() OVER (PARTITION BY {key}) = 1"
        );
        assert_eq!(totals(hashed), totals(sorted), "{key}");
    }
}
