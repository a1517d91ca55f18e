//! Daily changes to a store, and to a folder of shards.

use crate::harness::{Folder, lines};
use crate::load::load;
use crate::logrotate::grow;

fn chunks(folder: &Folder) -> Vec<String> {
    folder.names("bin").into_iter().filter(|name| name.ends_with(".parquet")).collect()
}

#[test]
fn an_upsert_rewrites_only_the_chunks_of_its_keys() {
    let folder = Folder::with([("in/1.csv", format!("id,v\n{}", lines(1000, |id| format!("{id},old"))))]);
    load(&folder, "in", "-o bin --append --index id --agg last --chunks 4").ok();
    let before = chunks(&folder);
    folder.write("in/2.csv", "id,v\n990,first\n1000,new\n990,second\n");
    load(&folder, "in", "-o bin --append --index id --agg last").ok();
    assert_eq!(chunks(&folder).iter().filter(|name| before.contains(name)).count(), 3);
    assert_eq!(folder.sql("FROM 'bin' WHERE v <> 'old' ORDER BY id"), "id,v\n990,second\n1000,new\n");
    assert_eq!(
        folder.sql("SELECT count(*) AS n, count(DISTINCT id) AS ids FROM 'bin'"),
        "n,ids\n1001,1001\n"
    );
    folder.run(&["info", "bin", "--verify"]).ok();
}

#[test]
fn appends_to_an_index_give_what_one_load_gives() {
    for agg in ["", "--agg sum", "--agg first", "--agg last", "--agg min"] {
        let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(3));
        for day in 0..4 {
            let rows: String = (0..40).map(|_| format!("{},{}\n", random.u8(..60), random.u8(..))).collect();
            folder.write(&format!("in/{day}.csv"), format!("k,v\n{rows}"));
            load(&folder, "in", &format!("-o bin --append --index k --chunks 3 {agg}")).ok();
        }
        load(&folder, "in", &format!("-o whole --index k {agg}")).ok();
        assert_eq!(folder.sql("FROM 'bin' ORDER BY ALL"), folder.sql("FROM 'whole' ORDER BY ALL"), "{agg}");
        assert_eq!(
            folder.sql("SELECT k FROM 'bin' ORDER BY k"),
            folder.sql("SELECT k FROM 'whole' ORDER BY k")
        );
    }
}

#[test]
fn a_select_adds_the_rows_of_new_records_and_a_pipe_adds_all() {
    let (folder, query) =
        (Folder::with([("in/a.csv", "n\n1\n2\n")]), "SELECT n * 10 AS n FROM 'in' WHERE n > 1");
    folder.run(&["load", query, "-o", "bin", "--append"]).ok();
    grow(&folder, "in/a.csv", "3\n");
    for _ in 0..2 {
        folder.run(&["load", query, "-o", "bin", "--append"]).ok();
    }
    folder.run(&["load", "SELECT n FROM 'in'", "-o", "bin", "--append"]).ends(1, &["another query"]);
    folder.run_with_stdin(&["load", "-", "-o", "bin", "--append"], "n\n7\n").ok();
    assert_eq!(folder.sql("FROM 'bin'"), "n\n20\n30\n7\n");
}

#[test]
fn a_column_that_a_stray_value_has_made_text_is_not_ordered_unasked() {
    for flags in ["", "--index id"] {
        let folder = Folder::new();
        for (day, rows) in ["1,9\n2,10\n3,11\n", "4,many\n", "5,12\n"].into_iter().enumerate() {
            folder.write(&format!("{day}.csv"), format!("id,units\n{rows}"));
            load(&folder, &format!("{day}.csv"), &format!("-o bin --append {flags}")).ok();
        }
        load(&folder, "bin", "-o copy --chunks 2").ok();
        for store in ["bin", "copy"] {
            let query = format!("SELECT max(units) AS m FROM '{store}'");
            folder.run(&["sql", &query]).ends(1, &["cannot be ordered", "\"many\" (1.csv, line 2)"]);
            assert_eq!(folder.run(&["sql", &query, "--type", "units=text"]).ok(), "m\nmany\n");
        }
        assert_eq!(folder.sql("SELECT max(try_cast(units AS INT)) AS m FROM 'bin'"), "m\n12\n");
    }
}

#[test]
fn many_small_appends_are_merged_in_their_order() {
    let folder = Folder::with([("in/a.csv", "n\n")]);
    for n in 0..20 {
        grow(&folder, "in/a.csv", format!("{n}\n"));
        load(&folder, "in", "-o bin --append").ok();
    }
    assert!(chunks(&folder).len() < 10, "{:?}", chunks(&folder));
    assert_eq!(folder.sql("FROM 'bin'"), format!("n\n{}", lines(20, |n| n.to_string())));
}

#[test]
fn a_script_inserts_and_deletes() {
    let folder = Folder::with([("a.csv", "id,v\n1,a\n2,b\n3,\n4,d\n"), ("gone.csv", "id\n4\n")]);
    load(&folder, "a.csv", "-o bin --index id --agg last --chunks 2").ok();
    let script = "INSERT INTO 'bin' VALUES (5, 'e'), (1, 'A');
                  INSERT INTO 'bin' (v, id) SELECT 'f', 6;
                  DELETE FROM 'bin' WHERE v = 'b' OR id IN (FROM 'gone.csv');
                  FROM 'bin' ORDER BY id";
    assert_eq!(folder.sql(script), "id,v\n1,A\n3,\n5,e\n6,f\n");
    // The file has been loaded, so its rows do not come back.
    load(&folder, "a.csv", "-o bin --append").ok();
    assert_eq!(folder.sql("SELECT count(*) AS n FROM 'bin'"), "n\n4\n");

    assert_ne!(folder.run(&["sql", "DELETE FROM 'bin' WHERE CAST(v AS INT) > 0"]).code, Some(0));
    assert_ne!(folder.run(&["sql", "DELETE FROM 'a.csv'"]).code, Some(0));
    assert_eq!(folder.sql("SELECT count(*) AS n FROM 'bin'"), "n\n4\n");
    assert_eq!(folder.sql("DELETE FROM 'bin'; FROM 'bin'"), "id,v\n");
}

#[test]
fn shards_are_added_to_or_replaced_by_partition() {
    let folder = Folder::new();
    let write = |rows: &str, flag: &str| {
        let query = format!("FROM (VALUES {rows}) AS t(month, n)");
        folder.run(&["sql", &query, "-o", "out", "--partition-by", "month", flag])
    };
    write("(1, 10), (2, 20)", "--append").ok();
    write("(2, 21), (3, 30)", "--append").ok();
    assert_eq!(folder.sql("SELECT n FROM 'out' ORDER BY n"), "n\n10\n20\n21\n30\n");
    write("(2, 22), (4, 40)", "--overwrite-partitions").ok();
    assert_eq!(folder.sql("SELECT n FROM 'out' ORDER BY n"), "n\n10\n22\n30\n40\n");
    write("(5, 50)", "--threads=1").ends(1, &["--append", "--overwrite-partitions"]);
    folder
        .run(&["sql", "SELECT 1 AS month, 2 AS n", "-o", "out", "--partition-by", "n", "--append"])
        .ends(1, &["month"]);
}
