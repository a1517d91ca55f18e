//! A buffered reader that can show the next bytes without consuming them.

use std::io::{self, BufRead, ErrorKind, Read};

use crate::Stream;

/// The longest magic number that decides how a stream is read, and so the most that a pipe is waited for.
const MAGIC_BYTES: usize = 8;

pub(super) struct Lookahead<R> {
    inner: R,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// What ended a look at the head. It is reported after the bytes before it.
    error: Option<io::Error>,
}

impl<R: Read> Lookahead<R> {
    pub fn new(inner: R, capacity: usize) -> Self {
        Self { inner, buffer: vec![0; capacity], start: 0, end: 0, error: None }
    }

    pub fn get_ref(&self) -> &R {
        &self.inner
    }

    /// The buffered bytes: at least `count` of them, unless the stream ends first.
    pub fn peek(&mut self, count: usize) -> io::Result<&[u8]> {
        while self.end - self.start < count {
            if let Some(error) = self.error.take() {
                return Err(error);
            }
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
            match self.inner.read(&mut self.buffer[self.end..]) {
                Ok(0) => break,
                Ok(read) => self.end += read,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(&self.buffer[self.start..self.end])
    }

    /// The first bytes of the stream. A pipe that pauses after a short line is not waited for.
    pub fn head(&mut self) -> &[u8] {
        while let Err(error) = self.peek(MAGIC_BYTES) {
            if error.kind() != ErrorKind::WouldBlock {
                self.error = Some(error);
                break;
            } else if self.buffer[..self.end].contains(&b'\n') {
                break;
            }
        }
        &self.buffer[self.start..self.end]
    }

    pub fn boxed(self) -> Lookahead<Stream>
    where
        R: Send + 'static,
    {
        let Self { inner, buffer, start, end, error } = self;
        Lookahead { inner: Box::new(inner), buffer, start, end, error }
    }
}

impl<R: Read> Read for Lookahead<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.start == self.end && self.error.is_none() && into.len() >= self.buffer.len() {
            return self.inner.read(into);
        }
        let count = self.fill_buf()?.read(into)?;
        self.consume(count);
        Ok(count)
    }
}

impl<R: Read> BufRead for Lookahead<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.peek(1)
    }

    fn consume(&mut self, count: usize) {
        self.start += count;
    }
}
