//! An error as the package gets it, with the keyword argument that helps against it.

use chunkmill_scan::Remedy;
use chunkmill_table::store::StoreError;
use chunkmill_table::{Error, SqlCause};
use serde_json::{Value, json};

use crate::function::{Cause, Failure};

/// What to give `read` so that a file is read otherwise.
pub fn hint(remedy: &Remedy) -> String {
    let option = match remedy {
        Remedy::Null(value) => return format!("if that means null, read it with nullstr={value:?}"),
        Remedy::Type(column) | Remedy::SampleAll(Some(column)) => {
            return format!("read it with types={{{column:?}: ...}}");
        }
        Remedy::SampleAll(None) => "sample_size=-1",
        Remedy::Rejects => "another pattern",
        Remedy::LogUntil => "until, the last day that it may hold",
        Remedy::Skip => "skip to say otherwise",
        Remedy::Header => "header=True if its first row names the columns",
        Remedy::DateFormat => "a dateformat, such as \"%d/%m/%Y\"",
        Remedy::DecimalSeparator => "a decimal_separator",
        Remedy::HeaderRows => "header_rows=2 to leave it out, or 1 to keep it",
        Remedy::Footer => "footer=N to leave out the last N lines, or 0 to keep them",
        Remedy::Encoding => "its encoding, such as encoding=\"latin1\"",
        Remedy::BackslashEscapes => "escape=\"backslash\" if quotes are escaped",
        Remedy::MaxRecordBytes => "a larger max_line_size if it is sound",
        Remedy::OneThread => return "use a session with threads=1".to_owned(),
    };
    format!("read it with {option}")
}

fn advice(error: &Error) -> Option<String> {
    let advice = match error {
        Error::Read(error) => return error.remedy().as_ref().map(hint),
        Error::Sql(error) => match error.cause() {
            SqlCause::MissingParameter(name) => return Some(format!("pass params={{{name:?}: ...}}")),
            _ => return None,
        },
        Error::OutOfMemory { .. } => "raise the session's memory_limit",
        Error::Store(StoreError::Exists { .. } | StoreError::ShardsExist { .. }) => {
            "pass if_exists=\"append\" or \"overwrite\""
        }
        Error::Store(StoreError::Changed { .. }) => "pass changed=\"replace\" or \"add\"",
        _ => return None,
    };
    Some(advice.to_owned())
}

/// The header and the body of the frame that ends a request.
pub(super) fn describe(error: &Error) -> (Value, &[u8]) {
    let Some(failure) = error.downcast_ref::<Failure>() else {
        let message = advice(error).map_or_else(|| error.to_string(), |advice| format!("{error}; {advice}"));
        return (json!({"is": "failed", "kind": error.kind(), "message": message}), &[]);
    };
    let kind = match failure.cause {
        Cause::Raised | Cause::Passed => "Raised",
        Cause::Died(_) => "Worker",
        Cause::Memory(_) => "Memory",
    };
    (json!({"is": "failed", "kind": kind, "message": failure.to_string()}), &failure.pickle)
}
