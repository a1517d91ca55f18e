//! Header templates.

use ureq::http::header::CONTENT_TYPE;
use ureq::http::{HeaderMap, HeaderName, HeaderValue};

use crate::error::{Result, invalid};
use crate::slot::{Rows, Slot};
use crate::template::{Names, Part, Place, Template};

pub(super) struct Headers {
    templates: Vec<(HeaderName, Template)>,
}

impl Headers {
    pub(super) fn parse(headers: &[(String, String)], names: Names<'_>) -> Result<Self> {
        let mut templates = Vec::new();
        for (name, value) in headers {
            let Ok(name) = HeaderName::from_bytes(name.trim().as_bytes()) else {
                return invalid(format!("'{name}' is not a header's name"));
            };
            if !fits_header(value.trim()) {
                return invalid(format!("the header '{name}' holds a line break or a control character"));
            }
            let template = Template::parse(value.trim(), names, Place::Header)?;
            for slot in template.slots() {
                if let Slot::Secret(secret) = slot
                    && !fits_header(&secret.value)
                {
                    return invalid(format!(
                        "the environment variable {} holds a line break or a control character",
                        secret.name
                    ));
                }
            }
            templates.push((name, template));
        }
        Ok(Self { templates })
    }

    pub(super) fn content_type(&self) -> Option<&str> {
        self.templates.iter().find(|(name, _)| name == CONTENT_TYPE).map(|(_, template)| template.prefix())
    }

    /// Adds a header, unless the user has given it.
    pub(super) fn set_default(&mut self, name: HeaderName, value: &str) {
        if self.templates.iter().all(|(given, _)| *given != name) {
            self.templates.push((name, Template { parts: vec![Part::Literal(value.into())] }));
        }
    }

    pub(super) fn templates(&self) -> impl Iterator<Item = &Template> {
        self.templates.iter().map(|(_, template)| template)
    }

    /// The positions of the headers that take values from the row.
    pub(super) fn that_use_columns(&self) -> impl Iterator<Item = usize> {
        (0..self.templates.len()).filter(|&index| self.templates[index].1.slots().any(Slot::is_data))
    }

    pub(super) fn render(&self, rows: Rows<'_>) -> Result<HeaderMap, String> {
        let render = |(name, template): &(HeaderName, Template)| {
            let text = template.render(rows, |_, slot, header| {
                let text = rows.text(slot)?.unwrap_or_default();
                if !fits_header(&text) {
                    return Err(format!(
                        "'{}' holds a line break or a control character, which a header cannot",
                        rows.name(slot)
                    ));
                }
                header.push_str(&text);
                Ok(())
            })?;
            let value = HeaderValue::from_bytes(text.as_bytes()).map_err(|error| error.to_string())?;
            Ok((name.clone(), value))
        };
        self.templates.iter().map(render).collect()
    }
}

fn fits_header(text: &str) -> bool {
    !text.contains(|character: char| character.is_ascii_control() && character != '\t')
}
