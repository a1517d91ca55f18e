//! What [`Each`](crate::Each) was told.

use std::path::PathBuf;
use std::time::Duration;

use chunkmill_flow::Rate;
use chunkmill_output::json_path::JsonPath;

use crate::action::Limits;
use crate::error::{Result, invalid};
use crate::items::ItemsPath;
use crate::paging::Paging;
use crate::split::Split;

const MAX_JOBS: usize = 4096;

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
    pub(crate) paging: Option<Paging>,
    pub(crate) items: Option<ItemsPath>,
    pub(crate) batch: Option<usize>,
    pub(crate) split: Split,
    pub(crate) save: Option<String>,
    /// In lower case.
    pub(crate) reply_headers: Vec<String>,
    pub(crate) keeps_time: bool,
    pub(crate) keeps_stderr: bool,
}

impl Settings {
    /// The items that each become a result. Those of a batch's reply are its rows' instead.
    pub(crate) fn exploded_items(&self) -> Option<&ItemsPath> {
        self.items.as_ref().filter(|_| self.batch.is_none())
    }

    pub(crate) fn check(&self, columns: &[String]) -> Result<()> {
        let (is_batch, is_paged, saves) = (self.batch.is_some(), self.paging.is_some(), self.save.is_some());
        invalid(match &self.split {
            _ if !(1..=MAX_JOBS).contains(&self.limits.jobs) => format!("the number of jobs must be from 1 to {MAX_JOBS}"),
            _ if self.limits.timeout == Some(Duration::ZERO) => "the timeout must be longer than 0".into(),
            _ if self.halt_after == Some(0) => "the number of failures to halt after must be at least 1".into(),
            _ if self.batch == Some(0) => "a batch must have at least one row".into(),
            _ if [is_batch, is_paged, saves].into_iter().filter(|is_on| *is_on).count() > 1 => {
                "a run has batches, pages or saved replies, but not two of them; make the output of one run the input of the next".into()
            }
            _ if self.cache && (is_batch || is_paged) => "a cache does not work with batches or pages; make the source a SELECT DISTINCT".into(),
            _ if saves && (self.items.is_some() || !self.fail_if.is_empty()) => "a reply that is saved is not read as JSON".into(),
            Split::ByKey(..) | Split::Whole if !is_batch => "only the reply to a batch is split".into(),
            Split::ByKey(column, _) if !columns.contains(column) => {
                format!("the input has no column '{column}' to match; it has {}", columns.join(", "))
            }
            _ => return Ok(()),
        })
    }
}
