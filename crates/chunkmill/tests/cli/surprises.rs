//! What the sample never saw widens the guess, and the query starts again.

use crate::harness::{Folder, gzip, lines};

/// More than any sample reads.
const ROWS: usize = 60_000;

#[test]
fn a_late_value_widens_its_column() {
    let early = lines(ROWS, |_| "1,5,,2024-01-01".into());
    let folder = Folder::with([("t.csv", format!("v,code,rare,at\n{early}0.5,007,3,2024-01-02 03:04:05\n"))]);
    assert_eq!(folder.sql("SELECT sum(v) AS s FROM 't.csv'"), format!("s\n{ROWS}.5\n"));
    assert_eq!(folder.sql("SELECT DISTINCT code FROM 't.csv' ORDER BY 1"), "code\n007\n5\n");
    assert_eq!(folder.sql("SELECT count(*) AS n, sum(rare) AS s FROM 't.csv' WHERE rare > 2"), "n,s\n1,3\n");
    assert_eq!(
        folder.sql("SELECT max(\"at\") AS m FROM 't.csv'").replace('T', " "),
        "m\n2024-01-02 03:04:05\n"
    );

    // Rows for a pipe are held back, and a file is begun again, so none appears twice or in its narrow type.
    let all = format!("v\n{}0.5\n", "1.0\n".repeat(ROWS));
    assert_eq!(folder.sql("SELECT v FROM 't.csv'"), all);
    folder.run(&["sql", "SELECT v FROM 't.csv'", "-o", "out.csv"]).ok();
    assert_eq!(
        (folder.read("out.csv"), folder.names("")),
        (all, vec!["out.csv".to_owned(), "t.csv".to_owned()])
    );
}

#[test]
fn a_late_key_is_a_column_at_any_depth() {
    let early = lines(ROWS, |id| format!("{{\"id\":{id},\"a\":{{\"b\":1}},\"n\":null}}"));
    let folder = Folder::with([(
        "t.jsonl.gz",
        gzip(format!("{early}{{\"id\":-1,\"a\":{{\"c\":{{\"d\":4}}}},\"n\":{{\"x\":2}},\"Bonus\":7}}\n")),
    )]);
    assert_eq!(
        folder.sql("SELECT sum(bonus) AS b, sum(a.c.d) AS d, sum(n.x) AS x FROM 't.jsonl.gz'"),
        "b,d,x\n7,4,2\n"
    );
    assert_eq!(
        folder.run(&["sql", "SELECT * FROM 't.jsonl.gz' WHERE id < 0", "--format", "jsonl"]).ok(),
        "{\"id\":-1,\"a\":{\"b\":null,\"c\":{\"d\":4}},\"n\":{\"x\":2},\"Bonus\":7}\n"
    );
    folder.run(&["sql", "SELECT bonsu FROM 't.jsonl.gz'"]).ends(1, &["there is no column bonsu"]);
    folder.run(&["sql", "SELECT a.bb FROM 't.jsonl.gz'"]).ends(1, &["did you mean a.b?"]);
}

#[test]
fn a_surprise_in_every_file_still_ends() {
    let folder = Folder::new();
    for file in 0..150 {
        folder.write(&format!("d/{file:03}.jsonl"), format!("{{\"id\":{file},\"k{file}\":1}}\n"));
    }
    let rows = folder.sql("SELECT * FROM 'd'");
    assert_eq!((rows.lines().count(), rows.lines().next().unwrap().split(',').count()), (151, 151));
}

#[test]
fn files_are_united_by_name() {
    let folder = Folder::new();
    (10..30).for_each(|file| folder.write(&format!("d/{file}.csv"), format!("id,qty\n{file},1\n")));
    folder.write("d/00.csv", "");
    folder.write("d/01.csv", "id,never\n");
    folder.write("d/12.csv", " QTY ;shade;Id\n2,5;red;12\n");
    folder.write("d/_SUCCESS", "done\n");
    folder.write("d/.hidden/x.csv", "id\n99\n");
    assert_eq!(
        folder.sql("SELECT * FROM 'd' WHERE id < 13 ORDER BY id"),
        "id,qty,shade\n10,1.0,\n11,1.0,\n12,2.5,red\n"
    );
    assert_eq!(folder.sql("SELECT count(*) AS n, max(shade) AS s FROM 'd/*.csv'"), "n,s\n20,red\n");
    folder.write("d/towns.csv", "town,people\nEly,20000\n");
    folder.run(&["sql", "SELECT count(*) FROM 'd/*.csv'"]).ends(0, &["towns.csv shares no column"]);
}

#[test]
fn parquet_files_are_united_by_name_too() {
    let folder = Folder::new();
    for (name, row) in
        [("p/a.parquet", "1 AS id, 2 AS v"), ("p/b #1%.parquet", "2.5 AS V, 'x' AS extra, 2 AS id")]
    {
        folder.write(name, "");
        folder.run(&["sql", &format!("SELECT {row}"), "-o", name]).ok();
    }
    assert_eq!(
        folder.sql("SELECT *, filename FROM 'p' ORDER BY id"),
        "id,v,extra,filename\n1,2.0,,p/a.parquet\n2,2.5,x,p/b #1%.parquet\n"
    );
    let piped = folder
        .run_with_stdin(&["sql", "SELECT v FROM '-'"], std::fs::read(folder.path("p/a.parquet")).unwrap());
    assert_eq!(piped.ok(), "v\n2\n");
    folder.write("p/c.parquet", "PAR1 cut short");
    folder.run(&["sql", "SELECT count(*) FROM 'p'"]).ends(1, &["p/c.parquet"]);
}

#[test]
fn a_pipe_that_cannot_start_again_names_the_flag() {
    let padding = "x".repeat(200);
    let text = format!("v,padding\n{}1.5,\n", lines(50_000, |_| format!("1,{padding}")));
    let run = |flags: &[&str]| {
        Folder::new().run_with_stdin(&[&["sql", "SELECT sum(v) AS s FROM '-'"], flags].concat(), &text)
    };
    run(&[]).ends(1, &["standard input, line 50002", "column v", "--type v="]);
    assert_eq!(run(&["--type", "v=float"]).ok(), "s\n50001.5\n");
    assert_eq!(run(&["--sample", "all"]).ok(), "s\n50001.5\n");
}
