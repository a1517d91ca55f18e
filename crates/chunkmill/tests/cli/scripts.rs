//! Whole jobs as scripts: several files and outputs, checks, variables in paths, and tables that outgrow memory.

use crate::harness::{Folder, lines};

fn folder() -> Folder {
    Folder::with([("in/sales.csv", "shop,q,amount\neast,q1,10\neast,q2,20\nwest,q1,12\n")])
}

#[test]
fn a_script_writes_several_outputs_and_reads_them_back() {
    let folder = folder();
    folder.write("defs.sql", "CREATE MACRO twice(x) AS 2 * x;\nCREATE TEMP TABLE s AS FROM 'in';");
    folder.write(
        "job.sql",
        "COPY s (shop, amount) TO 'a.csv' (HEADER false, DELIMITER '|');
         COPY (SELECT twice(amount) AS n FROM s) TO 'b.json' (ARRAY);
         COPY s TO 'lake' (FORMAT parquet, PARTITION_BY (shop), COMPRESSION zstd);",
    );
    // What an earlier run left has other columns.
    folder.write("b.json", "{\"old\": 1}\n");
    let query = "SELECT (SELECT sum(n) FROM 'b.json') AS n, count(*) AS east FROM 'lake' WHERE shop = 'east'";
    let args = ["sql", "-f", "defs.sql", "-f", "job.sql", query];
    assert_eq!(folder.run(&args).ok(), "n,east\n84,2\n");
    assert_eq!(folder.read("a.csv"), "east|10\neast|20\nwest|12\n");
    assert_eq!(folder.names("lake"), ["shop=east", "shop=west"]);
    folder.run(&args).ends(1, &["give COPY the option APPEND, OVERWRITE_PARTITIONS or OVERWRITE"]);
    folder.sql("COPY (FROM 'in' LIMIT 1) TO 'lake' (PARTITION_BY shop, OVERWRITE)");
    assert_eq!(folder.read("lake/shop=east/part-00000.csv"), "q,amount\nq1,10\n");
}

#[test]
fn a_mistake_or_a_failed_check_stops_the_script_before_it_writes() {
    let folder = folder();
    let run = |last: &str| {
        folder.run(&["sql", &format!("CREATE TABLE s AS FROM 'in'; COPY s TO 'a.csv';\n{last}")])
    };
    run("SELECT amuont FROM s").ends(1, &["did you mean amount?", "line 2"]);
    run("COPY s TO 'b.csv' (HAEDER)").ends(1, &["did you mean header?"]);
    run("COPY s TO 'b.parquet' (DELIMITER ';')").ends(2, &["parquet has no delimiter"]);
    let check = "SELECT error('too much: ' || amount) FROM 'in' WHERE amount > $most; SELECT 1 AS n";
    folder.run(&["sql", check, "--set", "most=15", "-o", "a.csv"]).ends(1, &["too much: 20"]);
    assert_eq!(folder.names("."), ["in"]);
    assert_eq!(folder.run(&["sql", check, "--set", "most=20"]).ok(), "n\n1\n");
}

#[test]
fn a_variable_in_a_path_stays_one_name() {
    let folder = folder();
    folder.write("in/a[1].csv", "amount\n7\n");
    folder.write("in/a1.csv", "amount\n8\n");
    let script =
        "COPY (SELECT max(amount) AS n FROM $folder || '/' || $name || '.csv') TO 'max-' || $name || '.csv'";
    let run =
        |name: &str| folder.run(&["sql", script, "--set", "folder=./in", "--set", &format!("name={name}")]);
    run("sales").ok();
    run("a[1]").ok();
    assert_eq!([folder.read("max-sales.csv"), folder.read("max-a[1].csv")], ["n\n20\n", "n\n7\n"]);
    run("*").ends(1, &["no file matches"]);
    for name in ["../in/sales", "..", ""] {
        run(name).ends(1, &["stands for one name"]);
    }
    let computed =
        "SET VARIABLE shop = (SELECT max(shop) FROM 'in/sales.csv'); COPY (SELECT 1) TO ($shop || '.csv')";
    assert_eq!(folder.sql(&format!("{computed}; SELECT count(*) AS n FROM 'w*.csv'")), "n\n1\n");
}

