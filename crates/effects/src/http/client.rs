//! What all the requests of a run share.

use ureq::http::Method;

use super::agent::Agents;
use super::headers::Headers;
use super::proxy::Proxies;
use crate::action::Limits;

pub(super) struct Client {
    pub(super) method: Method,
    pub(super) headers: Headers,
    pub(super) ok_statuses: Vec<u16>,
    pub(super) limits: Limits,
    pub(super) agents: Agents,
    pub(super) proxies: Proxies,
}

impl Client {
    pub(super) fn is_ok(&self, status: u16) -> bool {
        if self.ok_statuses.is_empty() {
            (200..300).contains(&status)
        } else {
            self.ok_statuses.contains(&status)
        }
    }
}
