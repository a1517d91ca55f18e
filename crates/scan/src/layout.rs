//! Sniffing one file: its compression, format, dialect and header.

use std::io::{self, Read};
use std::sync::Arc;

use crate::delimited::footer::Footer;
use crate::delimited::sniff::{self, Head, Sniffed};
use crate::delimited::table::Hints;
use crate::json::records::Framing;
use crate::limits::MAX_COLUMNS;
use crate::list::extension;
use crate::log::Log;
use crate::masks::{count_lines, next_line};
use crate::transcode::Transcoder;
use crate::unpack::{self, Content, Signature};
use crate::{Compression, Dialect, Error, Fault, Format, Input, Kernel, Place, ReadOptions, Result, names};

/// The one column of a plain log.
const LOG_COLUMN: &str = "raw";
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
    pub(crate) log: Option<Arc<Log>>,
    names: Vec<String>,
    has_header: bool,
    has_rows: bool,
    title_lines: u64,
    /// The bytes and lines of text that precede the first record.
    pub(crate) preamble: (u64, u64),
    /// The header as it is written, if it is no row where it comes again.
    pub(crate) repeatable: Vec<u8>,
    pub(crate) footer: Option<Footer>,
    /// The lines that the user has left out at the end.
    pub(crate) footer_lines: usize,
    /// The name of the encoding, unless it is UTF-8.
    encoding: Option<&'static str>,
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

fn name_columns(
    header: Option<Vec<String>>,
    dialect: Dialect,
    options: &ReadOptions,
    precedent: Precedent,
) -> Result<Vec<String>, Fault> {
    if dialect.width > MAX_COLUMNS {
        return Err(Fault::TooManyColumns);
    }
    let mut names = match header {
        Some(names) if options.normalize_names => names.iter().map(|name| names::normalized(name)).collect(),
        Some(names) => names,
        None if precedent.names.is_empty() => vec![String::new(); dialect.columns],
        // A part of a larger file, cut without repeating the header.
        None if precedent.names.len() == dialect.columns => precedent.names.to_vec(),
        None => return Err(Fault::MissingHeader { expected: precedent.names.len(), found: dialect.columns }),
    };
    // Where the header has declared columns, but lacks or has moved some, going by position would swap their values.
    let is_short = options.names.len() > names.len();
    let is_displaced = |(position, given): (usize, &String)| {
        names
            .iter()
            .position(|name| names::same_name(name, given))
            .is_some_and(|found| is_short || found != position)
    };
    if !(options.only_declared && options.names.iter().enumerate().any(is_displaced)) {
        if is_short && !options.null_padding {
            return Err(Fault::FieldCount { expected: options.names.len(), found: names.len() });
        }
        names.iter_mut().zip(&options.names).for_each(|(name, given)| name.clone_from(given));
    }
    Ok(names::distinct(&names))
}

