//! A stream of rows through a crew: cut into portions, called side by side, and put in order again.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use chunkmill_table::{Error, Result};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;

use crate::crew::Crew;
use crate::frame;
use crate::function::{Portion, Reply};

/// How many replies of one call wait for their turn, before its worker does.
const WAITING_REPLIES: usize = 4;

/// Cuts batches into the rows of one call each.
struct Portions<'a> {
    batches: &'a mut (dyn Iterator<Item = Result<RecordBatch>> + Send),
    rest: Option<RecordBatch>,
}

impl Portions<'_> {
    fn next(&mut self, crew: &Crew) -> Result<Option<RecordBatch>> {
        let (mut parts, mut wanted) = (Vec::<RecordBatch>::new(), 0);
        while let Some(batch) = self.rest.take().map(Ok).or_else(|| self.batches.next()).transpose()? {
            match (parts.first(), crew.function.portion) {
                (Some(first), _) if first.schema_ref() != batch.schema_ref() => {
                    self.rest = Some(batch);
                    break;
                }
                (Some(_), _) => {}
                (None, Portion::Rows(rows)) => wanted = rows.max(1),
                (None, Portion::Timed) => wanted = crew.portion().min(batch.num_rows()),
                (None, Portion::Batch) => wanted = batch.num_rows(),
            }
            let taken = wanted.min(batch.num_rows());
            self.rest = (taken < batch.num_rows()).then(|| batch.slice(taken, batch.num_rows() - taken));
            parts.push(batch.slice(0, taken));
            wanted -= taken;
            if wanted == 0 {
                break;
            }
        }
        Ok(if parts.len() > 1 { Some(concat_batches(parts[0].schema_ref(), &parts)?) } else { parts.pop() })
    }
}

/// Calls the crew's function on all of `batches`, and hands the replies to `emit` on this thread, up to the first that
/// is fatal. If that or `emit` ends the work early, the crew's watch is cancelled, which must end `batches` too.
pub(crate) fn run(
    crew: &Crew,
    batches: &mut (dyn Iterator<Item = Result<RecordBatch>> + Send),
    emit: &mut dyn FnMut(Reply) -> Result<()>,
) -> Result<()> {
    thread::scope(|scope| {
        let (turns, next_turn) = sync_channel::<Receiver<Reply>>(2 * crew.size());
        let feeder = scope.spawn(move || {
            let (mut portions, mut first, mut shared) =
                (Portions { batches, rest: None }, 0, None::<SyncSender<Reply>>);
            while let Some(portion) = portions.next(crew)? {
                let (rows, place) = (frame::encode(&portion)?, (first, portion.num_rows()));
                first += portion.num_rows() as u64;
                let replies = match shared.clone() {
                    Some(replies) => replies,
                    None => {
                        let (replies, turn) = sync_channel(WAITING_REPLIES);
                        turns.send(turn).map_err(|_| Error::Interrupted)?;
                        shared = crew.function.is_unordered.then(|| replies.clone());
                        replies
                    }
                };
                // Hiring here, in order, keeps a later call from holding the process that an earlier one needs.
                let hand = crew.hire()?;
                scope.spawn(move || crew.call(hand, &rows, place, &mut |reply| drop(replies.send(reply))));
            }
            Ok(())
        });
        let mut replies = next_turn.into_iter().flatten();
        let ended = replies.try_for_each(|reply| {
            let is_fatal = reply.is_fatal();
            emit(reply).map_err(Some).and_then(|()| if is_fatal { Err(None) } else { Ok(()) })
        });
        if ended.is_err() {
            crew.host.watch.cancel();
        }
        drop(replies);
        let fed: Result<()> = feeder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        match ended {
            // A call that was cancelled has given only some of its rows.
            Ok(()) => fed.and_then(|()| Ok(crew.host.watch.check()?)),
            Err(error) => error.map_or(Ok(()), Err),
        }
    })
}
