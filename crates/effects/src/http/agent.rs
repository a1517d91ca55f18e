//! Sets up the HTTP client: trust, kept connections and remembered addresses.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::NextTimeout;
use ureq::{Agent, Error};

use super::connection::{Connections, MAX_REMEMBERED_HOSTS, not_sent};
use super::head::MAX_HEAD_BYTES;

const ADDRESS_LIFETIME: Duration = Duration::from_secs(30);

/// Reading the system's certificates takes longer than a local request, so plain HTTP does without.
pub(super) struct Agents {
    jobs: usize,
    is_idempotent: bool,
    plain: Agent,
    secure: OnceLock<Agent>,
}

impl Agents {
    pub(super) fn new(jobs: usize, is_idempotent: bool) -> Self {
        Self { jobs, is_idempotent, plain: agent(jobs, is_idempotent, Vec::new()), secure: OnceLock::new() }
    }

    pub(super) fn get(&self, may_use_tls: bool) -> &Agent {
        if !may_use_tls {
            return &self.plain;
        }
        self.secure.get_or_init(|| {
            // Certificates that fail to load show up as an unknown issuer.
            let roots = rustls_native_certs::load_native_certs().certs;
            agent(
                self.jobs,
                self.is_idempotent,
                roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect(),
            )
        })
    }

    pub(super) fn shut_down(&self) {
        self.secure.get().into_iter().chain([&self.plain]).for_each(|agent| agent.clone().shutdown());
    }
}

fn agent(jobs: usize, is_idempotent: bool, roots: Vec<Certificate<'static>>) -> Agent {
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
        .accept_encoding("gzip")
        .http_status_as_error(false)
        .allow_non_standard_methods(true)
        // ureq would send every header but Authorization and Cookie on to another host.
        .max_redirects(0)
        .max_idle_connections(jobs)
        .max_idle_connections_per_host(jobs)
        .max_response_header_size(MAX_HEAD_BYTES)
        .input_buffer_size(MAX_HEAD_BYTES)
        .output_buffer_size(MAX_HEAD_BYTES)
        .build();
    Agent::with_parts(config, Connections::new(is_idempotent), CachingResolver::default())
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
            self.known.lock().get(&host).filter(|(when, _)| when.elapsed() < ADDRESS_LIFETIME)
        {
            return Ok(addresses.clone());
        }
        let addresses = self.resolver.resolve(uri, config, timeout).map_err(not_sent)?;
        let mut known = self.known.lock();
        if known.len() >= MAX_REMEMBERED_HOSTS {
            known.clear();
        }
        known.insert(host, (Instant::now(), addresses.clone()));
        Ok(addresses)
    }
}
