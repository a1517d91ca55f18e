//! What a path in a query stands for: a store, Parquet files or text files.

use std::io::{self, ErrorKind};
use std::collections::HashSet;
use std::sync::Arc;

use chunkmill_scan::{self as scan, Format, Input, ReadOptions, same_name};
use chunkmill_store::{Store, s3};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::catalog::TableProvider;
use tempfile::TempPath;

use crate::files::{Constants, FILENAME, Files};
use crate::in_order::InOrder;
use crate::parquet::{Footers, ParquetTable};
use crate::read::sniff;
use crate::store::StoreTable;
use crate::text_source::{RAW, TextSource};
use crate::{Error, Needs, Order, Request, Result, ScanContext, side_outputs};

/// One path of a query, with its reader options. All uses of it share one guess.
#[derive(Debug)]
pub struct Source {
    /// Its first path, as the query wrote it.
    pub table: String,
    pub content: Content,
    shows_filename: bool,
    _spooled: Option<TempPath>,
}

#[derive(Debug)]
pub enum Content {
    Store(Store),
    Parquet(Files, Arc<Footers>),
    Text(Box<TextSource>),
}

#[derive(Debug)]
pub struct Columns {
    /// Those that `*` stands for.
    pub shown: Vec<FieldRef>,
    /// Those that exist only when a query names them.
    pub hidden: Vec<FieldRef>,
    /// How many of the first are parsed from text.
    pub parsed: usize,
}

impl Source {
    /// `stdin` is what the path `-` reads. `likely_files` picks the files to sample, by what their paths say.
    pub fn open(
        request: Request,
        stdin: Option<Input>,
        likely_files: impl FnOnce(&Constants) -> Vec<usize>,
        at: &ScanContext,
    ) -> Result<Self> {
        let Request { table, paths, mut options, reads_folders, shows_filename } = request;
        let source =
            |content, spooled| Self { table, content, shows_filename, _spooled: spooled };
        if let [path] = &paths[..]
            && let Some(store) = Store::find(path)?
        {
            side_outputs::check_store(at.side_outputs, &store)?;
            return Ok(source(Content::Store(store), None));
        }
        options.check()?;
        let mut inputs = Vec::new();
        for path in &paths {
            inputs.extend(match (s3::Location::of(path), &stdin) {
                (Some(location), _) => s3::list(path, location)?,
                (None, Some(stdin)) if path == "-" => vec![stdin.clone()],
                (None, _) => scan::list(path)?,
            });
        }
        side_outputs::check_files(at.side_outputs, &inputs)?;
        let mut files = Files::new(inputs, reads_folders, &options);
        files.likely = likely_files(&files.constants(|_| false, true)?);

        let format =
            |input| sniff(input, &options, &[], false).map_or(Some(Format::Delimited), |it| it.format());
        let is_parquet = files.by_likelihood().find_map(format) == Some(Format::Parquet);
        let mut spooled = None;
        if let [pipe] = &files.inputs[..]
            && pipe.size().is_none()
            && (is_parquet || options.sample_all)
        {
            let (input, path) = spool(pipe, &options, at)?;
            (options.encoding, spooled) = (None, Some(path));
            files = Files::new(vec![input], false, &options);
        }
        let content = if is_parquet {
            let footers = at.runtime.block_on(Footers::read(&files))?;
            Content::Parquet(files, Arc::new(footers))
        } else {
            Content::Text(Box::new(TextSource::new(files, options, at)?))
        };
        Ok(source(content, spooled))
    }

    /// The columns, as far as they are known.
    pub fn columns(&self, at: &ScanContext) -> Result<Columns> {
        let shown: Vec<_> = self.provider(0, &Needs::default(), at)?.schema().fields().to_vec();
        let offered: &[&str] = match self.content {
            Content::Store(_) => &[],
            Content::Parquet(..) => &[FILENAME],
            Content::Text(_) => &[FILENAME, RAW],
        };
        let hidden = offered.iter().filter(|name| !shown.iter().any(|field| same_name(field.name(), name)));
        let hidden = hidden.map(|name| Arc::new(Field::new(*name, DataType::Utf8View, true))).collect();
        let parsed: HashSet<_> = self.text().iter().flat_map(|text| text.columns()).map(|it| it.name().to_owned()).collect();
        let parsed = shown.iter().take_while(|field| parsed.contains(field.name())).count();
        Ok(Columns { shown, hidden, parsed })
    }

    /// The source as a table for one scan. `position` is its place among the query's sources.
    pub fn provider(&self, position: usize, needs: &Needs, at: &ScanContext) -> Result<Arc<dyn TableProvider>> {
        let with_filename = self.shows_filename || needs.selection.get(FILENAME).is_some();
        let table: Arc<dyn TableProvider> = match &self.content {
            Content::Store(store) => Arc::new(StoreTable(store.clone())),
            Content::Parquet(files, footers) => {
                let constants = files.constants(|name| has(&footers.fields, name), with_filename)?;
                Arc::new(ParquetTable { footers: footers.clone(), constants })
            }
            Content::Text(text) => return Ok(Arc::new(text.table(position, needs, with_filename, at)?)),
        };
        Ok(if needs.order == Order::OfAllFiles { Arc::new(InOrder(table)) } else { table })
    }

    /// Reads the footers of the Parquet files that did not seem wanted. Says whether there were any.
    pub fn read_all_footers(&mut self, at: &ScanContext) -> Result<bool> {
        let Content::Parquet(files, footers) = &mut self.content else { return Ok(false) };
        if files.likely.len() == files.inputs.len() {
            return Ok(false);
        }
        files.likely = (0..files.inputs.len()).collect();
        *footers = Arc::new(at.runtime.block_on(Footers::read(files))?);
        Ok(true)
    }

    pub fn text(&self) -> Option<&TextSource> {
        match &self.content {
            Content::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn text_mut(&mut self) -> Option<&mut TextSource> {
        match &mut self.content {
            Content::Text(text) => Some(text),
            _ => None,
        }
    }
}

fn has(fields: &Fields, name: &str) -> bool {
    fields.iter().any(|field| same_name(field.name(), name))
}

/// Saves a pipe to a file, for the readers that must go back over it.
fn spool(pipe: &Input, options: &ReadOptions, at: &ScanContext) -> Result<(Input, TempPath)> {
    let failed = |cause| Error::from(scan::Error::io(pipe.name(), cause));
    let file = tempfile::NamedTempFile::with_prefix_in("chunkmill-", &at.scratch.0);
    let mut file = file.map_err(|cause| Error::Plan(at.scratch.explain(cause).into()))?;
    let mut stream = scan::open(pipe, options)?;
    while let Err(cause) = io::copy(&mut stream, &mut file) {
        at.watch.check()?;
        if cause.kind() != ErrorKind::WouldBlock {
            return Err(failed(cause));
        }
    }
    let size = file.as_file().metadata().map_err(failed)?.len();
    Ok((Input::file(pipe.name(), file.path(), size), file.into_temp_path()))
}
