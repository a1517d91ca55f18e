//! One connection of the package's, which carries one request and all that goes back and forth for it.

use std::collections::HashMap;
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;

use chunkmill_table::external::Watch;
use chunkmill_table::{Error, Result};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use crate::frame;

const PATIENCE: Duration = Duration::from_millis(25);

/// What the package says to a question.
#[derive(Deserialize)]
pub(super) struct Answer {
    to: u64,
    /// Why there is no body: the rows have ended, or a call has failed.
    pub refusal: Option<String>,
}

/// With its body.
type Answered = (Answer, Vec<u8>);

pub(super) struct Link {
    socket: Mutex<UnixStream>,
    /// The pickles and schemas that came before the request.
    pub attachments: Vec<Vec<u8>>,
    numbers: AtomicU64,
    waiting: Mutex<HashMap<u64, Sender<Answered>>>,
}

impl Link {
    pub fn new(socket: UnixStream, attachments: Vec<Vec<u8>>) -> Self {
        Self {
            socket: Mutex::new(socket),
            attachments,
            numbers: AtomicU64::new(0),
            waiting: Mutex::default(),
        }
    }

    pub fn attachment(&self, position: usize) -> Result<&[u8]> {
        self.attachments
            .get(position)
            .map(Vec::as_slice)
            .ok_or_else(|| Error::Usage("the request lacks a part".into()))
    }

    /// One that this has not given before.
    pub fn number(&self) -> u64 {
        self.numbers.fetch_add(1, Relaxed)
    }

    /// Waits while the package is not reading. It fails once that has gone.
    pub fn tell(&self, header: &Value, body: &[u8]) -> Result<()> {
        frame::write(&*self.socket.lock(), header, body).map_err(|_| Error::Interrupted)
    }

    pub fn ask(&self, mut question: Value, body: &[u8], watch: &Watch) -> Result<Answered> {
        let (number, (sender, answer)) = (self.number(), channel());
        self.waiting.lock().insert(number, sender);
        question["question"] = number.into();
        self.tell(&question, body)?;
        loop {
            match answer.recv_timeout(PATIENCE) {
                Err(RecvTimeoutError::Timeout) => watch.check()?,
                answer => return answer.map_err(|_| Error::Interrupted),
            }
        }
    }

    /// Hands the answers to those who have asked, until the package has no more to say.
    pub fn listen(&self, socket: &UnixStream) -> io::Result<()> {
        loop {
            let (answer, body) = frame::read::<Answer>(socket)?;
            if let Some(asker) = self.waiting.lock().remove(&answer.to) {
                _ = asker.send((answer, body));
            }
        }
    }
}
