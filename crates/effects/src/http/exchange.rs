//! Sends a row's request, follows its redirects, and judges the reply.

use std::cell::RefCell;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use chunkmill_flow::pace::Pacer;
use rustls::CertificateError;
use ureq::http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, RETRY_AFTER};
use ureq::http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use ureq::{AsSendBody, Body, Error, Proxy};
use url::{Position, Url};

use super::client::Client;
use super::connection::DEFAULT_TIMEOUT;
use super::cookies::Cookies;
use super::url::{basic_auth, is_web};
use super::{connection, content};
use crate::action::Call;
use crate::file::Download;
use crate::outcome::{Attempt, Failure, FailureKind, Retry, Throttle, timed_out, too_large};

const MAX_REDIRECTS: usize = 10;
/// A `Retry-After` of 31 years or more is a Unix time: in seconds, or from a thousand times this in milliseconds.
const LEAST_UNIX_TIME: f64 = 1e9;

pub(super) struct Exchange<'a> {
    pub(super) client: &'a Client,
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    /// With the type that stands in for the user's at another origin.
    pub(super) body: Option<(Payload, &'static str)>,
    pub(super) save_to: Option<&'a Path>,
    /// Where the server has said to poll.
    pub(super) result_at: RefCell<Option<Hop>>,
}

pub(super) enum Payload {
    Text(String),
    File(PathBuf),
}

/// The request as redirects have changed it.
#[derive(Clone)]
pub(super) struct Hop {
    url: Url,
    /// A 303, or a status that is polled, has said that the request is done, and where its result is.
    became_get: bool,
    left_origin: bool,
    cookies: Cookies,
}

impl Call for Exchange<'_> {
    fn attempt(&self, pacer: &Pacer) -> Attempt {
        let mut attempt = self.follow(pacer).unwrap_or_else(Attempt::from);
        let message = attempt.failure.as_mut().map(|failure| &mut failure.message);
        let headers = attempt.headers.iter_mut().map(|(_, value)| value);
        let is_path = self.save_to.is_some() && message.is_none();
        let reply = attempt.output.iter_mut().filter(|_| !is_path);
        reply.chain(message).chain(headers).for_each(|text| self.client.secrets.mask(text));
        attempt
    }
}

