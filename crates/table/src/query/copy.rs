//! `COPY ... TO`, with DuckDB's names for its options.

use std::mem::replace;
use std::path::PathBuf;

use chunkmill_output::collision::lands_on;
use chunkmill_output::{Compression, Format, OutputError, OutputOptions, nearest};
use chunkmill_sql::{CopyTo, Setting};
use chunkmill_store::{IfShards, StoreError};

use super::Query;
use super::options::{flag, text, texts};
use super::run::now;
use crate::error::suggest;
use crate::session::Settings;
use crate::store::Shards;
use crate::{Error, ErrorKind, Result};

const OPTIONS: &[&str] = &[
    "append",
    "array",
    "compression",
    "delim",
    "delimiter",
    "escape_formulas",
    "format",
    "header",
    "overwrite",
    "overwrite_partitions",
    "partition_by",
    "sep",
];

pub(super) struct Target {
    pub path: PathBuf,
    options: OutputOptions,
    shards: Option<Shards>,
}

fn refusal(message: String) -> Error {
    Error::query(ErrorKind::Value, message)
}

pub(super) fn path_of(copy: &CopyTo, settings: &Settings) -> Result<PathBuf> {
    let path = PathBuf::from(settings.locate(&copy.path(now())?));
    let in_home = path.strip_prefix("~").ok().zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
    Ok(in_home.unwrap_or(path))
}

impl Target {
    pub fn of(copy: &CopyTo, settings: &Settings) -> Result<Self> {
        if let Some((name, _)) = copy.options.iter().find(|(name, _)| !OPTIONS.contains(&name.as_str())) {
            let advice = suggest(nearest(name, OPTIONS.iter().copied()));
            return Err(Error::query(ErrorKind::Name, format!("COPY has no option {name}{advice}")));
        }
        let path = path_of(copy, settings)?;
        if let Some(other) = settings.side_outputs.iter().find(|other| lands_on(other, &path)) {
            return Err(refusal(format!("COPY to {} would replace {}", path.display(), other.display())));
        }
        let format = option(copy, &["format"], |value| match &*text(value)?.to_lowercase() {
            "json" | "ndjson" => Some(Format::JsonLines),
            other => other.parse().ok(),
        })?;
        let is_array = option(copy, &["array"], flag)? == Some(true);
        let mut options = match OutputOptions::for_path(&path, format) {
            Err(OutputError::UnknownExtension(_)) => OutputOptions::for_path(&path, Some(Format::Csv)),
            named => named,
        }?;
        if is_array && options.format() != Format::JsonLines {
            return Err(refusal("the option ARRAY of COPY is for FORMAT json".to_owned()));
        } else if is_array {
            options = OutputOptions::for_path(&path, Some(Format::JsonArray))?;
        }
        let is_parquet = options.format() == Format::Parquet;
        let compression = option(copy, &["compression"], |value| match &*text(value)?.to_lowercase() {
            "gzip" => Some(Some(Compression::Gzip)),
            "zstd" => Some(Some(Compression::Zstd)),
            "snappy" if is_parquet => Some(None),
            "none" | "uncompressed" if !is_parquet => Some(None),
            _ => None,
        })?;
        let delimiter =
            option(copy, &["delimiter", "delim", "sep"], |value| match text(value)?.as_bytes() {
                b"\\t" => Some(b'\t'),
                &[byte] => Some(byte),
                _ => None,
            })?;
        let header = option(copy, &["header"], flag)?.unwrap_or(true);
        let escapes = option(copy, &["escape_formulas"], flag)? == Some(true);
        options = compression.into_iter().fold(options, OutputOptions::compression);
        options = options.delimiter(delimiter).header(header).escape_formulas(escapes);
        options.check()?;
        let mut if_shards = IfShards::Refuse;
        for (name, choice) in [
            ("append", IfShards::Append),
            ("overwrite_partitions", IfShards::ReplacePartitions),
            ("overwrite", IfShards::Replace),
        ] {
            if option(copy, &[name], flag)? == Some(true)
                && replace(&mut if_shards, choice) != IfShards::Refuse
            {
                return Err(refusal(
                    "COPY takes one of APPEND, OVERWRITE_PARTITIONS and OVERWRITE".to_owned(),
                ));
            }
        }
        let keys = option(copy, &["partition_by"], texts)?;
        if keys.is_none() && matches!(if_shards, IfShards::Append | IfShards::ReplacePartitions) {
            return Err(refusal("COPY adds only to a folder, which needs PARTITION_BY".to_owned()));
        }
        let shards = keys.map(|keys| Shards::new().partition_by(keys).if_exists(if_shards));
        Ok(Self { path, options, shards })
    }

    pub fn write(&self, query: &Query) -> Result<()> {
        let written = match &self.shards {
            Some(shards) => query.save_shards(&self.path, shards, &self.options),
            None => query.save(&self.path, &self.options),
        };
        written.map(drop).map_err(|error| match error {
            Error::Store(exists @ StoreError::ShardsExist { .. }) => Error::query(
                ErrorKind::File,
                format!("{exists}; give COPY the option APPEND, OVERWRITE_PARTITIONS or OVERWRITE"),
            ),
            other => other,
        })
    }
}

/// What `read` makes of the option that has one of these names, if it is given.
fn option<T>(copy: &CopyTo, names: &[&str], read: impl Fn(&Setting) -> Option<T>) -> Result<Option<T>> {
    let given = copy.options.iter().rfind(|(name, _)| names.contains(&name.as_str()));
    given
        .map(|(name, value)| read(value).ok_or_else(|| refusal(format!("COPY cannot take {name} {value}"))))
        .transpose()
}