impl Layout {
    /// Looks at the beginning of a file.
    pub fn sniff(input: &Input, options: &ReadOptions, precedent: Precedent) -> Result<Self> {
        options.check()?;
        let options = &*unpack::options_for(input, options);
        let (signature, content) = unpack::open(input, options, None)?;
        let mut layout = Self {
            input: signature.plain_from.map_or_else(|| Ok(input.clone()), |start| input.cut(start))?,
            signature,
            syntax: Syntax::Empty,
            kernel: Kernel::choose(options.kernel)?,
            log: None,
            names: Vec::new(),
            has_header: false,
            has_rows: true,
            title_lines: 0,
            preamble: (0, 0),
            repeatable: Vec::new(),
            footer: None,
            footer_lines: 0,
            encoding: None,
        };
        let format = signature.format(input, options)?;
        if let Some(format @ (Format::Parquet | Format::Arrow)) = format {
            layout.syntax =
                Syntax::Columns(if format == Format::Arrow { Content::Arrow } else { Content::Parquet });
            return Ok(layout);
        }
        let mut stream = Transcoder::new(content, options.text_encoding()?).take(input.text_bytes());
        let (mut head, mut wanted) = (Vec::new(), FIRST_HEAD_BYTES);
        loop {
            head.reserve(wanted - head.len());
            let (is_whole, is_idle) =
                match stream.by_ref().take((wanted - head.len()) as u64).read_to_end(&mut head) {
                    Ok(_) => (head.len() < wanted, false),
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => (false, true),
                    Err(error) => return Err(layout.read_error(error, count_lines(&head))),
                };
            layout.encoding = stream.get_ref().encoding();
            if is_whole {
                head.push(b'\n');
            }
            let is_enough = head.len() >= AMPLE_HEAD_BYTES.min(options.max_record_bytes)
                || is_idle && count_lines(&head) > u64::from(head.first() != Some(&b'{'));
            if layout.settle(&head, format, is_whole, is_enough, options, precedent)? {
                if layout.footer_lines > 0 && input.resume().bytes > 0 {
                    let name = input.name();
                    return Err(Error::InvalidOption(format!(
                        "{name} has grown, so its last lines were no footer"
                    )));
                }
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
        let (mut data_start, extension) = (skipped, extension(self.input.name()));
        let opening: Vec<u8> =
            content.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).take(2).collect();
        let looks_like_json =
            matches!(&opening[..], b"{\"" | b"{}" | b"[{" | b"[]") && options.delimiter.is_none();
        self.syntax = match format.unwrap_or(if looks_like_json { Format::Json } else { Format::Delimited }) {
            Format::Lines => {
                if let Some(format) = &options.log {
                    let Some(log) = Log::new(format, options, text)? else { return Ok(is_whole) };
                    (self.names, self.log) = (log.names(), Some(Arc::new(log)));
                }
                Syntax::Lines
            }
            _ if content.is_empty() && is_whole => Syntax::Empty,
            Format::Json if is_whole || is_enough || count_lines(content) > 1 => {
                Syntax::Json(Framing::of(content, matches!(extension.as_str(), "jsonl" | "ndjson")))
            }
            Format::Json => return Ok(false),
            _ => {
                let hints = Hints {
                    options,
                    kernel: self.kernel,
                    is_named_tabbed: matches!(extension.as_str(), "tsv" | "tab"),
                    is_named_log: extension.split('-').next() == Some("log")
                        || extension.parse::<u32>().is_ok() && self.input.name().contains(".log."),
                    is_delimited: format.is_some(),
                    known_names: precedent.names,
                    literal_quotes: precedent.literal_quotes,
                };
                // UTF-16 without a byte order mark is valid UTF-8, with a NUL in every other byte.
                if content.iter().take(4).filter(|&&byte| byte == 0).count() > 1 {
                    return Err(self.broken(count_lines(&head[..skipped]), Fault::InvalidUtf8));
                }
                match sniff::sniff(text, is_whole, is_enough, &hints) {
                    None => return Ok(false),
                    Some(Sniffed::Blank) => Syntax::Empty,
                    Some(Sniffed::Log) => {
                        self.names = vec![LOG_COLUMN.to_owned()];
                        Syntax::Lines
                    }
                    Some(Sniffed::Table(found)) => {
                        data_start += found.data_start;
                        self.adopt(found, text, count_lines(&head[..skipped]), options, precedent)?
                    }
                }
            }
        };
        self.preamble = (data_start as u64, count_lines(&head[..data_start]));
        Ok(true)
    }

    /// Takes on what was `found` in `text`, which follows `skipped` lines.
    fn adopt(
        &mut self,
        found: Head,
        text: &[u8],
        skipped: u64,
        options: &ReadOptions,
        precedent: Precedent,
    ) -> Result<Syntax> {
        let titles_end = found.titles_end.unwrap_or(0);
        (self.has_header, self.has_rows) = (found.names.is_some(), found.has_rows);
        self.title_lines = count_lines(&text[..titles_end]);
        let line = skipped + count_lines(&text[..found.data_start]) - u64::from(self.has_header);
        if std::str::from_utf8(&text[titles_end..found.data_start]).is_err() {
            return Err(self.broken(line, Fault::InvalidUtf8));
        }
        if let Some(start) = found.second_header {
            return Err(self.broken(skipped + count_lines(&text[..start]), Fault::SecondHeader));
        }
        self.names = name_columns(found.names, found.dialect, options, precedent)
            .map_err(|fault| self.broken(line, fault))?;
        (self.repeatable, self.footer) = (found.repeatable, found.footer);
        self.footer_lines = options.footer.unwrap_or(0);
        Ok(Syntax::Delimited(found.dialect))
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

    /// Whether each record names its own fields, so that any may bring a new one.
    pub fn has_keys(&self) -> bool {
        matches!(self.syntax, Syntax::Json(_)) || self.log.as_ref().is_some_and(|log| log.has_keys())
    }

    /// If this is a log, makes `options` read all files in its format, and says so.
    pub fn settle_log(&self, options: &mut ReadOptions) -> bool {
        self.log.as_ref().inspect(|log| log.settle(options)).is_some()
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

    /// The distinct column names of a delimited file, or the one of a plain log.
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
        Error::Broken { place: self.place(lines_before), fault: self.in_own_encoding(fault) }
    }

    /// What is not UTF-8 after transcoding was not valid before it.
    pub(crate) fn in_own_encoding(&self, fault: Fault) -> Fault {
        match (fault, self.encoding) {
            (Fault::InvalidUtf8, Some(name)) => Fault::InvalidEncoding(name.to_owned()),
            (fault, _) => fault,
        }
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
