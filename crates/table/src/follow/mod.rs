//! Keeping a query's answer current as its files grow.
//!
//! Each `round` is a few ordinary queries. The `state` says what has been read and holds the totals so far, as long as no
//! `widening` voids them, and what a stream has had `printed`.

mod printed;
mod round;
mod state;
mod widening;

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use chunkmill_output::OutputOptions;
use chunkmill_store::{IfChanged, shard_folder};
use printed::Printed;
use round::{Done, Outcome, Round};
use state::{Contents, State};

use crate::feed::Feed;
use crate::load::Shards;
use crate::{Error, Query, QueryHandle, Result, Sink};

/// How a query runs in rounds, each of which reads only what is new.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Rounds {
    state: Option<PathBuf>,
    follows: bool,
    interval: Option<Duration>,
    if_changed: IfChanged,
}

impl Rounds {
    /// One round, which keeps nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps offsets and totals in this folder, so that a later run goes on from them.
    pub fn state(self, folder: impl Into<PathBuf>) -> Self {
        Self { state: Some(folder.into()), ..self }
    }

    /// Says that more rounds will follow. A source with no rows is then waited for, and a pipe is read as it comes.
    pub fn follow(self, follows: bool) -> Self {
        Self { follows, ..self }
    }

    /// How long [`Follower::wait`] pauses between looks: by default 0.2 s, or 2 s for a bucket.
    pub fn interval(self, interval: Duration) -> Self {
        Self { interval: Some(interval), ..self }
    }

    /// Says what to do with a file that has changed in another way than by growing. Replacing its rows means reading
    /// all the files again.
    pub fn if_changed(self, if_changed: IfChanged) -> Self {
        Self { if_changed, ..self }
    }
}

/// Where the result of a round goes.
#[non_exhaustive]
pub enum Destination<'a> {
    /// A file, which is replaced by the whole answer. The query must have an aggregate.
    File(&'a Path, &'a OutputOptions),
    /// A folder. An aggregate's answer replaces it, and other rows are added, each exactly once.
    Shards(&'a Path, &'a Shards, &'a OutputOptions),
    /// Gets the rows that the last answer lacked, and then a flush. After a crash it may get a round's rows again.
    Stream(&'a mut dyn Sink),
    /// Like `Stream`, but for an aggregate.
    Screen {
        /// Gets an aggregate's whole answer.
        answers: &'a mut dyn Sink,
        /// Gets the new rows of any other query.
        rows: &'a mut dyn Sink,
    },
}

/// A query that runs in rounds. After each, its answer is the one that it has on all the whole records so far.
///
/// ```
/// use chunkmill_table::output::{Format, OutputOptions};
/// use chunkmill_table::{Destination, Rounds, Session};
///
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// let query = Session::new()?.sql("SELECT sum(n) AS total FROM '*.jsonl'")?;
/// let (report, csv) = ("total.csv".as_ref(), OutputOptions::new(Format::Csv));
/// let mut follower = query.follower(&Rounds::new().state("total.state"))?;
/// for (file, record) in [("monday.jsonl", "{\"n\": 2}\n"), ("tuesday.jsonl", "{\"n\": 3}\n")] {
///     std::fs::write(file, record)?;
///     follower.round(Destination::File(report, &csv))?;
///     std::fs::remove_file(file)?;
/// }
/// assert_eq!(std::fs::read_to_string(report)?, "total\n5\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Follower {
    query: Query,
    interval: Option<Duration>,
    feed: Feed,
    state: State,
    printed: Option<Printed>,
    has_run: bool,
}

impl Query {
    /// Prepares to run in rounds, and locks the state. A state that another query has made is refused.
    pub fn follower(&self, rounds: &Rounds) -> Result<Follower> {
        if self.is_explain() {
            return Err(Error::Usage("an EXPLAIN does not run in rounds".into()));
        }
        let query = self.in_session(self.session.with_one_handle());
        // The values of variables are part of what the query is.
        query.in_phases(None, |_| Ok(()))?;
        let (state, stamps) = State::open(&query, rounds.state.as_deref())?;
        let mut feed = Feed::new(&query.session, rounds.if_changed);
        (feed.is_live, feed.follows, feed.folder) = (true, rounds.follows, Some(state.folder().clone()));
        let record = &state.contents.record;
        feed.advance((record.roles.clone(), stamps, record.marks.clone()))?;
        Ok(Follower { query, interval: rounds.interval, feed, state, printed: None, has_run: false })
    }
}

