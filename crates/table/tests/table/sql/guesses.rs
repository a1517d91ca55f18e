//! A column has one type and a name one meaning, whatever the query does and however little was sampled.

use std::fmt::Write;

use chunkmill_table::{ErrorKind, Session};
use tempfile::TempDir;

use super::texts;

fn folder(files: &[(&str, &str)]) -> (TempDir, Session) {
    let folder = TempDir::new().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    let session = Session::builder().threads(2).base_dir(folder.path()).build().unwrap();
    (folder, session)
}

#[track_caller]
fn answer(session: &Session, sql: &str) -> String {
    texts(session, sql).unwrap().iter().map(|row| row.join(" ")).collect::<Vec<_>>().join(" | ")
}

#[test]
fn a_literal_that_is_no_value_of_the_type_is_compared_with_the_spelling() {
    let (_folder, session) = folder(&[("p.csv", "id,price\n1,9.50\n2,NA\n3,10.25\n4,0.00\n")]);
    let sql = "SELECT max(price), count_if(price = 'NA'), count_if(price IN ('0', 'NA')) FROM 'p.csv'";
    assert_eq!(answer(&session, sql), "10.25 1 2");
    assert_eq!(answer(&session, "SELECT id + 1 FROM 'p.csv' WHERE id = '2' OR id = '03'"), "3");
}

#[test]
fn a_time_of_day_is_matched_as_it_is_spelled_and_ordered_as_a_time() {
    let (_folder, session) = folder(&[("t.csv", "at\n9:05\n10:30\n")]);
    let sql = "SELECT count_if(t.at LIKE '9:%'), min(t.at) = TIME '09:05:00' FROM 't.csv' t";
    assert_eq!(answer(&session, sql), "1 true");
}

#[test]
fn functions_of_text_see_the_spelling_through_any_step() {
    let (_folder, session) = folder(&[("v.csv", "k,version\na,1.10\nb,2.50\n")]);
    for rows in [
        "'v.csv'",
        "(SELECT version FROM 'v.csv' GROUP BY version)",
        "(FROM 'v.csv' WHERE k = 'a' UNION ALL FROM 'v.csv' WHERE k = 'b')",
        "(WITH c AS (FROM 'v.csv' LIMIT 9) SELECT x.version FROM c x JOIN c USING (k))",
    ] {
        let sql = format!("SELECT split_part(version, '.', 2) FROM {rows} ORDER BY version");
        assert_eq!(answer(&session, &sql), "10 | 50", "{rows}");
    }
}

#[test]
fn strptime_follows_its_format_on_a_column_that_is_also_ordered() {
    let (_folder, session) = folder(&[("d.csv", "d\n03.04.2021\n")]);
    assert_eq!(
        answer(&session, "SELECT month(d), month(strptime(d, '%m.%d.%Y')) FROM 'd.csv' ORDER BY d"),
        "4 3"
    );
}

#[test]
fn a_name_beyond_the_sample_is_not_taken_for_another() {
    let late = format!("{}{{\"x\":1,\"k\":2}}\n", "{\"x\":0}\n".repeat(60_000));
    let (_folder, session) = folder(&[("late.jsonl", &late), ("a.csv", "k,x\n1,1\n2,1\n3,1\n")]);
    for sql in [
        "SELECT count(*) FROM 'a.csv' a WHERE EXISTS (FROM 'late.jsonl' WHERE k = a.k)",
        "SELECT count(*) FROM 'a.csv' NATURAL JOIN 'late.jsonl'",
        "SELECT count(*) FROM (SELECT 7 AS k FROM 'late.jsonl' WHERE k = 2)",
    ] {
        assert_eq!(answer(&session, sql), "1", "{sql}");
    }
}

#[test]
fn text_that_looks_like_numbers_is_ordered_only_when_that_is_meant() {
    let (_folder, session) = folder(&[("r.csv", "rain\n9\n10\n31\npending\n4\n")]);
    for sql in ["max(rain) FROM 'r.csv'", "* FROM 'r.csv' ORDER BY 1", "1 FROM 'r.csv' WHERE rain < '5'"] {
        let error = texts(&session, &format!("SELECT {sql}")).unwrap_err();
        assert!(error.kind() == ErrorKind::Type && error.to_string().contains("pending"), "{error}");
    }
    assert_eq!(
        answer(&session, "SELECT min(rain::VARCHAR), max(TRY_CAST(rain AS INT)) FROM 'r.csv'"),
        "10 31"
    );
}

#[test]
fn rows_are_numbered_in_the_order_of_their_files() {
    const ROWS: usize = 60_000;
    let file = |first: usize| {
        (first..first + ROWS).fold("n,note\n".to_owned(), |mut text, n| {
            writeln!(text, "{n},padding to make it long").unwrap();
            text
        })
    };
    let (_folder, session) = folder(&[("n/1.csv", &file(1)), ("n/2.csv", &file(ROWS + 1))]);
    let sql = "SELECT count_if(n = place), last(n) FROM (SELECT n, row_number() OVER () AS place FROM 'n')";
    assert_eq!(answer(&session, sql), "120000 120000");
}

#[test]
fn a_query_that_is_used_twice_has_the_same_rows_when_they_spill() {
    let session = Session::builder().threads(2).memory_limit(100_000_000).build().unwrap();
    let sql = "WITH c AS (SELECT random() AS r, repeat('x', 200) || range AS s FROM range(60000))
               SELECT (SELECT max(r) FROM c) = max(r), (SELECT min(s) FROM c) = min(s), count(*) FROM c";
    assert_eq!(answer(&session, sql), "true true 60000");
}

#[test]
fn an_error_shows_its_place_in_the_script_and_view() {
    let (_folder, session) = folder(&[("t.csv", "region\neast\n")]);
    let script = "SELECT 1;\nCREATE VIEW v AS\n  SELECT 'é', regoin FROM 't.csv';\nFROM v";
    let queries = session.named_script(script, "daily.sql").unwrap();
    queries[0].check().unwrap();
    let wanted = "there is no column regoin; did you mean region?\n\
                  at line 3, column 15 of daily.sql, in the view v:\n      SELECT 'é', regoin FROM 't.csv';\n\
                  \x20                 ^";
    assert_eq!(queries[1].check().unwrap_err().to_string(), wanted);
}
