//! What follows a redirect, and what does not.

use chunkmill_effects::{FailureKind, Http};

use crate::server::{Server, reply};
use crate::{each, outcome, outcomes, request, rows};

#[test]
fn no_header_of_the_users_follows_to_another_origin() {
    let other = Server::new(|_| reply(200, &[], "there"));
    let elsewhere = format!("Location: {}", other.url("/c"));
    let server = Server::new(move |request| match request.line.as_str() {
        "POST /a" => reply(307, &["Location: b", "Set-Cookie: session=1"], "moved"),
        _ => reply(308, &[&elsewhere], ""),
    });
    let headers = [("X-Api-Key", "secret"), ("X-Env", "{env:PATH}"), ("Cookie", "c=1"), ("X-Id", "{id}")];
    let http = Http::new(server.url("/a").replace("//", "//user:pass@")).use_proxy(false).body("{}");
    let http = headers.iter().fold(http, |http, (name, value)| http.header(*name, *value));
    let done = outcome(each(http.header("Content-Type", "application/json; key=secret")));
    assert_eq!(done.output.as_deref(), Some("there"));

    let (same, far) = (server.requests().remove(1), other.requests().remove(0));
    for name in headers.iter().map(|(name, _)| *name).chain(["Authorization"]) {
        assert!(same.header(name).is_some() && far.header(name).is_none(), "{name}");
    }
    assert_eq!((far.line.as_str(), far.body.as_str()), ("POST /c", "{}"));
    assert_eq!(far.header("content-type"), Some("application/json"));
}

#[test]
fn a_post_becomes_a_get_only_when_the_server_says_that_it_is_done() {
    let server = Server::new(|request| match request.line.split_once(" /") {
        Some((_, "result?token=1")) => reply(200, &[], "fine"),
        Some((_, status)) => reply(status.parse().unwrap(), &["Location: /result?token=1"], ""),
        None => Vec::new(),
    });
    let done = outcomes(each(request(&server, "/{id}").body("x")).jobs(1).retries(2), rows([301, 302, 303]));
    assert_eq!(server.lines(), ["POST /301", "POST /302", "POST /303", "GET /result?token=1"]);
    assert_eq!(done.iter().map(|done| done.status.unwrap()).collect::<Vec<_>>(), [301, 302, 200]);
    assert!(done[0].error.as_ref().unwrap().contains(&server.url("/result,")), "{done:?}");
    assert_eq!((done[1].failure_kind, done[2].is_ok()), (Some(FailureKind::PostRedirected), true));

    assert!(outcome(each(request(&server, "/302").body("x").ok_statuses([302]))).is_ok());
    assert_eq!(outcome(each(request(&server, "/302"))).output.as_deref(), Some("fine"));
}

#[test]
fn a_refusal_after_a_303_does_not_repeat_the_post() {
    let server = Server::new(|request| match request.line.as_str() {
        "POST /" => reply(303, &["Location: /result"], ""),
        _ => reply(429, &["Retry-After: 0.01"], ""),
    });
    assert_eq!(outcome(each(request(&server, "/").body("x"))).status, Some(429));
    assert_eq!(server.lines(), ["POST /", "GET /result"]);
}

#[test]
fn a_redirects_cookies_go_back_to_it_for_that_row_alone() {
    let server = Server::new(|request| match request.line.as_str() {
        "GET /in" => reply(302, &["Location: /next", "Set-Cookie: a=1; Path=/", "Set-Cookie: b=1"], ""),
        "GET /next" => reply(302, &["Location: /out", "Set-Cookie: b=2; HttpOnly"], ""),
        _ => reply(200, &[], request.header("cookie").unwrap_or_default()),
    });
    let done =
        outcomes(each(request(&server, "/{id}").header("Cookie", "a=0; c=0")).jobs(1), rows(["in", "out"]));
    assert_eq!(
        [done[0].output.as_deref(), done[1].output.as_deref()],
        [Some("c=0; a=1; b=2"), Some("a=0; c=0")]
    );
}

#[test]
fn a_loop_ends() {
    let server = Server::new(|_| reply(301, &["Location: /"], ""));
    assert!(outcome(each(request(&server, "/"))).error.unwrap().contains("redirects"));
}
