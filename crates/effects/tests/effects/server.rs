//! A loopback HTTP server that answers as a test tells it to, and remembers what it saw.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

#[derive(Clone, Debug)]
pub struct Request {
    /// Such as `GET /users/1`.
    pub line: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
    /// How many requests with this line came before.
    pub repeats: usize,
    pub connection: usize,
    pub arrived: Instant,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(found, _)| found.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }
}

/// The bytes of a reply. A handler that returns none drops the connection.
pub fn reply(status: u16, headers: &[&str], body: impl AsRef<[u8]>) -> Vec<u8> {
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let head = format!("HTTP/1.1 {status} X\r\n{headers}Content-Length: {}\r\n\r\n", body.as_ref().len());
    [head.as_bytes(), body.as_ref()].concat()
}

pub struct Server {
    address: SocketAddr,
    shared: Arc<Shared>,
}

type Handler = dyn Fn(&Request) -> Vec<u8> + Send + Sync;

struct Shared {
    handler: Box<Handler>,
    requests: Mutex<Vec<Request>>,
    closed: AtomicBool,
}

impl Server {
    pub fn new(handler: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self::wrapping(|stream| stream, handler)
    }

    /// A server that speaks through `wrap`, such as a TLS layer.
    pub fn wrapping<S: Read + Write + Send + 'static>(
        wrap: impl Fn(TcpStream) -> S + Send + 'static,
        handler: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = Shared { handler: Box::new(handler), requests: Mutex::default(), closed: false.into() };
        let server = Self { address: listener.local_addr().unwrap(), shared: Arc::new(shared) };
        let shared = Arc::clone(&server.shared);
        thread::spawn(move || {
            for (connection, stream) in
                listener.incoming().take_while(|_| !shared.closed.load(SeqCst)).enumerate()
            {
                let (shared, stream) = (Arc::clone(&shared), wrap(stream.unwrap()));
                thread::spawn(move || shared.serve(BufReader::new(stream), connection));
            }
        });
        server
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap().clone()
    }

    pub fn lines(&self) -> Vec<String> {
        self.requests().into_iter().map(|request| request.line).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.closed.store(true, SeqCst);
        drop(TcpStream::connect(self.address));
    }
}

impl Shared {
    fn serve(&self, mut stream: BufReader<impl Read + Write>, connection: usize) -> io::Result<()> {
        loop {
            let head: Vec<_> =
                (&mut stream).lines().map_while(|line| line.ok().filter(|line| !line.is_empty())).collect();
            let Some((line, headers)) = head.split_first() else { return Ok(()) };
            let headers = headers.iter().filter_map(|header| header.split_once(": "));
            let mut request = Request {
                line: line.trim_end_matches(" HTTP/1.1").into(),
                headers: headers.map(|(name, value)| (name.into(), value.into())).collect(),
                body: String::new(),
                repeats: 0,
                connection,
                arrived: Instant::now(),
            };
            let length = request.header("content-length").map_or(0, |length| length.parse().unwrap());
            (&mut stream).take(length).read_to_string(&mut request.body)?;
            let mut requests = self.requests.lock().unwrap();
            request.repeats = requests.iter().filter(|earlier| earlier.line == request.line).count();
            requests.push(request.clone());
            drop(requests);
            let reply = (self.handler)(&request);
            if reply.is_empty() {
                return Ok(());
            }
            stream.get_mut().write_all(&reply)?;
            stream.get_mut().flush()?;
        }
    }
}
