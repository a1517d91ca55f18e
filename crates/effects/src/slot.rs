//! What a placeholder stands for, in the call of one row or of a batch.

use std::borrow::Cow;
use std::path::Path;

use crate::error::{Result, invalid};
use crate::key::Key;
use crate::row::Row;
use crate::value::{Value, json_string};

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Slot {
    Column(usize, Form),
    /// `{@row}`
    Row,
    /// `{@key}`
    Key,
    /// `{#}`
    Number,
    /// `{@cursor}`, `{@page}` or `{@offset}`
    Page,
    /// `{env:NAME}`
    Secret(Secret),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// `{column}`
    Text,
    /// `{+column}`
    Path,
    /// `{column:json}`
    Json,
    /// `{column:dirname}`
    Folder,
    /// `{column:basename}`
    FileName,
    /// `{column:stem}`
    Stem,
    /// `{column:noext}`
    WithoutExtension,
}

impl Form {
    pub(crate) fn named(suffix: &str) -> Option<Self> {
        Some(match suffix {
            "json" => Self::Json,
            "dirname" => Self::Folder,
            "basename" => Self::FileName,
            "stem" => Self::Stem,
            "noext" => Self::WithoutExtension,
            _ => return None,
        })
    }

    pub(crate) fn keeps_slashes(self) -> bool {
        matches!(self, Self::Path | Self::Folder | Self::WithoutExtension)
    }

    fn part_of(self, path: &str) -> &str {
        let name_start = path.rfind('/').map_or(0, |slash| slash + 1);
        let extension = path[name_start..].rfind('.').filter(|dot| *dot > 0);
        let stem_end = extension.map_or(path.len(), |dot| name_start + dot);
        match (self, name_start) {
            (Self::Text | Self::Path | Self::Json, _) => path,
            (Self::Folder, 0) => ".",
            (Self::Folder, 1) => "/",
            (Self::Folder, _) => &path[..name_start - 1],
            (Self::FileName, _) => &path[name_start..],
            (Self::Stem, _) => &path[name_start..stem_end],
            (Self::WithoutExtension, _) => &path[..stem_end],
        }
    }
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Secret {
    pub(crate) name: String,
    pub(crate) value: String,
}

impl Secret {
    pub(crate) fn named(variable: &str) -> Self {
        Self { name: variable.into(), value: String::new() }
    }

    /// Outer white space is dropped, since a token read from a file often ends in a line break.
    pub(crate) fn read(self) -> Result<Self> {
        match std::env::var(&self.name).as_deref().map(str::trim) {
            Ok("") | Err(_) => invalid(format!("the environment variable {} is not set", self.name)),
            Ok(value) => Ok(Self { value: value.into(), ..self }),
        }
    }
}

impl Slot {
    /// Whether its text comes from the input's values.
    pub(crate) fn is_data(&self) -> bool {
        matches!(self, Self::Column(..) | Self::Row)
    }

    pub(crate) fn is_json(&self) -> bool {
        matches!(self, Self::Column(_, Form::Json) | Self::Row)
    }

    pub(crate) fn keeps_slashes(&self) -> bool {
        matches!(self, Self::Column(_, form) if form.keeps_slashes())
    }

    pub(crate) fn name<'a>(&'a self, columns: &'a [String]) -> &'a str {
        match self {
            Self::Column(column, _) => &columns[*column],
            Self::Row => "@row",
            Self::Key => "@key",
            Self::Number => "#",
            Self::Page => "@cursor",
            Self::Secret(secret) => &secret.name,
        }
    }

    /// The text before any escaping, or `None` for a null.
    pub(crate) fn text<'a>(&'a self, row: &Row<'a>) -> Option<Cow<'a, str>> {
        match self {
            Self::Column(_, Form::Json) | Self::Row => Some(self.json(row)),
            Self::Column(column, form) => row.values[*column].text().map(|text| form.part_of(text).into()),
            Self::Key => Some(row.key().into()),
            Self::Number => Some(row.number.to_string().into()),
            Self::Page => row.page.text().map(Cow::from),
            Self::Secret(secret) => Some(secret.value.as_str().into()),
        }
    }

    fn json<'a>(&'a self, row: &Row<'a>) -> Cow<'a, str> {
        match self {
            Self::Column(column, Form::Text | Form::Path | Form::Json) => row.values[*column].json(),
            Self::Row => {
                let member =
                    |(name, value): (&String, &Value)| format!("{}:{}", json_string(name), value.json());
                let members: Vec<_> = row.columns.iter().zip(row.values).map(member).collect();
                format!("{{{}}}", members.join(",")).into()
            }
            Self::Number => row.number.to_string().into(),
            Self::Page => row.page.json(),
            _ => self.text(row).map_or("null".into(), |text| json_string(&text).into()),
        }
    }
}

/// The rows of one call, of which there is at least one.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub(crate) all: &'a [Row<'a>],
    /// Placeholders then stand for lists, even of one value.
    pub(crate) is_batch: bool,
    /// The call is only to be shown, and so without its secrets.
    pub(crate) is_shown: bool,
    /// Where the reply's bytes go.
    pub(crate) save_to: Option<&'a Path>,
}

impl<'a> Rows<'a> {
    pub(crate) fn first(self) -> &'a Row<'a> {
        &self.all[0]
    }

    pub(crate) fn name(self, slot: &'a Slot) -> &'a str {
        slot.name(self.first().columns)
    }

    pub(crate) fn is_list(self, slot: &Slot) -> bool {
        self.is_batch && !matches!(slot, Slot::Secret(_))
    }

    /// A whole JSON value: in a batch, an array.
    pub(crate) fn json(self, slot: &'a Slot) -> Cow<'a, str> {
        if !self.is_list(slot) {
            return slot.json(self.first());
        }
        format!("[{}]", self.all.iter().map(|row| slot.json(row)).collect::<Vec<_>>().join(",")).into()
    }

    /// The text before any escaping, or `None` for a null. In a batch, the rows' texts have commas between them.
    pub(crate) fn text(self, slot: &'a Slot) -> Result<Option<Cow<'a, str>>, String> {
        if !self.is_list(slot) {
            return Ok(slot.text(self.first()));
        }
        if slot.is_json() {
            return Ok(Some(self.json(slot)));
        }
        if *slot == Slot::Key {
            return Ok(Some(Key::of(self.all.iter().map(|row| &row.key.0[..])).to_string().into()));
        }
        let text = |row| {
            let text = slot.text(row).filter(|text| !text.is_empty() && !text.contains(','));
            text.ok_or_else(|| {
                format!("'{}' is empty or holds a comma, which a list with commas cannot", self.name(slot))
            })
        };
        Ok(Some(self.all.iter().map(text).collect::<Result<Vec<_>, _>>()?.join(",").into()))
    }
}
