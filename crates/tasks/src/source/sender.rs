//! Replays a source to a receiver, and comes back after a cut.

use std::collections::{HashMap, VecDeque};
use std::hash::{Hash, Hasher};
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::net::{Shutdown, TcpStream};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;

use super::access::{self, REFUSED};
use super::protocol::{
    self, ASKS_FOR_RATE, DONE, FIRST_SAMPLE, IS_JSON, RECONNECT, SIGNAL, STOPPED, TO_THE_END,
};
use crate::ipc::{self, IpcWriter};
use crate::{BoxError, Error, Result, Source};

/// How long a sender waits for a receiver to start listening, and to answer.
const PATIENCE: Duration = Duration::from_secs(5);
const REDIAL_PAUSE: Duration = Duration::from_millis(50);

/// The size of a batch, in values.
const BATCH_VALUES: usize = 128 * 1024;
/// The most signal that a paced batch holds, in seconds.
const BATCH_SECONDS: f64 = 0.02;
/// The samples that identify a signal.
const OPENING: usize = 256;
/// The values that are sent again after a cut: far more than sockets hold, and a receiver's usual queue.
const KEPT_VALUES: usize = 16 << 20;

/// How fast a [`Sender`] sends. A receiver without room always slows it further.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Pace {
    /// As fast as the receiver reads.
    Unlimited,
    /// At this many samples a second.
    Rate(f64),
    /// At the `sample_rate` of the receiver, which must be a [`Listener`](crate::Listener).
    ReceiverRate,
}

/// Replays a [`Source`] as an Arrow IPC stream of `float64` columns, with its metadata.
#[derive(Debug, Clone)]
pub struct Sender {
    /// `HOST:PORT`.
    pub address: String,
    /// How fast to send.
    pub pace: Pace,
    /// The samples before this one are left out, as if the receiver had missed them.
    pub first_sample: u64,
    /// How long to try again after a cut.
    pub reconnect: Duration,
}

/// Why a connection ended.
enum Ending {
    Done,
    Cut(BoxError),
    Failed(Error),
}

impl Sender {
    /// Sends everything to `address` at full speed.
    pub fn to(address: &str) -> Self {
        Self { address: address.to_owned(), pace: Pace::Unlimited, first_sample: 0, reconnect: RECONNECT }
    }

    /// Sends `source`, telling `progress` the number of the sample reached, and returns how many it sent. After
    /// an error the stream has no end marker, so the receiver knows that it was cut.
    ///
    /// The receiver has a few seconds to start. It is shown the token in `CHUNKMILL_TOKEN`, if that is set.
    pub fn send(
        &self,
        source: &mut dyn Source,
        mut progress: impl FnMut(u64),
        on_note: impl Fn(&str),
    ) -> Result<u64> {
        let mut replay = Replay::new(source, self.first_sample)?;
        let mut socket = self.dial(Instant::now(), PATIENCE)?;
        let (mut cut_at, mut promised) = (None, false);
        loop {
            let mut call = Call {
                sender: self,
                lines: BufReader::new((&socket).take(4096)),
                rate: None,
                promised,
                answered: false,
            };
            let cause = match call.carry(&socket, &mut replay, &mut progress) {
                Ending::Done => return Ok(replay.position - self.first_sample.min(replay.position)),
                Ending::Failed(error) => return Err(error),
                Ending::Cut(cause) => cause,
            };
            promised = call.promised;
            if call.answered || cut_at.is_none() {
                cut_at = Some(Instant::now());
                on_note(&format!("the connection was cut ({cause}); trying again for {:?}", self.reconnect));
            }
            let since = cut_at.filter(|since| since.elapsed() < self.reconnect);
            let since = since.ok_or_else(|| self.error(format!("the receiver stopped reading: {cause}")))?;
            thread::sleep(REDIAL_PAUSE);
            socket = self.dial(since, self.reconnect)?;
        }
    }

    fn dial(&self, since: Instant, patience: Duration) -> Result<TcpStream> {
        use ErrorKind::{ConnectionRefused, HostUnreachable, NetworkDown, NetworkUnreachable, TimedOut};
        let may_pass = |kind| {
            matches!(kind, ConnectionRefused | HostUnreachable | NetworkDown | NetworkUnreachable | TimedOut)
        };
        loop {
            match TcpStream::connect(&self.address) {
                Ok(socket) => return Ok(socket),
                Err(error) if may_pass(error.kind()) && since.elapsed() < patience => {
                    thread::sleep(REDIAL_PAUSE)
                }
                Err(error) => return Err(self.error(format!("cannot connect: {error}"))),
            }
        }
    }

