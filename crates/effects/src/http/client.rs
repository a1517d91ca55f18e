//! What all the requests of a run share.

use ureq::http::{HeaderName, Method};

use super::agent::Agents;
use super::headers::Headers;
use super::proxy::Proxies;
use super::secrets::Secrets;
use crate::action::Limits;

pub(super) struct Client {
    pub(super) method: Method,
    pub(super) headers: Headers,
    pub(super) ok_statuses: Vec<u16>,
    pub(super) retry_statuses: Vec<u16>,
    /// The headers of a reply that its outcome keeps.
    pub(super) kept_headers: Vec<HeaderName>,
    pub(super) secrets: Secrets,
    pub(super) has_secret_body: bool,
    /// Whether a 401 for one row means one for all.
    pub(super) has_one_login: bool,
    pub(super) limits: Limits,
    pub(super) agents: Agents,
    pub(super) proxies: Proxies,
}

impl Client {
    pub(super) fn is_ok(&self, status: u16) -> bool {
        if self.retry_statuses.contains(&status) {
            false
        } else if self.ok_statuses.is_empty() {
            (200..300).contains(&status)
        } else {
            self.ok_statuses.contains(&status)
        }
    }
}
