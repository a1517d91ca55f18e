//! Puts values into a request's body, escaped for its kind.

use percent_encoding::utf8_percent_encode;

use super::url::ESCAPED;
use crate::error::Result;
use crate::row::Row;
use crate::template::{Part, Place, Slot, Template};
use crate::value::json_string;

pub(super) struct BodyTemplate {
    pub(super) template: Template,
    kind: Kind,
    /// For each slot, whether it stands between a JSON string's quotes.
    quoted: Vec<bool>,
}

#[derive(Clone, Copy)]
enum Kind {
    Json,
    Form,
    Xml,
    Plain,
}

impl BodyTemplate {
    pub(super) fn parse(source: &str, columns: &[String], content_type: Option<&str>) -> Result<Self> {
        let template = Template::parse(source, columns, Place::Body)?;
        let kind = match content_type.map(str::to_ascii_lowercase) {
            Some(name) if name.contains("json") => Kind::Json,
            Some(name) if name.contains("x-www-form-urlencoded") => Kind::Form,
            Some(name) if name.contains("xml") || name.contains("html") => Kind::Xml,
            Some(_) => Kind::Plain,
            None => kind_by_start(&template),
        };
        Ok(Self { quoted: quoted_slots(&template), template, kind })
    }

    pub(super) fn content_type(&self) -> &'static str {
        match self.kind {
            Kind::Json => "application/json",
            Kind::Form => "application/x-www-form-urlencoded",
            Kind::Xml => "application/xml",
            Kind::Plain => "text/plain; charset=utf-8",
        }
    }

    pub(super) fn render(&self, row: &Row<'_>) -> Result<String, String> {
        // A column that is the whole body is the document itself, already in its kind's syntax.
        if let [Part::Slot(slot)] = self.template.parts[..] {
            return Ok(slot.text(row).unwrap_or_default().into_owned());
        }
        let mut quoted = self.quoted.iter();
        self.template.render(|slot, body| {
            let value = slot.text(row);
            let text = value.as_deref().unwrap_or_default();
            match (self.kind, slot) {
                (Kind::Json, _) if quoted.next() == Some(&true) => {
                    let string = json_string(text);
                    body.push_str(&string[1..string.len() - 1]);
                }
                // Outside quotes, only a whole value keeps text such as `1, 2` from becoming structure.
                (Kind::Json, Slot::Text(column) | Slot::Path(column) | Slot::Json(column)) => {
                    body.push_str(&row.values[column].json());
                }
                (Kind::Json, Slot::Key) => body.push_str(&json_string(text)),
                (Kind::Form, _) => body.extend(utf8_percent_encode(text, ESCAPED)),
                (Kind::Xml, _) => text.chars().for_each(|character| match character {
                    '<' | '>' | '&' | '"' | '\'' => body.push_str(&format!("&#{};", u32::from(character))),
                    _ => body.push(character),
                }),
                (Kind::Plain, _) => body.push_str(text),
            }
            Ok(())
        })
    }
}

fn kind_by_start(template: &Template) -> Kind {
    let start = template.prefix().trim_start();
    if start.starts_with(['{', '[', '"']) || matches!(template.parts[..], [Part::Slot(Slot::Json(_))]) {
        Kind::Json
    } else if start.starts_with('<') {
        Kind::Xml
    } else if start.split_once('=').is_some_and(|(name, _)| !name.contains(char::is_whitespace)) {
        Kind::Form
    } else {
        Kind::Plain
    }
}

fn quoted_slots(template: &Template) -> Vec<bool> {
    let (mut slots, mut in_string) = (Vec::new(), false);
    for part in &template.parts {
        let Part::Literal(text) = part else {
            slots.push(in_string);
            continue;
        };
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            match character {
                '"' => in_string = !in_string,
                '\\' => drop(characters.next()),
                _ => {}
            }
        }
    }
    slots
}
