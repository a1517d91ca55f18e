//! A journal meets an input that has changed since it was written.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use chunkmill_effects::{Command, Each, Effect, Error, Http, Value};
use tempfile::TempDir;

use crate::server::{Server, reply};
use crate::{each, outcomes, request, rows};

/// Rows as JSON arrays, whose first columns are `id`, `note` and `more`.
fn table(json: &str) -> Vec<Vec<Value>> {
    let rows: Vec<Vec<&serde_json::value::RawValue>> = serde_json::from_str(json).unwrap();
    rows.iter().map(|row| row.iter().map(|value| Value::from_json(value.get())).collect()).collect()
}

/// Answers each request with its number, counted from 0, unless it is told to fail.
struct Bench {
    server: Server,
    fails: Arc<AtomicBool>,
    folder: TempDir,
}

impl Bench {
    fn new() -> Self {
        let (fails, count) = (Arc::new(AtomicBool::new(false)), Mutex::new(0..));
        let told = Arc::clone(&fails);
        let server = Server::new(move |_| {
            let number = count.lock().unwrap().next().unwrap().to_string();
            reply(if told.load(SeqCst) { 400 } else { 200 }, &[], number)
        });
        Self { server, fails, folder: tempfile::tempdir().unwrap() }
    }

    fn each(&self, width: usize) -> Each {
        let http: Http = request(&self.server, "/{id}").header("Idempotency-Key", "{@key}");
        let columns = ["id", "note", "more"];
        Each::new(columns[..width].iter().copied(), http).jobs(1).journal(self.folder.path().join("j.db"))
    }

    /// For each row, the number of the request that answered it.
    fn run_with(&self, rows: &[Vec<Value>], settings: impl FnOnce(Each) -> Each) -> Vec<usize> {
        let each = settings(self.each(rows.first().map_or(1, Vec::len))).keep_order(true);
        each.run(rows.to_vec())
            .unwrap()
            .map(|call| call.unwrap().1.output.unwrap().parse().unwrap())
            .collect()
    }

    fn run_once_through(&self, json: &str) -> Vec<usize> {
        self.run_with(&table(json), |each| each)
    }

    fn run(&self, json: &str) -> Vec<usize> {
        self.run_with(&table(json), |each| each.preview(table(json).into_iter().map(Ok::<_, Error>)))
    }

    fn keys(&self) -> Vec<String> {
        self.server
            .requests()
            .iter()
            .map(|request| request.header("idempotency-key").unwrap().into())
            .collect()
    }
}

