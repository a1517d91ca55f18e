//! Puts values into a URL so that they cannot change where it leads.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

use crate::error::{Result, invalid};
use crate::row::Row;
use crate::template::{Part, Place, Slot, Template};

/// Everything but RFC 3986's unreserved characters.
pub(super) const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const ESCAPED_IN_PATH: &AsciiSet = &ESCAPED.remove(b'/');

pub(super) struct UrlTemplate {
    pub(super) template: Template,
    /// The scheme, host and port, or the template itself if a column is the whole URL.
    pub(super) origin: String,
    whole_url: Option<Slot>,
}

impl UrlTemplate {
    pub(super) fn parse(source: &str, columns: &[String]) -> Result<Self> {
        let template = Template::parse(source, columns, Place::Url)?;
        if let [Part::Slot(slot @ (Slot::Text(_) | Slot::Path(_)))] = template.parts[..] {
            return Ok(Self { template, origin: source.into(), whole_url: Some(slot) });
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
        Ok(Self { template, origin: url.origin().ascii_serialization(), whole_url: None })
    }

    pub(super) fn render(&self, row: &Row<'_>) -> Result<Url, String> {
        let text_of = |slot: Slot| {
            slot.text(row).ok_or_else(|| format!("'{}' is null, and the URL needs it", slot.name(row)))
        };
        if let Some(slot) = self.whole_url {
            return parse_url(&text_of(slot)?).map_err(|cause| format!("'{}' {cause}", slot.name(row)));
        }
        let text = self.template.render(|slot, url| {
            let value = text_of(slot)?;
            // `/users/{id}` must not become the list of all users.
            if value.is_empty() && !url.contains('?') {
                return Err(format!("'{}' is empty, and the URL's path needs it", slot.name(row)));
            }
            let escaped = if matches!(slot, Slot::Path(_)) { ESCAPED_IN_PATH } else { ESCAPED };
            url.extend(utf8_percent_encode(&value, escaped));
            Ok(())
        })?;
        // Encoding the dots would not help: `%2e%2e` climbs too.
        if has_dot_segment(&text) {
            return Err("a value would put '.' or '..' in the URL's path".into());
        }
        parse_url(&text).map_err(|cause| format!("the URL {cause}"))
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
