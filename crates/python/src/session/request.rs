//! What the package can ask of a table.

use std::path::PathBuf;

use chunkmill_output::{Compression, Format, OutputError, OutputOptions};
use chunkmill_table::store::{IfChanged, IfExists, IfShards, LoadOptions, Shards};
use chunkmill_table::{Error, Result, Session, Sink};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use serde::Deserialize;
use serde_json::{Value, json};

use super::each::Each;
use super::link::Link;
use super::node::{Graph, Whereabouts};
use crate::frame;

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub(super) enum Request {
    /// All the rows in one schema. Unless the package `can_restart`, they are held back as for a pipe.
    Rows {
        can_restart: bool,
    },
    /// The rows at once, in batches whose types may widen.
    Stream,
    Profile {
        by: Vec<String>,
        select: Vec<String>,
    },
    Save(Save),
    Load(Load),
    Each(Each),
}

#[derive(Deserialize)]
pub(super) struct Save {
    path: PathBuf,
    format: Option<String>,
    compression: Option<String>,
    chunks: Option<usize>,
    partition_by: Vec<String>,
    if_exists: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Load {
    path: PathBuf,
    chunks: Option<usize>,
    index: Vec<String>,
    agg: Option<String>,
    if_exists: Option<String>,
    changed: Option<String>,
}

/// The value that a keyword argument names, or else the default.
fn choice<T: Copy + Default>(keyword: &str, given: Option<&str>, choices: &[(&str, T)]) -> Result<T> {
    let Some(given) = given else { return Ok(T::default()) };
    choices.iter().find(|(name, _)| *name == given).map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        Error::Usage(format!("{keyword} is one of {}, and not {given}", names.join(", ")))
    })
}

struct Sender<'a> {
    link: &'a Link,
    can_restart: bool,
}

impl Sink for Sender<'_> {
    fn begin(&mut self, schema: SchemaRef) -> Result<()> {
        self.link.tell(&json!({"is": "begin"}), &frame::encode(&RecordBatch::new_empty(schema))?)
    }

    fn write(&mut self, batch: RecordBatch) -> Result<()> {
        self.link.tell(&json!({"is": "rows"}), &frame::encode(&batch)?)
    }

    fn can_restart(&self) -> bool {
        self.can_restart
    }
}

impl Request {
    /// Does it to the last node. Returns what the package gets as its result.
    pub fn run(self, graph: &Graph, session: &Session) -> Result<Value> {
        let node = graph
            .nodes
            .len()
            .checked_sub(1)
            .ok_or_else(|| Error::Usage("the request has no table".into()))?;
        let (table, mut sender) =
            (|| graph.table(node, session), Sender { link: &graph.link, can_restart: true });
        match self {
            Self::Rows { can_restart } => {
                table()?.query().clone().in_order().write_to(&mut Sender { can_restart, ..sender })?
            }
            Self::Stream => graph
                .stream(node, session, false, Whereabouts::default())?
                .try_for_each(|it| sender.write(it?))?,
            Self::Profile { by, select } => table()?.profile(&by, &select).write_to(&mut sender)?,
            Self::Each(each) => each.run(graph, node, session)?,
            Self::Save(save) => return save.run(table()?.query()).map(Value::from),
            Self::Load(load) => {
                return Ok(table()?.query().load(&load.path, &load.options()?)?.store.rows().into());
            }
        }
        Ok(Value::Null)
    }
}

impl Save {
    /// Returns the number of rows.
    fn run(self, query: &chunkmill_table::Query) -> Result<u64> {
        let is_sharded = self.chunks.is_some() || !self.partition_by.is_empty();
        let mut options =
            match OutputOptions::for_path(&self.path, self.format.map(|it| it.parse()).transpose()?) {
                Err(OutputError::UnknownExtension(_)) if is_sharded => OutputOptions::new(Format::Parquet),
                options => options?,
            };
        let codecs = [("gzip", Some(Compression::Gzip)), ("zstd", Some(Compression::Zstd))];
        if let Some(codec) = choice("compression", self.compression.as_deref(), &codecs)? {
            options = options.compression(Some(codec));
        }
        let ways = [
            ("refuse", IfShards::Refuse),
            ("append", IfShards::Append),
            ("overwrite_partitions", IfShards::ReplacePartitions),
            ("overwrite", IfShards::Replace),
        ];
        let if_exists = choice("if_exists", self.if_exists.as_deref(), &ways)?;
        if !is_sharded && self.if_exists.is_some() && if_exists != IfShards::Replace {
            return Err(Error::Usage(
                "a file is replaced whole; if_exists is for partition_by or chunks".into(),
            ));
        } else if !is_sharded {
            return Ok(query.clone().in_order().save(&self.path, &options)?.rows);
        }
        let shards = Shards::new().partition_by(self.partition_by).if_exists(if_exists);
        Ok(query
            .save_shards(&self.path, &self.chunks.into_iter().fold(shards, Shards::chunks), &options)?
            .rows)
    }
}

impl Load {
    fn options(&self) -> Result<LoadOptions> {
        let ways =
            [("refuse", IfExists::Refuse), ("append", IfExists::Append), ("overwrite", IfExists::Overwrite)];
        let changes =
            [("refuse", IfChanged::Refuse), ("replace", IfChanged::Replace), ("add", IfChanged::Add)];
        let options = LoadOptions::new().index(&self.index).if_exists(choice(
            "if_exists",
            self.if_exists.as_deref(),
            &ways,
        )?);
        let options = options.if_changed(choice("changed", self.changed.as_deref(), &changes)?);
        let options = self.chunks.into_iter().fold(options, LoadOptions::chunks);
        Ok(self.agg.as_deref().map(str::parse).transpose()?.into_iter().fold(options, LoadOptions::agg))
    }
}
