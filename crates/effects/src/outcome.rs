use std::fmt;
use std::time::Duration;

use serde_json::{Map, Value as Json};

/// How a row's call ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The HTTP status or exit code, if there was one.
    pub status: Option<i32>,
    /// The reply's body, the command's standard output, or the closure's result. A reply that is not text
    /// fails its row. For an item or a row of a batch it is that part, and for a saved reply the file's path.
    pub output: Option<String>,
    /// Why the call failed, if it did.
    pub error: Option<String>,
    /// The kind of failure, if it is one that a setting can mend.
    pub failure_kind: Option<FailureKind>,
    /// How often the call was tried: 0 if it never was.
    pub attempts: u32,
    /// Which page of its row this is, from 1.
    pub page: Option<u32>,
    /// The reply's headers that were [asked for](crate::Each::keep_header), with names in lower case.
    pub headers: Vec<(String, String)>,
    /// The command's standard error, if that was [asked for](crate::Each::keep_stderr).
    pub stderr: Option<String>,
    /// How long the last attempt took, if that was [asked for](crate::Each::keep_time).
    pub time: Option<Duration>,
}

impl Outcome {
    /// Whether the call succeeded.
    pub fn is_ok(&self) -> bool {
        self.error.is_none()
    }

    /// One of [`headers`](Self::headers). The values of one that came more than once have commas between them.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(kept, _)| kept.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// The error without what is particular to one row, such as `HTTP 404 Not Found` or `exit code 2`.
    pub fn cause(&self) -> Option<&str> {
        self.error.as_deref()?.split(": ").next()?.split(" (").next()
    }

    /// The size of the text that it holds.
    pub fn bytes(&self) -> usize {
        self.output.iter().chain(&self.stderr).map(String::len).sum()
    }

    pub(crate) fn failed(self, failure: Failure) -> Self {
        Self { error: Some(failure.message), failure_kind: failure.kind, ..self }
    }

    /// The fields that most calls lack, as a journal stores them.
    pub(crate) fn details(&self) -> Option<String> {
        let headers = self.headers.iter().map(|(name, value)| (name.clone(), value.as_str().into()));
        let details = [
            ("page", self.page.map(Json::from)),
            ("headers", (!self.headers.is_empty()).then(|| Json::Object(headers.collect()))),
            ("stderr", self.stderr.as_deref().map(Json::from)),
            ("seconds", self.time.map(|time| time.as_secs_f64().into())),
        ];
        let details: Map<_, _> =
            details.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect();
        (!details.is_empty()).then(|| Json::Object(details).to_string())
    }

    pub(crate) fn from_details(json: Option<String>) -> Self {
        let Some(details) = json.and_then(|json| json.parse::<Json>().ok()) else { return Self::default() };
        let headers = details["headers"].as_object().into_iter().flatten();
        Self {
            page: details["page"].as_u64().and_then(|page| page.try_into().ok()),
            headers: headers
                .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())))
                .collect(),
            stderr: details["stderr"].as_str().map(String::from),
            time: details["seconds"].as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
            ..Self::default()
        }
    }

    pub(crate) fn not_called(reason: impl Into<String>) -> Self {
        Self { error: Some(reason.into()), ..Self::default() }
    }
}

/// The failures that a setting can mend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FailureKind {
    /// The reply is larger than [`Each::max_reply_bytes`](crate::Each::max_reply_bytes).
    ReplyTooLarge,
    /// A POST was answered with 301 or 302, and neither is among [`Http::ok_statuses`](crate::Http::ok_statuses).
    PostRedirected,
    /// The server refused the call for longer than [`Each::max_wait`](crate::Each::max_wait).
    Throttled,
    /// The server answered 401 to a login that all rows share.
    Unauthorized,
    /// The reply to a batch does not fit the [`Split`](crate::Split).
    ReplyNotSplit,
}

impl FailureKind {
    pub(crate) const ALL: [Self; 5] =
        [Self::ReplyTooLarge, Self::PostRedirected, Self::Throttled, Self::Unauthorized, Self::ReplyNotSplit];
}

/// Why one attempt failed, and whether another may follow. Any error converts to a permanent one.
#[derive(Clone, Debug)]
pub struct Failure {
    pub(crate) message: String,
    pub(crate) retry: Retry,
    pub(crate) kind: Option<FailureKind>,
    pub(crate) throttle: Option<Throttle>,
}

/// A server's request to slow down.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Throttle {
    pub(crate) retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Retry {
    Never,
    /// The call may have taken effect, so only the user can say that repeating it is harmless.
    IfAsked,
    Safe,
    /// The result is not ready yet, and may be after this long.
    Poll(Option<Duration>),
}

impl Failure {
    /// A failure that trying again will not mend.
    pub fn permanent(message: impl fmt::Display) -> Self {
        Self::new(message, Retry::Never)
    }

    /// A failure that is retried.
    pub fn transient(message: impl fmt::Display) -> Self {
        Self::new(message, Retry::Safe)
    }

    pub(crate) fn new(message: impl fmt::Display, retry: Retry) -> Self {
        Self { message: message.to_string(), retry, kind: None, throttle: None }
    }

    pub(crate) fn of_kind(self, kind: FailureKind) -> Self {
        Self { kind: Some(kind), ..self }
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::permanent(error)
    }
}

/// What one try brought back.
#[derive(Default)]
pub(crate) struct Attempt {
    pub(crate) status: Option<i32>,
    pub(crate) output: Option<String>,
    pub(crate) failure: Option<Failure>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) stderr: Option<String>,
}

impl From<Failure> for Attempt {
    fn from(failure: Failure) -> Self {
        Self { failure: Some(failure), ..Self::default() }
    }
}

pub(crate) fn too_large(limit: usize) -> Failure {
    Failure::permanent(format!("the reply is larger than {limit} bytes")).of_kind(FailureKind::ReplyTooLarge)
}

/// `bytes` as text. Replacing what is not UTF-8 would record a ruined reply as a success.
pub(crate) fn utf8(bytes: Vec<u8>) -> Result<String, Failure> {
    String::from_utf8(bytes).map_err(|error| {
        let at = error.utf8_error().valid_up_to();
        Failure::permanent(format!("the call was made, but its reply is not UTF-8 text (at byte {at})"))
    })
}

pub(crate) fn timed_out(timeout: Duration) -> String {
    format!("timed out after {timeout:?}")
}
