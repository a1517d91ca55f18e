//! Stages the chunks of a load of files, and takes up those that an earlier try had finished.

use std::collections::HashSet;

use chunkmill_scan::WHOLE_FILE;
use chunkmill_source::Cut;
use chunkmill_source::store::storage_url;
use chunkmill_store::checksum::check_all;
use chunkmill_store::layout;
use chunkmill_store::manifest::{Chunk, Part};
use chunkmill_store::staged::Staged;
use chunkmill_store::stamp::Stamp;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use twox_hash::XxHash3_128;

use super::drafts::Drafts;
use super::origin::Files;
use super::staging::Staging;
use super::write_exec::Job;
use crate::Error;
use crate::query::Attempt;

/// How many tasks are drafted at once, which bounds the disk that drafts take and the work that a kill loses.
const DRAFTED_AT_ONCE: usize = 32;

/// Files to read, by their positions.
pub(super) enum FileSet {
    /// Into parts of their own.
    Whole(Vec<usize>),
    /// From where each is resumed, into chunks that a part gains.
    Tails(Vec<usize>),
}

/// The chunks that hold the rows of the files at these positions.
#[derive(Clone)]
pub(super) struct Filled {
    files: Vec<usize>,
    pub chunks: Vec<Chunk>,
}

impl Filled {
    pub fn into_part(self, stamps: &[Stamp]) -> Part {
        Part {
            files: self.files.iter().map(|&position| stamps[position].clone()).collect(),
            chunks: self.chunks,
            is_sealed: false,
        }
    }
}

/// Work that is resumed whole or not at all.
struct Task {
    /// The positions of its set of files, and of its part among that set's.
    part: (usize, usize),
    /// Each is read by one job.
    groups: Vec<Vec<Cut>>,
    /// Where the files cannot be cut evenly, their rows are drafted and then cut into this many chunks.
    recut: Option<usize>,
    chunks: Option<Vec<Chunk>>,
}

pub(super) struct Filling<'a> {
    pub attempt: &'a Attempt<'a>,
    pub staging: &'a Staging<'a>,
    pub files: &'a Files,
    /// One for each of the files.
    pub stamps: &'a [Stamp],
    pub schema: &'a SchemaRef,
    /// How many chunks all the files together are to fill.
    pub chunks: Option<usize>,
}

