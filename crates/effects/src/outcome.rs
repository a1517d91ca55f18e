use std::fmt;
use std::time::Duration;

/// How a row's call ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The HTTP status or exit code, if there was one.
    pub status: Option<i32>,
    /// The reply's body, the command's standard output, or the closure's result.
    pub output: Option<String>,
    /// Why the call failed, if it did.
    pub error: Option<String>,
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

/// Why one attempt failed, and whether another may follow. Any error converts to a permanent one.
#[derive(Clone, Debug)]
pub struct Failure {
    pub(crate) message: String,
    pub(crate) retry: Retry,
    pub(crate) pause: Option<Duration>,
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

    /// Holds back every job for this long, as `Retry-After` does.
    #[must_use]
    pub fn pause_all(self, pause: Duration) -> Self {
        Self { pause: Some(pause), ..self }
    }

    pub(crate) fn new(message: impl fmt::Display, retry: Retry) -> Self {
        Self { message: message.to_string(), retry, pause: None }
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

/// Says which limit a reply passed, and how to raise it.
pub(crate) fn too_large(limit: usize) -> Failure {
    Failure::permanent(format!("the reply is larger than {limit} bytes; raise --max-reply-size"))
}

pub(crate) fn timed_out(timeout: Duration) -> String {
    format!("timed out after {timeout:?}")
}
