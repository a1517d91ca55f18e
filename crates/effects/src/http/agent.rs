//! Sets up the HTTP client: trust, kept connections, and telling a request that never left from one that did.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use ureq::config::Config;
use ureq::http::Uri;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{ConnectionDetails, Connector, DefaultConnector, NextTimeout, Transport};
use ureq::{Agent, Error};

use crate::pace::lock;

const MAX_HEADER_BYTES: usize = 64 << 10;
const ADDRESS_LIFETIME: Duration = Duration::from_secs(30);
const MAX_REMEMBERED_HOSTS: usize = 1024;

/// Reading the system's certificates takes longer than a local request, so plain HTTP does without.
pub(super) struct Agents {
    jobs: usize,
    plain: Agent,
    secure: OnceLock<Agent>,
}

impl Agents {
    pub(super) fn new(jobs: usize) -> Self {
        Self { jobs, plain: agent(jobs, Vec::new()), secure: OnceLock::new() }
    }

    pub(super) fn get(&self, may_use_tls: bool) -> &Agent {
        if !may_use_tls {
            return &self.plain;
        }
        self.secure.get_or_init(|| {
            // Certificates that fail to load show up as an unknown issuer.
            let roots = rustls_native_certs::load_native_certs().certs;
            agent(self.jobs, roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect())
        })
    }

    pub(super) fn shut_down(&self) {
        self.secure.get().into_iter().chain([&self.plain]).for_each(|agent| agent.clone().shutdown());
    }
}

fn agent(jobs: usize, roots: Vec<Certificate<'static>>) -> Agent {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but the S3 client needs it anyway")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::Specific(roots.into()))
        .unversioned_rustls_crypto_provider(Arc::new(provider))
        .build();
    let config = Agent::config_builder()
        .tls_config(tls)
        .proxy(None)
        .user_agent(concat!("chunkmill/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .allow_non_standard_methods(true)
        // ureq would send every header but Authorization and Cookie on to another host.
        .max_redirects(0)
        .max_idle_connections(jobs)
        .max_idle_connections_per_host(jobs)
        .max_response_header_size(MAX_HEADER_BYTES)
        .input_buffer_size(MAX_HEADER_BYTES)
        .output_buffer_size(MAX_HEADER_BYTES)
        .build();
    Agent::with_parts(config, MarkingConnector::default(), CachingResolver::default())
}

/// An error from before any of the request was sent, so that even a POST is safe to try again.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct NotSent(Error);

fn not_sent(error: Error) -> Error {
    Error::Other(Box::new(NotSent(error)))
}

/// The error itself, and whether the server may have got the request.
pub(super) fn examine(error: &Error) -> (&Error, bool) {
    let marked = if let Error::Other(other) = error { other.downcast_ref() } else { None };
    marked.map_or((error, true), |NotSent(inner)| (examine(inner).0, false))
}

#[derive(Debug, Default)]
struct MarkingConnector(DefaultConnector);

impl Connector for MarkingConnector {
    type Out = Box<dyn Transport>;

    fn connect(&self, details: &ConnectionDetails, chained: Option<()>) -> Result<Option<Self::Out>, Error> {
        self.0.connect(details, chained).map_err(not_sent)
    }
}

/// ureq looks the host up, on a new thread, for every request, even one on a kept connection.
#[derive(Debug, Default)]
struct CachingResolver {
    resolver: DefaultResolver,
    known: Mutex<HashMap<String, (Instant, ResolvedSocketAddrs)>>,
}

impl Resolver for CachingResolver {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, Error> {
        let host = uri
            .scheme()
            .zip(uri.authority())
            .and_then(|(scheme, host)| DefaultResolver::host_and_port(scheme, host));
        let host = host.unwrap_or_default();
        if let Some((_, addresses)) =
            lock(&self.known).get(&host).filter(|(when, _)| when.elapsed() < ADDRESS_LIFETIME)
        {
            return Ok(addresses.clone());
        }
        let addresses = self.resolver.resolve(uri, config, timeout).map_err(not_sent)?;
        let mut known = lock(&self.known);
        if known.len() >= MAX_REMEMBERED_HOSTS {
            known.clear();
        }
        known.insert(host, (Instant::now(), addresses.clone()));
        Ok(addresses)
    }
}
