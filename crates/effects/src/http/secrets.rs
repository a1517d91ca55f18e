//! Keeps the values of `{env:NAME}` out of results and journals.

use percent_encoding::utf8_percent_encode;
use url::form_urlencoded::byte_serialize;

use super::url::ESCAPED;
use crate::slot::Slot;
use crate::value::json_string;

/// Masking a shorter value, such as `1` or `en`, would damage replies that only happen to contain it.
const MIN_MASKED_BYTES: usize = 6;

/// The secrets as a reply might spell them, longest first.
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn among<'a>(slots: impl Iterator<Item = &'a Slot>) -> Self {
        let long = |slot: &'a Slot| match slot {
            Slot::Secret(secret) if secret.value.len() >= MIN_MASKED_BYTES => Some(spellings(&secret.value)),
            _ => None,
        };
        let mut masked: Vec<_> = slots.filter_map(long).flatten().collect();
        masked.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        masked.dedup();
        Self(masked)
    }

    /// Hides them in text from a server, since some repeat what they were sent.
    pub(super) fn mask(&self, text: &mut String) {
        for secret in &self.0 {
            if text.contains(secret) {
                *text = text.replace(secret, "***");
            }
        }
    }
}

fn spellings(secret: &str) -> [String; 6] {
    let quoted = json_string(secret);
    let in_json = &quoted[1..quoted.len() - 1];
    [
        secret.to_owned(),
        in_json.to_owned(),
        in_json.replace('/', "\\/"),
        utf8_percent_encode(secret, ESCAPED).to_string(),
        byte_serialize(secret.as_bytes()).collect(),
        super::body::xml_text(secret),
    ]
}
