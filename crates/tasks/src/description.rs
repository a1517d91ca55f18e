//! What a run is, in enough detail to read its results without its source.

use std::collections::HashSet;
use std::sync::OnceLock;

use chunkmill_spectral::Pair;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::Step;
use crate::{Layout, Rows};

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

    /// Every reference channel with every compared one, the reference outermost. Of a pair that occurs in
    /// both orders, the first is kept. Empty unless the layout has [`Rows::Pairs`].
    pub fn pairs(&self) -> &[Pair] {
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
    /// XXH64 of the first chunk, so that a resumed run can tell another signal of the same shape.
    pub first_chunk: String,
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

    /// The time in seconds at which a chunk starts.
    pub fn start_time(&self, chunk: u64) -> f64 {
        self.stream.start_time + chunk as f64 * self.stream.chunk_size as f64 / self.stream.sample_rate
    }
}
