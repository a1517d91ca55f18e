//! The cookies that one chain of redirects sets. Each goes back only to the origin that set it.

use ureq::http::header::{COOKIE, SET_COOKIE};
use ureq::http::{HeaderMap, HeaderValue};
use url::{Origin, Url};

/// Each is `name=value`.
#[derive(Clone, Default)]
pub(super) struct Cookies(Vec<(Origin, Vec<u8>)>);

impl Cookies {
    pub(super) fn store(&mut self, url: &Url, reply: &HeaderMap) {
        let origin = url.origin();
        for pair in reply.get_all(SET_COOKIE).iter().filter_map(|header| pairs(header).next()) {
            self.0.retain(|(owner, known)| *owner != origin || name(known) != name(pair));
            self.0.push((origin.clone(), pair.to_vec()));
        }
    }

    /// Adds them to the request's own cookies, in place of any of the same name.
    pub(super) fn add_to(&self, url: &Url, request: &mut HeaderMap) {
        let set = self.0.iter().filter(|(owner, _)| *owner == url.origin()).map(|(_, pair)| &pair[..]);
        let set: Vec<_> = set.collect();
        if set.is_empty() {
            return;
        }
        let given = request.get_all(COOKIE).iter().flat_map(pairs);
        let kept = given.filter(|given| set.iter().all(|pair| name(pair) != name(given)));
        let joined = kept.chain(set.iter().copied()).collect::<Vec<_>>().join(&b"; "[..]);
        request.insert(COOKIE, HeaderValue::from_bytes(&joined).expect("it is made of parts of headers"));
    }
}

fn pairs(header: &HeaderValue) -> impl Iterator<Item = &[u8]> {
    header.as_bytes().split(|&byte| byte == b';').map(<[u8]>::trim_ascii).filter(|pair| !pair.is_empty())
}

fn name(pair: &[u8]) -> Option<&[u8]> {
    pair.split(|&byte| byte == b'=').next()
}
