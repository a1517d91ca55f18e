//! What users of GNU parallel and curl type, the further columns, and what a run says of its failures.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::server::{Server, reply};
use super::{column, each, ids};
use crate::harness::{Folder, binary};
use crate::running::finish;

#[test]
fn the_guide_to_an_api_survives_being_killed() {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../bench/guide_api.py");
    let ran = finish(Command::new("python3").arg("-B").arg(script).args([binary(), "5000"]));
    assert_eq!(ran.code, Some(0), "{}{}", ran.stdout, ran.stderr);
}

#[test]
fn a_list_of_names_has_no_header_and_may_end_in_nuls() {
    let folder = Folder::new();
    let echo = |flags: &[&str], input: &str| {
        let args =
            [&["each", "-", "-k", "--format", "lines"], flags, &["--", "echo", "{#}", "{/.}"]].concat();
        folder.run_with_stdin(&args, input).ok()
    };
    assert_eq!(echo(&[], "name\nd/a,b.txt\n"), "1 name\n2 a,b\n");
    assert_eq!(echo(&["--has-header"], "name\nd/a.txt\n"), "1 a\n");
    assert_eq!(echo(&["-0"], "a b\0d/c.txt"), "1 a b\n2 c\n");
    let args = ["each", "-", "-0", "--format", "jsonl", "--", "printf", "%s", "{}"];
    assert_eq!(column(&folder.run_with_stdin(&args, "a\nb\0").ok(), "output"), json!(["a\nb"]));
    folder.run_with_stdin(&args, b"caf\xe9\0").ends(1, &["not UTF-8"]);
}

#[test]
fn a_command_without_a_placeholder_is_refused_unless_that_is_meant() {
    let folder = ids(1);
    folder.run(&["each", "ids.csv", "--", "wc", "-c"]).ends(2, &["as in {id}", "--no-placeholder"]);
    folder.run(&["each", "ids.csv", "--no-placeholder", "--", "wc", "-c"]).ends(0, &["1 ok"]);
    folder.run(&["each", "ids.csv", "--stdin", "{@row}", "--", "wc", "-c"]).ends(0, &["1 ok"]);
}

#[test]
fn failures_are_counted_by_cause_and_a_journal_is_a_table() {
    let (folder, script) = (ids(7), r#"echo "row $1" >&2; exit $(($1 % 4))"#);
    let flags = ["--ok-status", "0,1", "--time", "--stderr", "--journal", "j.db", "-k", "-o", "out.jsonl"];
    finish(each(&folder, &["ids.csv"]).args(flags).args(["--", "sh", "-c", script, "sh", "{id}"]))
        .ends(1, &["4 ok, 3 failed", "2  exit code 2\n", "1  exit code 3\n"]);
    assert_eq!(
        folder.sql("SELECT min(stderr) = 'row 0' || chr(10) a, min(seconds) > 0 b FROM 'out.jsonl'"),
        "a,b\ntrue,true\n"
    );
    let causes =
        folder.sql("SELECT cause, count(*) n, count(seconds) timed FROM 'j.db' GROUP BY 1 ORDER BY 1");
    assert_eq!(causes, "cause,n,timed\nexit code 2,2,2\nexit code 3,1,1\n,4,4\n");
}

#[test]
fn a_wrong_token_stops_the_run() {
    let (server, folder) = (Server::new(|_| reply(401, &[], "")), ids(500));
    finish(&mut each(&folder, &["ids.csv", "--url", &server.url("/{id}"), "-j", "2"]))
        .ends(1, &["check the token"]);
    assert!(server.lines().len() <= 11, "{}", server.lines().len());
}

#[test]
fn a_body_comes_from_a_file_and_a_header_becomes_a_column() {
    let (server, folder) = (Server::new(|_| reply(200, &["ETag: \"7\""], "")), ids(1));
    folder.write("body.json", "\u{feff}{\"row\": {@row}}\r\n");
    let args =
        ["ids.csv", "--url", &server.url("/"), "--extract-header", "tag=etag", "--format", "jsonl", "--body"];
    assert_eq!(column(&finish(each(&folder, &args).arg("@body.json")).ok(), "tag"), json!(["\"7\""]));
    finish(each(&folder, &args).arg("@@home")).ok();
    finish(each(&folder, &args).arg("@home")).ends(2, &["cannot read home", "@@"]);
    let bodies: Vec<_> = server.requests().into_iter().map(|request| request.body).collect();
    assert_eq!(bodies, [r#"{"row": {"id":0}}"#, "@home"]);
}