    fn error(&self, message: impl ToString) -> Error {
        Error::stream(&self.address, message)
    }
}

/// One connection.
struct Call<'a> {
    sender: &'a Sender,
    lines: BufReader<std::io::Take<&'a TcpStream>>,
    rate: Option<f64>,
    /// Whether the receiver has said that it will have a last word.
    promised: bool,
    answered: bool,
}

impl Call<'_> {
    fn carry(&mut self, socket: &TcpStream, replay: &mut Replay, progress: &mut dyn FnMut(u64)) -> Ending {
        let cut = match self.write(socket, replay, progress) {
            Ok(()) => None,
            Err(Ending::Cut(cause)) => Some(cause),
            Err(ending) => return ending,
        };
        // A short stream fits in the socket's buffer, so writing it proves nothing.
        _ = socket.shutdown(Shutdown::Write);
        loop {
            match self.listen() {
                Ok(true) => {}
                // The receiver may need long for what is still on its way.
                Ok(false) if self.promised && cut.is_none() => {}
                Ok(false) | Err(Ending::Cut(_)) if !self.promised && cut.is_none() => return Ending::Done,
                Ok(false) => return Ending::Cut(cut.unwrap_or_else(|| "no answer".into())),
                Err(ending) => return ending,
            }
        }
    }

    fn write(
        &mut self,
        socket: &TcpStream,
        replay: &mut Replay,
        progress: &mut dyn FnMut(u64),
    ) -> Result<(), Ending> {
        socket.set_nodelay(true).map_err(cut)?;
        socket.set_read_timeout(Some(PATIENCE)).map_err(cut)?;
        protocol::keep_alive(socket).map_err(cut)?;
        access::prove(socket).map_err(cut)?;
        let mut stream = IpcWriter::try_new_buffered(socket, &replay.schema()).map_err(cut)?;
        stream.flush().map_err(cut)?;
        self.listen()?;
        let rate = match self.sender.pace {
            Pace::Unlimited => Some(f64::INFINITY),
            Pace::Rate(rate) => Some(rate),
            Pace::ReceiverRate => self.rate.or(replay.clock.map(|clock| clock.1)),
        };
        let unknown =
            || Ending::Failed(self.sender.error("the receiver did not tell its sample rate; give one"));
        let (started, rate) = *replay
            .clock
            .insert((replay.clock.map_or_else(Instant::now, |it| it.0), rate.ok_or_else(unknown)?));

        let rows = (BATCH_VALUES / replay.source.channels().len())
            .max(256)
            .min((rate * BATCH_SECONDS) as usize)
            .max(1);
        replay
            .kept
            .iter()
            .try_for_each(|batch| stream.write(batch))
            .and_then(|()| stream.flush())
            .map_err(cut)?;
        while let Some(batch) = replay.next(rows).map_err(Ending::Failed)? {
            let due = Duration::try_from_secs_f64((replay.position - self.sender.first_sample) as f64 / rate)
                .map_err(|_| Ending::Failed(self.sender.error("the sample rate must be above 0")))?;
            thread::sleep(due.saturating_sub(started.elapsed()));
            stream.write(&batch).and_then(|()| stream.flush()).map_err(cut)?;
            progress(replay.position);
        }
        stream.finish().and_then(|()| stream.flush()).map_err(cut)
    }

    /// Takes in the receiver's next line. Returns false if none came in time, as none does from another program.
    fn listen(&mut self) -> Result<bool, Ending> {
        let mut line = String::new();
        match self.lines.read_line(&mut line) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            Ok(0) => return Err(cut("the receiver closed it")),
            outcome => outcome.map_err(cut)?,
        };
        if let Some(reason) = line.trim().strip_prefix(REFUSED) {
            return Err(Ending::Failed(Error::Refused {
                address: self.sender.address.clone(),
                reason: reason.into(),
            }));
        }
        match line.trim() {
            DONE => return Err(Ending::Done),
            STOPPED => return Err(Ending::Failed(self.sender.error("the receiver stopped reading"))),
            answer => {
                let rate =
                    answer.strip_suffix(TO_THE_END).inspect(|_| self.promised = true).unwrap_or(answer);
                self.answered = true;
                self.rate = rate.trim().parse().ok().filter(|&rate| rate > 0.0);
            }
        }
        Ok(true)
    }
}