#[test]
fn load_takes_a_script_and_parameters() {
    let folder = folder();
    folder.write("job.sql", "CREATE TABLE s AS FROM 'in' WHERE shop = $shop; PIVOT s ON q USING sum(amount)");
    folder.run(&["load", "-f", "job.sql", "--set", "shop=east", "-o", "store"]).ok();
    assert_eq!(folder.sql("FROM 'store'"), "shop,q1,q2\neast,10,20\n");
    folder
        .run(&["load", "-f", "job.sql", "--set", "shop=east", "FROM s", "-o", "x"])
        .ends(2, &["there are 2 queries"]);
}

#[test]
fn a_temporary_table_may_be_larger_than_memory() {
    let script = "CREATE TABLE t AS SELECT range AS n, repeat('x', 1000) || range AS s FROM range(300000);
                  SELECT count(*) AS n, max(len(s)) AS longest FROM t";
    assert_eq!(
        Folder::new().run(&["sql", script, "--memory-limit", "200MB"]).ok(),
        "n,longest\n300000,1006\n"
    );
}

#[test]
fn reshaping_sees_what_the_sample_did_not() {
    let rows = lines(40_000, |n| format!("{{\"k\": {}, \"a_x\": 1}}", n % 2));
    let folder = Folder::with([("t.jsonl", rows + "{\"k\": 0.5, \"a_x\": 1, \"a_y\": 9}\n")]);
    assert_eq!(
        folder.sql("PIVOT 't.jsonl' ON k USING count(*) GROUP BY a_x"),
        "a_x,\"0.0\",\"0.5\",\"1.0\"\n1,20000,1,20000\n"
    );
    assert_eq!(folder.sql("SELECT max(COLUMNS('^a_')) FROM 't.jsonl'"), "a_x,a_y\n1,9\n");
    assert_eq!(
        folder.sql("SELECT value FROM (UNPIVOT 't.jsonl' ON COLUMNS('a_')) WHERE name = 'a_y'"),
        "value\n9\n"
    );
}

#[test]
fn a_cluster_gives_the_same() {
    let folder = folder();
    folder.write("t.csv", "shop,at\neast,2024-03-10T03:30:00Z\nwest,2024-07-01T23:30:00Z\n");
    let script = "SET TimeZone = 'America/New_York';
        CREATE TABLE wide AS PIVOT 'in' ON q USING sum(amount);
        SELECT shop, q1, q2, at + INTERVAL 1 DAY AS next, at::DATE AS day, e.key
        FROM 't.csv' JOIN wide USING (shop), json_each(json_object(shop, 1)) AS e ORDER BY shop";
    let rows = "shop,q1,q2,next,day,key\neast,10,20,2024-03-10T22:30:00-04:00,2024-03-09,east\n\
                west,12,,2024-07-02T19:30:00-04:00,2024-07-01,west\n";
    assert_eq!(folder.sql(script), rows);
    let ran = folder.run(&["sql", script, "--cluster", "local:2"]);
    assert_eq!((&*ran.stdout, &*ran.stderr), (rows, ""));
}

#[test]
fn explain_analyze_has_each_operator_s_rows_and_time() {
    let plan = folder().sql("EXPLAIN ANALYZE SELECT shop, count(*) FROM 'in' GROUP BY shop");
    let scan = regex::Regex::new(r"(?m)^ +3 +[0-9.]+ m?s +DataSourceExec").unwrap();
    assert!(plan.contains("rows      time    memory   spilled  operator") && scan.is_match(&plan), "{plan}");
    assert!(plan.contains("\n2 rows in "), "{plan}");
}

#[test]
fn a_filter_within_the_scan_applies_to_shards_and_stores() {
    let folder = Folder::with([("t.csv", "k,v\na,1\na,2\nb,3\n")]);
    let query = "FROM 't.csv' WHERE v > 1";
    folder.run(&["sql", &format!("COPY ({query}) TO 'parts' (PARTITION_BY (k))")]).ends(0, &[]);
    folder.run(&["load", query, "-o", "store"]).ends(0, &[]);
    for written in ["parts", "store"] {
        let ran = folder.run(&["sql", &format!("SELECT sum(v) AS v FROM '{written}'")]);
        assert_eq!(ran.ends(0, &[]).stdout, "v\n5\n", "{written}");
    }
}
