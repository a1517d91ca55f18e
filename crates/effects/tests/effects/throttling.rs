//! A server that refuses calls for a while.

use std::time::{Duration, Instant, SystemTime};

use chunkmill_effects::FailureKind;

use crate::server::{Server, reply};
use crate::{each, outcome, outcomes, request, rows};

#[test]
fn a_refusal_is_waited_out_for_every_method_and_uses_no_retry() {
    let refusals: [(_, &[_]); 4] = [
        (429, &[]),
        (429, &["Retry-After: 0.01"]),
        (429, &["Retry-After: 0"]),
        (403, &["Retry-After: 0.01"]),
    ];
    for (status, headers) in refusals {
        for method in ["GET", "POST", "PATCH"] {
            let server = Server::new(move |request| {
                reply(if request.repeats < 6 { status } else { 200 }, headers, "")
            });
            let done = outcome(each(request(&server, "/").method(method)).retries(0));
            assert_eq!((done.error, done.attempts), (None, 7), "{method} {status} {headers:?}");
        }
    }
}

#[test]
fn retries_are_left_for_real_failures() {
    let server = Server::new(|request| match request.repeats {
        0..4 => reply(503, &["Retry-After: 0.01"], ""),
        4 => reply(500, &[], ""),
        _ => reply(200, &[], ""),
    });
    assert_eq!(outcome(each(request(&server, "/")).retries(1)).error, None);
    // Neither says that the POST was refused.
    assert_eq!(outcome(each(request(&server, "/").body("x"))).attempts, 1);
    assert_eq!(outcome(each(request(&Server::new(|_| reply(403, &[], "")), "/"))).attempts, 1);
}

#[test]
fn retry_after_in_any_form_holds_back_other_rows_too() {
    fn soon() -> SystemTime {
        SystemTime::now() + Duration::from_secs(2)
    }
    let forms: [fn() -> String; 4] = [
        || "1".into(),
        || httpdate::fmt_http_date(soon()),
        || soon().duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs().to_string(),
        || soon().duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis().to_string(),
    ];
    for form in forms {
        // The POST is not repeated, so the next row meets the pause.
        let server = Server::new(move |request| match request.line.as_str() {
            "POST /1" => reply(503, &[&format!("Retry-After: {}", form())], ""),
            _ => reply(200, &[], ""),
        });
        outcomes(each(request(&server, "/{id}").body("x")).jobs(1), rows([1, 2]));
        let seen = server.requests();
        assert!(seen[1].arrived - seen[0].arrived >= Duration::from_secs(1));
    }
}

#[test]
fn a_wait_beyond_the_limit_fails_its_row_at_once_and_pauses_no_other() {
    let server = Server::new(|request| match request.line.as_str() {
        "GET /1" => reply(429, &["Retry-After: 86400"], ""),
        _ => reply(200, &[], ""),
    });
    let done = outcomes(each(request(&server, "/{id}")).jobs(1).cache(true), rows([1, 1, 2]));
    assert!(done[0].error.as_ref().unwrap().ends_with("a wait of 1day, and the limit is 1h"), "{done:?}");
    assert_eq!((done[0].failure_kind, done[0].attempts), (Some(FailureKind::Throttled), 1));
    assert!(done[1] == done[0] && done[2].is_ok());
}

#[test]
fn a_server_that_accepts_nothing_is_waited_for_once_and_not_for_each_row() {
    for headers in [&[][..], &["Retry-After: 0.02"]] {
        let (server, started) = (Server::new(move |_| reply(429, headers, "")), Instant::now());
        let limit = Duration::from_millis(300);
        let done = outcomes(each(request(&server, "/{id}")).jobs(1).max_wait(limit), rows(0..5));
        assert!(started.elapsed() >= limit);
        assert!(done.iter().all(|done| done.error.as_ref().unwrap().ends_with("still refused after 300ms")));
        assert!(done[0].attempts > 1 && done[1..].iter().all(|done| done.attempts == 1), "{done:?}");
    }
}
