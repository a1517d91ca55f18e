//! Finding the content of the files that a store knows only by size and time, as one of format 1 does.
//!
//! A listed file, or its start, is taken for such a file only if the store's chunks hold the very same rows.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BinaryHeap, HashMap, HashSet};
use std::sync::Arc;

use chunkmill_exec::cause;
use chunkmill_scan::{self as scan, Input, WHOLE_FILE};
use chunkmill_source::read::ScanFailure;
use chunkmill_store::Store;
use chunkmill_store::fingerprint::{Known, Survey, Surveyor};
use chunkmill_store::manifest::Part;
use chunkmill_store::stamp::Stamp;
use datafusion::common::Result;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::ExecutionPlan;

use super::origin::Files;
use crate::query::Attempt;
use crate::row_hash::row_hashes;

/// The first so many stored bytes of the listed file at a position.
type Candidate = (usize, u64);

/// Consecutive rows, by their hashes.
#[derive(Clone, Copy, Default)]
struct Run {
    first: u64,
    rows: u64,
    sum: u64,
}

pub(super) struct Recognition<'a> {
    pub attempt: &'a Attempt<'a>,
    pub store: &'a Store,
    pub files: &'a Files,
    pub stamps: &'a [Stamp],
    pub surveyor: &'a Surveyor<'a>,
}

impl Recognition<'_> {
    /// Gives a content to each stamp of `parts` that lacks one, and whose file is no longer as it was but can be found.
    pub fn fill_in(&self, parts: &mut [Part]) -> Result<()> {
        let by_path: HashMap<_, _> = self.stamps.iter().map(|file| (&file.path, file)).collect();
        let is_untouched = |old: &Stamp| by_path.get(&old.path).is_some_and(|file| old.is_untouched(file));
        let is_open = |old: &Stamp| old.content.is_none() && !old.is_superseded && !is_untouched(old);
        let loaded = || parts.iter().flat_map(|part| &part.files);
        if !loaded().any(is_open) {
            return Ok(());
        }
        let untouched: HashSet<_> = loaded().filter(|old| is_untouched(old)).map(|old| &old.path).collect();
        let unknown = self.stamps.iter().enumerate().filter(|(_, file)| !untouched.contains(&file.path));
        let unknown: BTreeMap<&str, usize> =
            unknown.map(|(position, file)| (&*file.path, position)).collect();
        let mut by_time = HashMap::<_, Vec<_>>::new();
        for &position in unknown.values() {
            by_time.entry(self.stamps[position].modified_ns).or_default().push(position);
        }

        let (mut examined, mut used) = (HashMap::new(), HashSet::new());
        for part in parts.iter_mut().filter(|part| part.files.iter().any(is_open)) {
            let mut pairs = Vec::new();
            for (index, old) in part.files.iter().enumerate().filter(|(_, old)| is_open(old)) {
                // It may have grown, under its name or a rotated one. A rename or compression keeps its time.
                let named = unknown.range(&*old.path..).take_while(|(path, _)| path.starts_with(&old.path));
                let starts = named
                    .map(|(_, &at)| (at, old.bytes))
                    .filter(|&(at, bytes)| bytes <= self.stamps[at].bytes);
                let wholes = by_time
                    .get(&old.modified_ns)
                    .into_iter()
                    .flatten()
                    .map(|&at| (at, self.stamps[at].bytes));
                for candidate in starts.chain(wholes) {
                    if let Entry::Vacant(entry) = examined.entry(candidate) {
                        entry.insert(self.examine(candidate)?);
                    }
                    let has_size = |(survey, _): &&(Survey, Run)| {
                        old.bytes == candidate.1 || old.bytes == survey.whole.bytes
                    };
                    pairs.extend(
                        examined[&candidate]
                            .as_ref()
                            .filter(has_size)
                            .map(|(_, run)| (index, candidate, *run)),
                    );
                }
            }
            let is_found = self.find(part, &pairs.iter().map(|&(.., run)| run).collect::<Vec<_>>())?;
            for ((index, candidate, _), _) in
                pairs.into_iter().zip(is_found).filter(|(_, is_found)| *is_found)
            {
                if let Some((survey, _)) = &examined[&candidate]
                    && part.files[index].content.is_none()
                    && used.insert(candidate.0)
                {
                    part.files[index].note_content(survey);
                }
            }
        }
        Ok(())
    }

    /// Gives nothing if the candidate is no sound file by itself.
    fn examine(&self, (position, bytes): Candidate) -> Result<Option<(Survey, Run)>> {
        let whole = &self.files.inputs[position];
        let input = match whole.local_path() {
            _ if whole.size() == Some(bytes) => whole.clone(),
            Some(path) if self.files.text().is_some() => Input::file(whole.name(), path, bytes),
            _ => return Ok(None),
        };
        let Ok(survey) = self.surveyor.survey(&input, &Known::default()) else { return Ok(None) };
        let plan =
            self.files.replacing([(position, input)]).read(self.attempt, &[(position, WHOLE_FILE)], 1)?;
        let mut run = Run::default();
        let read = self.hash_rows(plan, |hash| {
            let first = if run.rows == 0 { hash } else { run.first };
            run = Run { first, rows: run.rows + 1, sum: run.sum.wrapping_add(hash) };
        });
        match read {
            Err(error)
                if matches!(cause(&error), Some(ScanFailure { error: scan::Error::Broken { .. }, .. })) =>
            {
                Ok(None)
            }
            read => read.map(|()| Some((survey, run))),
        }
    }

    /// Says for each of `runs` whether the chunks of `part` hold it.
    fn find(&self, part: &Part, runs: &[Run]) -> Result<Vec<bool>> {
        let mut is_found: Vec<_> = runs.iter().map(|run| run.rows == 0).collect();
        if part.chunks.is_empty() || !is_found.contains(&false) {
            return Ok(is_found);
        }
        let mut by_first = HashMap::<_, Vec<_>>::new();
        for (index, run) in runs.iter().enumerate() {
            by_first.entry(run.first).or_default().push(index);
        }
        let (table, chunks) = (self.attempt.store_table(self.store), part.chunks.iter().collect::<Vec<_>>());
        let scan = self.attempt.settings.runtime.block_on(table.read(self.attempt.state, &chunks))?;
        // Each run that may have begun, with the row at which it would end and the running sum there.
        let (mut begun, mut rows, mut sum) = (BinaryHeap::new(), 0, 0_u64);
        self.hash_rows(DataSourceExec::from_data_source(scan.with_preserve_order(true).build()), |hash| {
            for &index in by_first.get(&hash).into_iter().flatten().filter(|&&index| !is_found[index]) {
                begun.push(Reverse((rows + runs[index].rows, sum.wrapping_add(runs[index].sum), index)));
            }
            (rows, sum) = (rows + 1, sum.wrapping_add(hash));
            while let Some(&Reverse((end, sum_there, index))) = begun.peek()
                && end == rows
            {
                is_found[index] |= sum_there == sum;
                begun.pop();
            }
        })?;
        Ok(is_found)
    }

    fn hash_rows(&self, plan: Arc<dyn ExecutionPlan>, mut visit: impl FnMut(u64)) -> Result<()> {
        self.attempt.execute(plan).for_each(|batch| {
            row_hashes(&batch)?.into_iter().for_each(&mut visit);
            Ok(())
        })
    }
}
