//! Chooses a request's proxy from the environment, as curl does.
//!
//! ureq's own choice sends every scheme through the first variable that is set, and goes round a proxy that
//! it cannot use without a word.

use std::net::IpAddr;

use ipnet::IpNet;
use ureq::{Proxy, ProxyProtocol};
use url::Url;

use crate::outcome::Failure;

type Choice = Option<Result<Proxy, Failure>>;

#[derive(Default)]
pub(super) struct Proxies {
    http: Choice,
    https: Choice,
    exceptions: Vec<Exception>,
}

impl Proxies {
    pub(super) fn from_env() -> Self {
        let listed = variable("no_proxy").unwrap_or_default().to_ascii_lowercase();
        let entries = listed.split(',').flat_map(str::split_whitespace);
        Self {
            http: choose("http_proxy"),
            https: choose("https_proxy"),
            exceptions: entries.map(Exception::parse).collect(),
        }
    }

    pub(super) fn for_url(&self, url: &Url) -> Result<Option<Proxy>, Failure> {
        let choice = if url.scheme() == "https" { &self.https } else { &self.http };
        choice
            .as_ref()
            .filter(|_| !self.exceptions.iter().any(|entry| entry.covers(url)))
            .cloned()
            .transpose()
    }
}

/// An entry of `NO_PROXY`.
struct Exception {
    hosts: Hosts,
    port: Option<u16>,
}

enum Hosts {
    Range(IpNet),
    /// A name and its subdomains. An empty one stands for all hosts.
    Domain(String),
}

impl Exception {
    fn parse(entry: &str) -> Self {
        // The last group of a bare IPv6 address is no port.
        let with_port = entry.rsplit_once(':').filter(|(host, _)| !host.contains(':') || host.ends_with(']'));
        let with_port = with_port.and_then(|(host, port)| Some((host, Some(port.parse().ok()?))));
        let (host, port) = with_port.unwrap_or((entry, None));
        let host = host.replace(['[', ']'], "");
        let hosts = match host.parse().or_else(|_| host.parse::<IpAddr>().map(IpNet::from)) {
            Ok(range) => Hosts::Range(range),
            Err(_) => Hosts::Domain(host.trim_matches(['*', '.']).to_owned()),
        };
        Self { hosts, port }
    }

    fn covers(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']', '.']);
        let covers_host = match &self.hosts {
            Hosts::Range(range) => host.parse::<IpAddr>().is_ok_and(|address| range.contains(&address)),
            Hosts::Domain(domain) => {
                let subdomain = host.strip_suffix(domain.as_str());
                domain.is_empty() || subdomain.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
            }
        };
        covers_host && self.port.is_none_or(|port| url.port_or_known_default() == Some(port))
    }
}

fn choose(name: &str) -> Choice {
    let (name, address) = [name, "all_proxy"].into_iter().find_map(|name| Some((name, variable(name)?)))?;
    let is_usable = |proxy: &Proxy| matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
    // The address stays out of the message, since it may hold a password.
    let refusal = || Failure::permanent(format!("{} is not an HTTP proxy's URL", name.to_ascii_uppercase()));
    Some(Proxy::new(&address).ok().filter(is_usable).ok_or_else(refusal))
}

fn variable(name: &str) -> Option<String> {
    let spellings = [name.to_owned(), name.to_ascii_uppercase()];
    spellings.into_iter().filter_map(|name| std::env::var(name).ok()).find(|value| !value.is_empty())
}
