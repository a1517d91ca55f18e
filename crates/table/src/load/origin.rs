//! Where the rows to be written come from, and in what order.

use std::ops::Range;
use std::sync::Arc;

use chunkmill_scan::{Input, ReadOptions, WHOLE_FILE};
use chunkmill_source::read::sniff;
use chunkmill_source::{Content, Cut, Cutting, ParquetTable, Source, TextTable};
use chunkmill_store::Store;
use chunkmill_store::fingerprint::Surveyor;
use chunkmill_store::layout::{self, overlaps, share_of};
use datafusion::catalog::TableProvider;
use datafusion::common::Result;
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use crate::query::Attempt;

/// With less than this in a chunk, a range of bytes may hold no row at all.
const SMALLEST_SPLIT: u64 = 64 << 10;
const SMALL_DECODER_BYTES: u64 = 4 << 20;

pub(crate) enum Origin<'a> {
    /// Every row and column of some files.
    Files(Files),
    /// Every row and column of a store.
    Store(&'a Store),
    Query,
}

pub(crate) struct Files {
    pub inputs: Arc<[Input]>,
    table: Arc<dyn TableProvider>,
}

impl<'a> Origin<'a> {
    pub fn of(attempt: &Attempt<'a>) -> Result<Self> {
        Self::of_plan(&attempt.plan, attempt.sources)
    }

    pub fn of_plan(plan: &LogicalPlan, sources: &'a [Source]) -> Result<Self> {
        let (LogicalPlan::TableScan(scan), [source]) = (plan, sources) else {
            return Ok(Self::Query);
        };
        let has_every_row = scan.filters.is_empty() && scan.fetch.is_none();
        if !has_every_row || scan.projected_schema.fields().len() != scan.source.schema().fields().len() {
            return Ok(Self::Query);
        }
        let inputs = match &source.content {
            Content::Store(store) => return Ok(Self::Store(store)),
            Content::Parquet(files, _) => &files.inputs,
            Content::Text(text) => &text.files.inputs,
        };
        if inputs.iter().any(|input| input.size().is_none()) {
            return Ok(Self::Query);
        }
        Ok(Self::Files(Files { inputs: inputs.clone(), table: source_as_provider(&scan.source)? }))
    }

    /// Plans whose rows, one plan after the other, are those of the source in its order. A query on several
    /// threads has no order, unless it `needs_order` and so is run on one.
    pub fn in_order(&self, attempt: &Attempt, needs_order: bool) -> Result<Vec<Arc<dyn ExecutionPlan>>> {
        let runtime = &attempt.settings.runtime;
        match self {
            Self::Files(files) => {
                let groups = files.cut_in_order(attempt.settings.budget.threads, 0);
                groups.iter().map(|cuts| files.read(attempt, cuts, groups.len())).collect()
            }
            Self::Store(store) => {
                let table = attempt.store_table(store);
                let plan = |chunk| -> Result<Arc<dyn ExecutionPlan>> {
                    let scan = runtime.block_on(table.read(attempt.state, &[chunk]))?;
                    Ok(DataSourceExec::from_data_source(scan.with_preserve_order(true).build()))
                };
                store.chunks().map(plan).collect()
            }
            Self::Query => {
                let plan = attempt.physical(&attempt.plan)?;
                if !needs_order || plan.output_partitioning().partition_count() == 1 {
                    return Ok(vec![plan]);
                }
                let mut state = attempt.state.clone();
                state.config_mut().options_mut().execution.target_partitions = 1;
                Ok(vec![runtime.block_on(state.query_planner().create_physical_plan(&attempt.plan, &state))?])
            }
        }
    }
}

impl Files {
    /// Consecutive groups of the size of a chunk, and at least so many where the files allow it.
    pub fn cut_in_order(&self, threads: usize, least: usize) -> Vec<Vec<Cut>> {
        let (sizes, mut groups) = (self.sizes(0..self.inputs.len()), Vec::new());
        let bytes = sizes.iter().sum();
        let least = least.min(sizes.len().max((bytes / SMALLEST_SPLIT) as usize));
        for run in layout::runs(&sizes, layout::default_chunks(bytes, threads).max(least)) {
            let positions: Vec<_> = run.files.collect();
            let even = self.cut_evenly(&positions, run.chunks);
            groups.extend(even.unwrap_or_else(|| self.cut_between(&positions, run.chunks)));
        }
        groups
    }

    /// The same source with other text files at some positions.
    pub fn replacing(&self, others: impl IntoIterator<Item = (usize, Input)>) -> Self {
        let mut inputs = self.inputs.to_vec();
        for (position, input) in others {
            inputs[position] = input;
        }
        Self { inputs: inputs.into(), table: self.table.clone() }
    }

