//! Sorts, joins, windows and groups on seeded tables, in memory and through the disk.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt::Write;

use chunkmill_table::Session;
use fastrand::Rng;
use tempfile::TempDir;

use super::cases::agree;
use super::texts;

#[derive(Clone)]
struct Row {
    id: usize,
    few: Option<i64>,
    near: Option<i64>,
    far: Option<i64>,
    float: Option<f64>,
    text: Option<String>,
}

/// Texts share long beginnings, and some are the beginnings of others.
fn table(seed: u64, rows: usize) -> Vec<Row> {
    let mut random = Rng::with_seed(seed);
    let row = |id| {
        let (length, is_set) = (random.usize(..6), [(); 5].map(|()| random.u8(..10) > 0));
        let parts: String = (0..length).map(|_| ["a", "é", "0123456789ab"][random.usize(..3)]).collect();
        Row {
            id,
            few: is_set[0].then(|| random.i64(-2..3)),
            near: is_set[1].then(|| random.i64(..).rem_euclid(rows as i64 / 3)),
            far: is_set[2].then(|| random.i64(-20..20) * (i64::MAX / 21)),
            float: is_set[3].then(|| f64::from(random.i32(-400..400)) / 8.0),
            text: is_set[4].then(|| format!("key {parts}")),
        }
    };
    (0..rows).map(row).collect()
}

struct Site {
    session: Session,
    _folder: TempDir,
}

impl Site {
    fn new(spills: bool, tables: &[(&str, &[Row])]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, rows) in tables {
            let mut csv = "id,few,near,far,float,text\n".to_owned();
            for Row { id, few, near, far, float, text } in *rows {
                let [few, near, far] =
                    [few, near, far].map(|it| it.map(|it| it.to_string()).unwrap_or_default());
                let (float, text) =
                    (float.map(|it| format!("{it:?}")).unwrap_or_default(), text.as_deref().unwrap_or(""));
                writeln!(csv, "{id},{few},{near},{far},{float},{text}").unwrap();
            }
            std::fs::write(folder.path().join(format!("{name}.csv")), csv).unwrap();
        }
        let session =
            Session::builder().threads(3).spill_always(spills).base_dir(folder.path()).build().unwrap();
        Self { session, _folder: folder }
    }

    /// Each row of integers, with -1 for a null.
    fn numbers(&self, sql: &str) -> Vec<Vec<i64>> {
        let mut rows = Vec::new();
        for batch in self.session.sql(sql).unwrap().batches() {
            use chunkmill_table::arrow::array::AsArray;
            use chunkmill_table::arrow::datatypes::Int64Type;
            let batch = batch.unwrap_or_else(|error| panic!("{sql}: {error}"));
            let columns: Vec<Vec<_>> =
                batch.columns().iter().map(|it| it.as_primitive::<Int64Type>().iter().collect()).collect();
            rows.extend(
                (0..batch.num_rows()).map(|row| columns.iter().map(|it| it[row].unwrap_or(-1)).collect()),
            );
        }
        rows
    }

    fn texts(&self, sql: &str) -> Vec<Vec<String>> {
        texts(&self.session, sql).unwrap_or_else(|error| panic!("{sql}: {error}"))
    }
}

#[track_caller]
fn assert_same(found: &[Vec<String>], expected: &[Vec<String>], sql: &str) {
    assert_eq!(found.len(), expected.len(), "{sql}");
    for (found, expected) in found.iter().zip(expected) {
        let is_same =
            agree(sqllogictest::default_normalizer, std::slice::from_ref(found), &[expected.join("\t")]);
        assert!(is_same, "{sql} gave {found:?}, not {expected:?}");
    }
}

fn by<T: PartialOrd>(first: Option<T>, second: Option<T>, descending: bool, nulls_first: bool) -> Ordering {
    match (first, second) {
        (Some(first), Some(second)) if descending => second.partial_cmp(&first).unwrap(),
        (Some(first), Some(second)) => first.partial_cmp(&second).unwrap(),
        (first, second) if nulls_first => first.is_some().cmp(&second.is_some()),
        (first, second) => first.is_none().cmp(&second.is_none()),
    }
}

