//! Handing rows to a sink, and holding them back for as long as the query may have to start again.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::logical_expr::{Analyze, LogicalPlan};

use super::attempt::Event;
use super::{Attempt, Sink, analyze};

const HELD_BYTES: usize = 32 << 20;
/// With this much read, the user has waited long enough for a first row.
const READ_BYTES: u64 = 1 << 30;

pub(crate) fn deliver(attempt: &Attempt, sink: &mut dyn Sink) -> Result<()> {
    if let LogicalPlan::Analyze(analyze @ Analyze { verbose: false, .. }) = &attempt.plan {
        let report = analyze::report(attempt, analyze)?;
        return Ok(sink.begin(report.schema()).and_then(|()| sink.write(report))?);
    }
    let mut rows = attempt.execute(attempt.physical(&attempt.plan)?);
    let schema = rows.schema.clone();
    let mut held = Some(Vec::new()).filter(|_| !sink.can_restart());
    if held.is_none() {
        sink.begin(schema.clone())?;
    }
    let release = |held: Vec<RecordBatch>, sink: &mut dyn Sink| {
        attempt.commit();
        sink.begin(schema.clone())?;
        held.into_iter().try_for_each(|batch| sink.write(batch))
    };
    let room = HELD_BYTES.min(attempt.settings.budget.output_bytes());
    let (mut held_bytes, mut is_flushed) = (0, true);
    let memory = MemoryConsumer::new("Writer").register(&rows.pool);
    loop {
        match (rows.next_event()?, &mut held) {
            (Event::End, _) => return Ok(held.map_or(Ok(()), |held| release(held, sink))?),
            (Event::Rows(batch), Some(held)) => {
                held_bytes += batch.get_array_memory_size();
                held.push(batch);
                is_flushed = false;
            }
            (Event::Rows(batch), None) => {
                sink.write(batch)?;
                is_flushed = false;
            }
            (Event::Pause, None) if !is_flushed && !sink.can_restart() => {
                sink.flush()?;
                is_flushed = true;
            }
            (Event::Pause, _) => {}
        }
        let is_due = held_bytes > room
            || attempt.watch.progress().bytes_read > READ_BYTES
            || attempt.watch.has_paused();
        if let Some(held) = held.take_if(|held| is_due && !held.is_empty()) {
            release(held, sink)?;
        }
        // The operators spill to make room for what the budget has promised the writer. More than that may be refused.
        let bytes = sink.buffered_bytes() + if held.is_some() { held_bytes } else { 0 };
        match bytes <= 2 * attempt.settings.budget.output_bytes() {
            true => memory.resize(bytes),
            false => memory.try_resize(bytes)?,
        }
    }
}
