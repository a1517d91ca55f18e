//! The same answers and the same errors as on one machine.

use std::fs;

use super::rig::Site;
use crate::harness::lines;
use crate::running::{Running, wait_until};

/// Each has one right order. `S` and `P` stand for the sales and the products.
const QUERIES: &[&str] = &[
    "SELECT 1",
    "SELECT count(*), sum(units), min(note), count(DISTINCT product), median(units) FROM S",
    "SELECT store, sum(units * id), round(stddev(units), 6), round(skewness(id * id), 4), arg_max(note, id) FROM S GROUP BY 1 ORDER BY 1",
    "SELECT note, count(*) AS n FROM S GROUP BY note ORDER BY n DESC, note LIMIT 5",
    "SELECT id, note FROM S ORDER BY note DESC, id",
    "SELECT id, filename FROM S WHERE id % 5000 = 1 ORDER BY id",
    "SELECT * FROM 'sales/3.csv' WHERE units = 3 LIMIT 4 OFFSET 2",
    "SELECT count(*) FROM (SELECT id FROM S LIMIT 7000)",
    "SELECT kind, sum(units) FROM S s LEFT JOIN P p USING (product) GROUP BY 1 ORDER BY 1",
    "SELECT p.product, count(s.id) FROM P p LEFT JOIN S s USING (product) GROUP BY 1 ORDER BY 1",
    "SELECT store, count(*) FROM (SELECT * FROM S ORDER BY note, id OFFSET 40000) GROUP BY 1 ORDER BY 1",
    "SELECT sum(id) FROM (SELECT * FROM S ORDER BY note, id LIMIT 1000 OFFSET 500) JOIN P USING (product)",
    "SELECT count(*) FROM S JOIN P USING (product)",
    "SELECT count(*), count(kind), count(id) FROM P p FULL JOIN S s ON s.product = p.product",
    "SELECT a.product, b.kind FROM P a LEFT JOIN P b ON a.product = b.product + 45 ORDER BY 1",
    "SELECT p.product, count(s.id) FROM P p LEFT JOIN S s ON s.id + 55 < p.product GROUP BY 1 ORDER BY 1",
    "SELECT product FROM P WHERE product NOT IN (SELECT product FROM S) ORDER BY 1",
    "SELECT product FROM P p WHERE EXISTS (SELECT 1 FROM S s WHERE s.product = p.product) ORDER BY 1",
    "SELECT count(*), sum(a.units - b.units) FROM S a JOIN S b ON a.id = b.id + 1",
    "SELECT count(*) FROM S, (SELECT * FROM (VALUES (1), (2), (3)) LIMIT 2)",
    "SELECT count(*) FROM S WHERE units > (SELECT avg(units) FROM S)",
    "SELECT id FROM S QUALIFY row_number() OVER (PARTITION BY store ORDER BY id DESC) = 2 ORDER BY 1",
    "SELECT sum(n) FROM (SELECT lag(nullif(units, 3)) IGNORE NULLS OVER (PARTITION BY store ORDER BY id) AS n FROM S)",
    "SELECT sum(n) FROM (SELECT count(*) FILTER (WHERE units > 5) OVER (PARTITION BY store ORDER BY id) AS n FROM S)",
    "SELECT lag(product) OVER (ORDER BY product), lag(product, 2) OVER (ORDER BY product DESC) FROM P ORDER BY product",
    "SELECT kind, first(product ORDER BY product DESC), list(product ORDER BY product) FROM P GROUP BY 1 ORDER BY 1",
    "SELECT max(total) FROM (SELECT sum(units) OVER (ORDER BY id) AS total FROM S)",
    "SELECT * FROM (SELECT max(id) AS n FROM S UNION ALL SELECT product FROM P UNION ALL SELECT 7) ORDER BY 1",
    "WITH RECURSIVE r(n) AS (SELECT min(product) FROM P UNION ALL SELECT n + 20 FROM r JOIN P ON product = n) SELECT * FROM r",
    "SELECT store, count(*) FROM 'sales.parquet' WHERE id > 100 GROUP BY 1 ORDER BY 1",
];

#[test]
fn queries_give_the_same_rows_and_leave_no_files() {
    let site = Site::with_sales();
    site.run(&["sql", "SELECT * FROM 'sales/*.csv'", "-o", "sales.parquet"]).ok();
    let (scheduler, _workers) = site.cluster();
    for query in QUERIES {
        let query = format!("{query} ").replace(" S,", " S ,").replace(" S)", " S )").replace(" P)", " P )");
        let query = query.replace(" S ", " 'sales/*.csv' ").replace(" P ", " 'products.csv' ");
        let remote = site.sql_on(&scheduler.address, &query);
        assert_eq!(remote.stderr, "", "{query}");
        let (remote, local) = (remote.ok(), site.sql(&query));
        assert!(remote == local, "{query}\n{remote:.500}\n{local:.500}");
    }
    wait_until(|| site.shuffle_files() == 0);
}

