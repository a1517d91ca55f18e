//! `INSERT INTO` and `DELETE FROM` a store. Each is one commit.

use std::path::Path;

use chunkmill_scan::same_name;
use chunkmill_sql::{Output, Placing};
use chunkmill_store::manifest::Manifest;
use chunkmill_store::transaction::Transaction;
use chunkmill_store::{Chunk, Store, StoreError};
use datafusion::common::Result;

use super::LoadOptions;
use super::append::Append;
use super::sort;
use super::staging::Staging;
use super::write_exec::Job;
use crate::query::{Attempt, Kept};
use crate::{Error, ErrorKind, Query};

fn begin(path: &Path) -> crate::Result<(Transaction, Store)> {
    Store::open(path)?;
    let transaction = Transaction::begin(path)?;
    let folder = transaction.folder().clone();
    let manifest =
        Manifest::read(&folder)?.ok_or_else(|| StoreError::NotAStore { store: folder.to_string() })?;
    Ok((transaction, Store::for_writer(folder, manifest)))
}

impl Query {
    pub(crate) fn insert_into(&self, path: &Path, placing: &Placing) -> crate::Result<()> {
        let (transaction, store) = begin(path)?;
        let mut columns = store.schema().fields().to_vec();
        if let Placing::Listed(names) = placing {
            let refusal =
                |name, fault| Error::query(ErrorKind::Name, format!("{name} is {fault} {}", path.display()));
            let listed = names.iter().enumerate().map(|(position, name)| {
                if names[..position].iter().any(|earlier| same_name(earlier, name)) {
                    return Err(refusal(name, "listed twice for"));
                }
                let column = columns.iter().find(|column| same_name(column.name(), name));
                column.cloned().ok_or_else(|| refusal(name, "not a column of"))
            });
            columns = listed.collect::<crate::Result<_>>()?;
        }
        let staging = Staging::new(&transaction, self.session.0.budget.threads);
        let append = Append::new(&staging, &store, &LoadOptions::new())?;
        let rows = self.clone().giving(Output::Into { columns, by_name: matches!(placing, Placing::ByName) });
        transaction.commit(rows.attempt(|attempt| append.stage(attempt, false))?)?;
        Ok(())
    }

    /// The query gives the rows that stay. It is run for each chunk, and again for those that lose some.
    pub(crate) fn delete_from(&self, path: &Path) -> crate::Result<()> {
        let (transaction, store) = begin(path)?;
        let staging = Staging::new(&transaction, self.session.0.budget.threads);
        let mut parts = store.manifest.parts.clone();
        self.in_phases(None, |phases| {
            let kept = |chunks| Kept { folder: store.folder.clone(), schema: Some(store.schema()), chunks };
            // A mistake in the condition is one even if the store is empty.
            phases.set_kept(kept(Vec::new()));
            phases.plan(None)?;
            for part in &mut parts {
                for chunk in std::mem::take(&mut part.chunks) {
                    phases.set_kept(kept(vec![vec![chunk.clone()]]));
                    phases.set_output(Output::Columns(Vec::new()));
                    let staying = phases.run(None, count)?;
                    if staying == chunk.rows {
                        part.chunks.push(chunk);
                        continue;
                    }
                    part.is_sealed |= !part.files.is_empty();
                    if staying > 0 {
                        phases.set_output(Output::Rows);
                        let rest = phases.run(None, |attempt| rewrite(attempt, &staging, store.index()))?;
                        part.chunks
                            .extend(rest.into_iter().map(|it| Chunk { is_loose: chunk.is_loose, ..it }));
                    }
                }
            }
            Ok(())
        })?;
        transaction.commit(store.manifest.with_parts(&store.folder, parts))?;
        Ok(())
    }
}

fn count(attempt: &Attempt) -> Result<u64> {
    let mut rows = 0;
    attempt.execute(attempt.physical(&attempt.plan)?).for_each(|batch| {
        rows += batch.num_rows() as u64;
        Ok(())
    })?;
    Ok(rows)
}

fn rewrite(attempt: &Attempt, staging: &Staging, index: &[String]) -> Result<Vec<Chunk>> {
    let keys = sort::key_positions(attempt, index)?;
    // A subquery in the condition is a join, which keeps no order.
    let plan =
        if keys.is_empty() { attempt.plan.clone() } else { sort::sort(attempt.plan.clone(), &keys, None)? };
    Ok(staging.chunks(attempt, vec![(attempt.physical(&plan)?, Job::one_chunk(&keys))])?.concat())
}
