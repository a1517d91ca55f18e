//! The formats that results are handed on in.

use std::io::Read;

use crate::harness::Folder;

fn printed(query: &str, flags: &[&str]) -> String {
    Folder::new().run(&[&["sql", query], flags].concat()).ok()
}

#[test]
fn any_delimiter_is_quoted_wherever_it_is() {
    let query = "SELECT 1.5 AS \"a.b\", 'x y' AS s, TIME '08:30' AS t";
    assert_eq!(printed(query, &["--output-delimiter", ";"]), "a.b;s;t\n1.5;x y;08:30:00\n");
    assert_eq!(printed(query, &["--output-delimiter", "."]), "\"a.b\".s.t\n\"1.5\".x y.08:30:00\n");
    assert_eq!(printed(query, &["--output-delimiter", " ", "--no-output-header"]), "1.5 \"x y\" 08:30:00\n");
    Folder::new().run(&["sql", query, "--format", "jsonl", "--no-output-header"]).ends(2, &["no header"]);
}

#[test]
fn a_json_array_is_whole_with_any_number_of_rows() {
    for rows in [0, 1, 30_000] {
        let text = printed(
            &format!("SELECT range AS n FROM range({rows})"),
            &["--format", "json", "--threads", "3"],
        );
        let parsed: Vec<serde_json::Value> = serde_json::from_str(&text).unwrap();
        assert!(parsed.iter().map(|row| row["n"].as_u64().unwrap()).eq(0..rows));
    }
}

#[test]
fn markdown_keeps_text_as_text() {
    let query = "SELECT 1 AS row_id, 'a|b *c* <i>' || chr(10) || '[d](e)' AS _s, NULL AS n";
    let expected = "| row_id | \\_s | n |\n|--:|---|---|\n| 1 | a\\|b \\*c\\* \\<i\\><br>\\[d\\](e) |  |\n";
    assert_eq!(printed(query, &["--format", "markdown"]), expected);
}

#[test]
fn arrow_keeps_the_types_in_a_file_and_in_a_pipe() {
    let (folder, query) =
        (Folder::new(), "SELECT ['a'] AS l, 1.50 AS d, '{}'::JSON AS j, INTERVAL 2 DAY AS i, '007' AS s");
    folder.save("r.arrow", query);
    assert!(std::fs::read(folder.path("r.arrow")).unwrap().starts_with(b"ARROW1"));
    let stream = folder.command(&["sql", query, "--format", "arrow"]).output().unwrap().stdout;
    assert!(stream.starts_with(&[0xff; 4]));
    assert_eq!(folder.sql("DESCRIBE 'r.arrow'"), folder.sql(&format!("DESCRIBE {query}")));
    assert_eq!(folder.run_with_stdin(&["sql", "FROM '-'"], stream).ok(), folder.sql(query));
}

#[test]
fn in_a_workbook_text_is_never_a_formula_and_no_digit_is_lost() {
    let query = "SELECT '=1+1' AS \"=f\", 9007199254740993 AS id, 2.5 AS x, true AS b, DATE '2024-02-29' AS d, \
                 TIMESTAMP '2024-02-29 13:45:30' AS t, DATE '1800-01-01' AS old, '<r>' AS tag";
    let folder = Folder::new();
    folder.save("r.xlsx", query);
    assert_eq!(folder.sql("FROM 'r.xlsx'"), folder.sql(query));
    let mut archive = zip::ZipArchive::new(std::fs::File::open(folder.path("r.xlsx")).unwrap()).unwrap();
    let mut sheet = String::new();
    archive.by_name("xl/worksheets/sheet1.xml").unwrap().read_to_string(&mut sheet).unwrap();
    assert!(
        !sheet.contains("<f>") && sheet.contains("<t>=1+1</t>") && sheet.contains("<t>9007199254740993</t>")
    );
    assert!(sheet.contains("<v>45351</v>") && sheet.contains("<v>2.5</v>"), "{sheet}");
    folder.run(&["sql", "SELECT repeat('x', 40000) AS s", "-o", "long.xlsx"]).ends(1, &["row 1 of s"]);
    assert_eq!(folder.names("."), ["r.xlsx"]);
}