#[test]
fn a_window_on_a_file_too_small_to_shuffle_runs_below_a_shuffle() {
    let site = Site::new();
    site.run(&["sql", "SELECT i AS id, i % 5 AS k, i % 7 AS v FROM range(50) t(i)", "-o", "t.parquet"]).ok();
    let query = "SELECT DISTINCT a.k, b.v FROM 't.parquet' b JOIN \
                 (SELECT k, lag(v) OVER (PARTITION BY k ORDER BY id) AS l FROM 't.parquet') a ON a.l < b.k ORDER BY ALL";
    assert_eq!(site.sql_on("local:2", query).ok(), site.sql(query));
}

#[test]
fn a_small_side_is_broadcast_and_the_big_one_is_not_shuffled() {
    let site = Site::with_sales();
    let query = "EXPLAIN ANALYZE SELECT id, kind FROM 'sales/*.csv' LEFT JOIN 'products.csv' USING (product)";
    let plan = site.sql_on("local:2", query).ok();
    assert!(plan.contains("on the workers") && plan.contains("mode=CollectLeft"), "{plan}");
    assert!(!plan.contains("Exchange") && !plan.contains("Repartition"), "{plan}");
}

#[test]
fn a_window_stays_on_the_client_only_if_it_would_change_on_its_way() {
    let site = Site::with_sales();
    let (scheduler, _workers) = site.cluster();
    for call in [
        "row_number()",
        "max(units + 1)",
        "lag(nullif(units, 3)) IGNORE NULLS",
        "max(units) FILTER (WHERE units < 5)",
    ] {
        let query = format!("SELECT id, {call} OVER (PARTITION BY store ORDER BY id) FROM 'sales/*.csv'");
        let plan = site.sql_on(&scheduler.address, &format!("EXPLAIN ANALYZE {query}")).ok();
        let (here, there) = plan.split_once("on the workers").unwrap();
        assert_eq!([here, there].map(|part| part.contains("Window")), [false, true], "{plan}");
    }
}

#[test]
fn a_function_with_state_runs_on_the_client() {
    let site = Site::with_sales();
    let query = "SELECT list_transform([product], x -> x + 1)[1] AS next FROM 'products.csv' ORDER BY 1";
    let ran = site.sql_on("local:1", query).ends(0, &["runs here and not on the workers"]);
    assert_eq!(ran.stdout, format!("next\n{}", lines(50, |row| (row + 11).to_string())));
}

#[test]
fn surprises_and_errors_cross_the_wire() {
    let site = Site::new();
    let rows = lines(400_000, |row| format!("{row},1"));
    site.folder.write("late.csv", format!("a,b\n{rows}0,0.5\n"));
    site.folder.write("broken.csv", format!("a,b\n{rows}1,2,3\n"));
    let (scheduler, _workers) = site.cluster();
    let on_cluster = |query| site.sql_on(&scheduler.address, query);
    assert_eq!(on_cluster("SELECT sum(b) AS b FROM 'late.csv'").ok(), "b\n400000.5\n");
    on_cluster("SELECT sum(b) FROM 'broken.csv'").ends(1, &["broken.csv, line 400002: expected 2 fields"]);
    let overflow = "SELECT max(a * 9223372036854775807) FROM 'late.csv'";
    assert_eq!(
        on_cluster(overflow).ends(1, &[]).stderr.get(..12),
        site.run(&["sql", overflow]).stderr.get(..12)
    );
}

#[test]
fn a_worker_that_cannot_see_a_file_says_so() {
    let site = Site::with_sales();
    let mut scheduler = site.scheduler();
    let worker = site.worker(&mut scheduler);
    // Each process finds its own folder behind this link.
    let query = "SELECT count(*) FROM '/proc/self/cwd/products.csv'";
    if fs::exists("/proc/self/cwd").unwrap() {
        let complaint = format!("worker {} cannot see /proc/self/cwd/products.csv", worker.address);
        site.sql_on(&scheduler.address, query).ends(1, &[&complaint]);
    }
}

#[test]
fn a_local_cluster_refuses_what_it_cannot_do_and_leaves_nothing() {
    let site = Site::with_sales();
    site.sql_on("local:1", "SELECT * FROM '-'").ends(2, &["standard input"]);
    site.sql_on("local:0", "SELECT 1").ends(2, &["local:N takes 1 to"]);
    let rejects = ["sql", "SELECT * FROM 'products.csv'", "--cluster", "local:1", "--rejects", "bad.csv"];
    site.run(&rejects).ends(2, &["leave out --rejects or --cluster"]);
    assert_eq!(site.folder.names("tmp"), [""; 0]);

    let mut client =
        Running::start(&mut site.command(&["sql", "SELECT * FROM 'sales/*.csv'", "--cluster", "local:2"]));
    client.stdout_line();
    assert_eq!(site.folder.names("tmp").len(), 2);
    drop(client);
    wait_until(|| site.folder.names("tmp").is_empty());
}
