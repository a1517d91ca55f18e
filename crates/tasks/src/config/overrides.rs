//! Settings such as `source.path=shot.h5`, which take the place of what a config says.

use std::borrow::Cow;
use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// Puts one setting into `root`. All that it adds has the span `place`.
///
/// A step of the key is a table's key, or in an array an index from 0 or an element's `name`, `kernel` or `step`.
/// The value is TOML, or else text.
pub(super) fn apply<'a>(root: &mut DeValue<'a>, setting: &'a str, place: Range<usize>) -> Result<(), String> {
    let (key, text) = setting.split_once('=').ok_or("write KEY=VALUE, as in source.path=shot.h5")?;
    let steps: Vec<&str> = key.trim().split('.').collect();
    let mut target = root;
    for (depth, step) in steps.iter().enumerate() {
        target = match target {
            DeValue::Table(table) => {
                // A source is one or the other.
                match steps[..=depth] {
                    ["source", "listen"] => _ = table.remove("path"),
                    ["source", "path"] => _ = table.remove("listen"),
                    _ => {}
                }
                let empty = Spanned::new(place.clone(), DeValue::Table(DeTable::new()));
                let value = table.entry(Spanned::new(place.clone(), Cow::Borrowed(*step))).or_insert(empty);
                if depth + 1 == steps.len() {
                    *value = parse(text, value.get_ref().is_str() || *step == "path", &place);
                    return Ok(());
                }
                value.get_mut()
            }
            DeValue::Array(elements) if depth + 1 < steps.len() => {
                let is_named = |element: &Spanned<DeValue>| {
                    let name =
                        ["name", "kernel", "step"].into_iter().find_map(|key| element.get_ref().get(key));
                    name.is_some_and(|name| name.get_ref().as_str() == Some(step))
                };
                let named: Vec<usize> =
                    (0..elements.len()).filter(|&index| is_named(&elements[index])).collect();
                let index = match named[..] {
                    [index] => index,
                    [] => step
                        .parse()
                        .ok()
                        .filter(|&it| it < elements.len())
                        .ok_or(format!("there is no `{step}`"))?,
                    _ => return Err(format!("there are several of `{step}`; give its index, from 0")),
                };
                elements.as_mut()[index].get_mut()
            }
            _ => break,
        };
    }
    Err(format!("`{}` is not a key of a table", key.trim()))
}

/// Where text is expected, only quotes make it TOML: a shot may be named `1234`.
fn parse<'a>(text: &'a str, is_text: bool, place: &Range<usize>) -> Spanned<DeValue<'a>> {
    let parsed = DeValue::parse(text.trim()).ok().map(Spanned::into_inner);
    let parsed = parsed.filter(|value| !is_text || value.is_str() || value.is_array() || value.is_table());
    placed(parsed.unwrap_or(DeValue::String(Cow::Borrowed(text))), place)
}

fn placed<'a>(value: DeValue<'a>, place: &Range<usize>) -> Spanned<DeValue<'a>> {
    let again = |value: Spanned<DeValue<'a>>| placed(value.into_inner(), place);
    let value = match value {
        DeValue::Array(values) => DeValue::Array(values.into_iter().map(again).collect()),
        DeValue::Table(table) => DeValue::Table(
            table
                .into_iter()
                .map(|(key, value)| (Spanned::new(place.clone(), key.into_inner()), again(value)))
                .collect(),
        ),
        other => other,
    };
    Spanned::new(place.clone(), value)
}
