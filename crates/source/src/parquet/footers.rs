//! What Parquet and Arrow files say of themselves, and the columns that they have together.

use std::collections::HashSet;
use std::io;
use std::mem::discriminant;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use chunkmill_output::type_name;
use chunkmill_scan::lattice::{self, Mixed};
use chunkmill_scan::{self as scan, Cause, Doubt, Input, Likeness, ReadOptions, same_name};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use datafusion::common::stats::Precision;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderMetadata;

use super::survey;
use crate::decode::{self, Columns, Decoding};
use crate::files::Files;
use crate::folders::{self, Dispute};
use crate::{Result, ScanContext, parallel};

/// How many objects are fetched from at once.
const LOOKUPS: usize = 16;
/// Files looked at in one go, which bounds the schemas held before equal ones are shared.
const WAVE: usize = 256;

/// Footers are kept for the scan while they take less than this fraction of the budget.
const KEPT_FRACTION: usize = 32;
/// Writers end a page when they next look at its size, which they do after this many values.
const UNCHECKED_VALUES: u64 = 1024;

/// What the footers of the likely files say.
#[derive(Debug)]
pub struct Footers {
    pub fields: Fields,
    /// The columns that are text only because the files disagree.
    pub(crate) doubts: Vec<Doubt>,
    pub(crate) options: Arc<ReadOptions>,
    pub(super) inputs: Arc<[Input]>,
    /// For each of those, if it was looked at. An empty file has none.
    pub(super) files: Vec<Option<Option<Footer>>>,
}

#[derive(Debug)]
pub(super) struct Footer {
    /// All of it, unless memory is short, so that the scan need not read it again.
    pub kept: Option<ArrowReaderMetadata>,
    pub access: Access,
    pub rows: Precision<usize>,
    pub bytes: usize,
    /// The memory that decoding it may take.
    pub decoder_bytes: u64,
    /// Where its own columns contradict its folders.
    pub disputes: Vec<Dispute>,
    fields: Fields,
    /// For each column, whether its [statistics](survey::modest_columns) spare a look at its values.
    is_modest: Vec<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    /// A plain Parquet file.
    File,
    Chunk,
    /// A plain Arrow file.
    Arrow,
    /// It can only be read whole.
    Packed,
}

type File<'a> = (&'a Input, &'a Footer);

struct Reading<'a> {
    decoding: Decoding<'a>,
    threads: usize,
    inputs: &'a [Input],
    /// How many more bytes of footers may be kept.
    room: AtomicUsize,
}

impl Footers {
    pub(crate) fn read(files: &Files, options: Arc<ReadOptions>, at: &ScanContext) -> Result<Self> {
        let is_remote = files.inputs.iter().all(|input| input.version().is_some());
        let reading = Reading {
            decoding: Decoding { options: &options, allowance: &at.allowance(), watch: at.watch },
            threads: if is_remote { LOOKUPS } else { at.budget.threads },
            inputs: &files.inputs,
            room: AtomicUsize::new(at.budget.pool_bytes / KEPT_FRACTION),
        };
        let (mut schemas, mut seen) = (Vec::new(), HashSet::<Fields>::new());
        schemas.extend(files.earlier.columns.iter().map(|columns| columns.0.fields().clone()));
        let mut footers: Vec<_> = files.inputs.iter().map(|_| None).collect();
        for wave in files.likely.chunks(WAVE) {
            let read = parallel::map(wave, reading.threads, |&position| reading.footer(files, position));
            at.watch.check()?;
            for (&position, footer) in wave.iter().zip(read) {
                let mut footer = footer?;
                if let Some(Footer { fields, .. }) = &mut footer {
                    match seen.get(&*fields) {
                        Some(known) => fields.clone_from(known),
                        None => {
                            seen.insert(fields.clone());
                            schemas.push(fields.clone());
                        }
                    }
                }
                footers[position] = Some(footer);
            }
        }
        let all = reading.inputs.iter().zip(&footers);
        let all: Vec<File> =
            all.filter_map(|(input, footer)| Some((input, footer.as_ref()?.as_ref()?))).collect();
        let mut doubts = Vec::new();
        let united = lattice::unite(&schemas.iter().collect::<Vec<_>>(), &mut |mixed| {
            reading.choose(&mixed, &all, &mut doubts)
        });
        at.watch.check()?;
        let fields = united?.iter().map(|field| as_asked(field, &options)).collect();
        Ok(Self { fields, doubts, options: options.clone(), inputs: files.inputs.clone(), files: footers })
    }

    pub(super) fn of(&self, position: usize) -> Option<&Footer> {
        self.files[position].as_ref()?.as_ref()
    }

    pub(crate) fn kept(&self, position: usize) -> Option<&ArrowReaderMetadata> {
        self.files.get(position)?.as_ref()?.as_ref()?.kept.as_ref()
    }

