//! Finds the `{placeholders}` in a template. How their values are escaped is up to whoever renders it.

use crate::error::{Error, Result, invalid};
use crate::parallel;
use crate::slot::{Form, Rows, Secret, Slot};

pub(crate) struct Template {
    pub(crate) parts: Vec<Part>,
}

pub(crate) enum Part {
    Literal(String),
    Slot(Slot),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Url,
    Header,
    Body,
    /// What a program is given, or the name of a file.
    Argument,
}

/// What the templates of one call can refer to.
#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    pub(crate) columns: &'a [String],
    /// Whether one of them has a column by its name, which makes `{}` and `{3}` more likely text.
    is_any_used: bool,
}

impl<'a> Names<'a> {
    pub(crate) fn new<'s>(columns: &'a [String], sources: impl IntoIterator<Item = &'s String>) -> Self {
        let is_named = |inner| matches!(placeholder(inner, columns), Ok(Some(slot)) if slot.is_data());
        Self { columns, is_any_used: sources.into_iter().flat_map(|source| braced(source)).any(is_named) }
    }

    /// What the text between two braces stands for, after the text `before`.
    fn look_up(self, inner: &str, before: &str, place: Place) -> Result<Option<Slot>> {
        let is_shell_variable = place == Place::Argument && before.ends_with('$');
        let takes_habits = place == Place::Argument || (place == Place::Url && !self.is_any_used);
        match placeholder(inner, self.columns) {
            Ok(Some(Slot::Secret(_))) if place == Place::Argument => invalid(format!(
                "{{{inner}}} works only in a request; a program can read the variable itself"
            )),
            Ok(Some(Slot::Secret(secret))) => secret.read().map(|secret| Some(Slot::Secret(secret))),
            Ok(None) if takes_habits && !is_shell_variable => {
                parallel::slot(inner, before, self.columns, self.is_any_used)
            }
            Ok(slot) => Ok(slot),
            Err(_) if is_shell_variable => Ok(None),
            Err(unknown) => Err(unknown_column(unknown, inner, self.columns, place)),
        }
    }
}

/// The texts between braces, but for those that are doubled or a shell's.
fn braced(source: &str) -> impl Iterator<Item = &str> {
    source.match_indices('{').filter_map(|(at, _)| {
        let (inner, after) = source[at + 1..].split_once('}')?;
        let is_text = source[..at].ends_with('$') || (source[..at].ends_with('{') && after.starts_with('}'));
        (!is_text).then_some(inner)
    })
}

/// Whether these templates use GNU parallel's `{}` or its like, and name no column. Their input is then a list of
/// lines, whose first is no header.
pub fn takes_lines<'a>(templates: impl IntoIterator<Item = &'a str>) -> bool {
    let inners: Vec<_> = templates.into_iter().flat_map(braced).collect();
    let is_name = |inner: &&str| placeholder(inner, &[]).is_err();
    !inners.iter().any(is_name) && inners.iter().any(|inner| parallel::form(inner).is_some())
}

impl Template {
    /// Braces around anything but a name are literal, so JSON and most programs need no escaping.
    pub(crate) fn parse(source: &str, names: Names<'_>, place: Place) -> Result<Self> {
        let mut parts = Vec::new();
        let mut literal = String::new();
        let mut rest = source;
        while let Some((before, after)) = rest.split_once('{') {
            literal.push_str(before);
            let so_far = &source[..source.len() - after.len() - 1];
            let doubled = after.strip_prefix('{').and_then(|inner| inner.split_once("}}"));
            let is_special = |name: &str| {
                !matches!(placeholder(name, names.columns), Ok(None))
                    || !matches!(names.look_up(name, so_far, place), Ok(None))
            };
            if let Some((name, after)) = doubled.filter(|(name, _)| is_special(name)) {
                literal.extend(["{", name, "}"]);
                rest = after;
                continue;
            }
            let closed = after.split_once('}');
            let slot = closed.map(|(name, _)| names.look_up(name, so_far, place)).transpose()?.flatten();
            if let Some((slot, (_, after_name))) = slot.zip(closed) {
                parts.extend((!literal.is_empty()).then(|| Part::Literal(std::mem::take(&mut literal))));
                parts.push(Part::Slot(slot));
                rest = after_name;
            } else {
                literal.push('{');
                rest = after;
            }
        }
        literal.push_str(rest);
        parts.extend((!literal.is_empty()).then_some(Part::Literal(literal)));
        Ok(Self { parts })
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.parts.iter().filter_map(|part| if let Part::Slot(slot) = part { Some(slot) } else { None })
    }

    /// The slot that is the whole template.
    pub(crate) fn only_slot(&self) -> Option<&Slot> {
        if let [Part::Slot(slot)] = &self.parts[..] { Some(slot) } else { None }
    }

    /// The text before the first placeholder.
    pub(crate) fn prefix(&self) -> &str {
        if let Some(Part::Literal(text)) = self.parts.first() { text } else { "" }
    }

    /// Joins the literal text with what `fill` appends for each slot, which it gets with its index among them.
    pub(crate) fn render(
        &self,
        rows: Rows<'_>,
        mut fill: impl FnMut(usize, &Slot, &mut String) -> Result<(), String>,
    ) -> Result<String, String> {
        let (mut text, mut index) = (String::new(), 0);
        for part in &self.parts {
            match part {
                Part::Literal(literal) => text.push_str(literal),
                Part::Slot(Slot::Secret(secret)) if rows.is_shown => {
                    text.extend(["{env:", &secret.name, "}"])
                }
                Part::Slot(slot) => fill(index, slot, &mut text)?,
            }
            index += usize::from(matches!(part, Part::Slot(_)));
        }
        Ok(text)
    }
}

/// What the text between two braces stands for: `None` if it is no name, `Err` if it is an unknown one.
fn placeholder<'a>(inner: &'a str, columns: &[String]) -> Result<Option<Slot>, &'a str> {
    if inner == "@key" {
        return Ok(Some(Slot::Key));
    }
    if let Some(column) = find_column(inner, columns) {
        return Ok(Some(Slot::Column(column, Form::Text)));
    }
    match inner {
        "@row" => return Ok(Some(Slot::Row)),
        "@cursor" | "@page" | "@offset" => return Ok(Some(Slot::Page)),
        _ => {}
    }
    let suffixed = inner.rsplit_once(':').and_then(|(name, suffix)| Some((name, Form::named(suffix)?)));
    let (name, form) =
        inner.strip_prefix('+').map(|name| (name, Form::Path)).or(suffixed).unwrap_or((inner, Form::Text));
    if let Some(column) = find_column(name, columns) {
        return Ok(Some(Slot::Column(column, form)));
    }
    if let Some(variable) = inner.strip_prefix("env:").filter(|variable| looks_like_a_name(variable)) {
        return Ok(Some(Slot::Secret(Secret::named(variable))));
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
