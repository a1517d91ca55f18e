//! A TCP port, and the callers that wait at it.

use std::collections::{HashSet, VecDeque};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};

use ipnet::IpNet;

use super::access::{Access, Caller, Verdict};
use crate::{Error, Result};

/// Connections that may wait to be admitted. One more closes the oldest.
const MAX_CALLERS: usize = 256;
/// A stranger that keeps calling must not fill the log.
const MAX_REPORTED_REFUSALS: usize = 100;

pub(super) type Notes = Box<dyn Fn(&str) + Send>;

/// A TCP port that waits for one sender.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    access: Access,
    callers: VecDeque<Caller>,
    reported: HashSet<(IpAddr, &'static str)>,
}

impl Listener {
    /// Starts listening on `HOST:PORT`. Port 0 picks a free one.
    ///
    /// If any networks are `allowed`, it admits their senders. Otherwise, beyond loopback, it needs a secret in
    /// `CHUNKMILL_TOKEN`, and admits only a sender that has the same.
    pub fn bind(address: &str, allowed: &[IpNet]) -> Result<Self> {
        let bind = || {
            let socket = TcpListener::bind(address)?;
            socket.set_nonblocking(true)?;
            socket.local_addr().map(|bound| (socket, bound))
        };
        let (socket, address) =
            bind().map_err(|error| Error::stream(address, format!("cannot listen: {error}")))?;
        let access = Access::new(address, allowed)?;
        Ok(Self { socket, address, access, callers: VecDeque::new(), reported: HashSet::new() })
    }

    /// The address to send to.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// A caller that is admitted, if there is one. It does not wait.
    pub(super) fn poll(&mut self, on_note: &Notes) -> io::Result<Option<(TcpStream, IpAddr)>> {
        for _ in 0..MAX_CALLERS / 2 {
            match self.socket.accept().and_then(|(socket, address)| Caller::new(socket, address)) {
                Ok(caller) => self.callers.push_back(caller),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => return Err(error),
            }
        }
        let mut admitted = None;
        for mut caller in std::mem::take(&mut self.callers) {
            match if admitted.is_none() { caller.poll(&self.access) } else { Verdict::Undecided } {
                Verdict::Admitted => admitted = Some((caller.socket, caller.address)),
                Verdict::Undecided => self.callers.push_back(caller),
                Verdict::Refused(reason) => self.report(caller.address, reason, on_note),
                Verdict::Gone => {}
            }
        }
        self.callers.drain(..self.callers.len().saturating_sub(MAX_CALLERS));
        admitted
            .map(|(socket, address)| socket.set_nonblocking(false).map(|()| (socket, address)))
            .transpose()
    }

    /// Tells of a refusal, once for each caller and reason.
    pub(super) fn report(&mut self, caller: IpAddr, reason: &'static str, on_note: &Notes) {
        if self.reported.len() < MAX_REPORTED_REFUSALS && self.reported.insert((caller, reason)) {
            on_note(&format!("refused a sender at {caller}: {reason}"));
        }
    }
}
