//! One round: the new rows are added to the state, and the result is delivered or made ready.

use std::path::Path;

use chunkmill_output::{OutputFile, OutputOptions};
use chunkmill_sql::{Cut, Outline, Phase};
use chunkmill_store::stamp::Stamp;
use chunkmill_store::{Chunk, IfShards};

use super::Destination;
use super::printed::{Printed, print};
use super::state::{Contents, State};
use super::widening::{Layout, Verdict};
use crate::feed::Feed;
use crate::load::{ShardJob, Shards, stage_chunks};
use crate::query::{Kept, Phases, deliver};
use crate::{Error, ErrorKind, FileSink, Result, Session};

/// Fewer runs than this are merged only if they are large.
const MERGED_RUNS: usize = 4;
const LARGE_BYTES: u64 = 1 << 20;

pub(super) struct Round<'a, 'b> {
    pub session: &'a Session,
    pub phases: &'a mut Phases<'b>,
    pub feed: &'a Feed,
    pub state: &'a State,
    /// As of the last round, once they have been read.
    pub printed: &'a mut Option<Printed>,
    /// The state as it will be.
    pub next: Contents,
}

pub(super) enum Outcome {
    Done(Box<Done>),
    /// The state is void, and the files are all there to make it anew.
    Rebuild,
}

pub(super) struct Done {
    /// The state to commit.
    pub contents: Contents,
    pub stamps: Vec<Stamp>,
    /// The hashes of what was printed.
    pub printed: Option<Printed>,
    pub answer: Option<Answer>,
}

/// An aggregate's answer, which appears only once the state is committed. Whoever sees it may delete the files that it
/// counts, and after a kill between the two it is simply written again.
pub(super) enum Answer {
    File(FileSink),
    Shards(ShardJob),
}

impl Answer {
    pub fn publish(self, session: &Session) -> Result<()> {
        match self {
            Self::File(sink) => sink.finish().map(drop),
            Self::Shards(job) => job.commit(session, None),
        }
    }
}

/// Where the last runs of chunks begin that are together as large as the run before them. So a row is merged only a few
/// times, and a state stays within about twice its least size.
///
/// One plan makes a run. Each of its chunks but the first is loose.
fn due_for_merging(chunks: &[Chunk]) -> Option<usize> {
    let bytes = |chunks: &[Chunk]| chunks.iter().map(Chunk::bytes).sum::<u64>();
    let starts: Vec<_> = (0..chunks.len()).filter(|&at| !chunks[at].is_loose).collect();
    let is_due = |(run, pair): &(usize, &[usize])| {
        let later = bytes(&chunks[pair[1]..]);
        bytes(&chunks[pair[0]..pair[1]]) <= later
            && (starts.len() - run > MERGED_RUNS || later >= LARGE_BYTES)
    };
    starts.windows(2).enumerate().find(is_due).map(|(_, pair)| pair[0])
}

impl Round<'_, '_> {
    pub fn run(mut self, destination: &mut Destination) -> Result<Outcome> {
        let Outline { cuts, obstacle, .. } = self.feed.settle(self.phases, None, false)?;
        obstacle.map_or(Ok(()), Err)?;
        let is_aggregate = !cuts.is_empty();
        destination.check(is_aggregate)?;
        if self.feed.any(|found| found.is_corrected) || is_aggregate && !self.add_new_rows(cuts.len())? {
            return Ok(Outcome::Rebuild);
        }
        let (phase, mut printed) = (Some(if is_aggregate { Phase::Answer } else { Phase::Whole }), None);
        let mut answer = None;
        self.next.record.round += 1;
        match destination {
            Destination::File(path, options) => {
                let mut sink = FileSink::new(*path, self.session.fit((*options).clone()));
                self.phases.run(phase, |attempt| deliver(attempt, &mut sink))?;
                answer = Some(Answer::File(sink));
            }
            Destination::Shards(path, shards, options) => {
                answer = self.write_shards(phase, path, shards, options)?
            }
            Destination::Screen { answers, .. } if is_aggregate => {
                print(&self.phases.run(phase, |attempt| attempt.spool())?, *answers, Ok)?;
            }
            Destination::Stream(sink) if is_aggregate => {
                let (folder, chunks) = (self.state.folder(), &self.state.contents.printed);
                let answer = self.phases.run(phase, |attempt| {
                    if self.printed.is_none() {
                        *self.printed = Some(Printed::read(attempt, folder, chunks)?);
                    }
                    attempt.spool()
                })?;
                let last = self.printed.get_or_insert_default();
                let now = last.print_changes(&answer, *sink, self.session.0.budget.pool_bytes)?;
                if self.state.temporary.is_none() && now != *last {
                    self.next.printed = now.stage(folder)?;
                }
                printed = Some(now);
            }
            // A round that must start again has then printed nothing.
            Destination::Stream(sink) | Destination::Screen { rows: sink, .. } => {
                print(&self.phases.run(phase, |attempt| attempt.spool())?, *sink, Ok)?;
            }
        }
        let stamps = self.note_sources();
        Ok(Outcome::Done(Box::new(Done { contents: self.next, stamps, printed, answer })))
    }

