//! A function over the rows of a node, here or on the session's cluster.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use chunkmill_table::external::{self, Locator, Produced, Resources, Runner};
use chunkmill_table::{Error, Result, Running, Session, SpoolWriter};
use datafusion::arrow::array::RecordBatch;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::union::UnionExec;
use serde_json::json;

use super::node::{Graph, Node, Whereabouts};
use crate::crew::Crew;
use crate::function::{Cause, Failure, Function, Portion, Reply};
use crate::step::{self, CallExec, REPLIES};
use crate::{calls, frame};

/// Rows that a cluster gets from us are sent in waves that take about this long, and in pieces of at most this size.
const WAVE: Duration = Duration::from_secs(1);
const PIECE_BYTES: usize = 2 << 20;

type Plan = Arc<dyn ExecutionPlan>;
/// Takes a reply, and a way to say where a row of its call is.
type Emit<'a> = dyn FnMut(Reply, &mut dyn FnMut(&mut Failure)) -> Result<()> + 'a;

pub(super) struct Call {
    pub graph: Graph,
    pub node: usize,
    pub input: usize,
    pub function: Arc<Function>,
    /// Whether every row will be asked for.
    pub reads_all: bool,
}

/// The results are dropped first, which the work may be waiting to add to.
struct Results(Receiver<RecordBatch>, Option<Running<()>>);

impl Iterator for Results {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.recv().ok().map(Ok).or_else(|| self.1.take()?.wait().err().map(Err))
    }
}

impl Call {
    pub fn start(self, session: &Session) -> Produced {
        let (sender, results) = sync_channel(1);
        let running = session.start(move |session| {
            let mut emit = |reply, locate: &mut dyn FnMut(&mut Failure)| match reply {
                Reply::Rows(rows) => sender.send(frame::decode(&rows)?).map_err(|_| Error::Interrupted),
                Reply::Failed(mut failure) => {
                    locate(&mut failure);
                    if failure.cause != Cause::Passed {
                        return Err(Error::Other(failure));
                    }
                    let header = json!({"is": "passed", "node": self.node, "message": failure.to_string(), "location": failure.location});
                    self.graph.link.tell(&header, &failure.pickle)
                }
            };
            match Resources::of(session).is_remote {
                true => self.on_cluster(session, &mut emit),
                false => self.here(session, &mut emit),
            }
        });
        Box::new(Results(results, Some(running)))
    }

    fn here(&self, session: &Session, emit: &mut Emit) -> Result<()> {
        let (crew, whereabouts) =
            (Crew::new(self.function.clone(), self.graph.host(session)), Whereabouts::default());
        let mut rows = self.graph.stream(self.input, session, self.reads_all, whereabouts.clone())?;
        let mut locate =
            |it: &mut Failure| it.location = whereabouts.lock().as_mut().and_then(|rows| rows.find(it.first));
        calls::run(&crew, &mut *rows, &mut |reply| emit(reply, &mut locate))
    }

    /// The workers read files themselves, and any other rows are sent to them.
    fn on_cluster(&self, session: &Session, emit: &mut Emit) -> Result<()> {
        let table = self.graph.table(self.input, session)?;
        let is_query = matches!(&self.graph.nodes[self.input], Node::Sql { tables, .. } if tables.is_empty());
        if is_query && external::is_of_files(table.query())? {
            return external::with_runner(table.query(), |runner| {
                let (plans, mut locators): (Vec<Plan>, Vec<Locator>) = runner.pieces()?.into_iter().unzip();
                let waves = plans.chunks(runner.partitions()).zip(locators.chunks_mut(runner.partitions()));
                waves.into_iter().try_for_each(|(plans, locators)| {
                    self.wave(runner, session, plans, emit, &mut |piece, it| {
                        it.location = locators[piece].find(it.first)
                    })
                })
            });
        }
        let whereabouts = Whereabouts::default();
        let mut rows = self.graph.stream(self.input, session, self.reads_all, whereabouts.clone())?;
        let (mut rest, mut size, mut sent) = (None::<RecordBatch>, 1, 0);
        external::with_runner(&session.sql("SELECT 1")?, |runner| {
            loop {
                let (mut plans, mut starts) = (Vec::new(), Vec::new());
                while plans.len() < runner.partitions()
                    && let Some(batch) = rest.take().map(Ok).or_else(|| rows.next()).transpose()?
                {
                    let fitting = batch.num_rows() * PIECE_BYTES / batch.get_array_memory_size().max(1);
                    let count = match self.function.portion {
                        Portion::Rows(rows) => size.min(fitting).max(1).next_multiple_of(rows.max(1)),
                        Portion::Batch => fitting.max(1),
                        Portion::Timed => size.min(fitting).max(1),
                    };
                    let count = count.min(batch.num_rows());
                    rest = (count < batch.num_rows()).then(|| batch.slice(count, batch.num_rows() - count));
                    // A slice would travel with all the text of its batch.
                    let piece = frame::decode(&frame::encode(&batch.slice(0, count))?)?;
                    plans.push(
                        MemorySourceConfig::try_new_exec(&[vec![piece.clone()]], piece.schema(), None)?
                            as Plan,
                    );
                    starts.push(sent);
                    sent += count as u64;
                }
                if plans.is_empty() {
                    return Ok(());
                }
                let start = Instant::now();
                self.wave(runner, session, &plans, emit, &mut |piece, it| {
                    it.first += starts[piece];
                    it.location = whereabouts.lock().as_mut().and_then(|rows| rows.find(it.first));
                })?;
                size = if start.elapsed() < WAVE { size.saturating_mul(8).min(PIECE_BYTES) } else { size };
            }
        })
    }

    /// Runs the function on the pieces side by side, and hands on their replies in order.
    fn wave(
        &self,
        runner: &Runner,
        session: &Session,
        pieces: &[Plan],
        emit: &mut Emit,
        locate: &mut dyn FnMut(usize, &mut Failure),
    ) -> Result<()> {
        let calls = pieces
            .iter()
            .zip(0..)
            .map(|(plan, piece)| CallExec::above(plan.clone(), self.function.clone(), piece, None));
        let spools =
            pieces.iter().map(|_| SpoolWriter::in_folder(Resources::of(session).scratch, REPLIES.clone()));
        let mut spools = spools.collect::<Result<Vec<_>, _>>()?;
        runner.run(UnionExec::try_new(calls.collect())?, |batch| {
            (0..batch.num_rows())
                .try_for_each(|row| Ok(spools[step::piece(&batch, row)].write(&batch.slice(row, 1))?))
        })?;
        for (piece, spool) in spools.into_iter().enumerate() {
            for batch in spool.finish()?.batches()? {
                emit(step::reply(&batch?)?, &mut |failure| locate(piece, failure))?;
            }
        }
        Ok(())
    }
}
