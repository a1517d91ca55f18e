//! What [`Each`](crate::Each) was told.

use std::path::PathBuf;
use std::time::Duration;

use chunkmill_output::json_path::JsonPath;

use crate::action::Limits;
use crate::rate::Rate;

pub(crate) struct Settings {
    pub(crate) limits: Limits,
    pub(crate) rate: Option<Rate>,
    pub(crate) retries: Option<u32>,
    pub(crate) first_backoff: Duration,
    pub(crate) max_wait: Option<Duration>,
    pub(crate) fail_if: Vec<(JsonPath, String)>,
    pub(crate) halt_after: Option<u64>,
    pub(crate) list_uncalled: bool,
    pub(crate) keep_order: bool,
    pub(crate) cache: bool,
    pub(crate) journal: Option<PathBuf>,
    pub(crate) verbatim: Vec<String>,
}
