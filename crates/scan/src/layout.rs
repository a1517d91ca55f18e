//! Sniffing one file: its compression, format, dialect and header.

use std::io::{self, Read};

use crate::delimited::sniff::{self, Hints};
use crate::json::records::Framing;
use crate::limits::MAX_COLUMNS;
use crate::list::extension;
use crate::masks::{count_lines, next_line};
use crate::unpack::{self, Content, Signature};
use crate::{
    Compression, Dialect, Error, Fault, Format, Input, Kernel, Place, ReadOptions, Result, decode, names,
};

const FIRST_HEAD_BYTES: usize = 8 << 10;
/// With this much read, one row is enough to go by.
const AMPLE_HEAD_BYTES: usize = 1 << 20;

/// One file and how it is read.
#[derive(Debug, Clone)]
pub struct Layout {
    pub(crate) input: Input,
    pub(crate) signature: Signature,
    pub(crate) syntax: Syntax,
    pub(crate) kernel: Kernel,
    names: Vec<String>,
    has_header: bool,
    has_rows: bool,
    title_lines: u64,
    /// The bytes and lines of text that precede the first record.
    pub(crate) preamble: (u64, u64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syntax {
    /// Nothing but space.
    Empty,
    Delimited(Dialect),
    Json(Framing),
    Lines,
    /// Parquet or Arrow.
    Columns(Content),
}

/// What a file's neighbours and earlier attempts have shown.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Precedent<'a> {
    /// The header of the source that the file belongs to.
    pub names: &'a [String],
    /// Read quotes literally if the file is tab-separated.
    pub literal_quotes: bool,
}

impl Layout {
    /// Looks at the beginning of a file.
    pub fn sniff(input: &Input, options: &ReadOptions, precedent: Precedent) -> Result<Self> {
        options.check()?;
        let options = &*unpack::options_for(input, options);
        let (signature, content) = unpack::open(input, options, None)?;
        let mut layout = Self {
            input: input.clone(),
            signature,
            syntax: Syntax::Empty,
            kernel: Kernel::choose(options.kernel)?,
            names: Vec::new(),
            has_header: false,
            has_rows: true,
            title_lines: 0,
            preamble: (0, 0),
        };
        let format = signature.format(input, options)?;
        if let Some(format @ (Format::Parquet | Format::Arrow)) = format {
            layout.syntax =
                Syntax::Columns(if format == Format::Arrow { Content::Arrow } else { Content::Parquet });
            return Ok(layout);
        }
        let mut stream = decode::transcode(content, options)?;
        let (mut head, mut wanted) = (Vec::new(), FIRST_HEAD_BYTES);
        loop {
            head.reserve(wanted - head.len());
            let (is_whole, is_idle) =
                match stream.by_ref().take((wanted - head.len()) as u64).read_to_end(&mut head) {
                    Ok(_) => (head.len() < wanted, false),
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => (false, true),
                    Err(error) => return Err(layout.read_error(error, count_lines(&head))),
                };
            if is_whole {
                head.push(b'\n');
            }
            let is_enough = head.len() >= AMPLE_HEAD_BYTES.min(options.max_record_bytes)
                || is_idle && count_lines(&head) > u64::from(head.first() != Some(&b'{'));
            if layout.settle(&head, format, is_whole, is_enough, options, precedent)? {
                layout.preamble = layout.preamble.max((input.resume().bytes, input.resume().lines));
                return Ok(layout);
            }
            if head.len() > options.max_record_bytes {
                let line = count_lines(&head[..head.len() - head.trim_ascii_start().len()]);
                return Err(layout.broken(line, Fault::RecordTooLong { limit: options.max_record_bytes }));
            }
            if head.len() == wanted {
                wanted = (wanted * 4).min(options.max_record_bytes + 2);
            }
        }
    }

    /// Decides from `head`, unless more of the file is needed.
    fn settle(
        &mut self,
        head: &[u8],
        format: Option<Format>,
        is_whole: bool,
        is_enough: bool,
        options: &ReadOptions,
        precedent: Precedent,
    ) -> Result<bool> {
        let Some(skipped) = (0..options.skip.unwrap_or(0)).try_fold(0, |at, _| next_line(head, at)) else {
            self.syntax = Syntax::Empty;
            return Ok(is_whole);
        };
        let text = &head[skipped..];
        let content = text.trim_ascii_start();
        let mut data_start = skipped;
        let opening: Vec<u8> =
            content.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).take(2).collect();
        let looks_like_json =
            matches!(&opening[..], b"{\"" | b"{}" | b"[{" | b"[]") && options.delimiter.is_none();
        self.syntax = match format.unwrap_or(if looks_like_json { Format::Json } else { Format::Delimited }) {
            Format::Lines => Syntax::Lines,
            _ if content.is_empty() && is_whole => Syntax::Empty,
            Format::Json if is_whole || is_enough || count_lines(content) > 1 => {
                Syntax::Json(Framing::of(content))
            }
            Format::Json => return Ok(false),
            _ => {
                let hints = Hints {
                    options,
                    kernel: self.kernel,
                    suggested: matches!(extension(self.input.name()).as_str(), "tsv" | "tab")
                        .then_some(b'\t'),
                    known_names: precedent.names,
                    literal_quotes: precedent.literal_quotes,
                };
                let Some(sniffed) = sniff::sniff(text, is_whole, is_enough, &hints) else { return Ok(false) };
                data_start += sniffed.data_start;
                self.has_rows = sniffed.has_rows;
                self.title_lines = sniffed.titles_end.map_or(0, |end| count_lines(&text[..end]));
                let top = &head[skipped + sniffed.titles_end.unwrap_or(0)..data_start];
                let line = count_lines(&head[..data_start]) - u64::from(sniffed.names.is_some());
                // UTF-16 without a byte order mark is valid UTF-8, with a NUL in every other byte.
                if std::str::from_utf8(top).is_err()
                    || content.iter().take(4).filter(|&&byte| byte == 0).count() > 1
                {
                    return Err(self.broken(line, Fault::InvalidUtf8));
                }
                if sniffed.is_blank {
                    Syntax::Empty
                } else {
                    self.name_columns(sniffed.names, sniffed.dialect, options, precedent)
                        .map_err(|fault| self.broken(line, fault))?;
                    Syntax::Delimited(sniffed.dialect)
                }
            }
        };
        self.preamble = (data_start as u64, count_lines(&head[..data_start]));
        Ok(true)
    }

