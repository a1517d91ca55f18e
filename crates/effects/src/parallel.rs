//! GNU parallel's placeholders. Each either works, or is refused with our form.

use crate::error::{Result, invalid};
use crate::slot::{Form, Slot};

/// Theirs, with what ours has after a column's name.
const FORMS: [(&str, &str); 5] =
    [("", ""), (".", ":noext"), ("/", ":basename"), ("//", ":dirname"), ("/.", ":stem")];

/// Our suffix for `{inner}`, if that is a part of the input line.
pub(crate) fn form(inner: &str) -> Option<&'static str> {
    FORMS.iter().find(|(theirs, _)| *theirs == inner).map(|(_, ours)| *ours)
}

/// What `{inner}` stands for after the text `before`, or `None` if it is text.
pub(crate) fn slot(inner: &str, before: &str, columns: &[String], has_names: bool) -> Result<Option<Slot>> {
    let unnumbered = inner.trim_start_matches(|digit: char| digit.is_ascii_digit());
    let number = &inner[..inner.len() - unnumbered.len()];
    let refuse =
        |advice: String| invalid(format!("{{{inner}}} {advice}. For literal braces, write {{{{{inner}}}}}"));
    let suffix = match (inner, form(unnumbered)) {
        ("#", _) => return Ok(Some(Slot::Number)),
        ("%", _) => return refuse("has no value here; {#} is the row's number, and {@key} its id".into()),
        (_, Some(suffix)) => suffix,
        _ if inner.len() > 1 && unnumbered.starts_with('=') && inner.ends_with('=') => {
            return refuse("is Perl; make the source a SELECT that computes the value".into());
        }
        _ => return Ok(None),
    };
    // Beside named columns, these are most often JSON, code or a pattern, unless they stand where a path would.
    let is_like_text = has_names && suffix.is_empty();
    if is_like_text && !(before.is_empty() || before.ends_with('/')) {
        return Ok(None);
    }
    if columns.len() == 1 && number.is_empty() && !is_like_text {
        let form = suffix.strip_prefix(':').and_then(Form::named).unwrap_or(Form::Text);
        return Ok(Some(Slot::Column(0, form)));
    }
    let meant = number.parse::<usize>().ok().and_then(|number| columns.get(number.checked_sub(1)?));
    let example = meant.or(columns.first()).map_or("column", String::as_str);
    refuse(format!("must name its column, as in {{{example}{suffix}}}; the input has {}", columns.join(", ")))
}
