//! Puts values into a URL so that they cannot change where it leads.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

use crate::error::{Result, invalid};
use crate::slot::{Form, Rows, Slot};
use crate::template::{Names, Part, Place, Template};

/// Everything but RFC 3986's unreserved characters.
pub(super) const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const ESCAPED_IN_PATH: &AsciiSet = &ESCAPED.remove(b'/');
const ESCAPED_IN_LIST: &AsciiSet = &ESCAPED.remove(b',');
/// Stands for the first page's cursor, until its parameter is left out. No value can, since it is escaped.
const NO_CURSOR: char = '\0';

pub(super) struct UrlTemplate {
    pub(super) template: Template,
    /// The scheme, host and port, or the template itself if a column is the whole URL.
    pub(super) origin: String,
    /// Whether one column is the whole URL.
    pub(super) is_whole: bool,
}

impl UrlTemplate {
    pub(super) fn parse(source: &str, names: Names<'_>) -> Result<Self> {
        let template = Template::parse(source, names, Place::Url)?;
        if let Some(Slot::Column(_, Form::Text | Form::Path)) = template.only_slot() {
            return Ok(Self { template, origin: source.into(), is_whole: true });
        }
        let after_scheme = template.prefix().split_once("://").unwrap_or_default().1;
        let host_ends = after_scheme.trim_start_matches(['/', '\\']).contains(['/', '?']);
        if template.slots().next().is_some() && !host_ends {
            return invalid(
                "a column cannot choose the URL's host; start with http://HOST/ or https://HOST/, \
                 or take the whole URL from one column, as in '{link}'",
            );
        }
        let url = parse_url(template.prefix()).or_else(|cause| invalid(format!("the URL {cause}")))?;
        if has_dot_segment(source) {
            return invalid("the URL's path cannot hold '.' or '..'");
        }
        Ok(Self { template, origin: url.origin().ascii_serialization(), is_whole: false })
    }

    pub(super) fn render(&self, rows: Rows<'_>) -> Result<Url, String> {
        let is_null = |slot: &Slot| format!("'{}' is null, and the URL needs it", rows.name(slot));
        if let Some(slot) = self.template.only_slot().filter(|_| self.is_whole) {
            let text = rows.text(slot)?.ok_or_else(|| is_null(slot))?;
            return parse_url(&text).map_err(|cause| format!("'{}' {cause}", rows.name(slot)));
        }
        let mut text = self.template.render(rows, |_, slot, url| {
            let Some(value) = rows.text(slot)? else {
                url.push(NO_CURSOR);
                return if *slot == Slot::Page { Ok(()) } else { Err(is_null(slot)) };
            };
            // `/users/{id}` must not become the list of all users.
            if value.is_empty() && !url.contains('?') {
                return Err(format!("'{}' is empty, and the URL's path needs it", rows.name(slot)));
            }
            let escaped = match slot.keeps_slashes() {
                true => ESCAPED_IN_PATH,
                false if rows.is_list(slot) => ESCAPED_IN_LIST,
                false => ESCAPED,
            };
            url.extend(utf8_percent_encode(&value, escaped));
            Ok(())
        })?;
        if text.contains(NO_CURSOR) {
            let (path, query) = text.split_once('?').unwrap_or((&text, ""));
            let kept: Vec<_> = query.split('&').filter(|pair| !pair.contains(NO_CURSOR)).collect();
            text = format!("{}?{}", path.replace(NO_CURSOR, ""), kept.join("&")).trim_end_matches('?').into();
        }
        // Encoding the dots would not help: `%2e%2e` climbs too.
        if has_dot_segment(&text) {
            return Err("a value would put '.' or '..' in the URL's path".into());
        }
        parse_url(&text).map_err(|cause| format!("the URL {cause}"))
    }

    /// The URL of a further page, which `first` has led to. Secrets are masked in it, and so are put in again.
    pub(super) fn next_page(&self, first: &Url, target: &str) -> Result<Url, String> {
        let mut next =
            first.join(target).map_err(|cause| format!("the next page's URL is not valid: {cause}"))?;
        if next.origin() != first.origin() {
            return Err(format!(
                "the next page is at another origin: {}",
                next.origin().ascii_serialization()
            ));
        }
        // These fail only for URLs without a host.
        _ = (next.set_username(first.username()), next.set_password(first.password()));
        let name = |pair: &str| pair.split('=').next().unwrap_or_default().to_owned();
        let pairs = |url: &Url| {
            url.query().into_iter().flat_map(|query| query.split('&')).map(String::from).collect::<Vec<_>>()
        };
        let secret_names: Vec<_> = self.secret_parameters().collect();
        if !secret_names.is_empty() {
            let is_secret = |pair: &String| secret_names.contains(&name(pair).as_str());
            let (theirs, ours) = (pairs(&next).into_iter(), pairs(first).into_iter());
            let query: Vec<_> =
                theirs.filter(|pair| !is_secret(pair)).chain(ours.filter(is_secret)).collect();
            next.set_query(Some(&query.join("&")));
        }
        Ok(next)
    }

    fn secret_parameters(&self) -> impl Iterator<Item = &str> {
        self.template.parts.windows(2).filter_map(|parts| match parts {
            [Part::Literal(before), Part::Slot(Slot::Secret(_))] => {
                Some(before.rsplit_once(['?', '&'])?.1.split_once('=')?.0)
            }
            _ => None,
        })
    }
}

fn parse_url(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if is_web(&url) => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err("must start with http:// or https://".into())
        }
        Err(cause) => Err(format!("is not valid: {cause}")),
    }
}

pub(super) fn is_web(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

/// The `Authorization` header that `user:password@` in `url` stands for. ureq would send both still
/// percent-encoded.
pub(super) fn basic_auth(url: &Url) -> Option<String> {
    (!url.username().is_empty() || url.password().is_some()).then(|| {
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        format!("Basic {}", BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<_>>()))
    })
}

fn has_dot_segment(url: &str) -> bool {
    let before_query = url.split(['?', '#']).next().unwrap_or_default();
    before_query
        .split(['/', '\\'])
        .any(|segment| matches!(&*percent_decode_str(segment).decode_utf8_lossy(), "." | ".."))
}
