//! The token and the encryption, on each port.

use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};
use std::thread;

use super::rig::{Node, Site};
use crate::running::{Running, finish};

const TOKEN: &str = "CHUNKMILL_TOKEN";
const TOKEN_FILE: &str = "home/.config/chunkmill/token";
const QUERY: &str = "SELECT store, count(*) FROM 'sales/*.csv' GROUP BY 1 ORDER BY 1";
/// How a TLS connection starts, and plain HTTP/2.
const TLS_HANDSHAKE: &[u8] = b"\x16\x03";
const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

fn holds(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}

#[test]
fn every_port_refuses_a_wrong_or_missing_token() {
    let mut site = Site::with_sales();
    site.variables.push((TOKEN, "right, with späces".into()));
    let (scheduler, [worker, _other]) = site.cluster();
    assert_eq!(site.sql_on(&scheduler.address, QUERY).ok(), site.sql(QUERY));
    for (token, complaint) in [("wrong", "CHUNKMILL_TOKEN is wrong"), ("", "CHUNKMILL_TOKEN is not set")] {
        for port in [&scheduler.address, &worker.address] {
            finish(site.command(&["sql", QUERY, "--cluster", port]).env(TOKEN, token)).ends(1, &[complaint]);
        }
        finish(site.worker_command(&scheduler).env(TOKEN, token)).ends(1, &[complaint]);
    }
}

#[test]
fn without_a_token_a_cluster_serves_only_the_owner_of_its_token_file() {
    let site = Site::with_sales();
    site.sql_on("local:1", "SELECT 1").ok();
    assert!(!site.folder.path("home").exists());

    let (scheduler, _workers) = site.cluster();
    assert_eq!(site.sql_on(&scheduler.address, QUERY).ok(), site.sql(QUERY));
    let mut other_user = site.command(&["sql", QUERY, "--cluster", &scheduler.address]);
    other_user.env("XDG_CONFIG_HOME", site.folder.path("other"));
    assert_eq!(finish(&mut other_user).ends(1, &["has another token", "other/chunkmill/token"]).stdout, "");

    let mode = |name| fs::metadata(site.folder.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(TOKEN_FILE), mode("home/.config/chunkmill")], [0o600, 0o700]);
    finish(other_user.env(TOKEN, site.folder.read(TOKEN_FILE).trim())).ok();
}

#[test]
fn processes_that_start_at_once_agree_on_one_token() {
    let site = Site::new();
    let start = |_| Running::start(&mut site.command(&["scheduler", "--bind", "127.0.0.1:0"]));
    for process in (0..4).map(start).collect::<Vec<_>>() {
        let mut scheduler = Node::of(process);
        site.worker(&mut scheduler);
    }
    assert_eq!(site.folder.names("home/.config/chunkmill"), ["token"]);
}

#[test]
fn a_token_file_that_is_empty_or_that_others_can_read_is_refused() {
    let site = Site::new();
    for (text, mode, complaint) in [("0123456789abcdef", 0o640, "chmod 600"), ("\n", 0o600, "it is empty")] {
        site.folder.write(TOKEN_FILE, text);
        fs::set_permissions(site.folder.path(TOKEN_FILE), Permissions::from_mode(mode)).unwrap();
        let mut scheduler = Running::start(&mut site.command(&["scheduler", "--bind", "127.0.0.1:0"]));
        let error = scheduler.stderr_line();
        assert!(error.contains(TOKEN_FILE) && error.contains(complaint), "{error}");
        scheduler.wait().ends(1, &[]);
    }
}

#[test]
fn a_port_beyond_loopback_takes_the_token_file_and_no_short_token() {
    let site = Site::with_sales();
    let mut scheduler = Node::start(&mut site.command(&["scheduler", "--bind", "0.0.0.0:0"]));
    scheduler.address = scheduler.address.replace("0.0.0.0", "127.0.0.1");
    let _worker = Node::start(site.worker_command(&scheduler).args(["--bind", "0.0.0.0"]));
    assert_eq!(site.sql_on(&scheduler.address, QUERY).ok(), site.sql(QUERY));

    for mut command in [site.command(&["scheduler"]), site.worker_command(&scheduler)] {
        finish(command.args(["--bind", "0.0.0.0:0"]).env(TOKEN, "secret")).ends(2, &["can be guessed"]);
    }
}

#[test]
fn no_port_answers_plain_text() {
    let site = Site::new();
    let (scheduler, [worker, _other]) = site.cluster();
    for port in [&scheduler.address, &worker.address] {
        let (mut socket, mut answer) = (TcpStream::connect(port).unwrap(), [0; 2]);
        socket.write_all(HTTP2_PREFACE).unwrap();
        socket.read_exact(&mut answer).unwrap();
        assert_eq!(&answer, b"\x15\x03", "{port} should answer with a TLS alert");
    }
}