fn cut(cause: impl Into<BoxError>) -> Ending {
    Ending::Cut(cause.into())
}

/// The source as batches, of which the latest are kept to be sent again.
struct Replay<'a> {
    source: &'a mut dyn Source,
    metadata: HashMap<String, String>,
    /// What was read to identify the signal, and is yet to be sent.
    opening: Option<RecordBatch>,
    kept: VecDeque<RecordBatch>,
    /// The numbers of the first sample that is kept, and of the one after the last.
    kept_from: u64,
    position: u64,
    /// When sending began, and at what rate.
    clock: Option<(Instant, f64)>,
}

impl<'a> Replay<'a> {
    fn new(source: &'a mut dyn Source, first_sample: u64) -> Result<Self> {
        if source.channels().is_empty() {
            return Err(Error::stream(source.name(), "it has no channel"));
        }
        let opening = source.read(OPENING)?;
        let mut signal = twox_hash::XxHash64::with_seed(0);
        (Path::new(source.name()).file_name(), source.total_samples()).hash(&mut signal);
        opening.iter().for_each(|sample| sample.to_bits().hash(&mut signal));
        let own = [
            (ASKS_FOR_RATE, TO_THE_END.into()),
            (IS_JSON, String::new()),
            (SIGNAL, signal.finish().to_string()),
        ];
        let theirs = source.metadata().into_iter().map(|(key, value)| (key, value.to_string()));
        let metadata = theirs.chain(own.map(|(key, value)| (key.to_owned(), value))).collect();
        let mut replay = Self {
            source,
            metadata,
            opening: None,
            kept: VecDeque::new(),
            kept_from: 0,
            position: 0,
            clock: None,
        };
        replay.opening = replay.batch(&opening)?;
        while replay.position < first_sample {
            let rows = (first_sample - replay.position).min(OPENING as u64 * 16) as usize;
            let ended = || format!("it ends before sample {first_sample}");
            replay.next(rows)?.ok_or_else(|| Error::stream(replay.source.name(), ended()))?;
            replay.kept.clear();
            replay.kept_from = replay.position;
        }
        Ok(replay)
    }

    fn schema(&self) -> arrow_schema::SchemaRef {
        let mut metadata = self.metadata.clone();
        metadata.insert(FIRST_SAMPLE.into(), self.kept_from.to_string());
        ipc::schema(self.source.channels().iter(), metadata)
    }

    fn batch(&self, values: &[f64]) -> Result<Option<RecordBatch>> {
        let (channels, name) = (self.source.channels(), self.source.name());
        let len = values.len() / channels.len();
        let batch =
            (len > 0).then(|| ipc::batch(ipc::schema(channels.iter(), HashMap::new()), values.chunks(len)));
        batch.transpose().map_err(|error| Error::stream(name, error))
    }

    fn next(&mut self, rows: usize) -> Result<Option<RecordBatch>> {
        let batch = match self.opening.take() {
            Some(opening) => {
                let (now, later) = (rows.min(opening.num_rows()), opening.num_rows().saturating_sub(rows));
                self.opening = (later > 0).then(|| opening.slice(now, later));
                opening.slice(0, now)
            }
            None => {
                let values = self.source.read(rows)?;
                match self.batch(&values)? {
                    Some(batch) => batch,
                    None if self.source.gap() == 0 => return Ok(None),
                    None => {
                        return Err(Error::stream(
                            self.source.name(),
                            "a signal with a gap cannot be sent on",
                        ));
                    }
                }
            }
        };
        self.position += batch.num_rows() as u64;
        self.kept.push_back(batch.clone());
        // Each column of a batch costs as much as some samples, which counts when batches are short.
        let cost = |rows: u64, batches: usize| (rows as usize + 32 * batches) * batch.num_columns();
        while self.kept.len() > 1 && cost(self.position - self.kept_from, self.kept.len()) > KEPT_VALUES {
            self.kept_from += self.kept.pop_front().map_or(0, |oldest| oldest.num_rows() as u64);
        }
        Ok(Some(batch))
    }
}
