//! A pipe that is followed: what has arrived since the last round is read as the new end of a file.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use chunkmill_scan::{self as scan, Input, ReadOptions, Resume, Whole};
use chunkmill_source::read::Relay;
use parking_lot::{Condvar, Mutex};

use crate::Result;

/// The writer waits while this much is unread, unless it is all one record.
const WAITING_BYTES: usize = 8 << 20;
/// About so much of the start is kept, for the header and the dialect.
const HEAD_BYTES: usize = 64 << 10;

#[derive(Default)]
struct Arrived {
    text: Vec<u8>,
    room: usize,
    /// Set at the end of the pipe.
    outcome: Option<scan::Result<()>>,
}

pub(super) struct Pipe {
    name: String,
    arrived: Arc<(Mutex<Arrived>, Condvar)>,
    options: ReadOptions,
    head: Vec<u8>,
    is_head_cut: bool,
    lines: u64,
    /// How much of what has arrived the current round has looked at, and how much it reads.
    seen: usize,
    taken: usize,
    pub has_ended: bool,
}

impl Pipe {
    /// Starts to read `path`, which is `-` for standard input.
    pub fn open(path: &str, options: &ReadOptions) -> Self {
        let name = if path == "-" { "standard input" } else { path }.to_owned();
        let arrived =
            Arc::new((Mutex::new(Arrived { room: WAITING_BYTES, ..Arrived::default() }), Condvar::new()));
        let (shared, path, own_name, given) =
            (arrived.clone(), path.to_owned(), name.clone(), options.clone());
        // A read from a pipe cannot be interrupted, so this is never joined.
        std::thread::spawn(move || {
            let outcome = pump(&path, &own_name, &given, &shared);
            shared.0.lock().outcome = Some(outcome);
        });
        let (head, mut options) = (Vec::new(), options.clone());
        options.encoding = None;
        Self {
            name,
            arrived,
            options,
            head,
            is_head_cut: false,
            lines: 0,
            seen: 0,
            taken: 0,
            has_ended: false,
        }
    }

    /// How what it gives is read, which is UTF-8 by then.
    pub fn options(&self) -> &ReadOptions {
        &self.options
    }

    pub fn has_news(&self) -> bool {
        let arrived = self.arrived.0.lock();
        arrived.text.len() > self.seen || arrived.outcome.is_some()
    }

    /// The whole records that have arrived, and whether there are any.
    pub fn peek(&mut self) -> Result<(Input, bool)> {
        let arrived = self.arrived.0.lock();
        let (text, outcome) = ([&self.head[..], &arrived.text].concat(), arrived.outcome.clone());
        drop(arrived);
        (self.seen, self.has_ended) = (text.len() - self.head.len(), outcome.transpose()?.is_some());
        let resume = Resume { bytes: self.head.len() as u64, lines: self.lines };
        let input = Input::ranged(&*self.name, Arc::new(text)).resumed(resume);
        self.taken =
            if self.has_ended { self.seen } else { self.whole(&input)?.saturating_sub(self.head.len()) };
        if self.taken == 0 && self.seen > self.options.max_record_bytes.max(WAITING_BYTES) {
            let cause = io::Error::other("no record ends in it; only text can be followed in a pipe");
            return Err(scan::Error::io(&self.name, cause).into());
        }
        Ok((input.until((self.head.len() + self.taken) as u64), self.taken > 0))
    }

    fn whole(&self, input: &Input) -> Result<usize> {
        Ok(match scan::whole(input, &self.options)? {
            Whole::Text(bytes) => bytes as usize,
            Whole::File => input.size().unwrap_or(0) as usize,
            Whole::Nothing => 0,
        })
    }

    /// Lets go of what [`peek`](Self::peek) gave.
    pub fn advance(&mut self) -> Result<()> {
        let mut arrived = self.arrived.0.lock();
        let taken: Vec<u8> = arrived.text.drain(..std::mem::take(&mut self.taken)).collect();
        self.seen -= taken.len();
        arrived.room = self.seen + WAITING_BYTES;
        self.arrived.1.notify_all();
        drop(arrived);
        self.lines += taken.iter().filter(|&&byte| byte == b'\n').count() as u64;
        if !self.is_head_cut {
            self.head.extend(taken);
            self.is_head_cut = self.head.len() > HEAD_BYTES;
            if self.is_head_cut {
                let start = Input::ranged(&*self.name, Arc::new(self.head[..HEAD_BYTES].to_vec()));
                let end = Some(self.whole(&start)?).filter(|&end| end > 0);
                self.head.truncate(end.unwrap_or(usize::MAX));
            }
        }
        Ok(())
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        self.arrived.0.lock().outcome = Some(Ok(()));
        self.arrived.1.notify_all();
    }
}

fn pump(
    path: &str,
    name: &str,
    options: &ReadOptions,
    (arrived, has_room): &(Mutex<Arrived>, Condvar),
) -> scan::Result<()> {
    let failed = |cause| scan::Error::io(name, cause);
    let bytes: scan::Stream =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path).map_err(failed)?) };
    let mut text = scan::open(&Input::pipe(name, Relay::of_pipe(bytes, Arc::default())), options)?;
    let mut block = vec![0; HEAD_BYTES];
    loop {
        let count = match text.read(&mut block) {
            Ok(0) => return Ok(()),
            Err(pause) if matches!(pause.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => 0,
            count => count.map_err(failed)?,
        };
        let mut arrived = arrived.lock();
        arrived.text.extend_from_slice(&block[..count]);
        has_room.wait_while(&mut arrived, |it| it.text.len() >= it.room && it.outcome.is_none());
        if arrived.outcome.is_some() {
            return Ok(());
        }
    }
}
