//! Finds the `{placeholders}` in a template. How their values are escaped is up to whoever renders it.

use std::borrow::Cow;

use crate::error::{Error, Result, invalid};
use crate::row::Row;

pub(crate) struct Template {
    pub(crate) parts: Vec<Part>,
}

pub(crate) enum Part {
    Literal(String),
    Slot(Slot),
    /// `{env:NAME}`
    Secret(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Slot {
    /// `{column}`
    Text(usize),
    /// `{+column}`
    Path(usize),
    /// `{column:json}`
    Json(usize),
    /// `{@key}`
    Key,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Url,
    Header,
    Body,
    Argument,
}

impl Slot {
    pub(crate) fn column(self) -> Option<usize> {
        match self {
            Self::Text(column) | Self::Path(column) | Self::Json(column) => Some(column),
            Self::Key => None,
        }
    }

    /// The text before any escaping, or `None` for a null.
    pub(crate) fn text<'a>(self, row: &Row<'a>) -> Option<Cow<'a, str>> {
        match self {
            Self::Text(column) | Self::Path(column) => row.values[column].text().map(Cow::from),
            Self::Json(column) => Some(row.values[column].json()),
            Self::Key => Some(row.key().into()),
        }
    }

    pub(crate) fn name<'a>(self, row: &Row<'a>) -> &'a str {
        self.column().map_or("@key", |column| &row.columns[column])
    }
}

impl Template {
    /// Braces around anything but a name are literal, so JSON and most programs need no escaping.
    pub(crate) fn parse(source: &str, columns: &[String], place: Place) -> Result<Self> {
        let mut parts = Vec::new();
        let mut literal = String::new();
        let mut rest = source;
        while let Some((before, after)) = rest.split_once('{') {
            literal.push_str(before);
            let doubled = after.strip_prefix('{').and_then(|inner| inner.split_once("}}"));
            if let Some((name, after)) =
                doubled.filter(|(name, _)| !matches!(placeholder(name, columns), Ok(None)))
            {
                literal.extend(["{", name, "}"]);
                rest = after;
                continue;
            }
            let (name, after_name) = after.split_once('}').unwrap_or_default();
            let shell_variable = place == Place::Argument && literal.ends_with('$');
            match placeholder(name, columns) {
                Ok(Some(Part::Secret(_))) if place != Place::Header => {
                    return invalid(format!("{{{name}}} works only in a header"));
                }
                Ok(Some(part)) => {
                    parts.extend((!literal.is_empty()).then(|| Part::Literal(std::mem::take(&mut literal))));
                    parts.push(part);
                    rest = after_name;
                }
                Err(unknown) if !shell_variable => return Err(unknown_column(unknown, name, columns, place)),
                _ => {
                    literal.push('{');
                    rest = after;
                }
            }
        }
        literal.push_str(rest);
        parts.extend((!literal.is_empty()).then_some(Part::Literal(literal)));
        Ok(Self { parts })
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = Slot> {
        self.parts.iter().filter_map(|part| if let Part::Slot(slot) = part { Some(*slot) } else { None })
    }

    /// The text before the first placeholder.
    pub(crate) fn prefix(&self) -> &str {
        if let Some(Part::Literal(text)) = self.parts.first() { text } else { "" }
    }

    /// Joins the literal text with what `fill` appends for each slot, and `secret` gives for each variable.
    pub(crate) fn render_with_secrets<'s>(
        &self,
        secret: impl Fn(&str) -> Cow<'s, str>,
        mut fill: impl FnMut(Slot, &mut String) -> Result<(), String>,
    ) -> Result<String, String> {
        let mut text = String::new();
        for part in &self.parts {
            match part {
                Part::Literal(literal) => text.push_str(literal),
                Part::Slot(slot) => fill(*slot, &mut text)?,
                Part::Secret(name) => text.push_str(&secret(name)),
            }
        }
        Ok(text)
    }

    /// Like [`Self::render_with_secrets`], with the variables left as they were written.
    pub(crate) fn render(
        &self,
        fill: impl FnMut(Slot, &mut String) -> Result<(), String>,
    ) -> Result<String, String> {
        self.render_with_secrets(|name| format!("{{env:{name}}}").into(), fill)
    }
}

/// What the text between two braces stands for: `None` if it is no name, `Err` if it is an unknown one.
fn placeholder<'a>(inner: &'a str, columns: &[String]) -> Result<Option<Part>, &'a str> {
    if inner == "@key" {
        return Ok(Some(Part::Slot(Slot::Key)));
    }
    if let Some(column) = find_column(inner, columns) {
        return Ok(Some(Part::Slot(Slot::Text(column))));
    }
    let (name, slot): (_, fn(usize) -> Slot) = match (inner.strip_prefix('+'), inner.strip_suffix(":json")) {
        (Some(name), _) => (name, Slot::Path),
        (_, Some(name)) => (name, Slot::Json),
        _ => (inner, Slot::Text),
    };
    if let Some(column) = find_column(name, columns) {
        return Ok(Some(Part::Slot(slot(column))));
    }
    if let Some(variable) = inner.strip_prefix("env:").filter(|variable| looks_like_a_name(variable)) {
        return Ok(Some(Part::Secret(variable.into())));
    }
    if looks_like_a_name(name) { Err(name) } else { Ok(None) }
}

fn looks_like_a_name(text: &str) -> bool {
    let text = text.strip_prefix('@').unwrap_or(text);
    text.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && !text.ends_with(' ')
        && text.chars().all(|character| character.is_alphanumeric() || "_-. ".contains(character))
}

/// The column spelled `name`, or else the only one that differs from it just in letter case.
fn find_column(name: &str, columns: &[String]) -> Option<usize> {
    let lower = name.to_lowercase();
    let mut alike = (0..columns.len()).filter(|&index| columns[index].to_lowercase() == lower);
    let found =
        columns.iter().position(|column| column == name).or(alike.next().filter(|_| alike.next().is_none()));
    found.filter(|_| !name.is_empty())
}

fn unknown_column(name: &str, written: &str, columns: &[String], place: Place) -> Error {
    let nearest = chunkmill_output::nearest(name, columns.iter().map(String::as_str));
    let hint = match nearest {
        _ if place == Place::Header && std::env::var_os(name).is_some() => {
            format!("for the environment variable, write {{env:{name}}}")
        }
        _ if name.split_once('.').is_some_and(|(outer, _)| find_column(outer, columns).is_some()) => {
            format!("for a nested field, make the source a query that selects {name} AS a column")
        }
        Some(column) => format!("did you mean {{{column}}}?"),
        None => format!("it has {}. For literal braces, write {{{{{written}}}}}", columns.join(", ")),
    };
    Error::UnknownColumn { name: name.into(), hint }
}
