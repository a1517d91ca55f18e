//! What a sender and a receiver tell each other beside the samples.
//!
//! A sender speaks through its schema's metadata. One that gives the number of its first sample can be placed in
//! the signal, and so may come back after a cut; the receiver drops what it has had already.
//!
//! A receiver speaks in lines, and only to a sender that asks: closing a socket with unread input resets the
//! connection, and would lose the end of a plain sender's stream. The first line is the sample rate, which a file
//! may not know. The last is [`DONE`] or [`STOPPED`], and without one the connection was cut.

use std::io;
use std::net::TcpStream;
use std::time::Duration;

use arrow_schema::Schema;
use socket2::{SockRef, TcpKeepalive};

use crate::Metadata;

pub(super) const FIRST_SAMPLE: &str = "first_sample";
/// With the value [`TO_THE_END`] it asks for the last line too, which the first line then promises by that word.
pub(super) const ASKS_FOR_RATE: &str = "chunkmill.ask_sample_rate";
pub(super) const TO_THE_END: &str = "to-the-end";
/// Tells one signal of `send` from another of the same shape.
pub(super) const SIGNAL: &str = "chunkmill.signal";
/// Says that the other values are JSON, so that text stays text even if it spells a number.
pub(super) const IS_JSON: &str = "chunkmill.json";

/// The receiver has all that it wants.
pub(super) const DONE: &str = "done";
/// The receiver has given up, and will not be back.
pub(super) const STOPPED: &str = "stopped";

/// How long each side waits for the other after a cut, by default.
pub(super) const RECONNECT: Duration = Duration::from_secs(30);

pub(super) fn first_sample(schema: &Schema) -> Result<Option<u64>, String> {
    let parse = |text: &String| {
        let number = text.trim().parse().ok().filter(|&number: &u64| number < 1 << 53);
        number.ok_or_else(|| format!("its {FIRST_SAMPLE} must be a whole number from 0, not {text:?}"))
    };
    schema.metadata().get(FIRST_SAMPLE).map(parse).transpose()
}

/// What a schema says of its signal, sorted by key.
pub(super) fn metadata_of(schema: &Schema) -> Metadata {
    let is_json = schema.metadata().contains_key(IS_JSON);
    let is_own = |key: &str| key == FIRST_SAMPLE || key == "pandas" || key.starts_with("chunkmill.");
    let mut entries: Vec<_> = schema.metadata().iter().filter(|entry| !is_own(entry.0)).collect();
    entries.sort();
    let value =
        |text: &String| serde_json::from_str(text).ok().filter(|_| is_json).unwrap_or(text.as_str().into());
    entries.into_iter().map(|(key, text)| (key.clone(), value(text))).collect()
}

/// A machine that loses power closes no connection, so silence is probed, and cuts it after 30 seconds.
pub(super) fn keep_alive(socket: &TcpStream) -> io::Result<()> {
    let probes = TcpKeepalive::new().with_time(Duration::from_secs(10)).with_interval(Duration::from_secs(5));
    SockRef::from(socket).set_tcp_keepalive(&probes.with_retries(4))
}