impl Exchange<'_> {
    fn follow(&self, pacer: &Pacer) -> Result<Attempt, Failure> {
        let first = || Hop {
            url: self.url.clone(),
            became_get: false,
            left_origin: false,
            cookies: Cookies::default(),
        };
        let mut hop = self.result_at.borrow().clone().unwrap_or_else(first);
        let timeout = self.client.limits.timeout;
        let mut time_left = timeout.or(self.save_to.is_none().then_some(DEFAULT_TIMEOUT));
        let less =
            |left: Option<Duration>, since: Instant| left.map(|left| left.saturating_sub(since.elapsed()));
        for redirects in 0..=MAX_REDIRECTS {
            // The server counts every request against its rate.
            if redirects > 0 && !pacer.admit_follow_up() {
                return Err(Failure::permanent("interrupted"));
            }
            let (started, proxy) = (Instant::now(), self.client.proxies.for_url(&hop.url)?);
            let mut response = match self.send(&hop, proxy.clone(), time_left, true) {
                Err(error) if connection::is_stale(&error) => {
                    self.send(&hop, proxy, less(time_left, started), false)
                }
                sent => sent,
            }
            .map_err(|error| self.transport_failure(&error, redirects > 0))?;
            let status = response.status().as_u16();
            let body = match self.save_to.filter(|_| self.client.is_ok(status)) {
                Some(path) => self.save_body(&mut response, path, pacer),
                None => self.read_body(&mut response),
            };
            let is_redirect = matches!(status, 301..=303 | 307 | 308) && !self.client.is_ok(status);
            let is_polled = response.status().is_success() && self.client.retry_statuses.contains(&status);
            let Some(location) = response.headers().get(LOCATION).filter(|_| is_redirect || is_polled) else {
                return Ok(self.judge(&response, body, &hop));
            };
            let target = hop.url.join(&String::from_utf8_lossy(location.as_bytes())).ok().filter(is_web);
            let target = target
                .ok_or_else(|| Failure::permanent("redirected to something that is not an HTTP URL"))?;
            if matches!(status, 301 | 302) && self.client.method == Method::POST && !hop.became_get {
                let failure = Some(post_redirected(response.status(), &target));
                return Ok(Attempt {
                    status: Some(status.into()),
                    output: body.ok(),
                    failure,
                    ..Attempt::default()
                });
            }
            hop.cookies.store(&hop.url, response.headers());
            hop.url = target;
            hop.left_origin |= hop.url.origin() != self.url.origin();
            hop.became_get |= (status == 303 && self.client.method != Method::HEAD) || is_polled;
            if is_polled {
                self.result_at.replace(Some(hop.clone()));
                return Ok(self.judge(&response, body, &hop));
            }
            if hop.left_origin && !hop.became_get && self.client.has_secret_body {
                return Err(Failure::permanent(
                    "redirected to another origin, which must not get the body's secret",
                ));
            }
            time_left = less(time_left, started);
        }
        Err(Failure::permanent(format!("more than {MAX_REDIRECTS} redirects")))
    }

    fn send(
        &self,
        hop: &Hop,
        proxy: Option<Proxy>,
        timeout: Option<Duration>,
        may_reuse: bool,
    ) -> Result<Response<Body>, Error> {
        let method = if hop.became_get { &Method::GET } else { &self.client.method };
        let uri = format!("{}://{}", hop.url.scheme(), &hop.url[Position::BeforeHost..Position::AfterQuery]);
        let mut request = Request::builder().method(method).uri(uri).body(())?;
        *request.headers_mut() = self.headers_for(hop)?;
        match self.body.as_ref().filter(|_| !hop.became_get) {
            Some((Payload::Text(body), _)) => {
                self.run(request.map(|()| body.as_str()), proxy, timeout, may_reuse)
            }
            Some((Payload::File(path), _)) => {
                let file = File::open(path).map_err(|cause| Error::Other(unreadable(path, &cause).into()))?;
                self.run(request.map(|()| file), proxy, timeout, may_reuse)
            }
            // Some servers insist on a length, even of nothing.
            None if [Method::POST, Method::PUT, Method::PATCH].contains(method) => {
                self.run(request.map(|()| ""), proxy, timeout, may_reuse)
            }
            None => self.run(request, proxy, timeout, may_reuse),
        }
    }

    /// Any header of the user's may be a credential, so none goes to another origin.
    fn headers_for(&self, hop: &Hop) -> Result<HeaderMap, ureq::http::Error> {
        let mut headers = if hop.left_origin { HeaderMap::new() } else { self.headers.clone() };
        if hop.became_get {
            headers.remove(CONTENT_TYPE);
            headers.remove(CONTENT_LENGTH);
        } else if let Some((_, content_type)) = self.body {
            headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
        }
        if let Some(login) =
            basic_auth(&hop.url).or_else(|| basic_auth(&self.url).filter(|_| !hop.left_origin))
        {
            headers.entry(AUTHORIZATION).or_insert(HeaderValue::try_from(login)?);
        }
        hop.cookies.add_to(&hop.url, &mut headers);
        Ok(headers)
    }

    fn run(
        &self,
        request: Request<impl AsSendBody>,
        proxy: Option<Proxy>,
        timeout: Option<Duration>,
        may_reuse: bool,
    ) -> Result<Response<Body>, Error> {
        let agent = self.client.agents.get(proxy.is_some() || request.uri().scheme_str() == Some("https"));
        let request = agent.configure_request(request).proxy(proxy).timeout_global(timeout);
        let request =
            if timeout.is_none() { request.timeout_connect(Some(DEFAULT_TIMEOUT)) } else { request };
        agent.run(if may_reuse { request } else { request.max_idle_age(Duration::ZERO) }.build())
    }

    fn read_body(&self, response: &mut Response<Body>) -> Result<String, Failure> {
        let limit = self.client.limits.max_text_bytes();
        let body = content::read_at_most(response.body_mut().as_reader(), limit)
            .map_err(|error| self.transport_failure(&error.into(), true))?
            .ok_or_else(|| too_large(limit))?;
        content::text(body, response.headers(), limit, self.retry(true))
    }

    fn save_body(
        &self,
        response: &mut Response<Body>,
        path: &Path,
        pacer: &Pacer,
    ) -> Result<String, Failure> {
        let (headers, mut block) = (response.headers().clone(), vec![0; 64 << 10]);
        let mut download = Download::start(path, self.client.limits.max_reply_bytes)?;
        let mut bytes = content::bytes(response.body_mut().as_reader(), &headers)?;
        loop {
            match bytes.read(&mut block) {
                // A reply that an abort has cut off can look whole.
                _ if pacer.is_aborted() => return Err(Failure::permanent("interrupted")),
                Ok(0) => return download.finish(),
                Ok(count) => download.write(&block[..count])?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(self.transport_failure(&error.into(), true)),
            }
        }
    }

    fn kept_headers(&self, reply: &HeaderMap) -> Vec<(String, String)> {
        let kept = self.client.kept_headers.iter().filter(|name| reply.contains_key(*name)).map(|name| {
            let values: Vec<_> =
                reply.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
            (name.to_string(), values.join(", "))
        });
        kept.collect()
    }

    fn judge(&self, response: &Response<Body>, body: Result<String, Failure>, hop: &Hop) -> Attempt {
        let status = response.status();
        let failure = if self.client.is_ok(status.as_u16()) {
            body.as_ref().err().cloned()
        } else {
            let retry_after = response.headers().get(RETRY_AFTER);
            let is_refusal = status == StatusCode::TOO_MANY_REQUESTS
                || (status == StatusCode::FORBIDDEN && retry_after.is_some());
            let is_chosen = self.client.retry_statuses.contains(&status.as_u16());
            let retry = match status {
                // A refused request was not acted on, but the one before a 303 was.
                _ if is_refusal => self.retry(hop.became_get),
                _ if is_chosen && status.is_success() => Retry::Poll(retry_after.and_then(time_to_wait)),
                _ if is_chosen => Retry::Safe,
                _ if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT => self.retry(true),
                _ => Retry::Never,
            };
            let is_throttled =
                is_refusal || (matches!(retry, Retry::Safe | Retry::IfAsked) && retry_after.is_some());
            let throttle = is_throttled.then(|| Throttle { retry_after: retry_after.and_then(time_to_wait) });
            let is_unauthorized =
                status == StatusCode::UNAUTHORIZED && self.client.has_one_login && !hop.left_origin;
            let kind = is_unauthorized.then_some(FailureKind::Unauthorized);
            Some(Failure { throttle, kind, ..Failure::new(describe(status), retry) })
        };
        let headers = self.kept_headers(response.headers());
        Attempt { status: Some(status.as_u16().into()), output: body.ok(), failure, headers, stderr: None }
    }

    fn transport_failure(&self, error: &Error, arrived_before: bool) -> Failure {
        let (error, may_have_arrived) = connection::examine(error);
        let retry = self.retry(arrived_before || may_have_arrived);
        match error {
            Error::Timeout(_) => Failure::new(timed_out(self.timeout()), retry),
            // This is how a refused certificate arrives.
            Error::Io(cause) if cause.kind() == io::ErrorKind::InvalidData => tls_failure(cause),
            Error::Io(cause) if may_have_arrived => {
                Failure::new(format!("the connection was lost: {cause}"), retry)
            }
            Error::Io(cause) => Failure::new(format!("cannot connect: {cause}"), retry),
            Error::HostNotFound
            | Error::ConnectionFailed
            | Error::ConnectProxyFailed(_)
            | Error::Protocol(_) => Failure::new(error, retry),
            Error::Other(cause) => Failure::permanent(cause),
            _ => Failure::permanent(error),
        }
    }

    fn retry(&self, may_have_arrived: bool) -> Retry {
        let is_idempotent = self.client.method.is_idempotent() || self.result_at.borrow().is_some();
        if may_have_arrived && !is_idempotent { Retry::IfAsked } else { Retry::Safe }
    }

    fn timeout(&self) -> Duration {
        self.client.limits.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }
}