#[test]
fn a_sort_orders_any_keys_as_their_comparison_does() {
    type Key = (&'static str, fn(&Row, &Row, bool, bool) -> Ordering);
    let keys: [Key; 8] = [
        ("few", |a, b, down, first| by(a.few, b.few, down, first)),
        ("few > 0", |a, b, down, first| by(a.few.map(|it| it > 0), b.few.map(|it| it > 0), down, first)),
        ("near::INT", |a, b, down, first| by(a.near, b.near, down, first)),
        ("far", |a, b, down, first| by(a.far, b.far, down, first)),
        ("far::HUGEINT * 3", |a, b, down, first| by(a.far, b.far, down, first)),
        ("float", |a, b, down, first| by(a.float, b.float, down, first)),
        ("text", |a, b, down, first| by(a.text.as_ref(), b.text.as_ref(), down, first)),
        ("[text]", |a, b, down, _| by(a.text.as_ref(), b.text.as_ref(), down, down)),
    ];
    for (count, spills, rounds) in [(40_000, false, 12), (12_000, true, 6), (90, false, 20)] {
        let (mut rows, mut random) = (table(1, count), Rng::with_seed(count as u64));
        let site = Site::new(spills, &[("t", &rows)]);
        for _ in 0..rounds {
            let chosen: Vec<_> = (0..random.usize(1..4))
                .map(|_| (keys[random.usize(..8)], random.bool(), random.bool()))
                .collect();
            let clause = |&((key, _), down, first): &(Key, bool, bool)| {
                format!(
                    "{key} {} NULLS {}, ",
                    if down { "DESC" } else { "ASC" },
                    if first { "FIRST" } else { "LAST" }
                )
            };
            let limit = [count, count, 1, 70, count / 5][random.usize(..5)];
            let (order, end) = (chosen.iter().map(clause).collect::<String>(), format!("LIMIT {limit}"));
            let sql = format!(
                "SELECT id FROM 't.csv' ORDER BY {order} id {}",
                if limit < count { &end } else { "" }
            );
            rows.sort_by(|a, b| {
                let orders = chosen.iter().map(|&((_, compare), down, first)| compare(a, b, down, first));
                orders.fold(Ordering::Equal, Ordering::then).then(a.id.cmp(&b.id))
            });
            assert!(
                site.numbers(&sql).concat().into_iter().eq(rows[..limit].iter().map(|row| row.id as i64)),
                "{sql}"
            );
        }
    }
}

type Condition = (&'static str, fn(&Row, &Row) -> bool);

fn both<T>(first: Option<T>, second: Option<T>, holds: impl Fn(T, T) -> bool) -> bool {
    first.zip(second).is_some_and(|(first, second)| holds(first, second))
}

fn check_joins(site: &Site, a: &[Row], b: &[Row], (on, holds): Condition) {
    let pairs = a.iter().flat_map(|a| b.iter().filter(move |b| holds(a, b)).map(|b| [a.id, b.id]));
    let pairs: Vec<_> = pairs.collect();
    let mut matched = [vec![false; a.len()], vec![false; b.len()]];
    pairs.iter().for_each(|&[a, b]| (matched[0][a], matched[1][b]) = (true, true));
    let ids = |side: usize, wanted: bool| {
        matched[side].iter().zip(0..).filter(move |it| *it.0 == wanted).map(|it| it.1)
    };
    let inner = || pairs.iter().map(|pair| pair.map(|id| id as i64).to_vec());
    let (left, right) = (|| ids(0, false).map(|id| vec![id, -1]), || ids(1, false).map(|id| vec![-1, id]));
    let joined = |kind| format!("SELECT a.id, b.id FROM 'a.csv' a {kind} JOIN 'b.csv' b ON {on}");
    let mut cases: Vec<(String, Vec<Vec<i64>>)> = vec![
        (joined(""), inner().collect()),
        (joined("LEFT"), inner().chain(left()).collect()),
        (joined("RIGHT"), inner().chain(right()).collect()),
        (joined("FULL"), inner().chain(left()).chain(right()).collect()),
    ];
    // The smaller table is held, so these give the rows of each side in turn.
    for (side, own, other) in [(0, "a", "b"), (1, "b", "a")] {
        let (from, exists) =
            (format!("FROM '{own}.csv' {own}"), format!("EXISTS (FROM '{other}.csv' {other} WHERE {on})"));
        cases
            .push((format!("SELECT id {from} WHERE {exists}"), ids(side, true).map(|id| vec![id]).collect()));
        cases.push((
            format!("SELECT id {from} WHERE NOT {exists}"),
            ids(side, false).map(|id| vec![id]).collect(),
        ));
        let marks = matched[side].iter().zip(0..).map(|(&is_matched, id)| vec![id, is_matched.into()]);
        cases.push((format!("SELECT id, ({exists})::BIGINT {from}"), marks.collect()));
    }
    for (sql, mut expected) in cases {
        let mut found = site.numbers(&sql);
        found.sort_unstable();
        expected.sort_unstable();
        assert!(found == expected, "{sql} gave {} rows, not {}", found.len(), expected.len());
    }
}

#[test]
fn joins_of_every_kind_give_the_pairs_that_meet_their_condition() {
    let conditions: [Condition; 10] = [
        ("a.float = b.float AND a.few::HUGEINT = b.few AND a.id // 30 = b.id // 90", |a, b| {
            a.few.is_some() && a.float.is_some() && (a.float, a.few, a.id / 30) == (b.float, b.few, b.id / 90)
        }),
        ("a.near = b.near", |a, b| both(a.near, b.near, |a, b| a == b)),
        ("a.id = b.near", |a, b| b.near == Some(a.id as i64)),
        ("a.far IS NOT DISTINCT FROM b.far", |a, b| a.far == b.far),
        ("a.text = b.text AND a.few = b.few", |a, b| {
            a.text.is_some() && a.few.is_some() && (&a.text, a.few) == (&b.text, b.few)
        }),
        ("a.few = b.few AND a.float <> b.float", |a, b| {
            both(a.few, b.few, |a, b| a == b) && both(a.float, b.float, |a, b| a != b)
        }),
        ("b.near BETWEEN a.near AND a.near + 3", |a, b| {
            both(a.near, b.near, |a, b| (a..=a + 3).contains(&b))
        }),
        ("a.few > 0 AND a.text > b.text AND a.float < b.float - 60", |a, b| {
            a.few > Some(0)
                && both(a.text.as_ref(), b.text.as_ref(), |a, b| a > b)
                && both(a.float, b.float, |a, b| a < b - 60.0)
        }),
        ("a.id // 100 = b.id // 100 AND a.float BETWEEN b.float AND b.float + 1", |a, b| {
            a.id / 100 == b.id / 100 && both(a.float, b.float, |a, b| (b..=b + 1.0).contains(&a))
        }),
        ("a.near + b.near = 7", |a, b| both(a.near, b.near, |a, b| a + b == 7)),
    ];
    for (spills, rows) in [(false, 200), (true, 45)] {
        let (a, b) = (table(2, rows), table(3, 3 * rows));
        let site = Site::new(spills, &[("a", &a), ("b", &b)]);
        conditions.into_iter().for_each(|condition| check_joins(&site, &a, &b, condition));
    }
}

#[test]
fn a_hot_key_is_joined_in_several_passes() {
    let (mut a, mut b) = (table(4, 9000), table(5, 9100));
    a.iter_mut().for_each(|row| row.near = Some(if row.id == 8999 { 2 } else { 1 }));
    b.iter_mut().for_each(|row| row.near = Some(if row.id % 3000 == 7 { 1 } else { 3 }));
    // Each row of `b` that has the key matches in one pass only.
    let condition: Condition = ("a.near = b.near AND a.id // 1000 + b.id // 1000 = 8", |a, b| {
        a.near == b.near && a.id / 1000 + b.id / 1000 == 8
    });
    check_joins(&Site::new(true, &[("a", &a), ("b", &b)]), &a, &b, condition);
}

#[test]
fn a_runtime_filter_goes_to_its_own_column_where_names_repeat() {
    let (a, b) = (table(6, 3000), table(7, 20));
    let site = Site::new(false, &[("a", &a), ("b", &b)]);
    for key in ["x", "y"] {
        let sql = format!(
            "SELECT count(*), sum(x.near + y.near)::BIGINT FROM 'a.csv' x LEFT JOIN 'a.csv' y ON x.id = y.id + 1 \
             JOIN 'b.csv' b ON b.id = {key}.near WHERE x.near IS NOT NULL AND y.near IS NOT NULL"
        );
        let pairs = a.windows(2).filter_map(|pair| pair[1].near.zip(pair[0].near));
        let sums: Vec<_> =
            pairs.filter(|&(x, y)| if key == "x" { x } else { y } < 20).map(|(x, y)| x + y).collect();
        assert_eq!(site.numbers(&sql), [[sums.len() as i64, sums.iter().sum()]]);
    }
}

#[test]
fn a_window_that_streams_agrees_with_one_over_its_whole_partition() {
    let rows = table(8, 150);
    let sites = [false, true].map(|spills| Site::new(spills, &[("t", &rows)]));
    let calls = "sum(near)#, avg(near)#, count(text)#, min(far)#, max(near)#, sum(float)#, max(float)#, stddev(float)#, \
                 min(text)#, sum(near) FILTER (WHERE few > 0)#, count(DISTINCT few)#";
    let picks =
        "first_value(text)#, last_value([near])#, nth_value(float, 3)#, last_value(few IGNORE NULLS)#";
    for (order, frame) in [
        ("id", "ROWS BETWEEN 2$ PRECEDING AND CURRENT ROW"),
        ("id DESC", "ROWS BETWEEN 12$ PRECEDING AND 7$ PRECEDING"),
        ("id", "ROWS BETWEEN 1$ FOLLOWING AND 11$ FOLLOWING"),
        ("id", "ROWS BETWEEN UNBOUNDED PRECEDING AND 6$ PRECEDING"),
        ("id", "ROWS BETWEEN 8$ PRECEDING AND UNBOUNDED FOLLOWING"),
        ("id", "ROWS BETWEEN 1$ PRECEDING AND 3$ PRECEDING"),
        ("near", "RANGE BETWEEN 9$ PRECEDING AND CURRENT ROW"),
        ("near DESC NULLS FIRST", "RANGE BETWEEN 4$ PRECEDING AND 0$ PRECEDING"),
        ("float", "RANGE BETWEEN 2$ FOLLOWING AND 30$ FOLLOWING"),
        ("far // 1000", "RANGE BETWEEN CURRENT ROW AND 0$ FOLLOWING"),
    ] {
        for partition in ["", "PARTITION BY few"] {
            // Which of several peers comes first is not fixed.
            let calls =
                if frame.starts_with("ROWS") { format!("{calls}, {picks}") } else { calls.to_owned() };
            let (calls, window) =
                (calls.replace('#', " OVER w"), format!("({partition} ORDER BY {order} {frame})"));
            let sql = format!("SELECT {calls} FROM 't.csv' WINDOW w AS {window} ORDER BY id");
            // A distance that is no constant could move back, so it takes the whole partition.
            let expected = sites[0].texts(&sql.replace('$', " + id // 1000"));
            sites.iter().for_each(|site| assert_same(&site.texts(&sql.replace('$', "")), &expected, &sql));
        }
    }
    let sql = "SELECT lag(text, 7$) OVER w, lead(near, 13$, id) OVER w, lag([few], -2$) OVER w, ntile(4$) OVER w \
               FROM 't.csv' WINDOW w AS (PARTITION BY few ORDER BY id) ORDER BY id";
    let expected = sites[0].texts(&sql.replace('$', " + id // 1000"));
    sites.iter().for_each(|site| assert_same(&site.texts(&sql.replace('$', "")), &expected, sql));
}

#[test]
fn the_top_rows_of_each_key_are_those_that_ranking_all_would_give() {
    let rows = table(9, 30_000);
    let site = Site::new(false, &[("t", &rows)]);
    for call in [
        "row_number() OVER (PARTITION BY few ORDER BY float DESC, id)",
        "row_number() OVER (PARTITION BY text, few ORDER BY near NULLS FIRST, id)",
        "rank() OVER (PARTITION BY far ORDER BY float)",
        "dense_rank() OVER (PARTITION BY few ORDER BY text DESC)",
        "rank() OVER (ORDER BY near)",
    ] {
        let sql = format!("SELECT id, {call} AS place FROM 't.csv' QUALIFY place$ <= 3 ORDER BY id");
        let (top, all) = (sql.replace('$', ""), sql.replace('$', " + id // 100000"));
        assert_eq!(site.numbers(&top), site.numbers(&all), "{call}");
        let drops_early = |sql| site.texts(&format!("EXPLAIN {sql}")).concat().concat().contains("TopExec");
        assert!(drops_early(&top) && !drops_early(&all), "{call}");
    }
}

#[test]
fn a_group_whose_values_are_sorted_on_disk_gives_the_same_results() {
    let rows = table(10, 300);
    let sites = [false, true].map(|spills| Site::new(spills, &[("t", &rows)]));
    let calls = "count(*), median(float), quantile_cont(near, [0.1, 0.5, 1]), quantile_disc(text, [0.3, 0.9]), mad(float), \
                 mode(text), entropy(far), histogram(few), avg(near), list(text ORDER BY id DESC), max(id, 3), \
                 string_agg(text, '-' ORDER BY float, id), count(DISTINCT text), count(DISTINCT far), sum(DISTINCT near), \
                 list(DISTINCT few ORDER BY few), median(near) FILTER (WHERE id < 0), mode(to_days(few::INT))";
    for rest in
        ["", "WHERE id < 0", "GROUP BY few ORDER BY few", "GROUP BY few > 0, id % 2 ORDER BY few > 0, id % 2"]
    {
        let sql = format!("SELECT {calls} FROM 't.csv' {rest}");
        assert_same(&sites[1].texts(&sql), &sites[0].texts(&sql), &sql);
    }
}

/// Integers are looked up directly, by hash or in a grid, and change from one to another as they come.
#[test]
fn integer_keys_keep_their_groups_however_they_are_spread() {
    const ROWS: i64 = 150_000;
    type Key = (&'static str, fn(i64) -> Option<i64>);
    let keys: [Key; 6] = [
        ("nullif(i * 7 % 500, 3)::INT", |i| Some(i * 7 % 500).filter(|&key| key != 3)),
        ("i * 7919 % 600011 % 400000", |i| Some(i * 7919 % 600_011 % 400_000)),
        ("if(i = 70000, 1 << 40, nullif(i % 60000, 9))", |i| {
            if i == 70_000 { Some(1 << 40) } else { Some(i % 60_000).filter(|&key| key != 9) }
        }),
        ("(i // 900 - 50)::INT", |i| Some(i / 900 - 50)),
        ("nullif(i % 5 + i // 40000, 0)", |i| Some(i % 5 + i / 40_000).filter(|&key| key != 0)),
        ("if(i < 20000, 9223372036854775807 - i % 3, -9223372036854775807)", |i| {
            Some(if i < 20_000 { i64::MAX - i % 3 } else { -i64::MAX })
        }),
    ];
    let site = Site::new(false, &[]);
    for (key, value) in keys {
        for (second, count) in [("", 1), (", i % 3", 3)] {
            let mut groups = BTreeMap::new();
            (0..ROWS).for_each(|i| groups.entry((value(i), i % count)).or_insert(vec![i, 0])[1] += i);
            let mut expected = Vec::from_iter(groups.into_values());
            expected.sort_unstable();
            let sql = format!(
                "SELECT min(i), sum(i)::BIGINT FROM range({ROWS}) t(i) GROUP BY {key}{second} ORDER BY 1"
            );
            assert!(site.numbers(&sql) == expected, "{sql}");
        }
    }
}

#[test]
fn more_rows_than_the_cache_holds_are_sorted_by_their_digits() {
    const ROWS: i64 = 250_000;
    type Key = (&'static str, fn(i64) -> [i64; 2]);
    let keys: [Key; 3] = [
        ("i * 7919 % 1000003, i", |i| [i * 7919 % 1_000_003, i]),
        ("i % 7, i", |i| [i % 7, i]),
        ("if(i = 5, 1 << 60, i * 7919 % 1000003)", |i| {
            [if i == 5 { 1 << 60 } else { i * 7919 % 1_000_003 }, 0]
        }),
    ];
    let site = Site::new(false, &[]);
    for (order, key) in keys {
        let mut expected = Vec::from_iter(0..ROWS);
        expected.sort_by_key(|&i| key(i));
        assert!(
            site.numbers(&format!("FROM range({ROWS}) t(i) ORDER BY {order}")).concat() == expected,
            "{order}"
        );
    }
}

#[test]
fn a_sliding_total_goes_on_from_batch_to_batch() {
    let sql = "SELECT (sum(i * i) OVER (PARTITION BY i // 17000 ORDER BY i ROWS 4 PRECEDING))::BIGINT, \
               (sum(i) OVER (PARTITION BY i // 17000 ORDER BY i))::BIGINT FROM range(30000) t(i) ORDER BY i";
    let totals = |i: i64| {
        let first = i / 17_000 * 17_000;
        vec![(first.max(i - 4)..=i).map(|i| i * i).sum(), (first + i) * (i - first + 1) / 2]
    };
    assert!(Site::new(false, &[]).numbers(sql) == Vec::from_iter((0..30_000).map(totals)));
}

#[test]
fn large_rows_leave_a_filter_a_few_at_a_time() {
    let sql = "SELECT t FROM (SELECT repeat(md5(i::VARCHAR), 4000) AS t FROM range(400) r(i)) \
               QUALIFY row_number() OVER (ORDER BY t) % 2 = 0";
    let batches = Session::new().unwrap().sql(sql).unwrap().batches();
    let rows: Vec<usize> = batches.map(|batch| batch.unwrap().num_rows()).collect();
    assert!(rows.iter().sum::<usize>() == 200 && rows.iter().all(|&rows| rows < 50), "{rows:?}");
}

#[test]
fn distinct_rows_that_a_window_has_sorted_take_a_limit() {
    let sql = "SELECT DISTINCT b FROM (SELECT a % 3 AS b, row_number() OVER (ORDER BY a % 3) AS n FROM range(10) t(a)) \
               WHERE n > 1 LIMIT 2";
    assert_eq!(Site::new(false, &[]).numbers(sql), [[0], [1]]);
}

/// So many keys have dozens of pairs with the same short hash.
#[test]
fn keys_of_several_columns_are_told_apart_though_their_hashes_meet() {
    let sql = "SELECT count(*), max(n) FROM (SELECT count(*) AS n FROM range(800000) t(i) \
               GROUP BY nullif(i % 400000 % 1000, 7), (i % 400000 // 1000)::VARCHAR)";
    assert_eq!(Site::new(false, &[]).numbers(&format!("SELECT * FROM ({sql})")), [[400_000, 2]]);
}
