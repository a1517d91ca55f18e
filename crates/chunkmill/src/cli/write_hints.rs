//! What to pass or do about an error of writing. The libraries know nothing of flags.

use chunkmill::table::output::{Format, OutputError};
use chunkmill::table::store::StoreError;

pub fn after(error: &impl std::fmt::Display, hint: Option<String>) -> String {
    hint.map_or_else(|| error.to_string(), |hint| format!("{error}; {hint}"))
}

pub fn for_output(error: &OutputError) -> Option<String> {
    let hint = match error {
        OutputError::UnknownExtension(_) => {
            return Some(format!("pass --format ({})", Format::NAMES.join(", ")));
        }
        OutputError::BinaryToTerminal => "pass -o FILE or use a pipe",
        OutputError::LinesNeedOneColumn(_) => "select one or pass --format",
        OutputError::ObjectStorage(_) => "write one with `chunkmill load`",
        OutputError::LandsOnInput { .. } => "name another file",
        _ => return None,
    };
    Some(hint.to_owned())
}

pub fn for_store(error: &StoreError) -> Option<String> {
    let hint = match error {
        StoreError::Output(error) => return for_output(error),
        StoreError::NotAStore { .. } => "`chunkmill load` makes one",
        StoreError::DamagedManifest { .. } => "load the store again with --overwrite",
        StoreError::MissingChunk { .. } | StoreError::DamagedChunk { .. } => {
            "restore it, or load the store again with --overwrite"
        }
        StoreError::Exists { .. } => "pass --append to add to it, or --overwrite to replace it",
        StoreError::Occupied { .. } | StoreError::SourceInStore { .. } | StoreError::NotShards { .. } => {
            "choose another --output"
        }
        StoreError::CannotAppend { store, .. } => {
            return Some(format!(
                "load everything again with --overwrite, or to keep rows whose files are gone, load \
                 \"FROM '{store}' UNION ALL BY NAME FROM 'NEW FILES'\""
            ));
        }
        StoreError::Changed { .. } => {
            "pass --changed replace to drop the rows that it had, or --changed add to keep them"
        }
        StoreError::TornRecord { .. } => {
            "pass --changed add to keep the half line too, or load everything again with --overwrite"
        }
        StoreError::Sealed { .. } => "pass --changed add to count its rows as new, or start afresh",
        StoreError::OtherQuery { .. } => {
            "INSERT INTO adds its rows all the same, and --overwrite loads everything again with this query"
        }
        StoreError::OtherState { .. } | StoreError::NotAState { .. } => {
            "give this query a --state of its own"
        }
        StoreError::ShardsExist { .. } => {
            "pass --append to add to them, --overwrite-partitions to replace the partitions that are written, or \
             --overwrite to replace them all"
        }
        StoreError::OtherShards { .. } => {
            "give the same --partition-by and format as before, or another --output"
        }
        StoreError::ChunkCount { .. } => "change --chunks",
        StoreError::AggWithoutIndex => "pass --index with --agg",
        StoreError::NotSummable { .. } => "add it to --index, or load a SELECT without it",
        StoreError::TooManyShards { .. } => "pass --partition-by a column with fewer values",
        _ => return None,
    };
    Some(hint.to_owned())
}
