//! `chunkmill load`, and queries on what it makes.

use std::fs;
use std::path::Path;

use chunkmill::table::store::{Chunk, Store};

use crate::harness::{Folder, gzip, lines};

pub fn sales(ids: std::ops::Range<usize>) -> String {
    let row = |id: usize| format!("{id},s{},{},{}.5", id * 7 % 10, id % 13, id % 100);
    format!("id,store,units,price\n{}", lines(ids.len(), |number| row(ids.start + number)))
}

pub fn load(folder: &Folder, source: &str, flags: &str) -> crate::harness::Ran {
    folder.run(&["load", source].into_iter().chain(flags.split_whitespace()).collect::<Vec<_>>())
}

fn chunk_rows(folder: &Folder, store: &str) -> Vec<u64> {
    Store::open(folder.path(store)).unwrap().chunks().map(Chunk::rows).collect()
}

fn in_order(folder: &Folder, source: &str) -> String {
    folder.run(&["sql", &format!("SELECT * FROM '{source}'"), "--threads", "1"]).ok()
}

#[track_caller]
fn assert_even(rows: &[u64], chunks: usize) {
    let (least, most) = (rows.iter().min().unwrap(), rows.iter().max().unwrap());
    assert!(rows.len() == chunks && most * 10 <= least * 14, "{rows:?}");
}

#[test]
fn any_source_gives_exactly_the_chunks_asked_for_with_its_rows_in_order() {
    let (folder, all) = (Folder::new(), sales(10_000..40_000));
    folder.write("one.csv", &all);
    folder.write("one.csv.gz", gzip(&all));
    (0..30).for_each(|file| {
        folder.write(&format!("many/{file:02}.csv"), sales(10_000 + file * 1000..11_000 + file * 1000))
    });
    folder.run(&["sql", "SELECT * FROM 'one.csv'", "-o", "one.parquet"]).ok();
    let select = "SELECT * FROM 'many' ORDER BY id";
    for (source, chunks) in [
        ("one.csv", 5),
        ("one.csv.gz", 7),
        ("many", 10),
        ("many", 7),
        ("many", 45),
        ("one.parquet", 3),
        (select, 4),
        ("bin", 6),
    ] {
        load(&folder, source, &format!("-o bin --overwrite --chunks {chunks}")).ends(0, &["30000 rows"]);
        assert_even(&chunk_rows(&folder, "bin"), chunks);
        assert!(in_order(&folder, "bin") == all, "{source} in {chunks}");
        assert!(in_order(&folder, "bin/*.parquet") == all, "{source} in {chunks}, as plain Parquet");
    }
    folder.run_with_stdin(&["load", "-", "-o", "piped", "--chunks", "3"], &all).ok();
    assert_eq!(chunk_rows(&folder, "piped"), [10_000; 3]);
}

#[test]
fn few_rows_give_fewer_chunks_and_none_still_give_the_columns() {
    let folder = Folder::with([("few.csv", sales(0..3))]);
    load(&folder, "few.csv", "-o few --chunks 100").ok();
    assert_eq!(chunk_rows(&folder, "few"), [1, 1, 1]);
    for flags in ["", "--chunks 2", "--index id --agg last"] {
        load(&folder, "SELECT * FROM 'few.csv' WHERE id < 0", &format!("-o none --overwrite {flags}")).ok();
        assert_eq!(in_order(&folder, "none"), "id,store,units,price\n");
    }
}

#[test]
fn a_late_value_widens_every_chunk() {
    let folder = Folder::with([("a.csv", sales(0..40_000) + "x,s1,0.5,1\n")]);
    load(&folder, "a.csv", "-o bin --chunks 4").ok();
    assert_eq!(folder.sql("SELECT count(*) AS n, max(id) AS id FROM 'bin/*.parquet'"), "n,id\n40001,x\n");
    assert_eq!(folder.names("bin").len(), 4 + 2);
}

#[test]
fn quoted_fields_that_look_like_rows_survive_the_cuts() {
    let note = "1,x\n".repeat(30_000);
    let folder =
        Folder::with([("a.csv", format!("id,note\n0,a\n{}", lines(4, |id| format!("{id},\"{note}\""))))]);
    load(&folder, "a.csv", "-o bin --chunks 3").ok();
    assert!(in_order(&folder, "bin") == in_order(&folder, "a.csv"));
}

#[test]
fn bad_rows_fail_the_load_or_go_to_the_rejects() {
    let folder = Folder::with([("a.csv", sales(0..20_000) + "1,2,3,4,5\n")]);
    load(&folder, "a.csv", "-o bin").ends(1, &["a.csv", "20002"]);
    assert_eq!(folder.names(""), ["a.csv"]);
    load(&folder, "a.csv", "-o bin --chunks 4 --rejects bad.csv").ends(0, &["1 bad row"]);
    assert_eq!(chunk_rows(&folder, "bin"), [5000; 4]);
}

