//! The connections under ureq. They tell a request that never left from one that may have arrived, and keep a
//! request off a connection that the server is about to close.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ureq::Error;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, DefaultConnector, NextTimeout, Transport,
};

use super::head::{self, Head};

pub(super) const MAX_REMEMBERED_HOSTS: usize = 1024;
/// How long after a reply a server that closes without saying so is given to do it.
const CLOSING_TIME: Duration = Duration::from_millis(100);

/// The timeout of an attempt that is given none. A download may take longer, but may not be silent for longer.
pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// An error from before any of the request was sent, so that even a POST is safe to try again.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct NotSent(Error);

#[derive(Debug, thiserror::Error)]
#[error("the server closed a kept connection")]
struct Stale;

pub(super) fn not_sent(error: Error) -> Error {
    Error::Other(Box::new(NotSent(error)))
}

/// The error itself, and whether the server may have got the request.
pub(super) fn examine(error: &Error) -> (&Error, bool) {
    let marked = if let Error::Other(other) = error { other.downcast_ref() } else { None };
    marked.map_or((error, true), |NotSent(inner)| (examine(inner).0, false))
}

/// Whether a kept connection turned out closed before the request was sent on it.
pub(super) fn is_stale(error: &Error) -> bool {
    matches!(error, Error::Other(other) if other.is::<Stale>())
}

/// What is known of whether a host keeps connections open.
///
/// Some close after each reply and do not say so. A request that crosses the close is lost, and that looks the
/// same as a server that took it and died, so a POST could not be repeated. While a host is suspect, a
/// connection is therefore reused only once it has stayed open for [`CLOSING_TIME`].
#[derive(Debug)]
struct KeepAlive {
    /// From the start for requests that cannot be repeated, and for the others once one is lost.
    is_suspect: AtomicBool,
    /// It has answered a second request on one connection.
    is_proven: AtomicBool,
}

#[derive(Debug)]
pub(super) struct Connections {
    connector: Arc<DefaultConnector>,
    hosts: Mutex<HashMap<String, Arc<KeepAlive>>>,
    is_idempotent: bool,
}

impl Connections {
    pub(super) fn new(is_idempotent: bool) -> Self {
        Self { connector: Arc::default(), hosts: Mutex::default(), is_idempotent }
    }

    fn keep_alive(&self, details: &ConnectionDetails) -> Arc<KeepAlive> {
        let host = details.uri.authority().map(ToString::to_string).unwrap_or_default();
        let mut hosts = self.hosts.lock();
        if hosts.len() >= MAX_REMEMBERED_HOSTS {
            hosts.clear();
        }
        let unknown =
            || Arc::new(KeepAlive { is_suspect: (!self.is_idempotent).into(), is_proven: false.into() });
        Arc::clone(hosts.entry(host).or_insert_with(unknown))
    }
}

impl Connector for Connections {
    type Out = Connection;

    fn connect(&self, details: &ConnectionDetails, chained: Option<()>) -> Result<Option<Connection>, Error> {
        // The connection to a proxy carries TLS records and not replies, so it must not be made by this method.
        let connector = Arc::clone(&self.connector);
        let details = ConnectionDetails {
            run_connector: Arc::new(move |proxy: &ConnectionDetails| {
                connector.connect(proxy, None)?.ok_or(Error::ConnectionFailed)
            }),
            addrs: details.addrs.clone(),
            current_time: Arc::clone(&details.current_time),
            register_shutdown: Arc::clone(&details.register_shutdown),
            ..*details
        };
        Ok(self.connector.connect(&details, chained).map_err(not_sent)?.map(|transport| Connection {
            transport,
            keep_alive: self.keep_alive(&details),
            awaits_head: false,
            is_reused: false,
            last_input: Instant::now(),
        }))
    }
}

#[derive(Debug)]
pub(super) struct Connection {
    transport: Box<dyn Transport>,
    keep_alive: Arc<KeepAlive>,
    awaits_head: bool,
    /// It has had a reply.
    is_reused: bool,
    last_input: Instant,
}

impl Connection {
    fn wait_for_close(&mut self, timeout: NextTimeout) -> Result<(), Error> {
        // The wait is part of the attempt, and must leave it most of its time.
        let left = CLOSING_TIME.saturating_sub(self.last_input.elapsed()).min(*timeout.after / 4);
        if left.is_zero() {
            return Ok(());
        }
        match self.transport.await_input(NextTimeout { after: left.into(), ..timeout }) {
            Err(Error::Timeout(_)) => Ok(()),
            _ => Err(Error::Other(Box::new(Stale))),
        }
    }

    fn note_loss(&self) {
        if self.is_reused && self.awaits_head {
            self.keep_alive.is_suspect.store(true, Relaxed);
        }
    }

    /// Whether ureq can be shown what has arrived.
    fn take_head(&mut self) -> bool {
        let buffers = self.transport.buffers();
        let input = buffers.input();
        match head::find(input) {
            Head::Incomplete => return false,
            Head::Interim => return true,
            Head::Invalid => {}
            Head::Final(range) => {
                if let Some(head) = head::repair(&input[range.clone()]) {
                    let repaired = [&input[..range.start], &head, &input[range.end..]].concat();
                    buffers.input_consume(input.len());
                    buffers.input_append_buf()[..repaired.len()].copy_from_slice(&repaired);
                    buffers.input_appended(repaired.len());
                }
            }
        }
        if self.is_reused {
            self.keep_alive.is_proven.store(true, Relaxed);
        }
        (self.awaits_head, self.is_reused) = (false, true);
        true
    }
}

impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.transport.buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let KeepAlive { is_suspect, is_proven } = &*self.keep_alive;
        if self.is_reused && !self.awaits_head && is_suspect.load(Relaxed) && !is_proven.load(Relaxed) {
            self.wait_for_close(timeout)?;
        }
        self.awaits_head = true;
        self.transport.transmit_output(amount, timeout).inspect_err(|_| self.note_loss())
    }

    /// Returns a reply's head whole, so that it can be repaired.
    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        let started = Instant::now();
        loop {
            let left = timeout.after.saturating_sub(started.elapsed());
            let left = NextTimeout {
                after: if timeout.after.is_not_happening() { DEFAULT_TIMEOUT } else { left }.into(),
                ..timeout
            };
            let received = self.transport.await_input(left);
            self.last_input = Instant::now();
            if !matches!(received, Ok(true)) {
                self.note_loss();
                return received;
            }
            if !self.awaits_head || self.take_head() {
                return Ok(true);
            }
        }
    }

    fn is_open(&mut self) -> bool {
        self.transport.is_open()
    }

    fn is_tls(&self) -> bool {
        self.transport.is_tls()
    }
}
