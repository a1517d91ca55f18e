//! `sql --chart`.

use crate::harness::{Folder, Ran};

const ROWS: &str = "FROM (VALUES ('<a>', 4), ('b', -2), ('c', NULL), ('d', 1)) AS t (name, n)";

fn chart(kind: &str, query: &str) -> Ran {
    Folder::new().run(&["sql", query, "--chart", kind])
}

#[test]
fn bars_start_at_zero_and_are_as_long_as_their_values() {
    let text = chart("bar", ROWS).ok();
    let lengths: Vec<_> = text.lines().skip(1).map(|line| line.matches('█').count()).collect();
    assert_eq!(lengths, [46, 23, 0, 11], "{text}");
    let start = |row: usize| text.lines().nth(row).unwrap().find('█').unwrap();
    assert_eq!(start(2) + 23, start(1), "{text}");
}

#[test]
fn a_line_runs_from_corner_to_corner() {
    let text =
        chart("line", "SELECT DATE '2024-01-01' + range AS day, range AS n FROM range(10) ORDER BY n DESC")
            .ok();
    let lines: Vec<_> = text.lines().collect();
    assert!(lines[1].starts_with("9 │   ") && lines[1].chars().count() == 79, "{text}");
    assert!(lines[12].starts_with("0 │") && !lines[12].starts_with("0 │ "), "{text}");
    assert_eq!(lines[14].split_whitespace().collect::<Vec<_>>(), ["2024-01-01", "2024-01-10"]);
}

#[test]
fn every_kind_can_be_svg_in_which_text_stays_text() {
    let folder = Folder::new();
    for kind in ["bar", "line", "histogram"] {
        folder.run(&["sql", &format!("{ROWS} UNION ALL {ROWS}"), "--chart", kind, "-o", "c.svg"]).ok();
        let svg = folder.read("c.svg");
        assert!(
            svg.starts_with("<svg") && svg.contains("&lt;a&gt;") && !svg.contains("<a>"),
            "{kind}: {svg}"
        );
    }
    folder.run(&["sql", ROWS, "--chart", "bar", "-o", "c.png"]).ends(2, &["end the name with .svg"]);
}

#[test]
fn what_cannot_be_drawn_says_why() {
    chart("bar", "SELECT 1, 'a' AS word").ends(1, &["word is text"]);
    chart("line", "SELECT 1").ends(1, &["needs two columns"]);
    chart("bar", "SELECT range, range FROM range(501)").ends(1, &["at most 500 rows"]);
    chart("line", "SELECT 1, 2 WHERE false").ends(1, &["no rows"]);
    for kind in ["bar", "line"] {
        assert!(
            chart(kind, "FROM (VALUES (1, 'nan'::DOUBLE), (1, 1e308), (NULL, -1e308))")
                .ok()
                .contains("column2")
        );
    }
}
