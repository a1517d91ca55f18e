//! Adds sorted rows to an indexed store, and rewrites only the chunks whose ranges they fall in.

use std::sync::Arc;

use chunkmill_functions::{self as functions};
use chunkmill_store::Chunk;
use chunkmill_store::keys::KeyChanges;
use chunkmill_store::manifest::KeyRange;
use datafusion::arrow::array::{ArrayRef, StringArray, new_null_array};
use datafusion::arrow::compute::{CastOptions, SortOptions, cast_with_options};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::catalog::TableProvider;
use datafusion::common::Result;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident};
use datafusion::physical_plan::ExecutionPlan;

use super::Agg;
use super::drafts::Drafts;
use super::rewrite::Rewriter;
use super::sort::{by_number, folded, sort};
use super::write_exec::{Job, ROW_NUMBER};

/// The index's values as bytes that sort as the store does.
struct Order {
    types: Vec<DataType>,
    converter: RowConverter,
}

impl Order {
    fn new(types: Vec<DataType>) -> Result<Self> {
        let options = SortOptions { descending: false, nulls_first: false };
        let fields = types.iter().map(|it| SortField::new_with_options(it.clone(), options)).collect();
        Ok(Self { converter: RowConverter::new(fields)?, types })
    }

    fn rows(&self, keys: &[ArrayRef]) -> Result<Rows> {
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        let keys = keys.iter().zip(&self.types).map(|(values, to)| match to {
            DataType::Null => Ok(new_null_array(to, values.len())),
            _ => cast_with_options(values, to, &strict),
        });
        Ok(self.converter.convert_columns(&keys.collect::<Result<Vec<_>, _>>()?)?)
    }

    fn bounds(&self, chunks: &[Chunk], pick: fn(&KeyRange) -> Option<&str>) -> Result<Rows> {
        let texts =
            |key: usize| Arc::new(chunks.iter().map(|it| pick(&it.keys[key])).collect::<StringArray>()) as _;
        self.rows(&(0..self.types.len()).map(texts).collect::<Vec<_>>())
    }
}

impl Rewriter<'_> {
    /// The store's chunks with the rows of `drafts`, which are sorted and folded by their columns at `new_keys`.
    pub fn merge(
        &self,
        drafts: &Drafts,
        new_keys: &[usize],
        agg: Option<Agg>,
        is_loose: bool,
    ) -> Result<Vec<Chunk>> {
        let keys = self.keys()?;
        let order = Order::new(keys.iter().map(|&key| self.schema.field(key).data_type().clone()).collect())?;
        let old = self.fit_old(&self.old.chunks().cloned().collect::<Vec<_>>())?;
        let (firsts, lasts) =
            (order.bounds(&old, |it| it.first.as_deref())?, order.bounds(&old, |it| it.last.as_deref())?);
        // The rows of a key are folded together, even if they fill several chunks.
        let positions = Vec::from_iter(0..old.len());
        let units: Vec<_> =
            positions.chunk_by(|&a, &b| agg.is_some() && lasts.row(a) == firsts.row(b)).collect();

        // Each unit has a slot for the rows before it, and one for those within its range.
        let (mut counts, mut unit) = (vec![0_u64; 2 * units.len() + 1], 0);
        if drafts.rows() > 0 {
            self.attempt.execute(drafts.read(0..drafts.rows(), Some(new_keys.to_vec()))?).for_each(
                |batch| {
                    for key in &order.rows(batch.columns())? {
                        unit +=
                            units[unit..].iter().take_while(|it| key > lasts.row(it[it.len() - 1])).count();
                        let is_within = units.get(unit).is_some_and(|it| key >= firsts.row(it[0]));
                        counts[2 * unit + usize::from(is_within)] += 1;
                    }
                    Ok(())
                },
            )?;
        }
        let (mut jobs, mut start) = (Vec::new(), 0);
        for count in counts.iter().filter(|&&count| count > 0) {
            jobs.push((drafts.read(start..start + count, None)?, Job::sorted_chunks(new_keys)));
            start += count;
        }
        let mut staged = self.staging.chunks(self.attempt, jobs)?.into_iter();

        let (mut slots, mut jobs) = (Vec::new(), Vec::new());
        for (slot, count) in counts.into_iter().enumerate() {
            let new = self.fit_new(&(count > 0).then(|| staged.next()).flatten().unwrap_or_default())?;
            let Some(unit) = units.get(slot / 2).filter(|_| slot % 2 == 1) else {
                slots.push((Some(new), is_loose));
                continue;
            };
            let own = &old[unit[0]..=unit[unit.len() - 1]];
            let is_unfolded = agg.is_some() && self.old.manifest.agg.is_none();
            let is_touched = count > 0 || is_unfolded && self.repeats_a_key(own, &keys)?;
            jobs.extend(is_touched.then(|| self.merged(own, &new, &keys, agg)).transpose()?);
            slots.push(((!is_touched).then(|| own.to_vec()), own[0].is_loose));
        }
        let mut merged = self.staging.chunks(self.attempt, jobs)?.into_iter();
        let slots = slots.into_iter().flat_map(|(chunks, is_loose)| {
            let chunks = chunks.or_else(|| merged.next()).unwrap_or_default();
            chunks.into_iter().map(move |chunk| Chunk { is_loose, ..chunk })
        });
        Ok(slots.collect())
    }

    fn repeats_a_key(&self, chunks: &[Chunk], keys: &[usize]) -> Result<bool> {
        let table = chunkmill_source::InOrder(Arc::new(self.table(chunks)));
        let mut keys = keys.to_vec();
        keys.sort_unstable();
        let scan =
            self.attempt.settings.runtime.block_on(table.scan(self.attempt.state, Some(&keys), &[], None))?;
        let (mut changes, mut repeats) = (KeyChanges::default(), false);
        self.attempt.execute(scan).for_each(|batch| {
            repeats |= changes.find(batch.columns())?.contains(&false);
            Ok(())
        })?;
        Ok(repeats)
    }

    fn merged(
        &self,
        old: &[Chunk],
        new: &[Chunk],
        keys: &[usize],
        agg: Option<Agg>,
    ) -> Result<(Arc<dyn ExecutionPlan>, Job)> {
        let scan = |chunks: &[Chunk], age: Option<i64>| -> Result<LogicalPlan> {
            let scan =
                LogicalPlanBuilder::scan("rows", provider_as_source(Arc::new(self.table(chunks))), None)?;
            let age = age.map(|age| {
                functions::opaque(functions::Expr::literal(age)).lower(&|_| Ok(ident(ROW_NUMBER)))
            });
            let columns = scan.schema().columns().into_iter().map(Expr::Column);
            scan.project(columns.chain(age.transpose()?.map(|age| age.alias(ROW_NUMBER))))?.build()
        };
        let both = |ages: [Option<i64>; 2]| {
            LogicalPlanBuilder::from(scan(old, ages[0])?).union(scan(new, ages[1])?)?.build()
        };
        let mut job = Job::sorted_chunks(keys);
        let plan = match agg {
            None => sort(both([None; 2])?, keys, None)?,
            Some(agg @ (Agg::First | Agg::Last)) => {
                job.unique_by = keys.to_vec();
                by_number(both([Some(0), Some(1)])?, keys, agg == Agg::First)?
            }
            Some(agg) => sort(folded(both([None; 2])?, keys, agg)?, keys, None)?,
        };
        Ok((self.attempt.physical(&plan)?, job))
    }
}