    fn name_columns(
        &mut self,
        header: Option<Vec<String>>,
        dialect: Dialect,
        options: &ReadOptions,
        precedent: Precedent,
    ) -> Result<(), Fault> {
        if dialect.width > MAX_COLUMNS {
            return Err(Fault::TooManyColumns);
        }
        self.has_header = header.is_some();
        let mut names = match header {
            Some(names) => names,
            None if precedent.names.is_empty() => vec![String::new(); dialect.columns],
            // A part of a larger file, cut without repeating the header.
            None if precedent.names.len() == dialect.columns => precedent.names.to_vec(),
            None => {
                return Err(Fault::MissingHeader { expected: precedent.names.len(), found: dialect.columns });
            }
        };
        if options.names.len() > names.len() {
            return Err(Fault::FieldCount { expected: options.names.len(), found: names.len() });
        }
        names.iter_mut().zip(&options.names).for_each(|(name, given)| name.clone_from(given));
        self.names = names::distinct(&names);
        Ok(())
    }

    /// The file.
    pub fn input(&self) -> &Input {
        &self.input
    }

    /// The kind of file, unless it is empty.
    pub fn format(&self) -> Option<Format> {
        match self.syntax {
            Syntax::Empty => None,
            Syntax::Delimited(_) => Some(Format::Delimited),
            Syntax::Json(_) => Some(Format::Json),
            Syntax::Lines => Some(Format::Lines),
            Syntax::Columns(Content::Arrow) => Some(Format::Arrow),
            Syntax::Columns(_) => Some(Format::Parquet),
        }
    }

    /// How the file is compressed.
    pub fn compression(&self) -> Compression {
        self.signature.compression
    }

    /// About how much memory reading the file takes for a compression window, or for a workbook's shared text.
    pub fn decoder_bytes(&self) -> u64 {
        // A small file cannot fill a large window, and text seldom shrinks further than this.
        self.signature.decoder_bytes.min(self.input.size().map_or(u64::MAX, |size| size.saturating_mul(1000)))
    }

    /// The dialect of a delimited file.
    #[inline]
    pub fn dialect(&self) -> Option<Dialect> {
        match self.syntax {
            Syntax::Delimited(dialect) => Some(dialect),
            _ => None,
        }
    }

    /// The distinct column names of a delimited file.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Whether a row of the file names its columns.
    pub fn has_header(&self) -> bool {
        self.has_header
    }

    /// Whether the file may hold anything besides a header.
    pub fn has_rows(&self) -> bool {
        self.has_rows && self.syntax != Syntax::Empty
    }

    /// How many lines above the header were taken for a title.
    pub fn title_lines(&self) -> u64 {
        self.title_lines
    }

    /// Whether `fault` would go away if the file's quotes were read literally, which only
    /// tab-separated files may be.
    pub fn may_be_unquoted(&self, fault: &Fault, options: &ReadOptions) -> bool {
        matches!(fault, Fault::UnclosedQuote | Fault::TextAfterQuote)
            && options.quoting.is_none()
            && self.dialect().is_some_and(|dialect| dialect.delimiter == b'\t' && dialect.quoting)
    }

    pub(crate) fn place(&self, lines_before: u64) -> Place {
        Place { file: self.input.name().to_owned(), line: lines_before + 1 }
    }

    pub(crate) fn broken(&self, lines_before: u64, fault: Fault) -> Error {
        Error::Broken { place: self.place(lines_before), fault }
    }

    pub(crate) fn read_error(&self, error: io::Error, lines_before: u64) -> Error {
        use io::ErrorKind::{InvalidData, InvalidInput, Other, UnexpectedEof};
        let is_damage = matches!(error.kind(), InvalidData | InvalidInput | UnexpectedEof | Other);
        if is_damage && self.compression() != Compression::None {
            return self.broken(lines_before, Fault::Compression(error.to_string()));
        }
        Error::io(self.input.name(), error)
    }
}
