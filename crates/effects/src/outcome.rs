use std::fmt;
use std::time::Duration;

/// How a row's call ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The HTTP status or exit code, if there was one.
    pub status: Option<i32>,
    /// The reply's body, the command's standard output, or the closure's result. A reply that is not text
    /// fails its row.
    pub output: Option<String>,
    /// Why the call failed, if it did.
    pub error: Option<String>,
    /// The kind of failure, if it is one that a setting can mend.
    pub failure_kind: Option<FailureKind>,
    /// How often the call was tried: 0 if it never was.
    pub attempts: u32,
}

impl Outcome {
    /// Whether the call succeeded.
    pub fn is_ok(&self) -> bool {
        self.error.is_none()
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
}

impl FailureKind {
    pub(crate) const ALL: [Self; 3] = [Self::ReplyTooLarge, Self::PostRedirected, Self::Throttled];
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
