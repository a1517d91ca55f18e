//! A port of the cluster. It answers only a process that has the token and runs the same version.

use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener};

use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::header::USER_AGENT;
use tonic::codegen::http::{Request, Response};
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use super::protocol::{USER_AGENT_PREFIX, VERSION, resolve};
use super::tls::Credentials;
use crate::error::{Error, Result};

pub struct Port {
    pub address: SocketAddr,
    listener: TcpListener,
    server: Server,
}

impl Port {
    /// Opens `HOST` or `HOST:PORT`, and by default loopback.
    pub fn open(address: Option<&str>, default_port: u16, credentials: &Credentials) -> Result<Self> {
        let wanted = resolve(address.unwrap_or("127.0.0.1"), default_port)?;
        if !wanted.ip().is_loopback() && !credentials.is_strong {
            return Err(Error::ShortToken { address: wanted });
        }
        let server =
            Server::builder().tls_config(credentials.for_server()).map_err(Error::setup("set up TLS"))?;
        let open = || {
            let listener = TcpListener::bind(wanted)?;
            listener.set_nonblocking(true)?;
            Ok(Self { address: listener.local_addr()?, listener, server })
        };
        open().map_err(Error::io(format!("listen on {wanted}")))
    }

    /// Starts to answer, on the current runtime.
    pub fn serve<F>(self, answer: impl Fn(Request<Body>) -> F + Clone + Send + 'static) -> Result<()>
    where
        F: Future<Output = Result<Response<Body>, Infallible>> + Send + 'static,
    {
        let service = tower::service_fn(move |request| {
            let answer = check_version(&request).map(|()| answer(request));
            async {
                match answer {
                    Ok(answer) => answer.await,
                    Err(refusal) => Ok(refusal.into_http()),
                }
            }
        });
        let listener = tokio::net::TcpListener::from_std(self.listener).map_err(Error::io("listen"))?;
        let callers = TcpIncoming::from(listener).with_nodelay(Some(true));
        tokio::spawn(self.server.serve_with_incoming(service, callers));
        Ok(())
    }
}

fn check_version(request: &Request<Body>) -> Result<(), Status> {
    let agent = request.headers().get(USER_AGENT).and_then(|agent| agent.to_str().ok()).unwrap_or_default();
    match agent.split(' ').find_map(|part| part.strip_prefix(USER_AGENT_PREFIX)) {
        Some(VERSION) => Ok(()),
        other => Err(Status::failed_precondition(format!(
            "it runs chunkmill {VERSION} and this is {}; a cluster needs one version throughout",
            other.unwrap_or("another program")
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No test can start a process of another version.
    #[test]
    fn another_version_is_refused_by_name() {
        let from = |version: &str| {
            let request = Request::builder().header(USER_AGENT, format!("chunkmill/{version} tonic/0"));
            check_version(&request.body(Body::empty()).unwrap())
        };
        assert!(from(VERSION).is_ok());
        let refusal = from("0.0.1").unwrap_err();
        assert_eq!(refusal.code(), tonic::Code::FailedPrecondition);
        assert!(refusal.message().contains(&format!("it runs chunkmill {VERSION} and this is 0.0.1")));
    }
}
