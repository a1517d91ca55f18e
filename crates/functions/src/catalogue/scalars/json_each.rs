//! The members of an object or the items of an array, as lists for a table to be made of.

use std::borrow::Cow;

use crate::input::{Json, List};
use crate::types::{JSON, TEXT, list_of};
use crate::{Expr, Kernel, json};

pub(super) static KERNELS: &[&Kernel] = &[&KEYS, &VALUES, &STEPS];

static KEYS: Kernel = Kernel::new("json_each_key", |a| {
    a.map(Json, |json| {
        List(entries(json).into_iter().map(|(key, _)| match key {
            Key::Name(name) => Some(name),
            Key::Index(index) => Some(index.to_string().into()),
            Key::None => None,
        }))
    })
});

static VALUES: Kernel = Kernel::new("json_each_value", |a| {
    a.map(Json, |json| List(entries(json).into_iter().map(|(_, value)| json::compact(value))))
});

static STEPS: Kernel = Kernel::new("json_each_step", |a| {
    let is_word = |name: &str| {
        name.starts_with(char::is_alphabetic)
            && name.chars().all(|sign| sign.is_alphanumeric() || sign == '_')
    };
    a.map(Json, |json| {
        List(entries(json).into_iter().map(move |(key, _)| match key {
            Key::Name(name) if is_word(&name) => format!(".{name}"),
            Key::Name(name) => format!(".{}", json::quoted(&name)),
            Key::Index(index) => format!("[{index}]"),
            Key::None => String::new(),
        }))
    })
});

enum Key<'a> {
    Name(Cow<'a, str>),
    Index(usize),
    /// A value that holds no others is its own only entry.
    None,
}

fn entries(json: &str) -> Vec<(Key<'_>, &str)> {
    match (json::members(json), json::items(json)) {
        (Some(members), _) => members.map(|(name, value)| (Key::Name(name), value)).collect(),
        (_, Some(items)) => items.enumerate().map(|(index, item)| (Key::Index(index), item)).collect(),
        _ => vec![(Key::None, json)],
    }
}

/// Three lists of one length: the keys within a JSON value, their values, and the step of a path to each.
pub fn json_entries(json: &Expr) -> [Expr; 3] {
    [(&KEYS, TEXT), (&VALUES, JSON), (&STEPS, TEXT)]
        .map(|(kernel, item)| Expr::call(kernel, vec![json.clone()], list_of(item)))
}
