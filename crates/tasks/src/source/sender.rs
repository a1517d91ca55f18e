//! The two ends of an Arrow IPC stream over TCP.
//!
//! A file does not record its sample rate, so a sender may ask the receiver, by a key in its schema. The
//! answer is one line, which also tells it that it was admitted. Only a sender that asks gets one: closing a
//! socket with unread input resets the connection, and would lose the end of a plain sender's stream.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use ipnet::IpNet;
use socket2::{SockRef, TcpKeepalive};

use super::access::{self, Access, Caller, REFUSED, Verdict};
use crate::ipc::{self, IpcReader, IpcWriter};
use crate::{ArrowSource, BoxError, Error, Result, Source};

const ASKS_FOR_RATE: &str = "chunkmill.ask_sample_rate";

/// How long a sender waits for a receiver to start listening, and to answer.
const PATIENCE: Duration = Duration::from_secs(5);

/// The size of a batch, in values.
const BATCH_VALUES: usize = 128 * 1024;

/// The most signal that a paced batch holds, in seconds.
const BATCH_SECONDS: f64 = 0.02;

/// Connections that may wait to be admitted. One more closes the oldest.
const MAX_CALLERS: usize = 256;
const POLL_PAUSE: Duration = Duration::from_millis(5);
/// A stranger that keeps calling must not fill the log.
const MAX_REPORTED_REFUSALS: usize = 100;

/// A machine that loses power closes no connection, so silence is probed, and ends the stream after 30 seconds.
fn keep_alive(socket: &TcpStream) -> io::Result<()> {
    let probes = TcpKeepalive::new().with_time(Duration::from_secs(10)).with_interval(Duration::from_secs(5));
    SockRef::from(socket).set_tcp_keepalive(&probes.with_retries(4))
}

/// A TCP port that waits for one sender.
#[derive(Debug)]
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    access: Access,
}

impl Listener {
    /// Starts listening on `HOST:PORT`. Port 0 picks a free one.
    ///
    /// Beyond loopback it needs a secret in `CHUNKMILL_TOKEN`, and admits only a sender that has the same.
    pub fn bind(address: &str) -> Result<Self> {
        Self::bind_allowing(address, &[])
    }

    /// As [`bind`](Self::bind), but if any networks are `allowed`, it admits their senders, and needs no token.
    pub fn bind_allowing(address: &str, allowed: &[IpNet]) -> Result<Self> {
        let bind = || {
            let socket = TcpListener::bind(address)?;
            socket.set_nonblocking(true)?;
            socket.local_addr().map(|bound| (socket, bound))
        };
        let (socket, address) =
            bind().map_err(|error| Error::stream(address, format!("cannot listen: {error}")))?;
        Ok(Self { socket, address, access: Access::new(address, allowed)? })
    }

    /// The address to send to.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Waits for a sender and its schema, and closes the port. `sample_rate` is for a sender that asks.
    pub fn accept(self, sample_rate: f64) -> Result<ArrowSource> {
        self.accept_reporting(sample_rate, |_, _| {})
    }

    /// As [`accept`](Self::accept), and tells `on_refusal` who is turned away and why, once for each.
    pub fn accept_reporting(
        self,
        sample_rate: f64,
        on_refusal: impl FnMut(IpAddr, &str),
    ) -> Result<ArrowSource> {
        let name = self.address.to_string();
        let open = || {
            let mut socket = self.first_admitted(on_refusal)?;
            socket.set_nonblocking(false)?;
            keep_alive(&socket)?;
            let stream = IpcReader::new(BufReader::new(socket.try_clone()?))?;
            if stream.schema().metadata().contains_key(ASKS_FOR_RATE) {
                socket.write_all(format!("{sample_rate}\n").as_bytes())?;
            }
            Ok(stream)
        };
        let stream = open().map_err(|error: BoxError| Error::stream(&name, error))?;
        ArrowSource::new(&name, &stream.schema(), stream)
    }

    fn first_admitted(&self, mut on_refusal: impl FnMut(IpAddr, &str)) -> io::Result<TcpStream> {
        let (mut callers, mut reported) = (VecDeque::new(), HashSet::new());
        loop {
            match self.socket.accept().and_then(|(socket, address)| Caller::new(socket, address)) {
                Ok(caller) => callers.push_back(caller),
                Err(error) if error.kind() == ErrorKind::WouldBlock => thread::sleep(POLL_PAUSE),
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => return Err(error),
            }
            for mut caller in std::mem::take(&mut callers) {
                match caller.poll(&self.access) {
                    Verdict::Admitted => return Ok(caller.socket),
                    Verdict::Undecided => callers.push_back(caller),
                    Verdict::Refused(reason) => {
                        if reported.len() < MAX_REPORTED_REFUSALS && reported.insert((caller.address, reason))
                        {
                            on_refusal(caller.address, reason);
                        }
                    }
                    Verdict::Gone => {}
                }
            }
            if callers.len() > MAX_CALLERS {
                callers.pop_front();
            }
        }
    }
}

