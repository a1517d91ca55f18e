//! Decompressing a file frame by frame, as `cat` and parallel compressors join them.
//!
//! The libraries decode each frame. What lies between frames is checked here, since none of them
//! knows about padding, a missing end marker or our memory limit.

use std::io::{self, BufRead, ErrorKind, Read};

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;
use liblzma::bufread::XzDecoder;
use lz4_flex::frame::FrameDecoder;

use super::lookahead::Lookahead;
use super::magic;
use crate::error::Shortage;
use crate::{Compression, Stream};

const BUFFER_BYTES: usize = 64 << 10;
/// Enough of a frame to hold its window size.
const HEADER_BYTES: usize = 64;
const ZSTD_LARGEST_WINDOW_LOG: u32 = 31;
/// What liblzma needs besides its dictionary, and some more.
const XZ_STATE_BYTES: u64 = 1 << 20;

type Source = Lookahead<Stream>;

pub(super) struct Frames {
    /// Gone after a decoder could not be made.
    state: Option<State>,
    limit: u64,
    frame: Frame,
}

enum State {
    Between(Source),
    /// Within a skippable frame, with this many bytes to go.
    Skipping(Source, u64),
    Gzip(GzDecoder<Source>),
    Zstd(zstd::Decoder<'static, Source>),
    Bzip2(BzDecoder<Source>),
    Xz(XzDecoder<Source>),
    Lz4(FrameDecoder<WithinFrame>),
}

/// The frame that is being read, or was read last.
#[derive(Default)]
struct Frame {
    /// How far back it may refer, which is how much of its content a decoder keeps.
    window: u64,
    produced: u64,
    is_bgzf: bool,
    is_xz: bool,
    is_padded: bool,
}

impl Frames {
    /// A frame is refused once its decoder would hold more than `limit` bytes.
    pub fn new(stored: Stream, limit: usize) -> Self {
        let state = Some(State::Between(Lookahead::new(stored, BUFFER_BYTES)));
        Self { state, limit: limit as u64, frame: Frame::default() }
    }

    pub fn window(&self) -> u64 {
        self.frame.window
    }

    /// Goes on to the next frame, or further through what lies between. Says whether the file has more.
    fn advance(&mut self) -> io::Result<bool> {
        let Some(State::Between(source)) = &mut self.state else { return Ok(true) };
        let head = source.peek(HEADER_BYTES)?;
        if head.is_empty() {
            // A BGZF file is a series of whole gzip members, so only its last, empty one shows that it is complete.
            let is_cut = self.frame.is_bgzf && self.frame.produced > 0;
            return if is_cut { Err(damage("its BGZF end-of-file block is missing")) } else { Ok(false) };
        }
        // Tapes and block devices pad with zeros. Between frames, zeros may be where one was lost, except in xz.
        if let zeros @ 1.. = head.iter().take_while(|&&byte| byte == 0).count() {
            source.consume(zeros);
            self.frame.is_padded = true;
            return Ok(true);
        }
        let compression = magic::compression(head).filter(|_| !self.frame.is_padded || self.frame.is_xz);
        let compression = compression.ok_or_else(|| damage("other data follows its end"))?;
        let skipped =
            magic::is_skippable(head).then(|| 8 + little_endian(head.get(4..8).unwrap_or_default()));
        let is_legacy = magic::is_legacy_lz4(head);
        self.frame = Frame {
            window: match compression {
                Compression::Zstd if skipped.is_none() => zstd_window(head),
                Compression::Xz => xz_dictionary(head),
                _ => None,
            }
            .unwrap_or(0),
            is_bgzf: matches!(head, [0x1f, 0x8b, 8, 4, _, _, _, _, _, _, 6, 0, b'B', b'C', ..]),
            is_xz: compression == Compression::Xz,
            ..Frame::default()
        };
        let Some(State::Between(source)) = self.state.take() else { return Ok(true) };
        self.state = Some(match (skipped, compression) {
            (Some(length), _) => State::Skipping(source, length),
            (_, Compression::Zstd) => {
                let mut decoder = zstd::Decoder::with_buffer(source)?.single_frame();
                decoder.window_log_max(ZSTD_LARGEST_WINDOW_LOG)?;
                State::Zstd(decoder)
            }
            (_, Compression::Xz) => {
                let most = self.limit.max(self.frame.window).saturating_add(XZ_STATE_BYTES);
                State::Xz(XzDecoder::new_stream(
                    source,
                    liblzma::stream::Stream::new_stream_decoder(most, 0)?,
                ))
            }
            (_, Compression::Bzip2) => State::Bzip2(BzDecoder::new(source)),
            (_, Compression::Lz4) => State::Lz4(FrameDecoder::new(WithinFrame { source, is_legacy })),
            _ => State::Gzip(GzDecoder::new(source)),
        });
        Ok(true)
    }
}

impl Read for Frames {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while !into.is_empty() && self.advance()? {
            let count = match self.state.as_mut().ok_or_else(|| damage("its decoder has failed"))? {
                State::Between(_) => continue,
                State::Skipping(source, left @ 1..) => {
                    let count = (source.fill_buf()?.len() as u64).min(*left);
                    if count == 0 {
                        return Err(damage("it ends within a frame"));
                    }
                    source.consume(count as usize);
                    *left -= count;
                    continue;
                }
                State::Skipping(..) => 0,
                State::Gzip(decoder) => decoder.read(into)?,
                State::Zstd(decoder) => decoder.read(into)?,
                State::Bzip2(decoder) => decoder.read(into)?,
                State::Xz(decoder) => decoder.read(into)?,
                State::Lz4(decoder) => decoder.read(into)?,
            };
            if count == 0 {
                self.state = self.state.take().map(|state| State::Between(state.into_source()));
                continue;
            }
            // A window takes memory only as it fills, so a small file with a huge one is harmless.
            self.frame.produced += count as u64;
            if self.frame.window.min(self.frame.produced) > self.limit {
                return Err(Shortage { what: "its compression window", bytes: self.frame.window }.into());
            }
            return Ok(count);
        }
        Ok(0)
    }
}

