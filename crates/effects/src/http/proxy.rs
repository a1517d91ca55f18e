//! Chooses a request's proxy from the environment, as curl does.
//!
//! ureq's own choice sends every scheme through the first variable that is set, and goes round a proxy that
//! it cannot use without a word.

use ureq::{Proxy, ProxyProtocol};
use url::Url;

use crate::Failure;

type Choice = Option<Result<Proxy, Failure>>;

#[derive(Default)]
pub(super) struct Proxies {
    http: Choice,
    https: Choice,
    /// Hosts that are reached directly, as are their subdomains. An empty one stands for all.
    direct: Vec<String>,
}

impl Proxies {
    pub(super) fn from_env() -> Self {
        let listed = variable("no_proxy").unwrap_or_default().to_ascii_lowercase();
        let hosts = listed.split([',', ' ']).filter(|host| !host.is_empty());
        Self {
            http: choose("http_proxy"),
            https: choose("https_proxy"),
            direct: hosts.map(|host| host.trim_matches(['*', '.', '[', ']']).to_owned()).collect(),
        }
    }

    pub(super) fn for_url(&self, url: &Url) -> Result<Option<Proxy>, Failure> {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let covers = |direct: &String| {
            let subdomain = host.strip_suffix(direct.as_str());
            direct.is_empty() || subdomain.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        let choice = if url.scheme() == "https" { &self.https } else { &self.http };
        choice.as_ref().filter(|_| !self.direct.iter().any(covers)).cloned().transpose()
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