/// How fast a [`Sender`] sends. A receiver without room always slows it further.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Pace {
    /// As fast as the receiver reads.
    Unlimited,
    /// At this many samples a second.
    Rate(f64),
    /// At the `sample_rate` of the receiver, which must be a [`Listener`].
    ReceiverRate,
}

/// Replays a [`Source`] as an Arrow IPC stream of `float64` columns.
#[derive(Debug)]
pub struct Sender {
    address: String,
    socket: TcpStream,
}

impl Sender {
    /// Connects to `HOST:PORT`, allowing a few seconds for the receiver to start.
    pub fn connect(address: &str) -> Result<Self> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match TcpStream::connect(address) {
                Ok(socket) => return Ok(Self { address: address.to_owned(), socket }),
                Err(error) if error.kind() == ErrorKind::ConnectionRefused && Instant::now() < deadline => {
                    thread::sleep(Duration::from_millis(50));
                }
                Err(error) => return Err(Error::stream(address, format!("cannot connect: {error}"))),
            }
        }
    }

    /// Sends all of `source`, telling `progress` the samples sent so far, and returns their number. After an
    /// error the stream has no end marker, so the receiver knows that it was cut.
    ///
    /// It proves that it has the token in `CHUNKMILL_TOKEN`, if that is set.
    pub fn send(self, source: &mut dyn Source, pace: Pace, mut progress: impl FnMut(u64)) -> Result<u64> {
        let broken = |error| {
            let stopped = Error::stream(&self.address, format!("the receiver stopped reading: {error}"));
            self.answer().err().unwrap_or(stopped)
        };
        let asks = HashMap::from([(ASKS_FOR_RATE.to_owned(), String::new())]);
        let schema = ipc::schema(source.channels().iter(), asks);
        self.greet().map_err(|error| Error::stream(&self.address, format!("no answer: {error}")))?;
        let mut stream = IpcWriter::try_new_buffered(&self.socket, &schema).map_err(broken)?;
        stream.flush().map_err(broken)?;
        let rate = match pace {
            Pace::Unlimited => f64::INFINITY,
            Pace::Rate(rate) => rate,
            Pace::ReceiverRate => self.receiver_rate()?,
        };

        let channels = source.channels().len().max(1);
        let rows = (BATCH_VALUES / channels).max(256).min((rate * BATCH_SECONDS) as usize).max(1);
        let (started, mut sent) = (Instant::now(), 0);
        loop {
            let values = source.read(rows)?;
            let len = values.len() / channels;
            if len > 0 {
                sent += len as u64;
                let due = Duration::try_from_secs_f64(sent as f64 / rate)
                    .map_err(|_| Error::stream(&self.address, "the sample rate must be above 0"))?;
                thread::sleep(due.saturating_sub(started.elapsed()));
                let batch = ipc::batch(schema.clone(), values.chunks(len));
                let batch = batch.map_err(|error| Error::stream(source.name(), error))?;
                stream.write(&batch).and_then(|()| stream.flush()).map_err(broken)?;
                progress(sent);
            }
            if len < rows {
                break;
            }
        }
        stream.finish().and_then(|()| stream.flush()).map_err(broken)?;
        // A short stream fits in the socket's buffer, so writing it succeeds even if we were refused.
        if pace != Pace::ReceiverRate {
            _ = self.socket.shutdown(Shutdown::Write);
            self.answer()?;
        }
        Ok(sent)
    }

    fn greet(&self) -> io::Result<()> {
        self.socket.set_nodelay(true)?;
        self.socket.set_read_timeout(Some(PATIENCE))?;
        keep_alive(&self.socket)?;
        access::prove(&self.socket)
    }

    fn receiver_rate(&self) -> Result<f64> {
        self.answer()?
            .trim()
            .parse()
            .map_err(|_| Error::stream(&self.address, "the receiver did not tell its sample rate; give one"))
    }

    /// The receiver's one line, or nothing if it is another program. A refusal is an error.
    fn answer(&self) -> Result<String> {
        let mut line = String::new();
        _ = BufReader::new((&self.socket).take(1024)).read_line(&mut line);
        match line.strip_prefix(REFUSED) {
            Some(reason) => {
                Err(Error::Refused { address: self.address.clone(), reason: reason.trim().into() })
            }
            None => Ok(line),
        }
    }
}