    fn note_sources(&mut self) -> Vec<Stamp> {
        let (roles, stamps, marks) = self.feed.next(self.phases.sources());
        (self.next.record.roles, self.next.record.marks) = (roles, marks);
        stamps
    }

    fn set_kept(&mut self, chunks: Vec<Vec<Chunk>>) {
        self.phases.set_kept(Kept { folder: self.state.folder().clone(), schema: None, chunks });
    }

    fn stage(&mut self, phase: Phase) -> Result<Vec<Chunk>> {
        let chunks =
            self.phases.run(Some(phase), |attempt| stage_chunks(attempt, &self.state.transaction))?;
        Ok(chunks.into_iter().enumerate().map(|(at, chunk)| Chunk { is_loose: at > 0, ..chunk }).collect())
    }

    /// Says whether the state still holds.
    fn add_new_rows(&mut self, cuts: usize) -> Result<bool> {
        let mut parts: Vec<(Vec<Chunk>, Vec<Cut>)> = Vec::new();
        while self.feed.any(|found| found.has_rows) && parts.len() < cuts {
            let chunks = self.stage(Phase::Part(parts.len()))?;
            let now = self.phases.outline().cuts.clone();
            // What one cut has learnt of the types holds for the others too.
            match parts.first() {
                Some((_, before)) if *before != now => parts.clear(),
                _ => parts.push((chunks, now)),
            }
        }
        let now = self.phases.outline().cuts.clone();
        let verdicts = self.next.record.layouts.iter().zip(&now).map(|(layout, cut)| layout.judge(cut));
        let has_rows = self.next.chunks.iter().any(|chunks| !chunks.is_empty());
        match verdicts.max().filter(|_| has_rows).unwrap_or(Verdict::Holds) {
            Verdict::Holds => {}
            _ if !self.feed.any(|found| !found.is_complete) => return Ok(false),
            Verdict::Likely(change) => {
                self.phases.note(format!("{change}; its earlier values count as plain digits"))
            }
            Verdict::Void(change) => {
                let message = format!(
                    "{change}, which changes what its earlier rows mean to this query, and their files are not all there to \
                     read again; correct the new rows, or start afresh"
                );
                return Err(Error::query(ErrorKind::Type, message));
            }
        }
        self.next.record.layouts = now.iter().map(Layout::of).collect();
        self.next.chunks.resize(cuts, Vec::new());
        for (cut, (new, _)) in parts.into_iter().enumerate() {
            self.next.chunks[cut].extend(new);
            if let Some(start) = due_for_merging(&self.next.chunks[cut]) {
                let mut due = vec![Vec::new(); cuts];
                due[cut] = self.next.chunks[cut].split_off(start);
                self.set_kept(due);
                let merged = self.stage(Phase::Merge(cut))?;
                self.next.chunks[cut].extend(merged);
            }
        }
        self.set_kept(self.next.chunks.clone());
        Ok(true)
    }

    fn write_shards(
        &mut self,
        phase: Option<Phase>,
        path: &Path,
        shards: &Shards,
        options: &OutputOptions,
    ) -> Result<Option<Answer>> {
        let is_aggregate = phase == Some(Phase::Answer);
        let if_exists = match shards.if_exists {
            given if !self.next.record.has_shards => given,
            IfShards::ReplacePartitions if is_aggregate => IfShards::ReplacePartitions,
            _ if is_aggregate => IfShards::Replace,
            _ if self.feed.any(|found| found.has_rows) => IfShards::Append,
            _ => return Ok(None),
        };
        let shards = shards.clone().if_exists(if_exists);
        let mut job = ShardJob::begin(path, &shards, options)?;
        let written = self.phases.run(phase, |attempt| job.stage(attempt))?;
        if written.rows == 0 && !is_aggregate && self.next.record.has_shards {
            return Ok(None);
        }
        self.next.record.has_shards = true;
        if is_aggregate {
            return Ok(Some(Answer::Shards(job)));
        }
        // The shards appear before the state is committed. If we are killed between the two, the next run finds this.
        let stamps = self.note_sources();
        let receipt = self.state.temporary.is_none().then(|| self.next.manifest(self.state.folder(), stamps));
        job.commit(self.session, receipt.and_then(|it| serde_json::to_vec(&it).ok()).as_deref())?;
        Ok(None)
    }
}

impl Destination<'_> {
    fn check(&self, is_aggregate: bool) -> Result<()> {
        let problem = match self {
            Self::File(path, _) if OutputFile::is_stream(path) => "a pipe is no file to replace".to_owned(),
            Self::File(path, _) if !is_aggregate => format!(
                "with no aggregate, each round adds rows, and {} can only be replaced whole; write to a folder of shards or a store",
                path.display()
            ),
            Self::Shards(_, shards, _) if is_aggregate && shards.if_exists == IfShards::Append => {
                "each round replaces an aggregate's answer, so it cannot be added to other shards".to_owned()
            }
            _ => return Ok(()),
        };
        Err(Error::Usage(problem))
    }
}
