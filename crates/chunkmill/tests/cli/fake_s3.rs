//! A bucket in memory on loopback. Unlike a server on files it holds any key, and a test can make it misbehave.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use regex::Regex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::harness::{Folder, Ran};
use crate::running::finish;

pub const CERTIFICATE: &[u8] = include_bytes!("../fixtures/loopback-test-cert.pem");

pub struct Request {
    pub method: String,
    /// Without the bucket's name.
    pub key: String,
    pub query: HashMap<String, String>,
    pub headers: HashMap<String, String>,
    body: Vec<u8>,
}

pub enum Fault {
    /// The request is not applied.
    Reply(u16, String),
    /// The request is applied, and answered with status 500.
    ErrorAfterwards,
    /// The request is applied, and the connection closed.
    NoReply,
    Delay(Duration),
}

type Faults = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;
type Reply = (u16, Vec<(&'static str, String)>, Vec<u8>);

#[derive(Clone)]
pub struct FakeS3 {
    pub endpoint: String,
    pub objects: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
    faults: Arc<Mutex<Faults>>,
}

pub fn error(code: &str) -> String {
    format!("<Error><Code>{code}</Code></Error>")
}

fn tag(bytes: &[u8]) -> String {
    let mut hasher = DefaultHasher::new();
    bytes.hash(&mut hasher);
    format!("\"{:x}\"", hasher.finish())
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8().unwrap().into_owned()
}

impl FakeS3 {
    pub fn start() -> Self {
        Self::listen(None)
    }

    pub fn with_tls() -> Self {
        let key = PrivateKeyDer::from_pem_slice(include_bytes!("../fixtures/loopback-test-key.pem")).unwrap();
        #[allow(deprecated, reason = "the other provider needs cmake")]
        let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let chain = vec![CertificateDer::from_pem_slice(CERTIFICATE).unwrap()];
        Self::listen(Some(Arc::new(config.with_single_cert(chain, key).unwrap())))
    }

    fn listen(tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint =
            format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let server =
            Self { endpoint, objects: Arc::default(), faults: Arc::new(Mutex::new(Box::new(|_| None))) };
        let shared = server.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (server, tls) = (shared.clone(), tls.clone());
                std::thread::spawn(move || match tls {
                    Some(tls) => server.serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), socket)),
                    None => server.serve(socket),
                });
            }
        });
        server
    }

    pub fn put(&self, key: &str, content: impl AsRef<[u8]>) {
        self.objects.lock().unwrap().insert(key.to_owned(), content.as_ref().to_vec());
    }

    pub fn misbehave(&self, faults: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        *self.faults.lock().unwrap() = Box::new(faults);
    }

    /// The binary with this server's address and keys, and no other variables.
    pub fn command(&self, folder: &Folder, args: &[&str]) -> Command {
        let mut command = folder.command(args);
        command
            .env_clear()
            .envs([("AWS_ACCESS_KEY_ID", "test-key"), ("AWS_SECRET_ACCESS_KEY", "test-secret")]);
        // Whatever a test leaves out, no request can go anywhere else.
        command.env("AWS_ENDPOINT_URL", &self.endpoint).env("AWS_METADATA_ENDPOINT", &self.endpoint);
        command
    }

    pub fn run(&self, folder: &Folder, args: &[&str]) -> Ran {
        finish(&mut self.command(folder, args))
    }

    /// Answers one request.
    fn serve(&self, socket: impl Read + Write) -> io::Result<()> {
        let mut socket = BufReader::new(socket);
        let head: Vec<_> =
            socket.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let Some((method, rest)) = head.first().and_then(|line| line.split_once(' ')) else { return Ok(()) };
        let target = rest.split(' ').next().unwrap();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let pairs = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let headers = head[1..].iter().filter_map(|line| line.split_once(": "));
        let mut request = Request {
            method: method.to_owned(),
            key: decode(path.strip_prefix("/data/").unwrap_or(path)),
            query: pairs.map(|(name, value)| (name.to_owned(), decode(value))).collect(),
            headers: headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect(),
            body: Vec::new(),
        };
        request.body =
            vec![0; request.headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        socket.read_exact(&mut request.body)?;

        let fault = self.faults.lock().unwrap()(&request);
        if let Some(Fault::Delay(time)) = fault {
            std::thread::sleep(time);
        }
        let (status, headers, body) = match fault {
            Some(Fault::Reply(status, body)) => (status, Vec::new(), body.into_bytes()),
            fault => match (self.apply(&request), fault) {
                (_, Some(Fault::NoReply)) => return Ok(()),
                (_, Some(Fault::ErrorAfterwards)) => (500, Vec::new(), error("InternalError").into_bytes()),
                (reply, _) => reply,
            },
        };
        let mut reply =
            format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n", body.len());
        reply.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        let body = if method == "HEAD" { &[][..] } else { &body };
        socket.get_mut().write_all(&[reply.as_bytes(), b"\r\n", body].concat())?;
        socket.get_mut().flush()
    }

    fn apply(&self, request: &Request) -> Reply {
        let (mut objects, header) = (self.objects.lock().unwrap(), |name: &str| request.headers.get(name));
        let (plain, found) =
            (|status, body: String| (status, Vec::new(), body.into_bytes()), objects.get(&request.key));
        if header("if-match").is_some_and(|wanted| found.map(|it| tag(it)).as_ref() != Some(wanted))
            || header("if-none-match").is_some() && found.is_some()
        {
            return plain(412, error("PreconditionFailed"));
        }
        match (&*request.method, found) {
            ("GET", _) if request.query.contains_key("list-type") => plain(200, listing(&objects, request)),
            ("POST", _) => {
                let (body, keys) =
                    (String::from_utf8_lossy(&request.body), Regex::new("<Key>(.*?)</Key>").unwrap());
                let deleted = keys.captures_iter(&body).map(|key| {
                    objects.remove(&key[1]);
                    format!("<Deleted>{}</Deleted>", &key[0])
                });
                plain(200, format!("<DeleteResult>{}</DeleteResult>", deleted.collect::<String>()))
            }
            ("PUT", _) => {
                let copied = header("x-amz-copy-source")
                    .map(|from| objects.get(&decode(from)["data/".len()..]).cloned());
                let Some(bytes) = copied.unwrap_or(Some(request.body.clone())) else {
                    return plain(404, error("NoSuchKey"));
                };
                let headers = vec![("etag", tag(&bytes))];
                objects.insert(request.key.clone(), bytes);
                (200, headers, Vec::new())
            }
            (_, None) => plain(404, error("NoSuchKey")),
            (_, Some(bytes)) => {
                // A writer reads the time off its lock. An object named `late` puts that clock forward.
                let hour =
                    if request.key.ends_with(".lock") && objects.contains_key("late") { 23 } else { 10 };
                let mut headers = vec![
                    ("etag", tag(bytes)),
                    ("last-modified", format!("Mon, 01 Jan 2024 {hour}:00:00 GMT")),
                ];
                let Some((first, last)) =
                    header("range").and_then(|range| range["bytes=".len()..].split_once('-'))
                else {
                    return (200, headers, bytes.clone());
                };
                let (first, last) =
                    (first.parse().unwrap(), last.parse::<usize>().unwrap().min(bytes.len() - 1));
                headers.push(("content-range", format!("bytes {first}-{last}/{}", bytes.len())));
                (206, headers, bytes[first..=last].to_vec())
            }
        }
    }
}

fn listing(objects: &BTreeMap<String, Vec<u8>>, request: &Request) -> String {
    let prefix = request.query.get("prefix").map_or("", String::as_str);
    let entry = |(key, bytes): (&String, &Vec<u8>)| match key[prefix.len()..].find('/') {
        Some(end) if request.query.contains_key("delimiter") => {
            format!("<CommonPrefixes><Prefix>{}</Prefix></CommonPrefixes>", &key[..=prefix.len() + end])
        }
        _ => format!(
            "<Contents><Key>{}</Key><Size>{}</Size><ETag>{}</ETag>\
             <LastModified>2024-01-01T10:00:00Z</LastModified></Contents>",
            key.replace('\r', "&#13;"),
            bytes.len(),
            tag(bytes)
        ),
    };
    let mut entries: Vec<_> = objects.iter().filter(|(key, _)| key.starts_with(prefix)).map(entry).collect();
    entries.dedup();
    format!("<ListBucketResult><Prefix>{prefix}</Prefix>{}</ListBucketResult>", entries.concat())
}
