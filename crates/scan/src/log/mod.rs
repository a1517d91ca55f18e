//! The fields in the lines of a log.

mod access;
mod logfmt;
mod pattern;
mod syslog;

use std::borrow::Cow;
use std::ops::Range;

use chrono::NaiveDate;

use self::pattern::Pattern;
use crate::error::Flaw;
use crate::index::{Index, Span};
use crate::{Error, Fault, LogFormat, ReadOptions, Result, ValueType, same_name};

/// A format that is ready to split lines.
#[derive(Debug)]
pub(crate) struct Log {
    pub format: LogFormat,
    pattern: Option<Pattern>,
    until: Option<NaiveDate>,
}

/// Where the fields of one line are within it. An empty range is null.
type Fields = Vec<Range<usize>>;

impl Log {
    /// `head` is the beginning of the file. `None` if it has no line that `Auto` could go by.
    pub fn new(format: &LogFormat, options: &ReadOptions, head: &[u8]) -> Result<Option<Self>> {
        let until = options.log_until.as_deref().map(|day| {
            day.parse().map_err(|_| Error::InvalidOption(format!("'{day}' is not a date such as 2024-12-31")))
        });
        let until = until.transpose()?;
        let plain = |format| Self { format, pattern: None, until };
        Ok(match format {
            LogFormat::Pattern(pattern) => {
                Some(Self { pattern: Some(Pattern::new(pattern)?), ..plain(format.clone()) })
            }
            LogFormat::Auto => lines(head).next().map(|line| {
                let known = [LogFormat::Combined, LogFormat::Syslog, LogFormat::Logfmt].map(plain);
                let fits = |log: &Self| log.splitter()(&head[line.clone()], &mut Vec::new());
                // What stays `Auto` fits no line, and so each is reported.
                known.into_iter().find(fits).unwrap_or(plain(LogFormat::Auto))
            }),
            known => Some(plain(known.clone())),
        })
    }

    /// The columns, with the types that they always have. Those of logfmt are known only from its lines.
    fn columns(&self) -> Vec<(&str, Option<ValueType>)> {
        match (&self.format, &self.pattern) {
            (_, Some(pattern)) => pattern.names().map(|name| (name, None)).collect(),
            (LogFormat::Common, _) => access::COLUMNS[..access::COMMON].to_vec(),
            (LogFormat::Combined, _) => access::COLUMNS.to_vec(),
            (LogFormat::Syslog, _) => syslog::columns(self.until.is_some()).to_vec(),
            _ => Vec::new(),
        }
    }

    pub fn names(&self) -> Vec<String> {
        self.columns().into_iter().map(|(name, _)| name.to_owned()).collect()
    }

    /// Makes `options` read every file in this format, with its columns and their types.
    pub fn settle(&self, options: &mut ReadOptions) {
        options.log = Some(self.format.clone());
        for (name, kind) in self.columns() {
            let is_given = options.all_text || options.types.iter().any(|(given, _)| same_name(given, name));
            options.types.extend(kind.filter(|_| !is_given).map(|kind| (name.to_owned(), kind)));
        }
        if !self.has_keys() {
            (options.declared, options.only_declared) = (self.names(), true);
        }
    }

    /// Whether a line's fields are keys and values by turns.
    pub fn has_keys(&self) -> bool {
        self.format == LogFormat::Logfmt
    }

    /// A function that adds the fields of a line, and says whether the line is of this format.
    fn splitter(&self) -> impl FnMut(&[u8], &mut Fields) -> bool {
        let mut pattern = self.pattern.as_ref().map(Pattern::splitter);
        move |line, fields| {
            match (&self.format, &mut pattern) {
                (_, Some(split)) => split(line, fields),
                (LogFormat::Common, _) => access::split(line, false, fields),
                (LogFormat::Combined, _) => access::split(line, true, fields),
                (LogFormat::Syslog, _) => syslog::split(line, fields),
                (LogFormat::Logfmt, _) => logfmt::split(line, fields),
                _ => None,
            }
            .is_some()
        }
    }

