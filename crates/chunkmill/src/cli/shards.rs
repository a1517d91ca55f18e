//! The flags that turn `-o` into a folder of files.

use chunkmill::table::output::{Compression, Format, OutputError, OutputOptions};
use chunkmill::table::store::{IfShards, Shards};
use chunkmill::table::{Query, Session};
use clap::ValueEnum;

use super::Failure;
use super::args::OutputArgs;
use super::session::reading_bar;

#[derive(clap::Args)]
#[command(next_help_heading = "Sharded output (-o names a folder, which appears whole or not at all)")]
#[command(group = clap::ArgGroup::new("sharding").multiple(true).requires("output"))]
pub struct ShardArgs {
    /// Write this many files with equally many rows (in each partition, with --partition-by)
    #[arg(long, value_name = "N", group = "sharding")]
    chunks: Option<usize>,
    /// Write a COL=VALUE folder for each value of these columns
    #[arg(long, value_name = "COL,...", value_delimiter = ',', group = "sharding")]
    partition_by: Vec<String>,
    /// Compress each file, or the pages of Parquet
    #[arg(long, value_name = "CODEC", ignore_case = true, requires = "sharding")]
    compression: Option<Codec>,
    /// Replace the folder if it holds shards
    #[arg(long, requires = "sharding", group = "existing")]
    overwrite: bool,
    /// Replace only the partitions that get rows, and keep the others
    #[arg(long, requires = "partition_by", group = "existing")]
    overwrite_partitions: bool,
    /// Add to the shards that the folder holds
    #[arg(long, requires = "sharding", group = "existing")]
    append: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Codec {
    #[value(alias = "gz")]
    Gzip,
    #[value(alias = "zst")]
    Zstd,
}

impl ShardArgs {
    pub fn are_given(&self) -> bool {
        self.chunks.is_some() || !self.partition_by.is_empty()
    }

    /// Writes the result of `query` to the folder that `output` names.
    pub fn write(&self, session: &Session, query: &Query, output: &OutputArgs) -> Result<(), Failure> {
        let (shards, options) = self.options(output)?;
        let _bar = reading_bar(session);
        query.save_shards(output.path(), &shards, &options)?;
        Ok(())
    }

    pub fn options(&self, output: &OutputArgs) -> Result<(Shards, OutputOptions), Failure> {
        if output.path().as_os_str() == "-" {
            return Err(Failure::usage("shards are files; pass -o DIR"));
        }
        let mut output = output.clone();
        if let Err(OutputError::UnknownExtension(_)) = OutputOptions::for_path(output.path(), output.format) {
            output.format = Some(Format::Parquet);
        }
        let options = match self.compression {
            Some(Codec::Gzip) => output.options()?.compression(Some(Compression::Gzip)),
            Some(Codec::Zstd) => output.options()?.compression(Some(Compression::Zstd)),
            None => output.options()?,
        };
        let shards = Shards::new().partition_by(&self.partition_by).if_exists(match self {
            Self { overwrite: true, .. } => IfShards::Replace,
            Self { overwrite_partitions: true, .. } => IfShards::ReplacePartitions,
            Self { append: true, .. } => IfShards::Append,
            _ => IfShards::Refuse,
        });
        Ok((self.chunks.into_iter().fold(shards, Shards::chunks), options))
    }
}
