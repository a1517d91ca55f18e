//! One signal from a sender, over as many connections as it takes.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use arrow_schema::SchemaRef;

use super::access::REFUSED;
use super::arrow::{Feed, Piece};
use super::listener::Notes;
use super::protocol::{self, ASKS_FOR_RATE, DONE, RECONNECT, SIGNAL, STOPPED, TO_THE_END};
use crate::ipc::IpcReader;
use crate::{ArrowSource, BoxError, Config, Error, Listener, Result};

const POLL_PAUSE: Duration = Duration::from_millis(5);
/// How often a silent connection makes way for a look at the port.
const SILENCE_CHECK: Duration = Duration::from_millis(100);
/// Silence is noted after this long, and again whenever it has doubled.
const FIRST_NOTE: Duration = Duration::from_secs(10);
/// How long a later caller may take over its schema, while the first one waits.
const GREETING: Duration = Duration::from_secs(2);

impl Listener {
    /// Waits for a sender and its schema. `on_note` hears of refusals, silence, cuts and returns.
    ///
    /// The port stays open only if the sender may come back after a cut.
    pub fn accept(mut self, config: &Config, on_note: impl Fn(&str) + Send + 'static) -> Result<ArrowSource> {
        let (name, on_note): (_, Notes) = (self.address().to_string(), Box::new(on_note));
        let open = || -> Result<_, BoxError> {
            let socket = loop {
                match self.poll(&on_note)? {
                    Some((socket, _)) => break socket,
                    None => thread::sleep(POLL_PAUSE),
                }
            };
            protocol::keep_alive(&socket)?;
            let schema = IpcReader::new(&socket)?.schema();
            let first_sample = protocol::first_sample(&schema)?;
            let rate = config.sample_rate_in(&protocol::metadata_of(&schema)).unwrap_or(f64::NAN);
            let patience = config
                .source
                .reconnect
                .map(|it| it.0)
                .or(first_sample.map(|_| RECONNECT))
                .unwrap_or_default();
            let link = Link {
                connection: Connection::answer(socket, &schema, first_sample.unwrap_or(0), rate)?,
                successor: None,
                port: (!patience.is_zero()).then_some(self),
                schema,
                rate,
                patience,
                idle_timeout: config.source.idle_timeout.map(|it| it.0).filter(|it| !it.is_zero()),
                is_cut: false,
                on_note,
            };
            Ok(link)
        };
        let link = open().map_err(|error| Error::stream(&name, error))?;
        let schema = link.schema.clone();
        let feed = Live { stream: IpcReader::after(schema.clone(), link), delivered: 0 };
        ArrowSource::fed_by(&name, &schema, Box::new(feed), &config.file_options().time_column)
    }
}

struct Connection {
    socket: BufReader<TcpStream>,
    /// The number of the sample that comes next.
    position: u64,
    awaits_last_word: bool,
}

impl Connection {
    fn answer(mut socket: TcpStream, schema: &SchemaRef, position: u64, rate: f64) -> io::Result<Self> {
        let asked = schema.metadata().get(ASKS_FOR_RATE);
        let awaits_last_word = asked.is_some_and(|asked| asked == TO_THE_END);
        if asked.is_some() {
            let promise = if awaits_last_word { format!(" {TO_THE_END}") } else { String::new() };
            // If the sender has gone, reading finds that out.
            _ = socket.write_all(format!("{rate}{promise}\n").as_bytes());
        }
        socket.set_read_timeout(Some(SILENCE_CHECK))?;
        Ok(Self { socket: BufReader::new(socket), position, awaits_last_word })
    }
}

/// The bytes of the present connection.
struct Link {
    connection: Connection,
    /// The sender's next connection, which may come before we see that this one is cut.
    successor: Option<Connection>,
    port: Option<Listener>,
    schema: SchemaRef,
    rate: f64,
    patience: Duration,
    idle_timeout: Option<Duration>,
    is_cut: bool,
    on_note: Notes,
}