    /// Finds the whole lines of `text`, and their fields.
    pub fn index(&self, text: &[u8], index: &mut Index) {
        index.consumed = memchr::memrchr(b'\n', text).map_or(0, |feed| feed + 1);
        index.lines = memchr::memchr_iter(b'\n', text).count() as u64;
        let (mut split, mut fields) = (self.splitter(), Vec::new());
        for Range { start, end } in lines(&text[..index.consumed]) {
            fields.clear();
            if !split(&text[start..end], &mut fields) {
                index.flaws.push(Flaw { start, end, fault: Fault::LogLine(self.description().to_owned()) });
                continue;
            }
            index.records.push(Span::new(start, end, index.fields.len()));
            index
                .fields
                .extend(fields.iter().map(|field| Span::new(start + field.start, start + field.end, 0)));
        }
    }

    fn description(&self) -> &'static str {
        match self.format {
            LogFormat::Common | LogFormat::Combined => "the format of an access log",
            LogFormat::Syslog => "the format of syslog",
            LogFormat::Logfmt => "logfmt, which has only key=value pairs",
            LogFormat::Pattern(_) => "the pattern",
            LogFormat::Auto => "an access log, syslog or logfmt, so it needs a pattern with named groups",
        }
    }

    /// Whether [`value`](Self::value) may differ from what is written, for a column that is read as a timestamp or not.
    pub fn rewrites(&self, is_timestamp: bool) -> bool {
        self.has_keys() || is_timestamp && self.format == LogFormat::Syslog && self.until.is_some()
    }

    /// The value of the field at `range`: without its escapes, or with its year.
    pub fn value<'a>(&self, text: &'a str, range: Range<usize>) -> Cow<'a, str> {
        let rewritten = match self.until.filter(|_| !self.has_keys()) {
            Some(until) => syslog::with_year(&text[range.clone()], until),
            None => logfmt::unescaped(text, range.clone()),
        };
        rewritten.map_or(Cow::Borrowed(&text[range]), Cow::Owned)
    }
}

/// The whole lines that are not blank, without their ends.
fn lines(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    memchr::memchr2_iter(b'\n', b'\r', text).filter_map(move |end| {
        let start = std::mem::replace(&mut next, end + 1);
        (!text[start..end].trim_ascii_start().is_empty()).then_some(start..end)
    })
}

/// A position in a line.
struct Cursor<'a> {
    line: &'a [u8],
    at: usize,
}

impl Cursor<'_> {
    fn rest(&self) -> &[u8] {
        &self.line[self.at..]
    }

    fn eat(&mut self, text: &[u8]) -> Option<()> {
        self.rest().starts_with(text).then(|| self.at += text.len())
    }

    /// All up to the next space or the end, which must be something. The space is passed too.
    #[inline]
    fn word(&mut self) -> Option<Range<usize>> {
        let start = self.at;
        let end = self.rest().iter().position(|&byte| byte == b' ').map_or(self.line.len(), |at| start + at);
        self.at = self.line.len().min(end + 1);
        (start < end).then_some(start..end)
    }

    /// All up to the next `end`, which is passed too.
    #[inline]
    fn until(&mut self, end: u8) -> Option<Range<usize>> {
        let start = self.at;
        self.at += memchr::memchr(end, self.rest())? + 1;
        Some(start..self.at - 1)
    }

    /// All up to the first quote that no backslash escapes and that `closes`, given what follows it.
    #[inline]
    fn until_quote(&mut self, closes: impl Fn(&[u8]) -> bool) -> Option<Range<usize>> {
        let start = self.at;
        loop {
            let before = self.until(b'"')?;
            let escapes = self.line[before.clone()].iter().rev().take_while(|&&byte| byte == b'\\').count();
            if escapes % 2 == 0 && closes(self.rest()) {
                return Some(start..before.end);
            }
        }
    }

    /// A field that is only `-` is null.
    #[inline]
    fn unless_dash(&self, field: Range<usize>) -> Range<usize> {
        if self.line[field.clone()] == *b"-" { 0..0 } else { field }
    }
}
