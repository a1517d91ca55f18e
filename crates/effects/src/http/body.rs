//! Puts values into a request's body, escaped for its kind.

use percent_encoding::utf8_percent_encode;

use super::url::ESCAPED;
use crate::error::{Result, invalid};
use crate::slot::{Rows, Slot};
use crate::template::{Names, Part, Place, Template};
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
    pub(super) fn parse(
        source: &str,
        names: Names<'_>,
        content_type: Option<&str>,
        is_batch: bool,
    ) -> Result<Self> {
        let template = Template::parse(source, names, Place::Body)?;
        let kind = match content_type.map(str::to_ascii_lowercase) {
            Some(name) if name.contains("json") => Kind::Json,
            Some(name) if name.contains("x-www-form-urlencoded") => Kind::Form,
            Some(name) if name.contains("xml") || name.contains("html") => Kind::Xml,
            Some(_) => Kind::Plain,
            None if is_batch && template.only_slot().is_some() => Kind::Json,
            None => kind_by_start(&template),
        };
        if is_batch && matches!(kind, Kind::Xml) {
            return invalid("a batch needs a body of JSON, a form or plain text");
        }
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

    pub(super) fn render(&self, rows: Rows<'_>) -> Result<String, String> {
        // A column that is the whole body is the document itself, already in its kind's syntax.
        let is_document = self.template.only_slot().is_some_and(|slot| !rows.is_list(slot));
        self.template.render(rows, |index, slot, body| {
            let text = || rows.text(slot).map(Option::unwrap_or_default);
            match self.kind {
                _ if is_document => body.push_str(&text()?),
                Kind::Json if self.quoted[index] => {
                    let string = json_string(&text()?);
                    body.push_str(&string[1..string.len() - 1]);
                }
                // Outside quotes, only a whole value keeps text such as `1, 2` from becoming structure.
                Kind::Json => body.push_str(&rows.json(slot)),
                Kind::Form => body.extend(utf8_percent_encode(&text()?, ESCAPED)),
                Kind::Xml => body.push_str(&xml_text(&text()?)),
                Kind::Plain => body.push_str(&text()?),
            }
            Ok(())
        })
    }
}

pub(super) fn xml_text(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    text.chars().for_each(|character| match character {
        '<' | '>' | '&' | '"' | '\'' => escaped.push_str(&format!("&#{};", u32::from(character))),
        _ => escaped.push(character),
    });
    escaped
}

fn kind_by_start(template: &Template) -> Kind {
    let start = template.prefix().trim_start();
    if start.starts_with(['{', '[', '"']) || template.only_slot().is_some_and(Slot::is_json) {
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
