//! Reading a stream on a thread of its own: to inflate beside the parser, or to notice that a pipe has paused.

use std::io::{self, Cursor, ErrorKind, Read};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use chunkmill_exec::Watch;
use chunkmill_scan::Stream;
use parking_lot::Mutex;

const PART_BYTES: usize = 256 << 10;
const PARTS_AHEAD: usize = 4;
/// How long a pipe may keep us waiting, in all, before the records so far are handed on.
const PATIENCE: Duration = Duration::from_millis(200);

/// An empty part is the end.
type Part = io::Result<Vec<u8>>;

pub struct Relay {
    parts: Receiver<Part>,
    current: Cursor<Vec<u8>>,
    has_ended: bool,
    /// For a pipe: the query that reads it now, and how much longer the next takes.
    pipe: Option<(Arc<Mutex<Watch>>, Duration)>,
    /// After `parts`, so that the thread has been told to end when it is waited for.
    _thread: Option<Joined>,
}

struct Joined(Option<JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        self.0.take().map(JoinHandle::join);
    }
}

impl Relay {
    pub fn of_file(stream: Stream) -> Stream {
        let (parts, thread) = start(stream);
        let thread = Some(Joined(Some(thread)));
        Box::new(Self { parts, current: Cursor::default(), has_ended: false, pipe: None, _thread: thread })
    }

    /// The thread is not waited for, since its read may never return.
    pub fn of_pipe(stream: impl Read + Send + 'static, watch: Arc<Mutex<Watch>>) -> Self {
        let (parts, pipe) = (start(stream).0, Some((watch, PATIENCE)));
        Self { parts, current: Cursor::default(), has_ended: false, pipe, _thread: None }
    }

    fn receive(&mut self) -> Part {
        let lost = || io::Error::other("the reading thread stopped");
        let Some((watch, patience)) = &mut self.pipe else { return self.parts.recv().map_err(|_| lost())? };
        let watch = watch.lock().clone();
        watch.check().map_err(io::Error::other)?;
        let start = Instant::now();
        match self.parts.recv_timeout(*patience) {
            Ok(part) => {
                *patience = patience.saturating_sub(start.elapsed());
                part
            }
            Err(RecvTimeoutError::Timeout) => {
                *patience = PATIENCE;
                watch.note_pause();
                Err(ErrorKind::WouldBlock.into())
            }
            Err(RecvTimeoutError::Disconnected) => Err(lost()),
        }
    }
}

fn start(stream: impl Read + Send + 'static) -> (Receiver<Part>, JoinHandle<()>) {
    let (sender, parts) = sync_channel(PARTS_AHEAD);
    (parts, std::thread::spawn(move || pump(stream, &sender)))
}

fn pump(mut stream: impl Read, sender: &SyncSender<Part>) {
    let mut buffer = vec![0; PART_BYTES];
    loop {
        let part = match stream.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            outcome => outcome.map(|count| buffer[..count].to_vec()),
        };
        let is_last = !part.as_ref().is_ok_and(|part| !part.is_empty());
        if sender.send(part).is_err() || is_last {
            return;
        }
    }
}

impl Read for Relay {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 && !self.has_ended {
            self.current = Cursor::new(self.receive()?);
            self.has_ended = self.current.get_ref().is_empty();
        }
        self.current.read(buffer)
    }
}
