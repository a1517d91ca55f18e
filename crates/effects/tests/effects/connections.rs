//! Kept connections, logins and certificates.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use chunkmill_effects::Http;
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::server::{Server, reply};
use crate::{each, outcome, outcomes, request, rows};

/// Closes a moment after its first reply, without having said so.
struct OneReply(TcpStream);

impl Read for OneReply {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for OneReply {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        std::thread::sleep(Duration::from_millis(5));
        Err(io::ErrorKind::ConnectionAborted.into())
    }
}

#[test]
fn a_server_that_closes_after_each_reply_gets_every_request_once() {
    for method in ["POST", "GET"] {
        let server = Server::wrapping(OneReply, |_| reply(200, &[], "fine"));
        let done = outcomes(each(request(&server, "/{id}").method(method)).jobs(2), rows(0..20));
        assert!(done.iter().all(|done| done.is_ok()), "{done:?}");
        assert_eq!(server.requests().len(), 20);
        assert!(done.iter().map(|done| done.attempts).sum::<u32>() <= if method == "GET" { 22 } else { 20 });
    }
}

#[test]
fn a_post_that_a_kept_connection_swallows_is_not_sent_again() {
    let server =
        Server::new(|request| if request.line == "POST /2" { Vec::new() } else { reply(200, &[], "") });
    let done = outcomes(each(request(&server, "/{id}").body("x")).jobs(1), rows(1..=3));
    assert_eq!(done.iter().map(|done| done.is_ok()).collect::<Vec<_>>(), [true, false, true]);
    assert_eq!(server.lines(), ["POST /1", "POST /2", "POST /3"]);
}

#[test]
fn a_login_in_the_url_is_decoded() {
    let server = Server::new(|request| reply(200, &[], request.header("authorization").unwrap_or_default()));
    let http = || Http::new(server.url("/").replace("//", "//u%40x:p%40ss@")).use_proxy(false);
    // u@x:p@ss
    assert_eq!(outcome(each(http())).output.as_deref(), Some("Basic dUB4OnBAc3M="));
    assert_eq!(outcome(each(http().header("Authorization", "own"))).output.as_deref(), Some("own"));
}

#[test]
fn a_refused_certificate_says_what_to_do() {
    let authority = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    for (is_ca, hint) in [(authority, "CA:FALSE"), (rcgen::IsCa::NoCa, "SSL_CERT_FILE")] {
        let mut params = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        params.is_ca = is_ca;
        let key = rcgen::KeyPair::generate().unwrap();
        let chain = vec![params.self_signed(&key).unwrap().der().clone()];
        #[allow(deprecated, reason = "it is the provider that the client uses")]
        let provider = rustls::crypto::ring::default_provider();
        let config =
            ServerConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let config = Arc::new(config.unwrap().with_no_client_auth().with_single_cert(chain, key).unwrap());
        let secure = move |stream| StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream);
        let server = Server::wrapping(secure, |_| reply(200, &[], ""));
        let done = outcome(each(Http::new(server.url("/").replace("http:", "https:")).use_proxy(false)));
        assert!(done.error.as_ref().unwrap().contains(hint), "{done:?}");
    }
}
