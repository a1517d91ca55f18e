//! What a run says about itself on standard error.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use chunkmill::effects::{FailureKind, Outcome, Progress};
use indicatif::HumanDuration;

use crate::cli::Failure;
use crate::cli::progress::{self, Bar, counted, say};

/// Without a word, a pause as long as this would look like a hang in a log.
const LONG_PAUSE: Duration = Duration::from_secs(10);
const MAX_QUOTED_CHARACTERS: usize = 300;
const MAX_SHOWN_CAUSES: usize = 10;

pub struct Status {
    latest: Arc<Mutex<Progress>>,
    bar: Bar,
    started: Instant,
    total_rows: Option<u64>,
}

impl Status {
    pub fn start(progress: Progress, total_rows: Option<u64>) -> Self {
        let (latest, started) = (Arc::new(Mutex::new(progress)), Instant::now());
        let shown = Arc::clone(&latest);
        let bar = Bar::start(move |bar| {
            let now = *shown.lock().unwrap_or_else(PoisonError::into_inner);
            bar.set_style(progress::style(match total_rows {
                Some(_) => "[{bar:16}] {human_pos} of {human_len} done, {msg}",
                None => "{spinner} {human_pos} done, {msg}",
            }));
            bar.set_length(total_rows.unwrap_or(u64::MAX));
            bar.set_position(now.succeeded + now.failed);
            bar.set_message(describe(now, total_rows, started.elapsed()));
        });
        Self { latest, bar, started, total_rows }
    }

    pub fn update(&mut self, now: Progress) {
        let before = std::mem::replace(&mut *self.latest.lock().unwrap_or_else(PoisonError::into_inner), now);
        if now.paused >= LONG_PAUSE && before.paused < LONG_PAUSE {
            say(&format!("note: the server asks for a pause of {}", HumanDuration(now.paused)));
        }
    }

    /// Prints the summary, and fails if any row did.
    pub fn conclude(
        mut self,
        end: Progress,
        first_failure: Option<&Outcome>,
        causes: &[(String, u64)],
    ) -> Result<(), Failure> {
        self.bar.clear();
        let done = end.succeeded + end.failed;
        let mut parts = vec![format!("{} ok", end.succeeded), format!("{} failed", end.failed)];
        let not_called = self.total_rows.map_or(0, |total| total - done);
        parts.extend((not_called > 0).then(|| format!("{not_called} not done")));
        parts.extend((end.pages > 0).then(|| counted(end.pages, "page")));
        let reused =
            (end.reused > 0).then(|| format!(", {} answered by earlier calls", counted(end.reused, "row")));
        say(&format!(
            "{}; {} in {:.1} s{}",
            parts.join(", "),
            counted(end.attempts, "call"),
            self.started.elapsed().as_secs_f64(),
            reused.unwrap_or_default()
        ));
        for (cause, rows) in causes.iter().take(MAX_SHOWN_CAUSES) {
            say(&format!("{rows:>9}  {cause}"));
        }
        if let Some(rest) = causes.get(MAX_SHOWN_CAUSES..).filter(|rest| !rest.is_empty()) {
            say(&format!("{:>9}  of other causes", rest.iter().map(|(_, rows)| rows).sum::<u64>()));
        }
        if end.reused_after_change > 0 {
            say(&format!(
                "note: {} matched the journal despite a change of type, or in a column that no template uses",
                counted(end.reused_after_change, "row")
            ));
        }
        let Some(first) = first_failure.map(describe_failure) else { return Ok(()) };
        if end.unauthorized {
            return Err(Failure::Failed(
                "ten calls in a row got HTTP 401, so the run halted; check the token, or pass --halt N to go on".into(),
            ));
        }
        let halted = if end.halted { ", so the run halted" } else { "" };
        Err(Failure::Failed(format!("{} failed{halted}; the first: {first}", counted(end.failed, "row"))))
    }
}

fn describe_failure(outcome: &Outcome) -> String {
    let error: String =
        outcome.error.iter().flat_map(|error| error.chars()).take(MAX_QUOTED_CHARACTERS).collect();
    let hint = match outcome.failure_kind {
        Some(FailureKind::ReplyTooLarge) => "; raise --max-reply-size",
        Some(FailureKind::PostRedirected) => {
            "; give that URL, or add the status to --ok-status if it means success"
        }
        Some(FailureKind::Throttled) => "; lower --rate, or raise --max-wait",
        Some(FailureKind::ReplyNotSplit) => "; say how to split it, with --items, --match or --no-split",
        _ => "",
    };
    error + hint
}

/// Rows from the journal take no time, so they count in neither the rate nor the estimate.
fn describe(now: Progress, total_rows: Option<u64>, elapsed: Duration) -> String {
    let done = now.succeeded + now.failed;
    let rate = done.saturating_sub(now.reused) as f64 / elapsed.as_secs_f64();
    let left = total_rows.and_then(|total| Duration::try_from_secs_f64((total - done) as f64 / rate).ok());
    let outlook = match left {
        _ if now.halted => ", halting".to_owned(),
        _ if !now.paused.is_zero() => format!(", paused {:#}", HumanDuration(now.paused)),
        Some(left) => format!(", {:#} left", HumanDuration(left)),
        None => String::new(),
    };
    let decimals = if rate < 10.0 { 2 } else { 0 };
    let pages = if now.pages > 0 { format!("{}, ", counted(now.pages, "page")) } else { String::new() };
    format!("{pages}{} failed, {} retrying, {rate:.decimals$}/s{outlook}", now.failed, now.retrying)
}