impl State {
    fn into_source(self) -> Source {
        match self {
            Self::Between(source) | Self::Skipping(source, _) => source,
            Self::Gzip(decoder) => decoder.into_inner(),
            Self::Zstd(decoder) => decoder.finish(),
            Self::Bzip2(decoder) => decoder.into_inner(),
            Self::Xz(decoder) => decoder.into_inner(),
            Self::Lz4(decoder) => decoder.into_inner().source,
        }
    }
}

/// `lz4_flex` takes the end of its input for the end of a frame, and loses what it has read if a pipe pauses.
struct WithinFrame {
    source: Source,
    /// Legacy frames have no end marker.
    is_legacy: bool,
}

impl Read for WithinFrame {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.source.read(into) {
                Ok(0) if !into.is_empty() && !self.is_legacy => return Err(damage("it ends within a frame")),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
        }
    }
}

pub(super) fn damage(message: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, message)
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// From a frame header, as in RFC 8878, 3.1.1.1. No window is longer than its frame's content.
fn zstd_window(head: &[u8]) -> Option<u64> {
    let flags = usize::from(*head.get(4)?);
    let has_window = flags & 0x20 == 0;
    let size_at = 5 + usize::from(has_window) + [0, 1, 2, 4][flags & 3];
    let size_bytes = [usize::from(!has_window), 2, 4, 8][flags >> 6];
    let size =
        little_endian(head.get(size_at..size_at + size_bytes)?) + if size_bytes == 2 { 256 } else { 0 };
    let descriptor = u64::from(*head.get(5)?);
    let window = (8 + (descriptor & 7)) << (7 + (descriptor >> 3));
    has_window.then_some(window).into_iter().chain((size_bytes > 0).then_some(size)).min()
}

/// From the header of the first block, whose last filter is LZMA2 with one byte of properties.
fn xz_dictionary(head: &[u8]) -> Option<u64> {
    let (&length, rest) = head.get(12..)?.split_first()?;
    // The header ends in padding and a checksum of four bytes.
    let fields = rest.get(..(usize::from(length) * 4).checked_sub(1)?)?;
    let bits = u64::from(fields.windows(3).rfind(|filter| filter.starts_with(&[0x21, 1]))?[2].min(40));
    Some((2 | (bits & 1)) << (bits / 2 + 11))
}