#[test]
fn what_is_there_is_never_replaced_by_accident() {
    let folder = Folder::with([("a.csv", sales(0..3)), ("papers/thesis.txt", String::new())]);
    load(&folder, "a.csv", "-o papers --overwrite").ends(1, &["papers", "not a store"]);
    assert_eq!(folder.names("papers"), ["thesis.txt"]);
    load(&folder, "a.csv", "-o bin").ok();
    load(&folder, "a.csv", "-o bin").ends(1, &["--append", "--overwrite"]);
    load(&folder, "bin/*.parquet", "-o bin --append").ends(1, &["is in the store"]);
    load(&folder, "missing.csv", "-o bin --overwrite").ends(1, &["missing.csv"]);
    assert_eq!(in_order(&folder, "bin"), sales(0..3));
}

#[test]
fn wrong_flags_are_named() {
    let folder = Folder::with([("a.csv", sales(0..3))]);
    load(&folder, "a.csv", "-o bin --chunks 0").ends(2, &["--chunks"]);
    load(&folder, "a.csv", "-o bin --agg sum").ends(2, &["--index"]);
    load(&folder, "a.csv", "-o bin --index id,ID").ends(2, &["twice"]);
    load(&folder, "a.csv", "-o bin --index stor").ends(1, &["did you mean store"]);
    load(&folder, "a.csv", "-o bin --index id --agg sum").ends(1, &["store, which is text"]);
    assert_eq!(folder.names(""), ["a.csv"]);
}

#[test]
fn append_adds_new_files_and_new_rows_and_keeps_the_old_chunks() {
    let folder = Folder::with([("in/1.csv", sales(100..200)), ("in/2.csv", sales(200..300))]);
    let append = || load(&folder, "in", "-o bin --chunks 2 --append");
    append().ok();
    let before = folder.names("bin");
    append().ends(0, &["no file is new", "200 rows"]);
    assert_eq!(folder.names("bin"), before);

    folder.write("in/2.csv", sales(200..310));
    folder.write("in/3.csv", sales(310..400));
    append().ends(0, &["added in/3.csv", "added the new rows of in/2.csv"]);
    assert_eq!(in_order(&folder, "bin"), sales(100..400));
    assert_eq!(folder.names("bin")[..4], before);

    fs::remove_file(folder.path("in/1.csv")).unwrap();
    fs::rename(folder.path("in/3.csv"), folder.path("in/renamed.csv")).unwrap();
    append().ends(0, &["counts as loaded", "no file is new", "300 rows"]);
}

