use std::io::Write;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use chunkmill_effects::FailureKind;

use crate::server::{Server, reply};
use crate::{each, outcome, outcomes, request, rows};

#[test]
fn requests_arrive_whole_on_one_kept_connection() {
    let server = Server::new(|request| reply(201, &[], &request.body));
    let http = request(&server, "/u/{id}").body(r#"{"id":{id:json}}"#).header("X-Id", "{id}");
    let done = outcomes(each(http).jobs(1), rows(1..=3));
    assert_eq!(
        (done[2].status, done[2].output.as_deref(), done[2].attempts),
        (Some(201), Some(r#"{"id":3}"#), 1)
    );
    assert_eq!(server.lines(), ["POST /u/1", "POST /u/2", "POST /u/3"]);
    let last = server.requests().remove(2);
    assert_eq!((last.header("x-id"), last.header("content-type")), (Some("3"), Some("application/json")));
    assert_eq!(last.connection, 0);
}

#[test]
fn statuses_and_reply_fields_decide_success() {
    let server = Server::new(|request| match request.line.as_str() {
        "GET /1" => reply(404, &[], "none"),
        "GET /2" => reply(200, &[], r#"{"result": {"ok": false}}"#),
        _ => reply(204, &[], ""),
    });
    let errors = |each| {
        outcomes(each, rows(1..=3)).into_iter().map(|done| done.error.unwrap_or_default()).collect::<Vec<_>>()
    };
    assert_eq!(errors(each(request(&server, "/{id}"))), ["HTTP 404 Not Found", "", ""]);
    let strict = each(request(&server, "/{id}").ok_statuses([200, 404]))
        .fail_if("result.ok".parse().unwrap(), "false");
    assert_eq!(errors(strict), ["", "the reply has result.ok=false", "HTTP 204 No Content"]);
    assert_eq!(server.lines().len(), 6);
}

#[test]
fn the_cap_on_replies_counts_inflated_bytes() {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(&[b'a'; 100_000]).unwrap();
    let packed = packed.finish().unwrap();
    let server = Server::new(move |_| reply(200, &["Content-Encoding: gzip"], &packed));
    assert_eq!(outcome(each(request(&server, "/")).max_reply_bytes(100_000)).output.unwrap().len(), 100_000);
    let over = outcome(each(request(&server, "/")).max_reply_bytes(99_999));
    assert!(over.error.unwrap().ends_with("99999 bytes") && over.output.is_none() && over.attempts == 1);
    assert_eq!(over.failure_kind, Some(FailureKind::ReplyTooLarge));
}

#[test]
fn a_reply_that_stalls_half_way_times_out() {
    let server = Server::new(|_| b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nhalf".to_vec());
    let done = outcome(each(request(&server, "/")).timeout(Duration::from_millis(100)).retries(1));
    assert_eq!((done.error.as_deref(), done.output, done.attempts), (Some("timed out after 100ms"), None, 2));
}

#[test]
fn dropping_the_run_cuts_off_a_request_that_hangs() {
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let server =
        Server::new(move |_| released.lock().unwrap().recv().map_or(Vec::new(), |()| reply(200, &[], "")));
    let mut calls = each(request(&server, "/")).timeout(Duration::MAX).jobs(1).run(rows(1..=5)).unwrap();
    while server.lines().is_empty() {
        assert!(calls.next_timeout(Duration::from_millis(10)).is_pending());
    }
    drop(calls);
    drop(release);
    assert_eq!(server.lines().len(), 1);
}
