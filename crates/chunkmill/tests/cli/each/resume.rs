//! Runs that are stopped, and started again.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::server::{Server, reply};
use super::{column, each, ids};
use crate::harness::{Folder, binary};
use crate::running::{Running, finish, wait_until};

/// Answers `GET /N` with `{"n": N}`, but only while fewer requests have come than the limit allows.
fn limited_server() -> (Server, Arc<AtomicUsize>) {
    let (limit, arrived) = (Arc::new(AtomicUsize::new(0)), AtomicUsize::new(0));
    let allowed = limit.clone();
    let server = Server::new(move |request| {
        let turn = arrived.fetch_add(1, SeqCst);
        wait_until(|| turn < allowed.load(SeqCst));
        reply(200, &[], format!("{{\"n\": {}}}", &request.line["GET /".len()..]))
    });
    (server, limit)
}

#[test]
fn a_run_killed_three_times_has_every_row_once_and_repeats_only_the_calls_in_flight() {
    let (rows, jobs) = (200, 4);
    let ((server, limit), folder) = (limited_server(), ids(rows));
    let url = server.url("/{id}");
    let args = ["ids.csv", "--url", &url, "-j", "4", "-k", "--journal", "j.db", "-o", "out.jsonl"];
    for answered in [40, 90, 140] {
        limit.store(answered, SeqCst);
        let run = Running::start(&mut each(&folder, &args));
        wait_until(|| server.requests().len() == answered + jobs);
        finish(&mut each(&folder, &args)).ends(1, &["in use"]);
        run.signal(Signal::SIGKILL);
        assert_eq!(run.wait().code, None);
        assert!(!folder.path("out.jsonl").exists());
    }
    limit.store(usize::MAX, SeqCst);
    finish(&mut each(&folder, &args)).ends(0, &["200 ok"]);
    assert_eq!(column(&folder.read("out.jsonl"), "id"), (0..rows).collect::<Value>());
    assert_eq!(server.requests().len(), rows + 3 * jobs);

    finish(each(&folder, &args).args(["--extract", "n=n"])).ends(0, &["0 calls"]);
    assert_eq!(column(&folder.read("out.jsonl"), "n"), (0..rows).collect::<Value>());
    finish(each(&folder, &args).args(["--method", "DELETE"])).ends(1, &["different URL"]);
    assert_eq!(server.requests().len(), rows + 3 * jobs);
}

#[test]
fn ctrl_c_leaves_the_old_output_and_a_changed_input_resumes() {
    let ((server, limit), folder) = (limited_server(), ids(5));
    folder.write("out.jsonl", "old");
    let url = server.url("/{id}");
    let args = ["ids.csv", "--url", &url, "-j", "1", "--journal", "j.db", "-o", "out.jsonl"];
    limit.store(2, SeqCst);
    let run = Running::start(&mut each(&folder, &args));
    wait_until(|| server.requests().len() == 3);
    run.signal(Signal::SIGINT);
    run.wait().ends(130, &["2 ok", "3 not done", "resumes"]);
    assert_eq!(folder.read("out.jsonl"), "old");
    assert_eq!(folder.names(""), ["ids.csv", "j.db", "out.jsonl"]);

    limit.store(usize::MAX, SeqCst);
    folder.write("ids.csv", "id\nx\n1\n2\n0\n");
    finish(&mut each(&folder, &args)).ends(0, &["2 rows answered by earlier calls"]);
    assert_eq!(server.lines()[3..], ["GET /x", "GET /2"]);
    assert_eq!(column(&folder.read("out.jsonl"), "id"), json!(["x", "1", "2", "0"]));
}

#[test]
fn ctrl_c_ends_the_programs_that_are_running() {
    let folder = ids(1);
    let script = "echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 300";
    let run = Running::start(&mut each(&folder, &["ids.csv", "--", "sh", "-c", script, "{id}"]));
    wait_until(|| folder.path("pid").exists());
    run.signal(Signal::SIGINT);
    run.wait().ends(130, &["interrupted"]);
    let child = nix::unistd::Pid::from_raw(folder.read("pid").trim().parse().unwrap());
    assert_eq!(nix::sys::signal::kill(child, None), Err(nix::errno::Errno::ESRCH));
}

#[test]
fn a_run_under_nohup_outlives_its_terminal() {
    let folder = ids(2);
    let script = "touch started; until [ -e go ]; do sleep 0.2; done";
    let mut nohup = Command::new("nohup");
    nohup
        .args([binary(), "each", "ids.csv", "-j", "1", "--", "sh", "-c", script, "{id}"])
        .current_dir(folder.root());
    let run = Running::start(nohup.stdout(Stdio::piped()).stderr(Stdio::piped()));
    wait_until(|| folder.path("started").exists());
    run.signal(Signal::SIGHUP);
    folder.write("go", "");
    run.wait().ends(0, &["2 ok"]);
}

/// Runs a program for `source` with one journal, and returns the values that it was called with.
fn new_calls(folder: &Folder, source: &str) -> String {
    folder.write("calls", "");
    let log = ["sh", "-c", r#"echo "$1" >> calls; echo "$2""#, "sh", "{v}", "{@key}"];
    finish(each(folder, &[source, "-j", "1", "--journal", "j.db", "-o", "out.jsonl", "--"]).args(log)).ok();
    folder.read("calls")
}

#[test]
fn a_type_that_widens_repeats_no_call() {
    let query = "SELECT * FROM 'in.csv'";
    for steps in [
        [("10\n20", "10\n20"), ("2.50", "2.5"), ("free", "free")],
        [("2024-01-31", "2024-01-31"), ("2024-02-01 10:00:00", "2024-02-01T10:00:00"), ("soon", "soon")],
    ] {
        let (folder, mut text) = (Folder::new(), "v\n".to_owned());
        for (added, called) in steps {
            text += &format!("{added}\n");
            folder.write("in.csv", &text);
            assert_eq!(new_calls(&folder, query), format!("{called}\n"));
        }
    }
}

#[test]
fn a_change_in_an_unused_column_repeats_no_call_and_merges_no_rows() {
    let folder = Folder::with([("in.csv", "v,order\n1,a\n2,b\n")]);
    assert_eq!(new_calls(&folder, "in.csv"), "1\n2\n");
    let before = column(&folder.read("out.jsonl"), "output");

    folder.write("in.csv", "v,order\n1,new\n1,a\n2,edited\n");
    assert_eq!(new_calls(&folder, "in.csv"), "1\n");
    let after = column(&folder.read("out.jsonl"), "output");
    assert!(after[0] != before[0] && after[1] == before[0] && after[2] == before[1], "{before} {after}");

    // A file's fields are as it spells them, so this is another request.
    folder.write("in.csv", "v,order,more\n1,a,x\n2.0,b,x\n");
    assert_eq!(new_calls(&folder, "in.csv"), "2.0\n");
}
