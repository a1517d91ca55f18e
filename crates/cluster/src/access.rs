//! Who may call a port of ours: a process of the same version that has the token.
//!
//! Both travel in the user agent, the one header that all of Ballista's clients let us set.

use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use subtle::ConstantTimeEq;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::header::USER_AGENT;
use tonic::codegen::http::{Request, Response};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Endpoint, Server};

use crate::{Error, Result};

pub(crate) const TOKEN_VARIABLE: &str = "CHUNKMILL_TOKEN";
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// A plan lists every piece of every file that it reads.
pub(crate) const MESSAGE_BYTES: usize = 1 << 30;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A machine that is switched off closes no connection, so silence is probed.
const PROBE_AFTER: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// The shared secret in hexadecimal, which any header can hold. It is empty if there is none.
#[derive(Clone)]
pub(crate) struct Token(Arc<str>);

impl Token {
    pub fn new(secret: &[u8]) -> Self {
        Self(hex::encode(secret).into())
    }

    pub fn from_env() -> Self {
        Self::new(std::env::var_os(TOKEN_VARIABLE).unwrap_or_default().as_encoded_bytes())
    }

    /// Makes the calls through `endpoint` say who we are, and fail when the other end is gone.
    pub fn dress(&self, endpoint: Endpoint) -> Result<Endpoint, tonic::transport::Error> {
        endpoint
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PROBE_AFTER)
            .keep_alive_timeout(PROBE_TIMEOUT)
            .user_agent(format!("chunkmill/{VERSION} token/{}", self.0))
    }

    fn admit(&self, request: &Request<Body>) -> Result<(), Status> {
        let agent = request.headers().get(USER_AGENT).and_then(|agent| agent.to_str().ok());
        let part = |name| agent?.split(' ').find_map(|part| part.strip_prefix(name));
        let shown = part("token/").unwrap_or_default();
        if !self.0.is_empty() && !bool::from(shown.as_bytes().ct_eq(self.0.as_bytes())) {
            let fault = if shown.is_empty() { "is not set" } else { "is wrong" };
            return Err(Status::unauthenticated(format!("{TOKEN_VARIABLE} {fault}")));
        }
        match part("chunkmill/") {
            Some(VERSION) => Ok(()),
            other => Err(Status::failed_precondition(format!(
                "it runs chunkmill {VERSION} and this is {}; a cluster needs one version throughout",
                other.unwrap_or("another program")
            ))),
        }
    }

    /// Opens a port at `HOST` or `HOST:PORT`.
    pub fn listen(&self, address: &str, default_port: u16) -> Result<(TcpListener, SocketAddr)> {
        let wanted = resolve(address, default_port)?;
        if !wanted.ip().is_loopback() && self.0.is_empty() {
            return Err(Error::Usage(format!(
                "other machines could reach {address}, so it needs a token; \
                 set {TOKEN_VARIABLE} to the same secret for the scheduler, the workers and the clients"
            )));
        }
        let open = || {
            let listener = TcpListener::bind(wanted)?;
            listener.set_nonblocking(true)?;
            listener.local_addr().map(|bound| (listener, bound))
        };
        open().map_err(Error::io(format!("listen on {wanted}")))
    }

    /// Starts to answer the callers that are admitted, on the current runtime.
    pub fn serve<F>(
        self,
        listener: TcpListener,
        answer: impl Fn(Request<Body>) -> F + Clone + Send + 'static,
    ) -> Result<()>
    where
        F: Future<Output = Result<Response<Body>, Infallible>> + Send + 'static,
    {
        let gate = tower::service_fn(move |request| {
            let answer = self.admit(&request).map(|()| answer(request));
            async {
                match answer {
                    Ok(answer) => answer.await,
                    Err(refusal) => Ok(refusal.into_http()),
                }
            }
        });
        let listener = tokio::net::TcpListener::from_std(listener).map_err(Error::io("listen"))?;
        let callers = TcpIncoming::from(listener).with_nodelay(Some(true));
        tokio::spawn(Server::builder().serve_with_incoming(gate, callers));
        Ok(())
    }
}

/// The address that `HOST` or `HOST:PORT` stands for.
pub(crate) fn resolve(address: &str, default_port: u16) -> Result<SocketAddr> {
    let found = address.to_socket_addrs().or_else(|_| (address, default_port).to_socket_addrs());
    // `localhost` often has both kinds, and all must take the same.
    let first = found.ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    first.ok_or_else(|| Error::Usage(format!("cannot find the address '{address}'; write it as HOST:PORT")))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No test can start a process of another version.
    #[test]
    fn another_version_is_refused_by_name() {
        let from = |version: &str| {
            let request =
                Request::builder().header(USER_AGENT, format!("chunkmill/{version} token/ tonic/0"));
            Token::new(b"").admit(&request.body(Body::empty()).unwrap())
        };
        assert!(from(VERSION).is_ok());
        let refusal = Error::of_call("there:1", &from("0.0.1").unwrap_err()).to_string();
        assert!(
            refusal.contains(&format!("there:1 refuses us: it runs chunkmill {VERSION} and this is 0.0.1"))
        );
    }
}
