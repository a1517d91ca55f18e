//! The flag that helps against an error. Libraries name none: their errors are typed, and the hint is added here.

use chunkmill::scan::Remedy;
use chunkmill::table::{Error, Setting, SqlCause};

use super::write_hints;

/// The error's message, with the hint if there is one.
pub fn explain(error: &Error) -> String {
    match (hint(error), error) {
        (Some(hint), Error::Sql(error)) => error.clone().explained(hint).to_string(),
        (Some(hint), _) => format!("{error}; {hint}"),
        (None, _) => error.to_string(),
    }
}

fn hint(error: &Error) -> Option<String> {
    let hint = match error {
        Error::Read(error) => return error.remedy().as_ref().map(for_remedy),
        Error::OutOfMemory { .. } => "raise --memory-limit",
        Error::TmpDir { .. } => "set TMPDIR, or pass --tmp-dir if the command has it",
        Error::Setting { setting: Setting::Threads, .. } => "change --threads",
        Error::Setting { setting: Setting::MemoryLimit, .. } => "raise --memory-limit",
        Error::Setting { setting: Setting::TmpDir, .. } => "change --tmp-dir",
        Error::Setting { setting: Setting::OnReject, .. } => "leave out --rejects or --cluster",
        Error::Output(error) => return write_hints::for_output(error),
        Error::Store(error) => return write_hints::for_store(error),
        Error::Sql(error) => {
            return match error.cause() {
                SqlCause::MissingParameter(name) => {
                    Some(format!("write ${name} and pass --set {name}=VALUE"))
                }
                SqlCause::DoubtfulOrder(column) => {
                    let name = column.path.join(".");
                    Some(format!("if text is meant, pass --type {name}=text or write {name}::VARCHAR"))
                }
                SqlCause::UnknownOption(name)
                    if matches!(name.as_str(), "ignore_errors" | "store_rejects") =>
                {
                    Some("pass --rejects FILE to go on past bad rows".to_owned())
                }
                SqlCause::Statement(word) => for_statement(word).map(str::to_owned),
                _ => None,
            };
        }
        _ => return None,
    };
    Some(hint.to_owned())
}

fn for_statement(word: &str) -> Option<&'static str> {
    Some(match word {
        "CREATE" => "to keep a table on disk, see `chunkmill load`",
        "SET" | "PRAGMA" => "pass other settings as flags, such as --threads and --memory-limit",
        _ => return None,
    })
}

pub fn for_remedy(remedy: &Remedy) -> String {
    let hint = match remedy {
        Remedy::Null(value) => return format!("if that means null, pass --null '{value}'"),
        Remedy::Type(column) => return format!("pass --type {column}=TYPE"),
        Remedy::SampleAll(Some(column)) => {
            return format!("pass --type {column}=TYPE or --sample all, which waits for the input to end");
        }
        Remedy::SampleAll(None) => "name the columns, or pass --sample all",
        Remedy::Rejects => "pass --rejects FILE to go on past such lines",
        Remedy::LogUntil => {
            "for its year, give read_log the last day that it may hold, as in until => '2024-12-31'"
        }
        Remedy::Skip => "--skip N says otherwise",
        Remedy::Header => "if its first row names the columns, pass --has-header",
        Remedy::DateFormat => "pass --date-format, such as %d/%m/%Y",
        Remedy::DecimalSeparator => "pass --decimal-separator . or --decimal-separator ,",
        Remedy::HeaderRows => "pass --header-rows 2 to leave it out, or --header-rows 1 to keep it",
        Remedy::Footer => "pass --footer N to leave out the last N lines, or --footer 0 to keep them",
        Remedy::Encoding => "name its encoding with --encoding, such as --encoding latin1",
        Remedy::BackslashEscapes => "if quotes are escaped, pass --escape backslash",
        Remedy::MaxRecordBytes => "if it is sound, raise --max-record-size",
        Remedy::OneThread => "pass --threads 1",
    };
    hint.to_owned()
}
