//! Adds the rows of any query to a store, and of its files only those that the store lacks.

use chunkmill_scan::same_name;
use chunkmill_store::manifest::{Manifest, Part};
use chunkmill_store::stamp::Stamp;
use chunkmill_store::{Chunk, Store, StoreError, schema};
use datafusion::common::Result;

use super::drafts::Drafts;
use super::origin::Origin;
use super::rewrite::Rewriter;
use super::sort::{self, Ties};
use super::staging::Staging;
use super::write_exec::Job;
use super::{Agg, LoadOptions};
use crate::Error;
use crate::query::Attempt;

pub(super) struct Append<'a> {
    staging: &'a Staging<'a>,
    old: &'a Store,
    chunks: Option<usize>,
    pub agg: Option<Agg>,
}

impl<'a> Append<'a> {
    /// The store's own index and way of folding hold unless `options` gives another way.
    pub fn new(staging: &'a Staging<'a>, old: &'a Store, options: &LoadOptions) -> crate::Result<Self> {
        let (index, own) = (&options.index, old.index());
        let is_own = index.len() == own.len() && index.iter().zip(own).all(|(a, b)| same_name(a, b));
        if !index.is_empty() && !is_own {
            let reason = if own.is_empty() {
                "it has no index".to_owned()
            } else {
                format!("its index is {}", own.join(","))
            };
            return Err(StoreError::CannotAppend { store: old.folder.to_string(), reason }.into());
        }
        if options.agg.is_some() && own.is_empty() {
            return Err(StoreError::AggWithoutIndex.into());
        }
        let agg = options.agg.or(old.manifest.agg.as_deref().map(str::parse).transpose()?);
        Ok(Self { staging, old, chunks: options.chunks, agg })
    }

    /// Stages the rows, and returns the manifest that would commit them.
    ///
    /// If they come from files that are known by their `stamps`, or go between the old rows, no part stays apart.
    pub fn stage(&self, attempt: &Attempt, has_stamps: bool) -> Result<Manifest> {
        let (mut rewriter, is_loose) =
            (Rewriter::new(attempt, self.staging, self.old)?, self.chunks.is_none());
        let mut parts = self.old.manifest.parts.clone();
        if !self.old.index().is_empty() {
            let keys = sort::key_positions(attempt, self.old.index())?;
            let drafts =
                sort::sorted(attempt, self.staging, &keys, self.agg.map_or(Ties::AnyOrder, Ties::Folded))?;
            rewriter.extend(&drafts.schema, "")?;
            let chunks = rewriter.merge(&drafts, &keys, self.agg, is_loose)?;
            let manifest = rewriter.finish(sealed(&parts, chunks))?;
            return Ok(Manifest { agg: self.agg.map(|agg| agg.name().to_owned()), ..manifest });
        }
        rewriter.extend(&*schema::stored(attempt.plan.schema().as_arrow()).map_err(Error::from)?, "")?;
        let plans = Origin::of(attempt)?.in_order(attempt, false)?;
        let new = match self.chunks {
            None => {
                self.staging.chunks(attempt, plans.into_iter().map(|plan| (plan, Job::chunks())).collect())?
            }
            chunks => {
                let drafts = Drafts::of(attempt, self.staging, plans)?;
                self.staging.chunks(attempt, drafts.chunk_jobs(attempt, chunks, &[])?)?
            }
        };
        for part in &mut parts {
            part.chunks = rewriter.fit_old(&part.chunks)?;
        }
        let chunks =
            rewriter.fit_new(&new.concat())?.into_iter().map(|chunk| Chunk { is_loose, ..chunk }).collect();
        parts.push(Part { files: Vec::new(), chunks, is_sealed: true });
        if has_stamps {
            parts = sealed(&parts, parts.iter().flat_map(|part| part.chunks.clone()).collect());
        }
        rewriter.finish(parts)
    }
}

/// One part with the files of all, which is the last.
pub(super) fn sealed(parts: &[Part], chunks: Vec<Chunk>) -> Vec<Part> {
    let files: Vec<Stamp> = parts.iter().flat_map(|part| part.files.clone()).collect();
    let unknown = parts.iter().any(Part::is_of_unknown_files).then(Part::default);
    unknown.into_iter().chain([Part { files, chunks, is_sealed: true }]).collect()
}