    /// How many rows a file has, if its footer says.
    pub fn rows(&self, position: usize) -> Option<u64> {
        match self.files.get(position)?.as_ref()? {
            None => Some(0),
            Some(Footer { rows: Precision::Exact(rows), .. }) => Some(*rows as u64),
            Some(_) => None,
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.fields.iter().any(|field| same_name(field.name(), name))
    }
}

/// A column with the type that the options give it, unless it is nested. Timestamps keep their precision.
fn as_asked(field: &FieldRef, options: &ReadOptions) -> FieldRef {
    let Some(asked) = folders::forced(field.name(), options) else { return field.clone() };
    Arc::new(match (field.data_type(), asked.data_type()) {
        (own, _) if own.is_nested() => return field.clone(),
        (DataType::Timestamp(unit, _), DataType::Timestamp(_, zone)) => {
            Field::new(field.name(), DataType::Timestamp(*unit, zone.clone()), true)
        }
        _ => asked,
    })
}

impl Reading<'_> {
    fn footer(&self, files: &Files, position: usize) -> scan::Result<Option<Footer>> {
        let input = &files.inputs[position];
        let Some(file) = self.decoding.open(input)? else { return Ok(None) };
        let size = input.size().map_or(usize::MAX >> 24, |size| size as usize);
        let fields = decode::canonical(file.schema().fields());
        let mut footer = Footer {
            kept: None,
            access: Access::Packed,
            rows: Precision::Inexact(size / (8 * fields.len().max(1))),
            bytes: size,
            decoder_bytes: 0,
            disputes: Vec::new(),
            fields,
            is_modest: Vec::new(),
        };
        match &file.content {
            Columns::Arrow(reader) => {
                footer.access = if file.is_plain { Access::Arrow } else { Access::Packed };
                footer.decoder_bytes = reader.batch_bytes;
            }
            Columns::Parquet(_, parquet) => {
                if file.is_plain {
                    footer.access =
                        if files.chunks.contains(input.name()) { Access::Chunk } else { Access::File };
                }
                let size = parquet.metadata().memory_size() + parquet.schema().fields().size();
                let is_kept = footer.access == Access::File
                    && self.room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(size)).is_ok();
                footer.kept = is_kept.then(|| parquet.clone());
                let groups = parquet.metadata().row_groups();
                // A page is held as it is stored, as it is inflated, and as values.
                let pages = groups.iter().flat_map(|group| group.columns()).map(|chunk| {
                    let (bytes, values) =
                        (chunk.uncompressed_size() as u64, chunk.num_values().max(1) as u64);
                    (bytes / values).saturating_mul(3 * values.min(UNCHECKED_VALUES))
                });
                footer.decoder_bytes = pages.max().unwrap_or(0);
                footer.rows = Precision::Exact(parquet.metadata().file_metadata().num_rows() as usize);
                footer.bytes = groups
                    .iter()
                    .map(|group| group.total_byte_size() as usize)
                    .fold(0, usize::saturating_add);
                footer.is_modest = survey::modest_columns(parquet);
            }
        }
        for key in files.checked_keys(self.decoding.options) {
            footer.disputes.extend(survey::dispute(input, &file, key, self.decoding)?);
        }
        Ok(Some(footer))
    }

    /// The best type that keeps every value of every file.
    fn choose(&self, mixed: &Mixed, footers: &[File], doubts: &mut Vec<Doubt>) -> scan::Result<DataType> {
        let typed =
            footers.iter().filter_map(|&file| Some((file, survey::type_at(&file.1.fields, mixed.path)?)));
        let typed: Vec<(File, (usize, DataType))> = typed.collect();
        let Some((last, better)) = mixed.candidates.split_last() else { return Err(clash(mixed, footers)) };
        if let [column] = mixed.path
            && let Some(asked) = folders::forced(column, self.decoding.options)
        {
            return Ok(asked.data_type().clone());
        }
        let mut doubt = None;
        for candidate in better {
            let misfit = OnceLock::new();
            let check = |((input, footer), (column, own)): &(File, (usize, DataType))| {
                let is_sure = *own == DataType::Null
                    || matches!(&lattice::candidates(&[own, candidate])[..], [only] if only == candidate)
                    || footer.is_modest.get(*column) == Some(&true) && survey::holds_modest(own, candidate);
                if !is_sure
                    && misfit.get().is_none()
                    && let Some(found) =
                        survey::misfit(input, *column, &mixed.path[1..], candidate, self.decoding)?
                {
                    misfit.get_or_init(|| (input.name().to_owned(), found));
                }
                Ok(())
            };
            parallel::map(&typed, self.threads, check).into_iter().collect::<scan::Result<()>>()?;
            let Some((file, (value, row))) = misfit.into_inner() else { return Ok(candidate.clone()) };
            let likeness = match candidate {
                DataType::Date32 | DataType::Timestamp(..) => Some(Likeness::Dates),
                other => other.is_numeric().then_some(Likeness::Numbers),
            };
            doubt =
                likeness.map(|it| Doubt::new(mixed.path.join("."), it, Cause::MixedTypes, value, &file, row));
        }
        doubts.extend(doubt.filter(|_| last.is_string()));
        Ok(last.clone())
    }
}

fn clash(mixed: &Mixed, footers: &[File]) -> scan::Error {
    let file_with = |field: &Field| {
        let has_it = |(_, footer): &&File| {
            let column = survey::position(&footer.fields, &mixed.path[0]).map(|at| footer.fields[at].clone());
            column.is_some_and(|it| Schema::new([it]).flattened_fields().contains(&field))
        };
        footers.iter().find(has_it).map_or("a file", |(input, _)| input.name())
    };
    let first = mixed.fields[0];
    let is_alien = |other: &&&Field| {
        let types = [first.data_type(), other.data_type()];
        discriminant(types[0]) != discriminant(types[1]) && lattice::candidates(&types).is_empty()
    };
    let other = mixed.fields[1..].iter().find(is_alien).unwrap_or(&mixed.fields[1]);
    let (column, here, there) = (mixed.path.join("."), type_name(other), type_name(first));
    let message = format!("the column {column} is {here} here, and {there} in {}", file_with(first));
    scan::Error::io(file_with(other), io::Error::new(io::ErrorKind::InvalidData, message))
}
