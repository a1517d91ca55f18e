//! Requests, and what the environment adds to them.

use std::fs;
use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;

use super::server::{Server, reply};
use super::{column, each, ids};
use crate::harness::Folder;
use crate::running::finish;

#[test]
fn a_server_that_is_slow_drops_connections_and_refuses_still_answers_every_row() {
    let server = Server::new(|request| match (request.line.as_str(), request.repeats) {
        ("GET /0", 0) => Vec::new(),
        ("GET /1", 0) => reply(429, &["Retry-After: 1"], ""),
        ("GET /2", 0) | ("GET /3", _) => reply(500, &[], "broken"),
        ("GET /4", _) => reply(404, &[], ""),
        ("GET /5", _) => reply(200, &[], r#"{"state": "error"}"#),
        _ => {
            sleep(Duration::from_millis(50));
            reply(200, &[], r#"{"state": "fine"}"#)
        }
    });
    let (folder, url) = (ids(7), server.url("/{id}"));
    let flags = ["--retries", "1", "--ok-status", "200,404", "--fail-if", "state=error", "--rate", "1000/s"];
    let mut command = each(&folder, &["ids.csv", "--url", &url, "-k", "-o", "out.jsonl"]);
    finish(command.args(flags)).ends(1, &["5 ok, 2 failed; 11 calls", "HTTP 500"]);
    let jsonl = folder.read("out.jsonl");
    assert_eq!(column(&jsonl, "ok"), json!([true, true, true, false, true, false, true]));
    assert_eq!(column(&jsonl, "status"), json!([200, 200, 200, 500, 404, 200, 200]));
    assert_eq!(column(&jsonl, "attempts"), json!([2, 2, 2, 2, 1, 1, 1]));
}

#[test]
fn the_method_headers_and_body_come_from_their_flags() {
    let server = Server::new(|_| reply(200, &[], ""));
    let folder = Folder::with([("in.csv", "id,name\n7,\"a/\"\"b\"\"\"\n,c\n")]);
    let mut command = each(&folder, &["in.csv", "--url", &server.url("/{id}/{name}"), "--method", "put"]);
    command.args(["-H", "X-Row: at:{id}", "--body", r#"{"id": {id:json}, "name": "{name}"}"#]);
    finish(&mut command).ends(1, &["'id' is null"]);
    let [request] = &server.requests()[..] else { panic!("{:?}", server.lines()) };
    assert_eq!((request.line.as_str(), request.header("x-row")), ("PUT /7/a%2F%22b%22", Some("at:7")));
    assert_eq!(request.body, r#"{"id": 7, "name": "a/\"b\""}"#);
}

#[test]
fn a_secret_reaches_its_server_and_nothing_else() {
    const SECRET: &str = "open-sesame-42";
    let other = Server::new(|_| reply(200, &[], ""));
    let elsewhere = format!("Location: {}", other.url("/"));
    let server = Server::new(move |request| match request.line.as_str() {
        "GET /0" => reply(302, &[&elsewhere], ""),
        _ => reply(401, &[], format!("bad key {}", request.header("x-key").unwrap())),
    });
    let (folder, url) = (ids(2), server.url("/{id}"));
    let args = ["ids.csv", "--url", &url, "-H", "X-Key: {env:KEY}", "--journal", "j.db"];
    finish(each(&folder, &args).env_remove("KEY")).ends(2, &["KEY is not set"]);
    let dry = finish(each(&folder, &args).arg("--dry-run").env("KEY", SECRET)).ok();
    let ran = finish(each(&folder, &args).env("KEY", SECRET)).ends(1, &["401"]);

    assert!(server.requests().iter().all(|request| request.header("x-key") == Some(SECRET)));
    assert_eq!(other.requests()[0].header("x-key"), None);
    assert!(ran.stdout.contains("bad key ***"));
    let journal = String::from_utf8_lossy(&fs::read(folder.path("j.db")).unwrap()).into_owned();
    assert!(journal.contains("bad key ***"));
    assert!([dry, ran.stdout, ran.stderr, journal].iter().all(|text| !text.contains(SECRET)));
}

#[test]
fn https_needs_a_certificate_that_the_system_trusts() {
    let certificate = include_bytes!("../../fixtures/loopback-test-cert.pem");
    let key = PrivateKeyDer::from_pem_slice(include_bytes!("../../fixtures/loopback-test-key.pem")).unwrap();
    #[allow(deprecated, reason = "it is the provider that the client uses")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
    let chain = vec![CertificateDer::from_pem_slice(certificate).unwrap()];
    let config = Arc::new(config.unwrap().with_no_client_auth().with_single_cert(chain, key).unwrap());
    let secure = move |stream| StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream);
    let server = Server::wrapping(secure, |_| reply(200, &[], "hello"));

    let (folder, url) = (ids(1), server.url("/{id}").replace("http:", "https:"));
    folder.write("roots.pem", certificate);
    let args = ["ids.csv", "--url", &url, "--format", "lines"];
    finish(&mut each(&folder, &args)).ends(1, &["1 call in"]);
    assert!(server.requests().is_empty());
    assert_eq!(finish(each(&folder, &args).env("SSL_CERT_FILE", "roots.pem")).ok(), "hello\n");
}

#[test]
fn the_environment_names_a_proxy_for_each_scheme() {
    let server = Server::new(|_| reply(200, &[], "direct"));
    // After its tunnel is open, it answers in the server's place.
    let proxy = Server::new(|request| reply(200, &[], if request.line == "GET /" { "proxied" } else { "" }));
    let (folder, url, address) = (ids(1), server.url("/"), proxy.url(""));
    let run = |variables: &[(&str, &str)]| {
        finish(
            each(&folder, &["ids.csv", "--url", &url, "--format", "lines"]).envs(variables.iter().copied()),
        )
    };
    assert_eq!(run(&[("HTTP_PROXY", &address)]).ok(), "proxied\n");
    assert_eq!(run(&[("all_proxy", &address)]).ok(), "proxied\n");
    assert_eq!(run(&[("HTTPS_PROXY", &address)]).ok(), "direct\n");
    assert_eq!(run(&[("http_proxy", &address), ("NO_PROXY", "example.com, 127.0.0.1")]).ok(), "direct\n");
    let port = url.trim_end_matches('/').rsplit(':').next().unwrap();
    let this_port = format!("127.0.0.1:{port}");
    for (listed, expected) in [
        ("10.0.0.0/8,127.0.0.0/8", "direct\n"),
        ("::1/128 fd00::/8 [::1]:80 127.0.0.9/24", "direct\n"),
        (&this_port, "direct\n"),
        ("127.0.1.0/24,127.0.0.1:1,::/0", "proxied\n"),
    ] {
        assert_eq!(run(&[("http_proxy", &address), ("no_proxy", listed)]).ok(), expected, "{listed}");
    }
    run(&[("ALL_PROXY", &address.replace("http:", "socks5:"))]).ends(1, &["ALL_PROXY is not an HTTP proxy"]);
    assert_eq!(server.requests().len(), 5);
}

#[test]
fn a_failure_that_a_flag_can_mend_names_it() {
    let server = Server::new(|request| match request.line.as_str() {
        "POST /moved" => reply(301, &["Location: /here"], ""),
        _ => reply(429, &["Retry-After: 2"], ""),
    });
    let folder = ids(1);
    for (path, hint) in
        [("/moved", "--ok-status"), ("/busy", "the limit is 1s; lower --rate, or raise --max-wait")]
    {
        let args = ["ids.csv", "--url", &server.url(path), "--body", "x", "--max-wait", "1s"];
        assert!(!finish(&mut each(&folder, &args)).ends(1, &[hint]).stdout.contains("--"));
    }
}