/// What a relay has passed on: for each connection, the caller's bytes and the server's.
type Recording = Arc<Mutex<Vec<Arc<Mutex<Vec<u8>>>>>>;

fn relay_to(server: String) -> (String, Recording) {
    let (listener, recording) = (TcpListener::bind("127.0.0.1:0").unwrap(), Recording::default());
    let (address, streams) = (listener.local_addr().unwrap().to_string(), recording.clone());
    let copy = move |mut from: TcpStream, mut to: TcpStream| {
        let seen = Arc::<Mutex<Vec<u8>>>::default();
        streams.lock().unwrap().push(seen.clone());
        thread::spawn(move || {
            let mut buffer = [0; 1 << 14];
            while let Ok(count @ 1..) = from.read(&mut buffer) {
                seen.lock().unwrap().extend(&buffer[..count]);
                _ = to.write_all(&buffer[..count]);
            }
            _ = to.shutdown(Shutdown::Write);
        });
    };
    thread::spawn(move || {
        for caller in listener.incoming().map(Result::unwrap) {
            let server = TcpStream::connect(&server).unwrap();
            copy(caller.try_clone().unwrap(), server.try_clone().unwrap());
            copy(server, caller);
        }
    });
    (address, recording)
}

#[test]
fn the_way_to_the_scheduler_shows_no_query_and_a_false_scheduler_is_sent_none() {
    let query = "SELECT count(*) FROM 'products.csv' WHERE kind <> 'the word to look for'";
    let site = Site::with_sales();
    let mut scheduler = site.scheduler();
    let recording;
    (scheduler.address, recording) = relay_to(scheduler.address.clone());
    let _worker = site.worker(&mut scheduler);
    assert_eq!(site.sql_on(&scheduler.address, query).ok(), site.sql(query));
    let streams = |recording: Recording| -> Vec<Vec<u8>> {
        recording.lock().unwrap().iter().map(|stream| stream.lock().unwrap().clone()).collect()
    };
    let streams_seen = streams(recording);
    assert!(streams_seen.len() >= 4);
    for stream in streams_seen {
        assert!(!holds(&stream, "word to look for") && !holds(&stream, "products.csv"));
        assert!(stream.starts_with(TLS_HANDSHAKE));
    }

    let other = Site::new().scheduler();
    let (address, recording) = relay_to(other.address.clone());
    site.sql_on(&address, query).ends(1, &["has another token"]);
    // Its greeting and an alert, with no room for a certificate or a call.
    let sent = streams(recording).swap_remove(0);
    let greeting = 5 + usize::from(u16::from_be_bytes([sent[3], sent[4]]));
    assert!(sent.starts_with(TLS_HANDSHAKE) && sent.len() < greeting + 64, "{}", sent.escape_ascii());
}

/// Our own client stops at the server's certificate, so this one accepts any, and shows none.
#[test]
fn a_caller_that_skips_the_check_of_the_server_is_refused_by_the_server() {
    use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
    use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
    use rustls::{AlertDescription, ClientConfig, ClientConnection, DigitallySignedStruct, SignatureScheme};

    type Verdict<T> = Result<T, rustls::Error>;
    #[derive(Debug)]
    struct Trusting;
    impl ServerCertVerifier for Trusting {
        fn verify_server_cert(
            &self,
            _: &CertificateDer,
            _: &[CertificateDer],
            _: &ServerName,
            _: &[u8],
            _: UnixTime,
        ) -> Verdict<ServerCertVerified> {
            Ok(ServerCertVerified::assertion())
        }
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer,
            _: &DigitallySignedStruct,
        ) -> Verdict<HandshakeSignatureValid> {
            unreachable!("both ends have TLS 1.3")
        }
        fn verify_tls13_signature(
            &self,
            _: &[u8],
            _: &CertificateDer,
            _: &DigitallySignedStruct,
        ) -> Verdict<HandshakeSignatureValid> {
            Ok(HandshakeSignatureValid::assertion())
        }
        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }
    }

    let site = Site::new();
    let (scheduler, [worker, _other]) = site.cluster();
    #[allow(deprecated, reason = "it is the provider that the cluster uses")]
    let config = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().dangerous();
    let config = Arc::new(config.with_custom_certificate_verifier(Arc::new(Trusting)).with_no_client_auth());
    for port in [&scheduler.address, &worker.address] {
        let tls = ClientConnection::new(config.clone(), "chunkmill".try_into().unwrap()).unwrap();
        let error =
            rustls::StreamOwned::new(tls, TcpStream::connect(port).unwrap()).read(&mut [0]).unwrap_err();
        let refusal = rustls::Error::AlertReceived(AlertDescription::CertificateRequired);
        assert_eq!(error.get_ref().and_then(|cause| cause.downcast_ref()), Some(&refusal));
    }
}