impl Filling<'_> {
    /// Stages the files of each set. Returns the parts of each set, and how many chunks were resumed.
    pub fn stage(&self, sets: &[FileSet]) -> Result<(Vec<Vec<Filled>>, usize)> {
        let (mut parts, mut tasks) = self.lay_out(sets);
        let reading = self.files.how_they_are_read();
        let keys: Vec<_> = tasks.iter().map(|task| self.key(&reading, task)).collect();
        // What was staged for other work may be what filled the disk. Another guess may yet become ours.
        let ours: HashSet<_> = keys.iter().map(|key| key.split('-').next()).collect();
        self.staging
            .transaction
            .keep_finished(|key| ours.contains(&key.split('-').next()))
            .map_err(Error::from)?;
        for (task, key) in tasks.iter_mut().zip(&keys) {
            task.chunks = self.finished_earlier(key)?;
        }
        let resumed = tasks.iter().flat_map(|task| task.chunks.iter().flatten()).count();

        let open = tasks.iter_mut().zip(&keys).filter(|(task, _)| task.chunks.is_none());
        let (mut direct, mut drafted): (Vec<_>, Vec<_>) = open.partition(|(task, _)| task.recut.is_none());
        self.write_directly(&mut direct)?;
        drafted.chunks_mut(DRAFTED_AT_ONCE).try_for_each(|tasks| self.write_through_drafts(tasks))?;
        for Task { part: (set, part), chunks, .. } in tasks {
            parts[set][part].chunks.extend(chunks.into_iter().flatten());
        }
        Ok((parts, resumed))
    }

    fn lay_out(&self, sets: &[FileSet]) -> (Vec<Vec<Filled>>, Vec<Task>) {
        let all_bytes: u64 = self.stamps.iter().map(|stamp| stamp.bytes).sum();
        let (mut parts, mut tasks) = (vec![Vec::new(); sets.len()], Vec::new());
        for (set, files) in sets.iter().enumerate() {
            let positions = match files {
                FileSet::Whole(positions) | FileSet::Tails(positions) if positions.is_empty() => continue,
                FileSet::Whole(positions) => positions,
                FileSet::Tails(positions) => {
                    parts[set].push(Filled { files: positions.clone(), chunks: Vec::new() });
                    let groups = vec![positions.iter().map(|&position| (position, WHOLE_FILE)).collect()];
                    tasks.push(Task { part: (set, 0), groups, recut: None, chunks: None });
                    continue;
                }
            };
            let sizes = self.files.sizes(positions.iter().copied());
            let bytes: u64 = sizes.iter().sum();
            let count = match self.chunks {
                Some(chunks) => (chunks as f64 * bytes as f64 / all_bytes.max(1) as f64).round() as usize,
                None => layout::default_chunks(bytes, self.attempt.settings.budget.threads),
            };
            for run in layout::runs(&sizes, count.max(1)) {
                let (positions, part) = (&positions[run.files], (set, parts[set].len()));
                parts[set].push(Filled { files: positions.to_vec(), chunks: Vec::new() });
                let between = || self.files.cut_between(positions, run.chunks);
                let may_be_uneven = self.chunks.is_none() && self.files.text().is_some();
                let task = |groups, recut| Task { part, groups, recut, chunks: None };
                match self.files.cut_evenly(positions, run.chunks).or_else(|| may_be_uneven.then(between)) {
                    Some(groups) => tasks.extend(groups.into_iter().map(|cuts| task(vec![cuts], None))),
                    None => tasks.push(task(between(), Some(run.chunks))),
                }
            }
        }
        (parts, tasks)
    }

    /// Names the task's receipt after everything that its chunks depend on: the work, and after a `-` the guess.
    fn key(&self, (options, guess): &(String, String), task: &Task) -> String {
        let cuts = task.groups.iter().flatten().map(|(at, range)| {
            let input = &self.files.inputs[*at];
            (input.name(), input.resume(), &self.stamps[*at], range)
        });
        let work = format!("{:?}", (options, cuts.collect::<Vec<_>>(), task.recut, self.chunks.is_some()));
        format!(
            "{:032x}-{:032x}",
            XxHash3_128::oneshot(work.as_bytes()),
            XxHash3_128::oneshot(guess.as_bytes())
        )
    }

    fn finished_earlier(&self, key: &str) -> Result<Option<Vec<Chunk>>> {
        // The rows that those chunks left out would be missing from the rejects.
        if self.attempt.settings.on_reject.is_some() {
            return Ok(None);
        }
        let Some(chunks) = self.staging.transaction.receipt(key).map_err(Error::from)? else {
            return Ok(None);
        };
        let folder = self.staging.transaction.folder();
        let objects = self.attempt.state.runtime_env().object_store(storage_url(folder)?)?;
        for chunk in &chunks {
            self.attempt.watch.check()?;
            if self.attempt.settings.runtime.block_on(check_all(&*objects, folder, chunk)).is_err() {
                return Ok(None);
            }
        }
        Ok(Some(chunks))
    }

    fn finish(&self, (task, key): &mut (&mut Task, &String), files: &[Staged]) -> Result<()> {
        let chunks = task.chunks.insert(files.iter().map(|file| file.chunk.clone()).collect());
        Ok(self.staging.transaction.write_receipt(key, chunks).map_err(Error::from)?)
    }

    fn write_directly(&self, tasks: &mut [(&mut Task, &String)]) -> Result<()> {
        let job = if self.chunks.is_some() { Job::one_chunk(&[]) } else { Job::chunks() };
        let plans = tasks.iter().map(|(task, _)| self.files.read(self.attempt, &task.groups[0], tasks.len()));
        let jobs = plans.map(|plan| Ok((plan?, job.clone()))).collect::<Result<_>>()?;
        self.staging
            .run_and_tell(self.attempt, jobs, |at, files| self.finish(&mut tasks[at], files))
            .map(drop)
    }

    fn write_through_drafts(&self, tasks: &mut [(&mut Task, &String)]) -> Result<()> {
        let Self { attempt, staging, files, schema, .. } = *self;
        let groups: Vec<_> = tasks.iter().flat_map(|(task, _)| &task.groups).collect();
        let jobs = groups.iter().map(|cuts| Ok((files.read(attempt, cuts, groups.len())?, Job::drafts())));
        let mut drafted = staging.run(attempt, jobs.collect::<Result<_>>()?)?.into_iter();

        let (mut jobs, mut all_drafts) = (Vec::new(), Vec::new());
        for (task, _) in tasks.iter() {
            let drafts = Drafts::new(staging, schema.clone(), drafted.by_ref().take(task.groups.len()));
            let own = drafts.chunk_jobs(attempt, task.recut, &[])?;
            all_drafts.push((drafts, own.len()));
            jobs.extend(own);
        }
        let mut chunks = staging.run(attempt, jobs)?.into_iter();
        for (task, (_drafts, count)) in tasks.iter_mut().zip(all_drafts) {
            self.finish(task, &chunks.by_ref().take(count).flatten().collect::<Vec<_>>())?;
        }
        Ok(())
    }
}
