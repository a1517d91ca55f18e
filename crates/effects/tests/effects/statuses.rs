//! Chosen statuses and exit codes, refused logins, secrets, and what an outcome can keep.

use std::time::Duration;

use chunkmill_effects::{Command, Each, Outcome};

use crate::server::{Server, reply};
use crate::{each, outcome, outcomes, request, rows};

#[test]
fn a_202_is_polled_at_its_location_without_using_up_retries() {
    let server = Server::new(|request| match (request.line.as_str(), request.repeats) {
        ("POST /jobs", _) => reply(202, &["Location: /jobs/7"], ""),
        ("GET /jobs/7", 2) => reply(503, &[], ""),
        ("GET /jobs/7", 6) => reply(200, &[], "done"),
        _ => reply(202, &[], ""),
    });
    let done = outcome(each(request(&server, "/jobs").body("x").retry_statuses([202])));
    assert_eq!((done.output.as_deref(), done.attempts), (Some("done"), 8));
    assert_eq!(server.lines().iter().filter(|line| line.starts_with("POST")).count(), 1);

    let never = || each(request(&server, "/never").retry_statuses([202]));
    assert_eq!(outcome(never().retries(2)).attempts, 3);
    assert!(outcome(never().max_wait(Duration::from_millis(20))).error.unwrap().ends_with("still not ready"));
}

#[test]
fn other_chosen_statuses_and_exit_codes_get_the_usual_retries() {
    let server = Server::new(|_| reply(409, &[], ""));
    assert_eq!(outcome(each(request(&server, "/").body("x").retry_statuses([409]))).attempts, 4);
    let exit = Command::new(["sh", "-c", r#"exit "$1""#, "sh", "{id}"]).ok_codes([0, 1]).retry_codes([75]);
    let done: Vec<_> =
        outcomes(each(exit), rows([0, 1, 2, 75])).iter().map(|done| (done.is_ok(), done.attempts)).collect();
    assert_eq!(done, [(true, 1), (true, 1), (false, 1), (false, 4)]);
}

#[test]
fn a_streak_of_401s_halts_a_run_with_one_login() {
    let server =
        Server::new(|request| reply(if request.line.ends_with("ok/7") { 200 } else { 401 }, &[], ""));
    let attempts = |each: Each, count| {
        let mut calls = each.jobs(1).run(rows(0..count)).unwrap();
        calls.by_ref().for_each(drop);
        (calls.progress().attempts, calls.progress().unauthorized)
    };
    assert_eq!(attempts(each(request(&server, "/{id}")), 20_000), (10, true));
    assert_eq!(attempts(each(request(&server, "/ok/{id}")), 20_000), (18, true));
    assert_eq!(attempts(each(request(&server, "/{id}")).halt_after(99), 30), (30, false));
    assert_eq!(attempts(each(request(&server, "/").header("Authorization", "{id}")), 30), (30, false));
}

#[test]
fn a_secret_in_a_query_or_a_body_is_sent_escaped_and_never_shown() {
    let secret = std::env::var("CARGO_MANIFEST_DIR").unwrap();
    let elsewhere = Server::new(|_| reply(200, &[], ""));
    let away = format!("Location: {}", elsewhere.url("/"));
    let server = Server::new(move |request| match request.line.as_str() {
        "POST /away" => reply(307, &[&away], ""),
        line => reply(200, &[], format!("{line} {}", request.body)),
    });
    let http = |path| request(&server, path).body(r#"{"key": {env:CARGO_MANIFEST_DIR}}"#);
    let echo = || each(http("/?key={env:CARGO_MANIFEST_DIR}"));
    assert_eq!(outcome(echo()).output.unwrap(), r#"POST /?key=*** {"key": "***"}"#);
    let sent = server.requests().remove(0);
    assert!(sent.line.contains("%2Feffects") && sent.body.contains(&secret), "{sent:?}");
    let shown = echo().dry_run(rows([1])).unwrap().remove(0).unwrap();
    assert_eq!(shown.matches("{env:CARGO_MANIFEST_DIR}").count(), 2, "{shown}");

    assert!(!outcome(each(http("/away"))).is_ok() && elsewhere.lines().is_empty());
}

#[test]
fn headers_stderr_and_time_come_back_from_a_journal_and_a_cache() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::new(|_| reply(200, &["X-Left: 1", "X-Left: 2", "X-Other: 3"], ""));
    let twice = |each: &dyn Fn() -> Each, journal: &str| -> Outcome {
        let run = || {
            outcomes(each().keep_time(true).cache(true).journal(folder.path().join(journal)), rows([1, 1]))
        };
        let all = [run(), run()].concat();
        assert!(all[0].time.is_some() && all.iter().all(|done| *done == all[0]), "{all:?}");
        all[0].clone()
    };
    let kept = twice(&|| each(request(&server, "/{id}")).keep_header("x-LEFT"), "a.db").headers;
    assert_eq!(kept, [("x-left".to_owned(), "1, 2".to_owned())]);
    let noisy = || each(Command::new(["sh", "-c", "seq 2000 >&2"])).keep_stderr(true);
    assert_eq!(twice(&noisy, "b.db").stderr.unwrap().lines().count(), 2000);
}
