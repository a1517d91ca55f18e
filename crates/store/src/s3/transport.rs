//! What lies between `object_store` and the network, for the ways of S3 that it does not know.

use std::error::Error as StdError;
use std::io::{self, ErrorKind};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    SpawnedReqwestConnector,
};
use object_store::{Certificate, ClientOptions};
use regex::bytes::Regex;
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::keys::mend_listing;

/// S3 answers a copy, or the end of an upload in parts, only when it has moved all the bytes.
const COPY_TIME: Duration = Duration::from_secs(15 * 60);
/// The progress of an upload cannot be seen, so it is given the time that it takes at this rate.
const SLOWEST_BYTES_PER_SECOND: u64 = 32 << 10;
/// A server that has never answered is more likely misspelled than down, so it gets only this many tries.
const FIRST_CONNECTS: usize = 4;

/// A failure that no retry would cure, in the user's terms.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Debug)]
pub struct Connector {
    pub runtime: Handle,
    /// How long a server may send nothing. A limit on the whole request would fail large ones.
    pub silence: Duration,
    pub roots: Vec<Certificate>,
    /// The address of a container's credentials, and the `Authorization` for it.
    pub container_token: Option<(String, String)>,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let mut options = options.clone().with_timeout_disabled();
        for root in &self.roots {
            options = options.with_root_certificate(root.clone());
        }
        Ok(HttpClient::new(Transport {
            client: SpawnedReqwestConnector::new(self.runtime.clone()).connect(&options)?,
            settings: self.clone(),
            has_answered: AtomicBool::new(false),
            failed_connects: AtomicUsize::new(0),
        }))
    }
}

#[derive(Debug)]
struct Transport {
    client: HttpClient,
    settings: Connector,
    has_answered: AtomicBool,
    failed_connects: AtomicUsize,
}

fn refusal(kind: ErrorKind, message: String) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, Refusal { kind, message })
}

fn silent(_: tokio::time::error::Elapsed) -> HttpError {
    HttpError::new(HttpErrorKind::Timeout, io::Error::new(ErrorKind::TimedOut, "the server has gone silent"))
}

pub fn access_refused(code: Option<&str>) -> Refusal {
    let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
    let message =
        format!("access is refused{code}; check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION");
    Refusal { kind: ErrorKind::PermissionDenied, message }
}

impl Transport {
    async fn send(&self, request: HttpRequest, patience: Duration) -> Result<HttpResponse, HttpError> {
        let server = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        let upload = Duration::from_secs(request.body().content_length() as u64 / SLOWEST_BYTES_PER_SECOND);
        let response = timeout(patience + upload, self.client.execute(request)).await.map_err(silent)?;
        match response {
            Err(error)
                if error.kind() == HttpErrorKind::Connect
                    && !self.has_answered.load(Relaxed)
                    && self.failed_connects.fetch_add(1, Relaxed) + 1 >= FIRST_CONNECTS =>
            {
                let first: &dyn StdError = &error;
                let cause =
                    std::iter::successors(Some(first), |&error| error.source()).last().unwrap_or(first);
                Err(refusal(ErrorKind::NotConnected, format!("cannot connect to {server}: {cause}")))
            }
            response => response.inspect(|_| self.has_answered.store(true, Relaxed)),
        }
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        static CODE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("<Code>([A-Za-z]+)</Code>").expect("it is valid"));

        if let Some((address, token)) = &self.settings.container_token
            && *request.uri() == **address
        {
            let token = token.parse().map_err(|cause| HttpError::new(HttpErrorKind::Unknown, cause))?;
            request.headers_mut().insert("authorization", token);
        }
        let has_parameter =
            |name| request.uri().query().is_some_and(|query| query.split('&').any(|it| it.starts_with(name)));
        let is_listing = has_parameter("list-type=");
        let is_copy = request.headers().contains_key("x-amz-copy-source")
            || request.method() == "POST" && has_parameter("uploadId=");
        let patience = if is_copy { COPY_TIME.max(self.settings.silence) } else { self.settings.silence };

        // Every reply is a range or a small document, which its reader would gather anyway.
        let (mut head, body) = self.send(request, patience).await?.into_parts();
        let (mut pieces, mut gathered) = (body.bytes_stream(), Vec::new());
        let broken = |cause| HttpError::new(HttpErrorKind::Interrupted, cause);
        while let Some(piece) = timeout(patience, pieces.try_next()).await.map_err(silent)?.map_err(broken)? {
            gathered.push(piece);
        }
        let mut body = gathered.concat();

        if head.status.is_client_error() {
            match CODE.captures(&body).and_then(|found| str::from_utf8(found.get(1)?.as_bytes()).ok()) {
                // S3 sends this with status 400, which is not retried.
                Some("RequestTimeout") => head.status = 408.try_into().expect("it is a status"),
                Some("NoSuchBucket") => {
                    return Err(refusal(ErrorKind::Other, "there is no such bucket".into()));
                }
                code @ Some(
                    "AccessDenied" | "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken",
                ) => {
                    return Err(HttpError::new(HttpErrorKind::Unknown, access_refused(code)));
                }
                _ => {}
            }
        } else if is_listing {
            body = mend_listing(&body);
        }
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}