impl Link {
    /// Takes a caller for the successor if it continues this signal. No caller can end the run.
    fn look_at_the_port(&mut self) {
        let Some(port) = &mut self.port else { return };
        let Ok(Some((mut socket, address))) = port.poll(&self.on_note) else { return };
        let greeted = socket.set_read_timeout(Some(GREETING)).and_then(|()| protocol::keep_alive(&socket));
        let Some(schema) = greeted.ok().and_then(|()| Some(IpcReader::new(&socket).ok()?.schema())) else {
            return;
        };
        let identity = |it: &SchemaRef| {
            (it.fields().clone(), it.metadata().get(SIGNAL).cloned(), protocol::metadata_of(it))
        };
        let reason = match protocol::first_sample(&schema) {
            _ if identity(&schema) != identity(&self.schema) => "this run is taking another signal",
            Ok(Some(first)) => {
                return self.successor = Connection::answer(socket, &schema, first, self.rate).ok();
            }
            _ => "a sender that comes back must give its first_sample",
        };
        _ = socket.write_all(format!("{REFUSED}{reason}\n").as_bytes());
        port.report(address, reason, &self.on_note);
    }

    /// Waits for the sender after a cut, and says whether it came.
    fn reconnect(&mut self, cause: &BoxError, delivered: u64) -> bool {
        _ = self.connection.socket.get_ref().shutdown(std::net::Shutdown::Both);
        (self.on_note)(&format!("{cause}; waiting {:?} for the sender to come back", self.patience));
        let since = Instant::now();
        while self.successor.is_none() && since.elapsed() < self.patience {
            thread::sleep(POLL_PAUSE);
            self.look_at_the_port();
        }
        let Some(successor) = self.successor.take() else { return false };
        (self.on_note)(&match successor.position.saturating_sub(delivered) {
            0 => format!("the sender is back, and goes on at sample {delivered}"),
            lost => format!("the sender is back, without the {lost} samples from {delivered} on"),
        });
        (self.connection, self.is_cut) = (successor, false);
        true
    }

    fn last_word(&mut self, word: &str) {
        self.port = None;
        for connection in [&mut self.connection].into_iter().chain(&mut self.successor) {
            if std::mem::take(&mut connection.awaits_last_word) {
                _ = connection.socket.get_ref().write_all(format!("{word}\n").as_bytes());
            }
        }
    }
}

impl Read for Link {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (since, mut next_note) = (Instant::now(), FIRST_NOTE);
        let outcome = loop {
            match self.connection.socket.read(buffer) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                outcome => break outcome,
            }
            if self.successor.is_some() {
                break Ok(0);
            }
            self.look_at_the_port();
            if let Some(timeout) = self.idle_timeout.filter(|&timeout| since.elapsed() >= timeout) {
                break Err(io::Error::other(format!("the sender was silent for {timeout:?}")));
            }
            if since.elapsed() >= next_note {
                (self.on_note)(&format!("the sender is connected, but has been silent for {next_note:?}"));
                next_note *= 2;
            }
        };
        self.is_cut = !buffer.is_empty() && !matches!(outcome, Ok(1..));
        outcome
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.last_word(STOPPED);
    }
}

struct Live {
    stream: IpcReader<Link>,
    /// The number of the first sample that has not been handed on.
    delivered: u64,
}

impl Feed for Live {
    fn next(&mut self) -> Result<Piece, BoxError> {
        loop {
            let link = self.stream.input();
            let position = link.connection.position;
            if position > self.delivered {
                return Ok(Piece::Gap(position - std::mem::replace(&mut self.delivered, position)));
            }
            link.look_at_the_port();
            let (batch, link) = (self.stream.read_batch(), self.stream.input());
            match batch {
                Ok(Some(batch)) => {
                    link.connection.position += batch.num_rows() as u64;
                    let new = link.connection.position.saturating_sub(self.delivered) as usize;
                    if new > 0 {
                        self.delivered += new as u64;
                        return Ok(Piece::Batch(batch.slice(batch.num_rows() - new, new)));
                    }
                }
                Ok(None) => {
                    link.last_word(DONE);
                    return Ok(Piece::End);
                }
                Err(error) if !link.is_cut || link.port.is_none() => return Err(error),
                Err(error) if link.reconnect(&error, self.delivered) => {}
                Err(error) => return Err(format!("{error}, and the sender did not come back").into()),
            }
        }
    }

    fn close(&mut self) {
        self.stream.input().last_word(DONE);
    }
}