#[test]
fn a_column_that_no_template_uses_may_be_edited_added_or_dropped() {
    for run in [Bench::run, Bench::run_once_through] {
        let bench = Bench::new();
        assert_eq!(run(&bench, r#"[[1, "a"], [2, "b"], [1, "c"]]"#), [0, 1, 2]);
        assert_eq!(run(&bench, r#"[[1, "A"], [2, "B"], [1, "C"]]"#), [0, 1, 2]);
        assert_eq!(run(&bench, r#"[[2, "b", 0], [1, "a", 0], [1, "c", 0]]"#), [1, 0, 2]);
        assert_eq!(run(&bench, "[[1], [1], [1], [2], [3]]"), [0, 2, 3, 1, 4]);
    }
}

#[test]
fn a_new_row_does_not_take_the_reply_of_one_that_is_still_there() {
    let bench = Bench::new();
    bench.run(r#"[[1, "old"]]"#);
    assert_eq!(bench.run(r#"[[1, "new"], [1, "old"]]"#), [1, 0]);
    assert_eq!(bench.run(r#"[[1, "edited"], [1, "new"]]"#), [0, 1]);
}

#[test]
fn without_a_preview_such_rows_still_have_a_call_and_a_key_each() {
    let bench = Bench::new();
    bench.run_once_through(r#"[[1, "old"]]"#);
    assert_eq!(bench.run_once_through(r#"[[1, "new"], [1, "old"]]"#), [0, 1]);
    assert_ne!(bench.keys()[0], bench.keys()[1]);
    assert_eq!(bench.run_once_through(r#"[[1, "new"], [1, "old"]]"#), [1, 0]);
}

#[test]
fn a_failed_row_keeps_its_key_through_a_change_and_takes_no_other_rows_success() {
    let bench = Bench::new();
    bench.fails.store(true, SeqCst);
    bench.run(r#"[[1, "a"]]"#);
    bench.fails.store(false, SeqCst);
    // The second row succeeds while the first is left as it was.
    bench.run_with(&table(r#"[[1, "b"]]"#), |each| {
        each.preview(table(r#"[[1, "a"]]"#).into_iter().map(Ok::<_, Error>))
    });
    assert_eq!(bench.run(r#"[[1.0, "a", 0], [1.0, "b", 0]]"#), [2, 1]);
    let keys = bench.keys();
    assert!(keys[2] == keys[0] && keys[1] != keys[0], "{keys:?}");
}

#[test]
fn a_row_that_was_in_flight_takes_no_later_rows_reply() {
    let folder = tempfile::tempdir().unwrap();
    let script = r#"if mkdir "$0/first"; then exec sleep 600; fi; echo "$1""#;
    let command = || Command::new(["sh", "-c", script, folder.path().to_str().unwrap(), "{@key}"]);
    let (input, fed) = std::sync::mpsc::channel();
    let each = || each(command()).keep_order(false).journal(folder.path().join("j.db"));
    let mut calls = each().run(fed).unwrap();
    input.send([Value::from("slow")]).unwrap();
    while !folder.path().join("first").exists() {
        assert!(calls.next_timeout(std::time::Duration::from_millis(10)).is_pending());
    }
    input.send([Value::from("quick")]).unwrap();
    let quick = calls.next().unwrap().unwrap().1;
    drop(calls);

    let resumed = outcomes(each().keep_order(true), rows(["slow", "quick"]));
    assert!(resumed[0].is_ok() && resumed[0] != quick && resumed[1] == quick, "{resumed:?}");
}

#[test]
fn a_type_may_widen() {
    for (before, after) in [
        ("10", "10.0"),
        ("10.0", "10"),
        ("10", "10.00"),
        ("10", r#""10""#),
        ("10.0", r#""10""#),
        ("1.5", r#""1.50""#),
        ("true", r#""TRUE""#),
        (r#""2024-01-31""#, r#""2024-01-31T00:00:00""#),
        (r#""2024-01-31T00:00:00""#, r#""2024-01-31""#),
        (r#""2024-01-31T10:20:00""#, r#""2024-01-31 10:20""#),
        ("[1,2]", "[1.0,2.0]"),
        (r#"{"a":1}"#, r#"{"a":1.0,"b":null}"#),
    ] {
        for cache in [false, true] {
            let bench = Bench::new();
            let run = |id| bench.run_with(&table(&format!("[[{id}, {id}]]")), |each| each.cache(cache));
            assert_eq!([run(before), run(after)], [[0], [0]], "{before} to {after}");
        }
    }
}

#[test]
fn values_that_only_look_alike_each_get_their_call() {
    for (before, after) in [
        (r#""1.1""#, r#""1.10""#),
        (r#""1""#, r#""1.0""#),
        ("7", r#""007""#),
        ("10", "10.5"),
        ("1e20", r#""100000000000000000001""#),
        (r#""2024-01-31""#, r#""2024-01-31T00:00:01""#),
    ] {
        let bench = Bench::new();
        assert_eq!(
            [before, after].map(|id| bench.run(&format!("[[{id}]]"))),
            [[0], [1]],
            "{before} to {after}"
        );
    }
    let bench = Bench::new();
    assert_eq!(
        ["[[1]]", "[[1.0]]"].map(|rows| bench.run_with(&table(rows), |each| each.verbatim(["id"]))),
        [[0], [1]]
    );
}

#[test]
fn one_column_of_many_may_widen_or_all_of_them() {
    let folder = tempfile::tempdir().unwrap();
    let run = |spell: fn(usize) -> String| {
        let each =
            Each::new((0..30).map(|column| format!("c{column}")), Effect::from_fn("none", |_| Ok("".into())));
        let row: Vec<_> = (0..30).map(|column| Value::Json(spell(column))).collect();
        let mut calls = each.journal(folder.path().join("j.db")).run([row]).unwrap();
        assert_eq!(calls.by_ref().count(), 1);
        (calls.progress().attempts, calls.progress().reused_after_change)
    };
    assert_eq!(run(|column| column.to_string()), (1, 0));
    assert_eq!(run(|column| if column == 29 { "29.0".into() } else { column.to_string() }), (0, 1));
    assert_eq!(run(|column| format!("{column}.0")), (0, 1));
}

/// The fixture was made from two rows of `1`, with `WHEN=earlier` in the environment.
#[test]
fn a_version_1_journal_matches_changed_rows_too() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("j.db");
    fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/journal-v1.db"), &path).unwrap();
    let command = Command::new(["sh", "-c", "echo $1 $2 $WHEN", "sh", "{id}", "{@key}"]);
    let each = Each::new(["id", "note"], command).keep_order(true).journal(&path);
    let calls = each.run(table(r#"[[1.0, "a"], [1.0, "b"], [1.0, "c"]]"#)).unwrap();
    let are_earlier: Vec<_> =
        calls.map(|call| call.unwrap().1.output.unwrap().ends_with(" earlier\n")).collect();
    assert_eq!(are_earlier, [true, true, false]);
}

#[test]
fn however_the_input_changes_each_row_has_its_own_call_and_none_is_spare() {
    for seed in 0..12 {
        let (mut random, bench) = (fastrand::Rng::with_seed(seed), Bench::new());
        let mut most_rows = HashMap::new();
        for _ in 0..5 {
            let (count, width, suffix) =
                (random.usize(1..12), random.usize(1..=3), ["", ".0"][random.usize(..2)]);
            let ids: Vec<_> = (0..count).map(|_| random.u8(..3)).collect();
            let row = |id: &u8| {
                let unused = (1..width).map(|_| Value::from(random.i64(0..3)));
                [Value::Json(format!("{id}{suffix}"))].into_iter().chain(unused).collect()
            };
            let input: Vec<Vec<_>> = ids.iter().map(row).collect();
            let preview = input.clone().into_iter().map(Ok::<_, Error>);
            let answers =
                bench.run_with(&input, |each| if random.bool() { each.preview(preview) } else { each });

            assert_eq!(answers.iter().collect::<HashSet<_>>().len(), count, "seed {seed}");
            let lines = bench.server.lines();
            for (id, answer) in ids.iter().zip(answers) {
                assert!(lines[answer].starts_with(&format!("GET /{id}")), "seed {seed}");
                let most: &mut usize = most_rows.entry(*id).or_default();
                *most = ids.iter().filter(|other| *other == id).count().max(*most);
            }
            assert_eq!(lines.len(), most_rows.values().sum::<usize>(), "seed {seed}");
            assert_eq!(bench.keys().iter().collect::<HashSet<_>>().len(), lines.len(), "seed {seed}");
        }
    }
}