    pub fn surveyor<'a>(
        &'a self,
        attempt: &Attempt,
        is_cancelled: &'a (dyn Fn() -> bool + Sync),
    ) -> Surveyor<'a> {
        let threads = if self.has_small_decoders(attempt) { attempt.settings.budget.threads } else { 1 };
        let text = self.text().map(|text| &*text.reading.options);
        Surveyor { text, is_live: false, looks_beside: false, threads, is_cancelled }
    }

    /// Whether files can be decompressed beside a scan with next to no memory.
    pub fn has_small_decoders(&self, attempt: &Attempt) -> bool {
        let mut layouts =
            attempt.sources.iter().filter_map(Source::text).flat_map(|text| &text.guess.layouts);
        layouts.all(|layout| layout.decoder_bytes() <= SMALL_DECODER_BYTES)
    }

    pub fn sizes(&self, positions: impl IntoIterator<Item = usize>) -> Vec<u64> {
        positions.into_iter().map(|position| self.inputs[position].size().unwrap_or(0)).collect()
    }

    pub fn text(&self) -> Option<&TextTable> {
        self.table.downcast_ref()
    }

    /// Cuts text files into `count` groups of equally many bytes, if the files allow it.
    pub fn cut_evenly(&self, positions: &[usize], count: usize) -> Option<Vec<Vec<Cut>>> {
        let (text, sizes) = (self.text()?, self.sizes(positions.iter().copied()));
        let total: u64 = sizes.iter().sum();
        if count > 1 && total / (count as u64) < SMALLEST_SPLIT {
            return None;
        }
        let to_the_end =
            |range: Range<u64>, size| if range.end == size { range.start..u64::MAX } else { range };
        let cuts = |share| {
            let ranges = overlaps(sizes.iter().copied(), share_of(total, share, count));
            ranges.map(|(file, range)| (positions[file], to_the_end(range, sizes[file]))).collect()
        };
        let groups: Vec<Vec<Cut>> = (0..count).map(cuts).collect();
        let can_split = |&(position, _): &Cut| {
            let layout = || sniff(&self.inputs[position], &text.reading.options, &text.reading.header, false);
            text.cutting != Cutting::InOrder && layout().is_ok_and(|layout| layout.is_splittable())
        };
        let mut beginnings =
            groups.iter().flatten().filter(|(_, range)| range.start == 0 && *range != WHOLE_FILE);
        beginnings.all(can_split).then_some(groups)
    }

    /// Groups whole files: text into at most `count` groups, and Parquet file by file.
    pub fn cut_between(&self, positions: &[usize], count: usize) -> Vec<Vec<Cut>> {
        let sizes = self.sizes(positions.iter().copied());
        let share = sizes.iter().sum::<u64>().div_ceil(count as u64).max(1);
        let (mut groups, mut before, mut last_share) = (Vec::<Vec<Cut>>::new(), 0, 0);
        for (&position, size) in positions.iter().zip(sizes) {
            let is_same_share = std::mem::replace(&mut last_share, before / share) == last_share;
            match groups.last_mut() {
                Some(group) if is_same_share && self.text().is_some() => group.push((position, WHOLE_FILE)),
                _ => groups.push(vec![(position, WHOLE_FILE)]),
            }
            before += size;
        }
        groups
    }

    /// A plan of one partition that reads `cuts` in order, as one of `plans` that share the threads.
    pub fn read(&self, attempt: &Attempt, cuts: &[Cut], plans: usize) -> Result<Arc<dyn ExecutionPlan>> {
        if let Some(parquet) = self.table.downcast_ref::<ParquetTable>() {
            return parquet.read_files(cuts.iter().map(|&(position, _)| position));
        }
        let mut text = self.text().cloned().ok_or_else(|| {
            datafusion::common::internal_datafusion_err!("files that are neither text nor Parquet")
        })?;
        text.inputs = self.inputs.clone();
        text.reading.threads = (text.reading.threads / plans).max(1);
        let scan = text.read(attempt.state, &[cuts.to_vec()], None, &[])?;
        Ok(DataSourceExec::from_data_source(scan.with_preserve_order(true).build()))
    }

    /// All that decides which rows a file gives, besides its name and content: the options, and the guess.
    pub fn how_they_are_read(&self) -> (String, String) {
        // These limits follow that of memory, which a second try may well raise.
        let options = self.text().map(|text| {
            let mut options: ReadOptions = (*text.reading.options).clone();
            (options.max_record_bytes, options.decoder_bytes) = (0, 0);
            options
        });
        let guess = self
            .text()
            .map(|text| (&text.available.columns, &text.reading.header, text.reading.checks_quotes));
        (
            format!("{} {options:?}", env!("CARGO_PKG_VERSION")),
            format!("{:?} {guess:?}", self.table.schema().fields()),
        )
    }
}
