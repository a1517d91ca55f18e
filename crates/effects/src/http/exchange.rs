//! Sends a row's request, follows its redirects, and judges the reply.

use std::fmt;
use std::io::{self, Read};
use std::time::{Duration, Instant, SystemTime};

use ureq::http::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION, RETRY_AFTER};
use ureq::http::{Method, Request, Response, StatusCode};
use ureq::{AsSendBody, Body, Error, Proxy};
use url::{Position, Url};

use super::headers::Header;
use super::url::is_web;
use super::{BoundHttp, agent};
use crate::effect::Call;
use crate::outcome::{Attempt, Retry, timed_out, too_large};
use crate::pace::Pace;
use crate::{Failure, Row};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REDIRECTS: usize = 10;

pub(super) struct Exchange<'a> {
    pub(super) http: &'a BoundHttp,
    pub(super) row: Row<'a>,
    pub(super) url: Url,
    pub(super) headers: Vec<Header>,
    pub(super) body: Option<String>,
}

/// The request as redirects have changed it.
struct Hop {
    url: Url,
    became_get: bool,
    left_origin: bool,
}

impl Call for Exchange<'_> {
    fn attempt(&self, pace: &Pace) -> Attempt {
        let mut attempt = self.follow(pace).unwrap_or_else(Attempt::from);
        let message = attempt.failure.as_mut().map(|failure| &mut failure.message);
        attempt.output.iter_mut().chain(message).for_each(|text| self.http.headers.mask(text));
        attempt
    }
}

impl Exchange<'_> {
    fn follow(&self, pace: &Pace) -> Result<Attempt, Failure> {
        let mut hop = Hop { url: self.url.clone(), became_get: false, left_origin: false };
        let mut time_left = self.timeout();
        for redirects in 0..=MAX_REDIRECTS {
            // The server counts every request against its rate.
            if redirects > 0 && !pace.admit_follow_up() {
                return Err(Failure::permanent("interrupted"));
            }
            let (started, proxy) = (Instant::now(), self.http.proxies.for_url(&hop.url)?);
            let mut response = self
                .send(&hop, proxy, time_left)
                .map_err(|error| self.transport_failure(&error, redirects > 0))?;
            let status = response.status();
            let body = self.read_body(&mut response);
            let is_redirect =
                matches!(status.as_u16(), 301..=303 | 307 | 308) && !self.http.is_ok(status.as_u16());
            let Some(location) = response.headers().get(LOCATION).filter(|_| is_redirect) else {
                return Ok(self.judge(&response, body));
            };
            let target = hop.url.join(&String::from_utf8_lossy(location.as_bytes())).ok().filter(is_web);
            hop.url = target
                .ok_or_else(|| Failure::permanent("redirected to something that is not an HTTP URL"))?;
            hop.left_origin |= hop.url.origin() != self.url.origin();
            hop.became_get |= match status.as_u16() {
                301 | 302 => self.http.method == Method::POST,
                303 => self.http.method != Method::HEAD,
                _ => false,
            };
            time_left = time_left.saturating_sub(started.elapsed());
        }
        Err(Failure::permanent(format!("more than {MAX_REDIRECTS} redirects")))
    }

    fn send(&self, hop: &Hop, proxy: Option<Proxy>, timeout: Duration) -> Result<Response<Body>, Error> {
        let method = if hop.became_get { &Method::GET } else { &self.http.method };
        let mut request = Request::builder().method(method).uri(&hop.url[..Position::AfterQuery]);
        for header in &self.headers {
            let describes_body = header.name == CONTENT_TYPE || header.name == CONTENT_LENGTH;
            if !((header.private && hop.left_origin) || (describes_body && hop.became_get)) {
                request = request.header(&header.name, &header.value);
            }
        }
        match self.body.as_deref().filter(|_| !hop.became_get) {
            Some(body) => self.run(request.body(body)?, proxy, timeout),
            // Some servers insist on a length, even of nothing.
            None if [Method::POST, Method::PUT, Method::PATCH].contains(method) => {
                self.run(request.body("")?, proxy, timeout)
            }
            None => self.run(request.body(())?, proxy, timeout),
        }
    }

    fn run(
        &self,
        request: Request<impl AsSendBody>,
        proxy: Option<Proxy>,
        timeout: Duration,
    ) -> Result<Response<Body>, Error> {
        let agent = self.http.agents.get(proxy.is_some() || request.uri().scheme_str() == Some("https"));
        agent.run(agent.configure_request(request).proxy(proxy).timeout_global(Some(timeout)).build())
    }

    /// The limit applies after decompression, which ureq's own does not.
    fn read_body(&self, response: &mut Response<Body>) -> Result<String, Failure> {
        let limit = self.http.limits.max_reply_bytes;
        let mut bytes = Vec::new();
        match response.body_mut().as_reader().take((limit as u64).saturating_add(1)).read_to_end(&mut bytes) {
            Ok(count) if count > limit => Err(too_large(limit)),
            Ok(_) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
            Err(error) => Err(self.transport_failure(&error.into(), true)),
        }
    }

    fn judge(&self, response: &Response<Body>, body: Result<String, Failure>) -> Attempt {
        let status = response.status();
        let failure = if self.http.is_ok(status.as_u16()) {
            body.as_ref().err().cloned()
        } else {
            let message =
                format!("HTTP {} {}", status.as_u16(), status.canonical_reason().unwrap_or_default());
            let may_pass = status.is_server_error()
                || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
            let failure =
                Failure::new(message.trim_end(), if may_pass { self.retry(true) } else { Retry::Never });
            Some(Failure { pause: retry_after(response).filter(|_| may_pass), ..failure })
        };
        Attempt { status: Some(status.as_u16().into()), output: body.ok(), failure }
    }

    fn transport_failure(&self, error: &Error, arrived_before: bool) -> Failure {
        let (error, may_have_arrived) = agent::examine(error);
        let retry = self.retry(arrived_before || may_have_arrived);
        match error {
            Error::Timeout(_) => Failure::new(timed_out(self.timeout()), retry),
            // This is how a refused certificate arrives.
            Error::Io(cause) if cause.kind() == io::ErrorKind::InvalidData => Failure::permanent(cause),
            Error::Io(cause) if may_have_arrived => {
                Failure::new(format!("the connection was lost: {cause}"), retry)
            }
            Error::Io(cause) => Failure::new(format!("cannot connect: {cause}"), retry),
            Error::HostNotFound
            | Error::ConnectionFailed
            | Error::ConnectProxyFailed(_)
            | Error::Protocol(_)
            | Error::Decompress(..) => Failure::new(error, retry),
            _ => Failure::permanent(error),
        }
    }

    fn retry(&self, may_have_arrived: bool) -> Retry {
        if may_have_arrived && !self.http.method.is_idempotent() { Retry::IfAsked } else { Retry::Safe }
    }

    fn timeout(&self) -> Duration {
        self.http.limits.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }
}

/// `Retry-After` is a number of seconds or a date.
fn retry_after(response: &Response<Body>) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok(),
    }
}

impl fmt::Display for Exchange<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.http.method, self.url)?;
        self.http
            .headers
            .display(&self.row)
            .chain(self.body.clone())
            .try_for_each(|line| write!(formatter, "\n  {line}"))
    }
}
