//! Header templates, and the secrets in them.

use std::collections::HashMap;

use ureq::http::header::CONTENT_TYPE;
use ureq::http::{HeaderMap, HeaderName, HeaderValue};

use crate::error::{Result, invalid};
use crate::row::Row;
use crate::template::{Part, Place, Slot, Template};
use crate::value::json_string;

/// Masking a shorter value, such as `1` or `en`, would damage replies that only happen to contain it.
const MIN_MASKED_BYTES: usize = 6;

pub(super) struct Headers {
    templates: Vec<(HeaderName, Template)>,
    secrets: HashMap<String, String>,
    /// The secrets as a reply might spell them, longest first.
    masked: Vec<String>,
}

impl Headers {
    pub(super) fn parse(headers: &[(String, String)], columns: &[String]) -> Result<Self> {
        let (mut templates, mut secrets) = (Vec::new(), HashMap::new());
        for (name, value) in headers {
            let Ok(name) = HeaderName::from_bytes(name.trim().as_bytes()) else {
                return invalid(format!("'{name}' is not a header's name"));
            };
            if !fits_header(value.trim()) {
                return invalid(format!("the header '{name}' holds a line break or a control character"));
            }
            let template = Template::parse(value.trim(), columns, Place::Header)?;
            for variable in variables(&template) {
                secrets.insert(variable.to_owned(), read_secret(variable)?);
            }
            templates.push((name, template));
        }
        let long_secrets = secrets.values().filter(|secret| secret.len() >= MIN_MASKED_BYTES);
        let mut masked: Vec<_> = long_secrets.flat_map(|secret| spellings(secret)).collect();
        masked.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        masked.dedup();
        Ok(Self { templates, secrets, masked })
    }

    pub(super) fn content_type(&self) -> Option<&str> {
        self.templates.iter().find(|(name, _)| name == CONTENT_TYPE).map(|(_, template)| template.prefix())
    }

    pub(super) fn set_content_type(&mut self, value: &str) {
        self.templates.push((CONTENT_TYPE, Template { parts: vec![Part::Literal(value.into())] }));
    }

    pub(super) fn templates(&self) -> impl Iterator<Item = &Template> {
        self.templates.iter().map(|(_, template)| template)
    }

    /// The positions of the headers that take values from the row.
    pub(super) fn that_use_columns(&self) -> impl Iterator<Item = usize> {
        (0..self.templates.len())
            .filter(|&index| self.templates[index].1.slots().any(|slot| slot != Slot::Key))
    }

    pub(super) fn render(&self, row: &Row<'_>) -> Result<HeaderMap, String> {
        let render = |(name, template): &(HeaderName, Template)| {
            let text =
                template.render_with_secrets(|variable| self.secrets[variable].as_str().into(), fill(row))?;
            let value = HeaderValue::from_bytes(text.as_bytes()).map_err(|error| error.to_string())?;
            Ok((name.clone(), value))
        };
        self.templates.iter().map(render).collect()
    }

    /// The headers as `name: value`, with variables left as they were written.
    pub(super) fn display(&self, row: &Row<'_>) -> impl Iterator<Item = String> {
        self.templates
            .iter()
            .map(|(name, template)| format!("{name}: {}", template.render(fill(row)).unwrap_or_default()))
    }

    /// Hides the secrets in text from a server, since some repeat what they were sent.
    pub(super) fn mask(&self, text: &mut String) {
        for secret in &self.masked {
            if text.contains(secret) {
                *text = text.replace(secret, "***");
            }
        }
    }
}

fn fill(row: &Row<'_>) -> impl FnMut(Slot, &mut String) -> Result<(), String> {
    move |slot, header| {
        let text = slot.text(row).unwrap_or_default();
        if !fits_header(&text) {
            return Err(format!(
                "'{}' holds a line break or a control character, which a header cannot",
                slot.name(row)
            ));
        }
        header.push_str(&text);
        Ok(())
    }
}

fn fits_header(text: &str) -> bool {
    !text.contains(|character: char| character.is_ascii_control() && character != '\t')
}

fn variables(template: &Template) -> impl Iterator<Item = &str> {
    template
        .parts
        .iter()
        .filter_map(|part| if let Part::Secret(name) = part { Some(name.as_str()) } else { None })
}

/// Outer white space is dropped, since a token read from a file often ends in a line break.
fn read_secret(variable: &str) -> Result<String> {
    match std::env::var(variable).as_deref().map(str::trim) {
        Ok("") | Err(_) => invalid(format!("the environment variable {variable} is not set")),
        Ok(secret) if fits_header(secret) => Ok(secret.to_owned()),
        Ok(_) => {
            invalid(format!("the environment variable {variable} holds a line break or a control character"))
        }
    }
}

fn spellings(secret: &str) -> [String; 3] {
    let quoted = json_string(secret);
    let in_json = &quoted[1..quoted.len() - 1];
    [secret.to_owned(), in_json.to_owned(), in_json.replace('/', "\\/")]
}