fn unreadable(path: &Path, cause: &io::Error) -> String {
    format!("cannot read the body: {}: {cause}", path.display())
}

fn describe(status: StatusCode) -> String {
    format!("HTTP {} {}", status.as_u16(), status.canonical_reason().unwrap_or_default())
        .trim_end()
        .to_owned()
}

/// These statuses do not say whether the POST was acted on. A GET in its place would pass for a write that was
/// never made, and sending it again could make the write twice.
fn post_redirected(status: StatusCode, target: &Url) -> Failure {
    // The login and the query may be secret.
    let target = format!("{}{}", target.origin().ascii_serialization(), target.path());
    let message =
        format!("{}: the POST was redirected to {target}, and may not have been acted on", describe(status));
    Failure::permanent(message).of_kind(FailureKind::PostRedirected)
}

fn tls_failure(cause: &io::Error) -> Failure {
    let is_authority =
        |other: &rustls::OtherError| matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity));
    Failure::permanent(match cause.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(CertificateError::Other(other))) if is_authority(other) => {
            "the server's certificate is marked as an authority's, as `openssl req -x509` does by default; \
             make it with `-addext basicConstraints=critical,CA:FALSE` and a subjectAltName"
                .to_owned()
        }
        Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
            "the server's certificate has an unknown issuer; to trust it, name its file in SSL_CERT_FILE"
                .to_owned()
        }
        _ => cause.to_string(),
    })
}

/// `Retry-After` is a number of seconds or a date. Some servers send a Unix time instead.
fn time_to_wait(retry_after: &HeaderValue) -> Option<Duration> {
    let text = retry_after.to_str().ok()?.trim();
    let until = match text.parse::<f64>() {
        Ok(seconds) if seconds < LEAST_UNIX_TIME => {
            return Duration::try_from_secs_f64(seconds).ok().filter(|wait| !wait.is_zero());
        }
        Ok(time) => {
            let seconds = if time < LEAST_UNIX_TIME * 1000.0 { time } else { time / 1000.0 };
            SystemTime::UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?)?
        }
        Err(_) => httpdate::parse_http_date(text).ok()?,
    };
    until.duration_since(SystemTime::now()).ok()
}

impl fmt::Display for Exchange<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.client.method, self.url)?;
        for (name, value) in &self.headers {
            write!(formatter, "\n  {name}: {}", String::from_utf8_lossy(value.as_bytes()))?;
        }
        match &self.body {
            Some((Payload::Text(body), _)) => write!(formatter, "\n  {body}"),
            Some((Payload::File(path), _)) => write!(formatter, "\n  < {}", path.display()),
            None => Ok(()),
        }
    }
}
