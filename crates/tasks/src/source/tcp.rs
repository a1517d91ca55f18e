//! The two ends of an Arrow IPC stream over TCP.
//!
//! A file does not record its sample rate, so a sender may ask the receiver, by a key in its schema. The
//! answer is one line. Only a sender that asks gets one: closing a socket with unread input resets the
//! connection, and would lose the end of a plain sender's stream.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use crate::ipc::{self, IpcReader, IpcWriter};
use crate::{ArrowSource, BoxError, Error, Result, Source};

const ASKS_FOR_RATE: &str = "chunkmill.ask_sample_rate";

/// How long a sender waits for a receiver to start listening, and to answer.
const PATIENCE: Duration = Duration::from_secs(5);

/// The size of a batch, in values.
const BATCH_VALUES: usize = 128 * 1024;

/// The most signal that a paced batch holds, in seconds.
const BATCH_SECONDS: f64 = 0.02;

/// A TCP port that waits for one sender.
#[derive(Debug)]
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

impl Listener {
    /// Starts listening on `HOST:PORT`. Port 0 picks a free one.
    pub fn bind(address: &str) -> Result<Self> {
        let bound =
            TcpListener::bind(address).and_then(|socket| Ok(Self { address: socket.local_addr()?, socket }));
        bound.map_err(|error| Error::stream(address, format!("cannot listen: {error}")))
    }

    /// The address to send to.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Waits for a sender and its schema, and closes the port. `sample_rate` is for a sender that asks.
    pub fn accept(self, sample_rate: f64) -> Result<ArrowSource> {
        let name = self.address.to_string();
        let stream = self.first_stream(sample_rate).map_err(|error| Error::stream(&name, error))?;
        ArrowSource::new(&name, &stream.schema(), stream)
    }

    fn first_stream(&self, sample_rate: f64) -> Result<IpcReader<BufReader<TcpStream>>, BoxError> {
        loop {
            let (mut socket, _) = self.socket.accept()?;
            // A connection that closes without a byte was only checking that the port is open.
            if matches!(socket.peek(&mut [0]), Ok(1)) {
                let stream = IpcReader::new(BufReader::new(socket.try_clone()?))?;
                if stream.schema().metadata().contains_key(ASKS_FOR_RATE) {
                    socket.write_all(format!("{sample_rate}\n").as_bytes())?;
                }
                return Ok(stream);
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
                Err(error)
                    if error.kind() == io::ErrorKind::ConnectionRefused && Instant::now() < deadline =>
                {
                    thread::sleep(Duration::from_millis(50));
                }
                Err(error) => return Err(Error::stream(address, format!("cannot connect: {error}"))),
            }
        }
    }

    /// Sends all of `source`, telling `progress` the samples sent so far, and returns their number. After an
    /// error the stream has no end marker, so the receiver knows that it was cut.
    pub fn send(self, source: &mut dyn Source, pace: Pace, mut progress: impl FnMut(u64)) -> Result<u64> {
        let broken = |error| Error::stream(&self.address, format!("the receiver stopped reading: {error}"));
        let asks = (pace == Pace::ReceiverRate).then(|| (ASKS_FOR_RATE.to_owned(), String::new()));
        let schema = ipc::schema(source.channels().iter(), HashMap::from_iter(asks));
        self.socket.set_nodelay(true).map_err(|error| Error::stream(&self.address, error))?;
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
                return stream.finish().and_then(|()| stream.flush()).map(|()| sent).map_err(broken);
            }
        }
    }

    fn receiver_rate(&self) -> Result<f64> {
        let mut line = String::new();
        let answered = self.socket.set_read_timeout(Some(PATIENCE));
        let answered = answered.and_then(|()| BufReader::new((&self.socket).take(1024)).read_line(&mut line));
        let rate = answered.ok().and_then(|_| line.trim().parse().ok());
        rate.ok_or_else(|| {
            Error::stream(&self.address, "the receiver did not tell its sample rate; give one")
        })
    }
}