#[test]
fn append_takes_new_columns_and_nested_fields() {
    let folder = Folder::with([("1.jsonl", r#"{"id":1,"who":{"name":"a"},"later":null}"#)]);
    load(&folder, "*.jsonl", "-o bin").ok();
    folder.write("2.jsonl", r#"{"id":2,"who":{"age":3},"later":"yes","extra":true}"#);
    load(&folder, "2.jsonl", "-o bin --append").ok();
    let rows = folder.sql("SELECT id, who.name AS name, who.age AS age, later, extra FROM 'bin' ORDER BY id");
    assert_eq!(rows, "id,name,age,later,extra\n1,a,,,\n2,,3,yes,true\n");
}

#[test]
fn append_refuses_what_it_cannot_do_rightly() {
    let folder = Folder::with([("1.csv", sales(0..3)), ("2.csv", sales(3..6))]);
    load(&folder, "*.csv", "-o bin --chunks 1").ok();
    load(&folder, "*.csv", "-o indexed --index id").ok();
    load(&folder, "SELECT id FROM '1.csv'", "-o selected").ok();
    folder.write("2.csv", sales(4..7));
    for (source, store, cause) in [
        ("2.csv", "bin", "1.csv"),
        ("SELECT id FROM '1.csv'", "bin", "another query"),
        ("2.csv", "indexed", "can no longer be told"),
        ("1.csv", "selected", "another query"),
    ] {
        load(&folder, source, &format!("-o {store} --append --changed replace")).ends(1, &[cause]);
    }
    assert_eq!(in_order(&folder, "bin"), sales(0..6));
}

#[test]
fn an_index_sorts_across_chunks_and_a_look_up_reads_one() {
    let folder = Folder::with([("a.csv", sales(0..20_000) + "20000,,1,1\n")]);
    load(&folder, "a.csv", "-o first --index STORE,units --chunks 3").ok();
    load(&folder, "first", "-o bin --chunks 8").ok();
    assert!(folder.run(&["info", "bin"]).ok().contains("index:   store, units"));
    let keys = |source: &str| {
        folder.run(&["sql", &format!("SELECT store, units FROM {source}"), "--threads", "1"]).ok()
    };
    assert!(keys("'bin'") == keys("'a.csv' ORDER BY store NULLS LAST, units"));

    let chunks = &folder.names("bin")[2..];
    for condition in ["store = 's3' AND units = 5", "store = 's9' AND units > 10", "store IS NULL"] {
        let query = |source| format!("SELECT sum(id) AS total FROM '{source}' WHERE {condition}");
        assert_eq!(folder.sql(&query("bin")), folder.sql(&query("a.csv")));
        let plan = folder.sql(&format!("EXPLAIN {}", query("bin")));
        assert_eq!(chunks.iter().filter(|chunk| plan.contains(*chunk)).count(), 1, "{plan}");
    }
}

#[test]
fn agg_folds_the_rows_of_a_key() {
    let folder =
        Folder::with([("b.csv", "v,k,w\n1,x,\n5,y,2\n"), ("a.csv", "v,k,w\n3,x,1\n4,x,7\n2,,1\n6,,1\n")]);
    for (agg, rows) in [
        ("sum", "8,x,8\n5,y,2\n8,,2\n"),
        ("min", "1,x,1\n5,y,2\n2,,1\n"),
        ("max", "4,x,7\n5,y,2\n6,,1\n"),
        ("first", "3,x,1\n5,y,2\n2,,1\n"),
        ("last", "1,x,\n5,y,2\n6,,1\n"),
    ] {
        load(&folder, "*.csv", &format!("-o bin --overwrite --index k --agg {agg}")).ok();
        assert_eq!(in_order(&folder, "bin"), format!("v,k,w\n{rows}"), "{agg}");
    }
}

#[test]
fn last_follows_the_input_on_many_threads() {
    let folder = Folder::with([("1.csv", sales(0..50_000)), ("2.csv", sales(50_000..100_000))]);
    for source in ["*.csv", "SELECT id, store FROM '*.csv'"] {
        load(&folder, source, "-o bin --overwrite --index store --agg last --threads 4").ok();
        assert_eq!(folder.sql("SELECT count(*) AS n, min(id) AS id FROM 'bin'"), "n,id\n10,99990\n");
    }
}

#[test]
fn stores_of_format_1_are_read_verified_and_appended_to() {
    let (folder, fixture) =
        (Folder::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/store-v1"));
    let rows = "id,day,zip,price,paid\n1,2024-01-25,007,1.5,true\n2,2024-01-26,100,,false\n\
                3,2024-01-27,200,2.5,true\n4,2024-01-28,300,4.0,\n";
    for store in ["plain", "indexed"] {
        for file in fs::read_dir(fixture.join(store)).unwrap().map(Result::unwrap) {
            folder.write(&format!("{store}/{}", file.file_name().display()), fs::read(file.path()).unwrap());
        }
        assert_eq!(in_order(&folder, store), rows);
        assert!(folder.run(&["info", store, "--verify"]).ok().contains("format 1\nrows:    4\nchunks:  2\n"));
    }
    assert_eq!(folder.sql("SELECT id FROM 'indexed' WHERE day = '2024-01-27'"), "id\n3\n");
    // On its own, this file would have an unclear date and two columns of integers.
    folder.write("c.csv", "id,day,zip,price,paid\n5,01/02/2024,400,7,true\n");
    load(&folder, "c.csv", "-o plain --append").ok();
    assert_eq!(in_order(&folder, "plain"), format!("{rows}5,2024-02-01,400,7.0,true\n"));
}

#[path = "../../examples/out_of_core.rs"]
#[allow(dead_code, reason = "its main only passes arguments to run")]
mod out_of_core;

#[test]
fn the_out_of_core_example_loads_reduces_and_joins() {
    let sales = "store,product,units,price\nn,ash,1,2\nn,elm,2,4\ns,ash,3,1\ns,hoe,4,1\n";
    let folder =
        Folder::with([("sales.csv", sales), ("products.csv", "product,category\nash,tree\nelm,tree\n")]);
    let [sales, products, store] =
        ["sales.csv", "products.csv", "bin"].map(|it| folder.path(it).display().to_string());
    let mut out = Vec::new();
    out_of_core::run(&sales, &products, &store, &mut out).unwrap();
    let expected = "4 rows in 4 chunks\nn: mean price 3.00, standard deviation 1.41\n\
                    s: mean price 1.00, standard deviation 0.00\nno category: 4 units\ntree: 6 units\n";
    assert_eq!(String::from_utf8(out).unwrap(), expected);
}
