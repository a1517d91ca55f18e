//! Which senders a port admits.
//!
//! A token never crosses the network. A sender that has one opens with [`HELLO`], reads a random challenge, and
//! answers with its HMAC. A caller that is turned away is sent one line, which starts with [`REFUSED`].

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::num::NonZeroU32;

use ipnet::IpNet;
use ring::rand::{SecureRandom, SystemRandom};
use ring::{hmac, pbkdf2};

use crate::{Error, Result};

const TOKEN_VARIABLE: &str = "CHUNKMILL_TOKEN";
/// Whoever sees one challenge and its answer can try tokens at leisure. These two make that hopeless.
const MIN_TOKEN_BYTES: usize = 16;
const ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();
const SALT: &[u8] = b"chunkmill run";

/// No Arrow stream starts with this.
const HELLO: u8 = b'?';
pub(super) const REFUSED: &str = "refused: ";

/// A challenge, or the answer to one.
type Block = [u8; 32];

fn token() -> Option<Vec<u8>> {
    std::env::var_os(TOKEN_VARIABLE).filter(|token| !token.is_empty()).map(|token| token.into_encoded_bytes())
}

fn key(token: &[u8]) -> hmac::Key {
    let mut key = Block::default();
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, SALT, token, &mut key);
    hmac::Key::new(hmac::HMAC_SHA256, &key)
}

/// Shows the receiver that we have the token, if we have one.
pub(super) fn prove(mut socket: &TcpStream) -> io::Result<()> {
    let Some(token) = token() else { return Ok(()) };
    let mut challenge = Block::default();
    socket.write_all(&[HELLO])?;
    socket.read_exact(&mut challenge)?;
    socket.write_all(hmac::sign(&key(&token), &challenge).as_ref())
}

#[derive(Debug)]
pub(super) enum Access {
    /// The port is on loopback.
    Local,
    Listed(Vec<IpNet>),
    Token(hmac::Key),
}

impl Access {
    pub fn new(address: SocketAddr, allowed: &[IpNet]) -> Result<Self> {
        if !allowed.is_empty() {
            return Ok(Self::Listed(allowed.to_vec()));
        }
        if address.ip().is_loopback() {
            return Ok(Self::Local);
        }
        let token = token().filter(|token| token.len() >= MIN_TOKEN_BYTES);
        token.map(|token| Self::Token(key(&token))).ok_or(Error::OpenPort { address })
    }

    /// Why a caller from `address` is refused, given the challenge that it was sent and its answer.
    fn refusal(&self, address: IpAddr, proof: Option<(Block, Block)>) -> Option<&'static str> {
        match (self, proof) {
            (Self::Local, _) => None,
            (Self::Listed(networks), _) => (!networks.iter().any(|network| network.contains(&address)))
                .then_some("its address is not in `allow`"),
            (Self::Token(_), None) => Some("it has no CHUNKMILL_TOKEN"),
            (Self::Token(key), Some((challenge, answer))) => {
                hmac::verify(key, &challenge, &answer).is_err().then_some("it has another CHUNKMILL_TOKEN")
            }
        }
    }
}

/// A connection that is not yet admitted. Nothing here blocks, so a silent one keeps no other waiting.
pub(super) struct Caller {
    pub socket: TcpStream,
    pub address: IpAddr,
    challenge: Option<Block>,
}

pub(super) enum Verdict {
    Undecided,
    Admitted,
    Refused(&'static str),
    /// It closed the connection, as one does that only checks whether the port is open.
    Gone,
}

impl Caller {
    pub fn new(socket: TcpStream, address: SocketAddr) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self { socket, address: address.ip().to_canonical(), challenge: None })
    }

    /// Goes as far as the bytes that have come allow.
    pub fn poll(&mut self, access: &Access) -> Verdict {
        self.advance(access).unwrap_or_else(|error| match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::Interrupted => Verdict::Undecided,
            _ => Verdict::Gone,
        })
    }

    fn advance(&mut self, access: &Access) -> io::Result<Verdict> {
        let mut received = Block::default();
        let proof = match (self.socket.peek(&mut received)?, self.challenge) {
            (0, _) => return Ok(Verdict::Gone),
            (_, None) if received[0] == HELLO => {
                let challenge = self.challenge.insert(Block::default());
                SystemRandom::new().fill(challenge).map_err(|_| ErrorKind::Other)?;
                self.socket.read_exact(&mut [0])?;
                self.socket.write_all(challenge)?;
                return Ok(Verdict::Undecided);
            }
            (_, None) => None,
            (count, Some(_)) if count < received.len() => return Ok(Verdict::Undecided),
            (_, Some(challenge)) => {
                self.socket.read_exact(&mut received)?;
                Some((challenge, received))
            }
        };
        let Some(reason) = access.refusal(self.address, proof) else { return Ok(Verdict::Admitted) };
        _ = self.socket.write_all(format!("{REFUSED}{reason}\n").as_bytes());
        Ok(Verdict::Refused(reason))
    }
}
