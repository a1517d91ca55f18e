use std::net::TcpListener;
use std::time::{Duration, Instant};

use chunkmill_effects::{Effect, Failure, Http};

use crate::server::{Server, reply};
use crate::{each, outcome, outcomes, request, rows};

/// Fails twice with the status in the path, where 0 drops the connection, and then succeeds.
fn flaky_server() -> Server {
    Server::new(|request| {
        match (request.repeats, request.line.rsplit('/').next().unwrap().parse().unwrap()) {
            (2.., _) => reply(200, &[], "at last"),
            (_, 0) => Vec::new(),
            (_, status) => reply(status, &[], ""),
        }
    })
}

#[test]
fn only_failures_that_may_pass_are_retried() {
    let server = flaky_server();
    let done = outcomes(each(request(&server, "/{id}")), rows([0, 408, 429, 500, 503, 400, 404]));
    let summary: Vec<_> = done.iter().map(|done| (done.is_ok(), done.attempts)).collect();
    assert_eq!(summary, [[(true, 3); 5].as_slice(), &[(false, 1); 2]].concat());
    let spent = outcomes(each(request(&server, "/again/{id}")).retries(1), rows([500])).remove(0);
    assert_eq!((spent.status, spent.attempts), (Some(500), 2));
}

#[test]
fn a_post_that_may_have_arrived_is_repeated_only_on_request_and_with_the_same_key() {
    let server = flaky_server();
    let post = |path| each(request(&server, path).method("post").header("Idempotency-Key", "{@key}"));
    assert!(outcomes(post("/once/{id}"), rows([0, 408, 500])).iter().all(|done| done.attempts == 1));
    assert!(outcomes(post("/asked/{id}").retries(2), rows([0]))[0].is_ok());
    let keys: Vec<_> = server
        .requests()
        .iter()
        .map(|request| request.header("idempotency-key").unwrap().to_owned())
        .collect();
    assert!(keys[3] == keys[4] && keys[4] == keys[5] && keys[0] != keys[1], "{keys:?}");
}

#[test]
fn a_post_that_never_left_is_retried() {
    // The connection's own end keeps the port from passing to another test once the listener is gone.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let _holds_the_port = (std::net::TcpStream::connect(address).unwrap(), listener.accept().unwrap());
    drop(listener);
    let done = outcome(each(Http::new(format!("http://{address}/")).use_proxy(false).body("x")));
    assert!(done.error.unwrap().starts_with("cannot connect"));
    assert_eq!(done.attempts, 4);
}

#[test]
fn waits_double_between_a_closures_attempts() {
    let started = Instant::now();
    let busy = Effect::from_fn("busy", |_| Err(Failure::transient("busy")));
    assert_eq!(outcome(each(busy).backoff(Duration::from_millis(20))).attempts, 4);
    assert!(started.elapsed() >= Duration::from_millis(20 + 40 + 79));
    let parse = Effect::from_fn("parse", |_| Ok("x".parse::<u8>()?.to_string()));
    assert_eq!(outcome(each(parse).retries(5)).attempts, 1);
}