impl Follower {
    /// The progress and notes of its rounds, and the way to cancel them or a [`wait`](Self::wait).
    pub fn handle(&self) -> QueryHandle {
        self.query.session.handle()
    }

    /// Reads what is new, delivers the result, and commits the state. A query that could not keep its answer right is
    /// refused before any row is read.
    pub fn round(&mut self, mut destination: Destination) -> Result<()> {
        if let Destination::File(path, _) | Destination::Shards(path, ..) = destination {
            self.feed.outputs = vec![path.to_owned()];
        }
        if let Destination::Shards(path, ..) = destination
            && !std::mem::replace(&mut self.has_run, true)
        {
            self.recover(path)?;
        }
        let watch = self.handle().watch;
        let (Self { query, feed, state, printed, .. }, mut next) = (self, None);
        feed.can_correct = !state.contents.record.layouts.is_empty();
        let outcome = feed.round(&watch, |feed| {
            loop {
                let next: &mut Contents = next.get_or_insert_with(|| state.contents.clone());
                let outcome = query.in_phases(Some(&*feed), |phases| {
                    let session = &query.session;
                    Round { session, phases, feed, state, printed, next: next.clone() }.run(&mut destination)
                })?;
                let Outcome::Done(done) = outcome else {
                    feed.start_afresh();
                    (next.chunks, next.record.layouts) = Default::default();
                    continue;
                };
                return Ok(*done);
            }
        });
        let record = &state.contents.record;
        let Done { contents, stamps, printed: hashes, answer } = match outcome {
            Ok(Some(done)) => done,
            Ok(None) => return Ok(()),
            // A rebuild that failed has forgotten what the state still holds.
            Err(error) => {
                let manifest = chunkmill_store::manifest::Manifest::read(state.folder())?;
                let stamps = manifest.map(|it| Contents::of(it, state.folder())).transpose()?.map(|it| it.1);
                (feed.stamps, feed.marks) = (stamps.unwrap_or_default(), record.marks.clone());
                return Err(error);
            }
        };
        let (roles, marks) = (contents.record.roles.clone(), contents.record.marks.clone());
        let is_idle = !feed.any(|found| found.has_rows || found.stamps.is_some())
            && roles.is_some() == record.roles.is_some()
            && contents.record.has_shards == record.has_shards
            && contents.printed.iter().map(|it| &it.name).eq(state
                .contents
                .printed
                .iter()
                .map(|it| &it.name));
        if !is_idle {
            state.commit(contents, stamps.clone())?;
        }
        *printed = hashes.or(printed.take());
        // While files are followed, it is usual for something to be half written.
        marks
            .values()
            .flat_map(|mark| &mark.waiting)
            .filter(|_| !feed.follows)
            .for_each(|it| watch.note(it.clone()));
        feed.advance((roles, stamps, marks))?;
        answer.map_or(Ok(()), |answer| answer.publish(&query.session))
    }

    /// Takes up a round whose shards had appeared when its process was killed.
    fn recover(&mut self, shards: &Path) -> Result<()> {
        let (own, folder) = (self.state.contents.clone(), self.state.folder());
        let receipt = shard_folder::receipt(shards).and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let receipt = receipt.and_then(|manifest| Contents::of(manifest, folder).ok());
        match receipt.filter(|(it, _)| it.record.id == own.record.id && it.record.round > own.record.round) {
            Some((next, stamps)) => {
                self.feed.advance((next.record.roles.clone(), stamps.clone(), next.record.marks.clone()))?;
                self.state.commit(next, stamps)?;
            }
            // A receipt must name a state that outlives this run.
            None if own.record.round == 0 => self.state.commit(own, Vec::new())?,
            None => {}
        }
        Ok(())
    }

    /// Waits until a source has changed. Gives `false` once a pipe that is followed has ended.
    pub fn wait(&mut self) -> Result<bool> {
        self.feed.wait(&self.handle().watch, self.interval)
    }
}

impl fmt::Debug for Follower {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Follower").field("round", &self.state.contents.record.round).finish_non_exhaustive()
    }
}
