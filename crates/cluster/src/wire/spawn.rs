//! What a client of `local:N` tells the workers that it starts, in their environment.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub const SPAWN_VARIABLE: &str = "CHUNKMILL_SPAWNED_WORKER";

#[derive(Serialize, Deserialize)]
pub struct SpawnConfig {
    pub scheduler: String,
    pub workers: usize,
    pub threads: Option<usize>,
    pub memory_limit: Option<u64>,
    pub tmp_dir: PathBuf,
    pub python: Option<PathBuf>,
}

impl SpawnConfig {
    pub fn from_env() -> Option<Self> {
        serde_json::from_str(&std::env::var(SPAWN_VARIABLE).ok()?).ok()
    }
}
