//! What a run is, in enough detail to read its results without its source.

use std::collections::{BTreeMap, HashSet};
use std::sync::OnceLock;

use chunkmill_spectral::Pair;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::{Input, Step};
use crate::normalize::Offset;
use crate::{Layout, Metadata, Rows};

/// A digest for each of a program's files, by its path from the config's folder.
pub(crate) type Files = BTreeMap<String, String>;

/// A task with its channels resolved.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TaskInfo {
    pub(crate) name: String,
    pub(crate) kernel: String,
    pub(crate) params: Value,
    pub(crate) ref_channels: Vec<usize>,
    pub(crate) cmp_channels: Vec<usize>,
    pub(crate) channels: Vec<usize>,
    pub(crate) layout: Layout,
    /// What the key `pairs` chose.
    #[serde(default, rename = "pairs", skip_serializing_if = "Option::is_none")]
    pub(crate) chosen_pairs: Option<Vec<Pair>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) input: Input,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) files: Files,
    #[serde(skip)]
    pub(crate) pairs: OnceLock<Vec<Pair>>,
}

impl TaskInfo {
    /// The task's name, which is safe as a file name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name of its kernel.
    pub fn kernel(&self) -> &str {
        &self.kernel
    }

    /// The shape of its results.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The channels that `ref_channels` and then `cmp_channels` name, each once; all if neither is given.
    pub fn channels(&self) -> &[usize] {
        &self.channels
    }

    /// Those of the key `pairs`, or else every reference channel with every compared one, the reference outermost. Of a pair that occurs in
    /// both orders, the first is kept. Empty unless the layout has [`Rows::Pairs`].
    pub fn pairs(&self) -> &[Pair] {
        if let Some(pairs) = &self.chosen_pairs {
            return pairs;
        }
        self.pairs.get_or_init(|| {
            let mut pairs = Vec::new();
            if self.layout.rows == Rows::Pairs {
                let compared: HashSet<usize> = self.cmp_channels.iter().copied().collect();
                let mut earlier = HashSet::new();
                for &a in &self.ref_channels {
                    let also_compared = compared.contains(&a);
                    let fresh = self.cmp_channels.iter().filter(|&b| !(also_compared && earlier.contains(b)));
                    pairs.extend(fresh.map(|&b| (a, b)));
                    earlier.insert(a);
                }
            }
            pairs
        })
    }

    /// The length of `pairs`, found without listing them.
    pub(crate) fn pair_count(&self) -> usize {
        if let Some(pairs) = &self.chosen_pairs {
            return pairs.len();
        }
        let compared: HashSet<_> = self.cmp_channels.iter().collect();
        let both = self.ref_channels.iter().filter(|channel| compared.contains(channel)).count();
        self.ref_channels.len() * self.cmp_channels.len() - both * both.saturating_sub(1) / 2
    }
}

/// The samples that tasks see.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stream {
    pub sample_rate: f64,
    pub chunk_size: usize,
    pub start_time: f64,
    pub channels: Vec<String>,
    pub preprocess: Vec<Step>,
    /// XXH64 of the first chunk, so that a resumed run can tell another signal of the same shape. It is empty if
    /// that chunk never came.
    pub first_chunk: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub scale: Option<f64>,
    /// By channel, if the run normalises.
    #[serde(default, skip_serializing_if = "is_default")]
    pub offsets: Vec<Option<Offset>>,
    /// Those of the `command` steps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Files,
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata: Metadata,
    /// Whether the source began after chunk 0, so that only its metadata can show it to be the earlier run's.
    #[serde(skip)]
    pub has_carried_on: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A run, as [`Storage::begin`](crate::Storage::begin) receives it. It serialises as `run.json` shows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Description {
    pub(crate) config: Value,
    pub(crate) stream: Stream,
    pub(crate) tasks: Vec<TaskInfo>,
}

impl Description {
    /// The tasks, in the config's order.
    pub fn tasks(&self) -> &[TaskInfo] {
        &self.tasks
    }

    /// The name of every channel of the source.
    pub fn channel_names(&self) -> &[String] {
        &self.stream.channels
    }

    /// What the source said of itself, such as the attributes of an HDF5 file.
    pub fn source_metadata(&self) -> &Metadata {
        &self.stream.metadata
    }

    /// Takes over from the run that this one resumes what it cannot know itself. A file that a program's arguments
    /// name and that did not exist then, such as its log, is not part of it.
    pub(crate) fn follow(&mut self, earlier: &Self) {
        if self.stream.has_carried_on {
            self.stream.first_chunk.clone_from(&earlier.stream.first_chunk);
        }
        let keep_known = |now: &mut Files, then: &Files| now.retain(|path, _| then.contains_key(path));
        keep_known(&mut self.stream.files, &earlier.stream.files);
        for task in &mut self.tasks {
            let before = earlier.tasks.iter().find(|it| it.name == task.name && it.params == task.params);
            before.into_iter().for_each(|before| keep_known(&mut task.files, &before.files));
        }
    }

    /// What keeps this run from adding to the results that `earlier` stored for the tasks named `kept`.
    pub(crate) fn conflict(&self, earlier: &Self, kept: &[&str]) -> Option<String> {
        let (now, then) = (&self.stream, &earlier.stream);
        let shared = [
            ("sample_rate", now.sample_rate == then.sample_rate),
            ("chunk_size", now.chunk_size == then.chunk_size),
            ("start_time or time_range", now.start_time == then.start_time),
            ("set of channels", now.channels == then.channels),
            ("scale", now.scale.unwrap_or(1.0) == then.scale.unwrap_or(1.0)),
            ("[[preprocess]]", now.preprocess == then.preprocess),
            (
                "signal (its first chunk differs; an instrument that has carried on must give its first_sample)",
                now.first_chunk == then.first_chunk || then.first_chunk.is_empty(),
            ),
            ("signal (its offset interval differs)", now.offsets == then.offsets),
            ("signal (its metadata differs)", !now.has_carried_on || now.metadata == then.metadata),
        ];
        if let Some((setting, _)) = shared.iter().find(|(_, same)| !same) {
            return Some(format!("its results came from another {setting}"));
        }
        let edited = |now: &Files, then: &Files| {
            then.iter().find(|it| now.get(it.0) != Some(it.1)).map(|it| it.0.clone())
        };
        if let Some(file) = edited(&now.files, &then.files) {
            return Some(format!("{file} has changed, which a `command` step uses"));
        }
        kept.iter().find_map(|&name| {
            let [now, then] = [self, earlier].map(|run| run.tasks.iter().find(|task| task.name == name));
            let Some(now) = now else {
                return Some(format!("it holds results of the task `{name}`, which the config lacks"));
            };
            match edited(&now.files, &then?.files) {
                Some(file) if now.params == then?.params => {
                    Some(format!("{file} has changed, which the task `{name}` uses"))
                }
                _ => (serde_json::to_value(now).ok() != serde_json::to_value(then).ok())
                    .then(|| format!("the task `{name}` has changed")),
            }
        })
    }

    /// The time in seconds at which a chunk starts.
    pub fn start_time(&self, chunk: u64) -> f64 {
        self.stream.start_time + chunk as f64 * self.stream.chunk_size as f64 / self.stream.sample_rate
    }
}
